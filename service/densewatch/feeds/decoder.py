"""Messages to batches, for one stream. Flow formats may mix in it; vectors keep to one shape."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import msgspec
import numpy as np

from densewatch.arrays import Ints, State
from densewatch.errors import InputError, SettingsError
from densewatch.feeds import recognition
from densewatch.feeds.catalogue import VECTOR
from densewatch.feeds.examiner import Examined, Examiner
from densewatch.feeds.layout import FeedLayout, allowed_feeds
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsing.connections import Connections
from densewatch.feeds.parsing.json_text import JSON_ERRORS, json_records
from densewatch.feeds.parsing.parsers import Parsed, Parser
from densewatch.feeds.parsing.reader import Earlier
from densewatch.feeds.schema import INVALID_VALUE, MALFORMED, MAX_MESSAGE_BYTES, TOO_LARGE
from densewatch.feeds.vectors import unused_numbers, vector_layout
from densewatch.flows.records import Batch, Rejection, joined
from densewatch.versions import Format

log = logging.getLogger(__name__)

# Almost any stray JSON could be a vector, so it takes several of one shape to settle on that feed.
VECTORS_TO_AGREE = 16
_MOST_HELD = 64
_MOST_LAYOUTS = 8
_MOST_IGNORED = 20  # fields that are named
# Layouts change places only at multiples of this offset, so that batching has no say in it.
_PERIOD = 1 << 15


def _with_several_layouts(state: State) -> State:
    layouts = [{"layout": state["layout"]}] if state["layout"] else []
    return {"layouts": layouts, "held": state["held"], "latest": 0, "period": 0}


_FORMAT = Format("decoder", _with_several_layouts)


class _Known(NamedTuple):
    parser: Parser
    earlier: Earlier


class Decoder:
    """Never raises on bad data, and gives the same records however the messages are batched.

    A batch without records says nothing of the stream's kind. The first few vectors of a stream are held
    back, in the state, and come out in a later batch under their own offsets. Offsets must rise.
    """

    def __init__(self, options: FeedOptions, connections: Connections | None = None) -> None:
        """`connections` may be shared with the decoders of other files."""
        self._options, self._connections = options, connections
        self._examiner = Examiner(options)
        self._known: list[_Known] = []  # in the order in which a message is tried against them
        self._latest = 0  # which of them read the latest message
        self._period = 0
        self._held: list[tuple[int, bytes, Examined]] = []
        self._shapes_checked: set[int] | None = set()
        self.ignored_fields: list[str] = []  # numbers that came too late to be features; not state

    @property
    def feed(self) -> str | None:
        return self._known[self._latest].parser.layout.feed if self._known else None

    def decode(self, messages: Sequence[bytes | None], offsets: Ints) -> Batch:
        """Empty messages and tombstones are skipped."""
        values = cast(list[bytes], list(messages)) if all(messages) else [one or b"" for one in messages]
        offsets = np.asarray(offsets, np.int64)
        batches, done = [], 0
        while not self._known and done < len(values):
            batches.append(self._consider(int(offsets[done]), values[done]))
            done += 1
        while done < len(values):
            batch, count = self._decode_run(values[done:] if done else values, offsets[done:])
            batches.append(batch)
            done += count
        return joined(batches)

    def finish(self) -> Batch:
        """At the end of a finite input: whatever was held back, judged on the evidence there is."""
        others = sum(found.otherwise.skipped > 0 for _, message, found in self._held if message)
        return self._settle(self._vector_layout(1 + others))

    def detached(self) -> "Decoder":
        """One that reads as this does, but changes nothing in it. They share parsers, and so a thread."""
        other = Decoder(self._options)
        other._examiner, other._latest = self._examiner, self._latest
        other._known = [
            _Known(parser, replace(earlier, connections=Connections())) for parser, earlier in self._known
        ]
        other._shapes_checked = None
        return other

    def state(self) -> State:
        layouts = [
            {
                "layout": msgspec.to_builtins(parser.layout),
                "last_time": earlier.last_time,
                "sound_start": earlier.sound_start,
                "connections": earlier.connections.state(),
            }
            for parser, earlier in self._known
        ]
        held = [[offset, message] for offset, message, _ in self._held]
        return _FORMAT.stamp(
            {"layouts": layouts, "held": held, "latest": self._latest, "period": self._period}
        )

    def restore(self, state: State) -> None:
        state = _FORMAT.upgrade(state)
        allowed = [feed.name for feed in allowed_feeds(self._options)]
        allowed += [VECTOR] * (self._options.feed in ("auto", VECTOR) and not self._options.field_map)
        self._known = []
        for stored in state["layouts"]:
            layout = msgspec.convert(stored["layout"], FeedLayout)
            if layout.feed not in allowed:
                raise SettingsError(
                    f"this stream was read as {layout.feed}, which the feed, field_map and columns settings "
                    "now rule out: put them back, or start afresh with a new group and state directory"
                )
            earlier = self._add(layout).earlier
            if "connections" in stored:
                earlier.last_time, earlier.sound_start = (
                    stored["last_time"],
                    stored.get("sound_start", np.nan),
                )
                earlier.connections.restore(stored["connections"])
        self._latest, self._period = state["latest"], state["period"]
        self._held = [(at, message, self._examiner.examine(at, message)) for at, message in state["held"]]

    def _add(self, layout: FeedLayout) -> _Known:
        earlier = Earlier() if self._connections is None else Earlier(self._connections)
        self._known.append(_Known(self._examiner.parser_for(layout), earlier))
        return self._known[-1]

    def _decode_run(self, messages: list[bytes], offsets: Ints) -> tuple[Batch, int]:
        """Decodes up to where the layouts may change places, and says how many messages that is."""
        period = int(offsets[0]) // _PERIOD
        if period != self._period:
            self._known.insert(0, self._known.pop(self._latest))
            del self._known[_MOST_LAYOUTS - 1 :]
        count = int(np.searchsorted(offsets, (period + 1) * _PERIOD))
        if count < len(messages):
            messages, offsets = messages[:count], offsets[:count]
        parser, earlier = self._known[0]
        first = parser.decode(messages, offsets, earlier)
        self._latest, self._period = self._latest * (period == self._period), period
        if parser.layout.feed == VECTOR:
            self._look_for_late_fields(messages, parser.layout)
            return first.batch, count
        return self._with_other_layouts(first, messages, offsets), count

    def _with_other_layouts(self, first: Parsed, messages: list[bytes], offsets: Ints) -> Batch:
        """What the first layout could not read goes to the others, and then to recognition."""
        if not (first.batch.rejections or len(first.doubtful)):
            self._latest = 0
            return first.batch
        left = np.searchsorted(offsets, _unread(first, self._known[0].parser.layout))
        takers = np.zeros(len(offsets), np.int64)
        takers[left] = -1
        results, examined = [first], 0
        while len(left):
            if len(results) == len(self._known):
                found = self._new_layout(messages, left[left >= examined])
                if found is None:
                    break
                examined, layout = found[0] + 1, found[1]
                recognition.announce(layout)
                self._add(layout)
            parser, earlier = self._known[len(results)]
            tried = left[left >= examined - 1]
            results.append(parser.decode([messages[at] for at in tried.tolist()], offsets[tried], earlier))
            unread = _unread(results[-1], parser.layout)
            takers[tried[~np.isin(offsets[tried], unread)]] = len(results) - 1
            left = left[takers[left] < 0]
        if len(read := takers[takers >= 0]):
            self._latest = int(read[-1])
        return _in_order(
            [_share(result, offsets[np.maximum(takers, 0) == at]) for at, result in enumerate(results)]
        )

    def _new_layout(self, messages: list[bytes], places: Ints) -> tuple[int, FeedLayout] | None:
        def is_known(layout: FeedLayout) -> bool:
            return any(parser.reads(layout) for parser, _ in self._known)

        for at in places.tolist() if len(self._known) < _MOST_LAYOUTS else ():
            if layout := self._examiner.flow_layout(messages[at], is_known):
                return at, layout
        return None

    def _look_for_late_fields(self, messages: list[bytes], layout: FeedLayout) -> None:
        """Parses the last message in full, and any with a number of colons that has not come before."""
        if layout.syntax != "json" or self._options.columns or self._shapes_checked is None:
            return
        colons = b"".join(messages).count(b":") / len(messages)
        unusual = [] if colons in self._shapes_checked else messages
        shapes = {message.count(b":"): message for message in unusual}
        unseen = [shapes[shape] for shape in shapes.keys() - self._shapes_checked]
        self._shapes_checked |= shapes.keys()
        for record in (
            record for message in (*unseen, messages[-1]) for record in json_records(message)[-1:]
        ):
            try:
                _, fields, values = recognition.json_sample(record, self._options)
            except JSON_ERRORS:
                continue
            late = unused_numbers(fields, values, layout) if {*layout.fields} <= {*fields} else []
            for name in [name for name in late if name not in self.ignored_fields][
                : _MOST_IGNORED - len(self.ignored_fields)
            ]:
                self.ignored_fields.append(name)
                log.warning("%r is not a feature, since the first records had no number there", name)

    def _consider(self, offset: int, message: bytes) -> Batch:
        found = self._examiner.examine(offset, message)
        if not (self._held or found.layout or found.vectors):
            return found.otherwise
        # Once one message waits, those after it wait too, so that all come out in order.
        self._held.append((offset, message, found))
        layout = found.layout or self._vector_layout(1 if self._options.columns else VECTORS_TO_AGREE)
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

    def _settle(self, layout: FeedLayout | None) -> Batch:
        held, self._held = self._held, []
        if layout is None:
            return joined([found.otherwise for _, _, found in held])
        recognition.announce(layout)
        self._add(layout)
        return self.decode([message for _, message, _ in held], np.array([at for at, _, _ in held]))

    def _vector_layout(self, quorum: int) -> FeedLayout | None:
        samples = [sample for _, _, found in self._held for sample in found.vectors]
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


def _unread(parsed: Parsed, layout: FeedLayout) -> Ints:
    """The offsets of messages that gave no flow, and may be in another layout."""

    def is_foreign(bad: Rejection) -> bool:
        if bad.reason == INVALID_VALUE:  # so it has this layout's fields, unless they have no names
            return layout.syntax == "words" and bad.raw.startswith(b"{")
        broken = bad.reason == MALFORMED and layout.syntax == "json" and not layout.enveloped
        return bad.reason != TOO_LARGE and not (broken and bad.raw.startswith(b"{"))

    rejected = np.array([bad.offset for bad in parsed.batch.rejections if is_foreign(bad)], np.int64)
    unread = np.concatenate([rejected, parsed.doubtful])
    return np.setdiff1d(unread, parsed.batch.offsets) if len(unread) else unread


def _share(parsed: Parsed, offsets: Ints) -> Batch:
    """Its flows, with the skipped and rejected records of these messages only."""
    batch, own = parsed.batch, {*offsets.tolist()}
    skipped = batch.skipped + int(np.isin(parsed.doubtful, offsets).sum())
    return replace(batch, skipped=skipped, rejections=[bad for bad in batch.rejections if bad.offset in own])


def _in_order(batches: list[Batch]) -> Batch:
    batch = joined(batches)
    if len(batches) > 1:
        order = np.argsort(batch.offsets, kind="stable")
        batch.records, batch.offsets = batch.records.take(order), batch.offsets[order]
        batch.rejections.sort()
    return batch
