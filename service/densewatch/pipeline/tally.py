"""How many records were accepted, skipped and rejected, and why."""

import math

import msgspec

from densewatch.arrays import Floats
from densewatch.flows.records import Batch

KEPT_REJECTIONS = 20
EXCERPT_BYTES = 300


class RejectedRecord(msgspec.Struct, frozen=True):
    offset: int
    reason: str
    detail: str
    excerpt: str


class Tally(msgspec.Struct):
    accepted: int = 0
    skipped: int = 0
    rejected: int = 0
    outliers: int = 0
    judged: int = 0  # those accepted after warm-up
    judged_since: float | None = None  # the stream time of the first of them
    rejected_by_reason: dict[str, int] = {}
    latest_rejected: list[RejectedRecord] = []
    unused_time_column: str | None = None  # of vectors that are counted although they seem to have a time

    def count_judged(self, count: int, calendar: Floats | None) -> None:
        """The last `count` records of a batch, whose stream times are `calendar`, were judged."""
        if count and not self.judged and calendar is not None and not math.isnan(calendar[-count]):
            self.judged_since = float(calendar[-count])
        self.judged += count

    def count(self, batch: Batch) -> None:
        self.accepted += len(batch)
        self.unused_time_column = batch.unused_time_column or self.unused_time_column
        self.skipped += batch.skipped
        self.rejected += batch.rejected
        for rejection in batch.rejections:
            self.rejected_by_reason[rejection.reason] = (
                self.rejected_by_reason.get(rejection.reason, 0) + rejection.records
            )
        self.latest_rejected += [
            RejectedRecord(int(offset), reason, detail, raw[:EXCERPT_BYTES].decode(errors="replace"))
            for offset, reason, detail, raw, _ in batch.rejections[-KEPT_REJECTIONS:]
        ]
        del self.latest_rejected[:-KEPT_REJECTIONS]
