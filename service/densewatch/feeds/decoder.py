"""Messages to batches, for one stream: recognise its feed, then keep to it."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec
import numpy as np

from densewatch.arrays import Ints, State
from densewatch.errors import InputError, SettingsError
from densewatch.feeds import recognition
from densewatch.feeds.catalogue import VECTOR
from densewatch.feeds.layout import Layout, allowed_feeds
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsing.json_text import JSON_ERRORS, too_deep
from densewatch.feeds.parsing.parsers import (
    NESTED_TOO_DEEPLY,
    Parser,
    explain_json_error,
    json_records,
    oversized,
    parser_for,
)
from densewatch.feeds.recognition import RawRecord
from densewatch.feeds.schema import MALFORMED, MAX_FIELDS, MAX_MESSAGE_BYTES, TOO_LARGE, UNRECOGNISED
from densewatch.feeds.vectors import vector_layout
from densewatch.flows.records import Batch, Rejection, joined, no_records
from densewatch.versions import Format

# Almost any stray JSON could be a vector, so it takes several of one shape to settle on that feed.
VECTORS_TO_AGREE = 16
_MOST_HELD = 64
_RECORDS_TRIED = 256  # of one message
_FORMAT = Format("decoder")


class _Recognition(NamedTuple):
    """What a message says about a stream whose feed is not yet known."""

    layout: Layout | None  # set if it holds a flow
    vectors: list[RawRecord]
    otherwise: Batch  # what becomes of it if no feed is found


class Decoder:
    """Never raises on bad data, and gives the same records however the messages are batched.

    A batch without records says nothing of the stream's kind. The first few vectors of a stream are held
    back, in the state, and come out in a later batch under their own offsets.
    """

    def __init__(self, options: FeedOptions) -> None:
        self._options = options
        self._parser: Parser | None = None
        self._held: list[tuple[int, bytes, _Recognition]] = []
        self._parser_for: Callable[[Layout], Parser] = lru_cache(64)(partial(parser_for, options=options))
        self._matches = lru_cache(64)(partial(recognition.matches, options=options))

    @property
    def feed(self) -> str | None:
        return self._parser.layout.feed if self._parser else None

    def decode(self, messages: Sequence[bytes | None], offsets: Ints) -> Batch:
        """Empty messages and tombstones are skipped."""
        values, offsets = [message or b"" for message in messages], np.asarray(offsets, np.int64)
        batches, done = [], 0
        while self._parser is None and done < len(values):
            batches.append(self._consider(int(offsets[done]), values[done]))
            done += 1
        if self._parser:
            batches.append(self._parser.decode(values[done:] if done else values, offsets[done:]))
        return joined(batches)

    def finish(self) -> Batch:
        """At the end of a finite input: whatever was held back, judged on the evidence there is."""
        others = sum(opinion.otherwise.skipped > 0 for _, message, opinion in self._held if message)
        return self._settle(self._vector_layout(1 + others))

    def state(self) -> State:
        state = {
            "layout": msgspec.to_builtins(self._parser.layout) if self._parser else None,
            "held": [[offset, message] for offset, message, _ in self._held],
        }
        return _FORMAT.stamp(state)

    def restore(self, state: State) -> None:
        state = _FORMAT.upgrade(state)
        layout = msgspec.convert(state["layout"], Layout | None)
        allowed = [feed.name for feed in allowed_feeds(self._options)]
        allowed += [VECTOR] * (self._options.feed in ("auto", VECTOR) and not self._options.field_map)
        if layout and layout.feed not in allowed:
            raise SettingsError(
                f"this stream was read as {layout.feed}, which the feed, field_map and columns settings now "
                "rule out: put them back, or start afresh with a new group and state directory"
            )
        self._parser = self._parser_for(layout) if layout else None
        self._held = [(offset, message, self._opinion(offset, message)) for offset, message in state["held"]]

    def _consider(self, offset: int, message: bytes) -> Batch:
        opinion = self._opinion(offset, message)
        if not (self._held or opinion.layout or opinion.vectors):
            return opinion.otherwise
        # Once one message waits, those after it wait too, so that all come out in order.
        self._held.append((offset, message, opinion))
        layout = opinion.layout or self._vector_layout(1 if self._options.columns else VECTORS_TO_AGREE)
        if layout:
            return self._settle(layout)
        released = []
        while self._held and (
            not self._held[0][2].vectors
            or len(self._held) > _MOST_HELD
            or sum(len(held) for _, held, _ in self._held) > MAX_MESSAGE_BYTES
        ):
            released.append(self._held.pop(0)[2].otherwise)
        return joined(released)

    def _settle(self, layout: Layout | None) -> Batch:
        held, self._held = self._held, []
        if layout is None:
            return joined([opinion.otherwise for _, _, opinion in held])
        recognition.announce(layout)
        self._parser = self._parser_for(layout)
        return self._parser.decode([message for _, message, _ in held], np.array([at for at, _, _ in held]))

    def _vector_layout(self, quorum: int) -> Layout | None:
        samples = [sample for _, _, opinion in self._held for sample in opinion.vectors]
        shapes = Counter((sample.syntax, frozenset(sample.fields)) for sample in samples)
        for (syntax, fields), count in shapes.most_common(1):
            if count >= quorum:
                alike = [
                    dict(zip(*sample[1:], strict=True)) for sample in samples if {*sample.fields} == fields
                ]
                rows = [[record[path] for path in alike[0]] for record in alike]
                try:
                    return vector_layout(syntax, list(alike[0]), rows, self._options)
                except InputError:  # each could be a vector, but they share no numeric field
                    break
        return None

    def _opinion(self, offset: int, message: bytes) -> _Recognition:
        if len(message) > MAX_MESSAGE_BYTES:
            return _Recognition(None, [], no_records(rejections=[oversized(offset, message)]))
        for sample in recognition.protobuf_samples(message):
            for match in self._matches(sample._replace(values=())):
                if match.fits and len(self._trial(match.layout, message)):
                    return _Recognition(match.layout, [], no_records())
                not_ip = match.marked and recognition.begins_like_goflow2(message)
                if not_ip and (trial := self._trial(match.layout, message)).skipped and not trial.rejections:
                    return _Recognition(None, [], trial)
        records = json_records(message)
        vectors: list[RawRecord] = []
        otherwise, fault = no_records(skipped=int(not records)), None
        for index, record in enumerate(records):
            if index < _RECORDS_TRIED:
                layout, fault = self._examine(record, vectors)
                if layout:
                    return _Recognition(layout, [], otherwise)
            otherwise.skipped += fault is None
            otherwise.rejections += [Rejection(offset, *fault, record)] if fault else []
        return _Recognition(None, vectors, otherwise)

    def _examine(
        self, record: bytes, vectors: list[RawRecord]
    ) -> tuple[Layout | None, tuple[str, str] | None]:
        """A flow's layout, or why the record is rejected, or neither if it is to be skipped."""
        if too_deep(record):
            return None, NESTED_TOO_DEEPLY
        try:
            sample = recognition.json_sample(record, self._options)
        except JSON_ERRORS as error:
            words = recognition.words_sample(record, self._options)
            if words is None and record.lstrip()[:1] in b"{[":
                return None, explain_json_error(error)
            if words is None:
                return None, (MALFORMED, _NO_SYNTAX)
            sample = words
        nearest = self._matches(sample._replace(values=()))
        may_be_vector = recognition.may_be_vector(sample, nearest, self._options)
        skipped, addresses = False, recognition.count_addresses(sample)
        for match in nearest:
            if match.fits and (sample.syntax == "words" or not self._trial(match.layout, record).skipped):
                return match.layout, None
            # Perhaps one of a producer's other events, unless it has addresses under unknown names.
            if match.marked and not (skipped or may_be_vector) and (match.found >= 3 or addresses < 2):
                skipped = bool(self._trial(match.layout, record).skipped)
        if skipped:
            return None, None
        if not may_be_vector or sample.syntax == "words":
            return None, (UNRECOGNISED, str(recognition.no_feed_fits(sample, nearest)))
        try:
            vector_layout(sample.syntax, sample.fields, [sample.values], self._options)
        except InputError as error:
            return None, (TOO_LARGE if len(sample.fields) > MAX_FIELDS else UNRECOGNISED, str(error))
        vectors.append(sample)
        return None, (UNRECOGNISED, "it could be a vector, but the records around it have other shapes")

    def _trial(self, layout: Layout, record: bytes) -> Batch:
        return self._parser_for(layout).decode([record], np.zeros(1, np.int64))


_NO_SYNTAX = "not JSON, goflow2 protobuf or an AWS flow log line (a custom AWS layout needs --header)"
