"""A host stays connected to a rare outside server for hours, as a miner or a remote shell does."""

import numpy as np

from densewatch.arrays import Floats
from densewatch.findings import Severity
from densewatch.hosts.conversation import Fact
from densewatch.hosts.excess import Excess
from densewatch.hosts.measure import Measure, Selection
from densewatch.hosts.profiles import DAY, HOUR
from densewatch.hosts.rules import standing
from densewatch.hosts.totals import Totals
from densewatch.hosts.wording import duration_text, size_text


def _seconds(flows: Selection) -> Floats:
    return np.asarray(flows.seconds - flows["overlap"])


def _sentence(totals: Totals) -> str:
    target = f"{totals.target} on {totals.service}"
    return (
        f"{totals.source} was connected to {target} for {duration_text(totals.amount)}, "
        f"sending {size_text(totals.up_bytes)} and receiving {size_text(totals.down_bytes)}; "
        "few other hosts use that server"
    )


def _severity(excess: Excess) -> Severity | None:
    """One that was there from the start is most often a tunnel or a device's link to its maker."""
    return (
        "warning"
        if standing.has_odd_port(excess) and standing.is_new(excess)
        else standing.among_peers(excess)
    )


MEASURES = (
    Measure(
        rule="long_connection",
        name="connected",
        counts="time connected",
        unit="seconds a day",
        needs=Fact.CLIENT_OURS | Fact.OUTBOUND | Fact.RARE | Fact.LONG,
        unless=Fact.FAILED,
        amount=_seconds,
        peer="address",
        by_service=True,
        floor=4 * HOUR,
        window=DAY,
        learns=False,
        pause=DAY,
        sentence=_sentence,
        severity=_severity,
    ),
)
