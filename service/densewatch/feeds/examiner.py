"""What one message says about the feed of its stream."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec
import numpy as np

from densewatch.errors import InputError
from densewatch.feeds import envelopes, recognition
from densewatch.feeds.layout import FeedLayout
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsing.json_text import JSON_ERRORS, json_records, too_deep
from densewatch.feeds.parsing.parsers import (
    NESTED_TOO_DEEPLY,
    OVERSIZED,
    Parser,
    explain_json_error,
    parser_for,
)
from densewatch.feeds.parsing.reader import Earlier
from densewatch.feeds.recognition import RawRecord
from densewatch.feeds.schema import (
    MALFORMED,
    MAX_FIELDS,
    MAX_MESSAGE_BYTES,
    MOST_REJECTIONS,
    TOO_LARGE,
    UNRECOGNISED,
)
from densewatch.feeds.vectors import vector_layout
from densewatch.flows.records import Batch, Rejection, no_records

_RECORDS_TRIED = 256  # of one message
_MAY_HOLD_FLOWS = re.compile(rb"\d\.\d+\.\d|:[\da-fA-F]*:|srcaddr|\x08")  # an address, a header, or protobuf
_NO_SYNTAX = (
    "not JSON, goflow2 protobuf or an AWS flow log line "
    "(a custom AWS layout needs --header, and Avro is not read)"
)
_AVRO = "after Schema Registry's header comes Avro or an unknown protobuf: have the producer write JSON"

_Fault = tuple[str, str]


class Examined(NamedTuple):
    layout: FeedLayout | None  # set if the message holds a flow
    vectors: list[RawRecord]
    otherwise: Batch  # what becomes of the message if no feed is found


class Examiner:
    def __init__(self, options: FeedOptions) -> None:
        self._options = options
        self.parser_for: Callable[[FeedLayout], Parser] = lru_cache(64)(partial(parser_for, options=options))
        self._matches = lru_cache(64)(partial(recognition.matches, options=options))

    def examine(self, offset: int, message: bytes) -> Examined:
        if len(message) > MAX_MESSAGE_BYTES:
            return Examined(None, [], no_records(rejections=[Rejection(offset, *OVERSIZED, message)]))
        if layout := self.flow_layout(message):
            return Examined(layout, [], no_records())
        records = json_records(message)
        if envelopes.has_registry_header(message) or recognition.begins_like_goflow2(message):
            records = [message]
        vectors: list[RawRecord] = []
        otherwise = no_records(skipped=int(not records))
        for index, record in enumerate(records[:_RECORDS_TRIED]):
            # The last one tried speaks for the rest.
            count = len(records) - index if index == _RECORDS_TRIED - 1 else 1
            if (fault := self._fault(record, vectors)) is None:
                otherwise.skipped += count
            elif len(otherwise.rejections) < MOST_REJECTIONS:
                otherwise.rejections.append(Rejection(offset, *fault, record, count))
            else:
                last = otherwise.rejections.pop()
                otherwise.rejections.append(last._replace(records=last.records + count))
        return Examined(None, vectors, otherwise)

    def flow_layout(
        self, message: bytes, known: Callable[[FeedLayout], bool] = lambda _: False
    ) -> FeedLayout | None:
        """The layout of the first flow in it, unless that is `known`."""
        if not _MAY_HOLD_FLOWS.search(message):
            return None
        for sample in recognition.protobuf_samples(message):
            for match in self._matches(sample._replace(values=())):
                if match.fits and not known(match.layout) and len(self._trial(match.layout, message)):
                    return match.layout
        records = [message] if envelopes.has_registry_header(message) else json_records(message)
        for record in records[:_RECORDS_TRIED]:
            if layout := self._bare_layout(record, known) or self._enveloped_layout(record, known):
                return layout
        return None

    def _bare_layout(self, record: bytes, known: Callable[[FeedLayout], bool]) -> FeedLayout | None:
        sample = self._sample(record)
        if isinstance(sample, RawRecord):
            for match in self._matches(sample._replace(values=())):
                if not match.fits or known(match.layout):
                    continue
                if sample.syntax in ("words", "commas") or not self._trial(match.layout, record).skipped:
                    return match.layout
        return None

    def _enveloped_layout(self, record: bytes, known: Callable[[FeedLayout], bool]) -> FeedLayout | None:
        def enveloped(layout: FeedLayout) -> FeedLayout:
            return msgspec.structs.replace(layout, enveloped=True)

        for inner in (envelopes.opened(record) or [])[:_RECORDS_TRIED]:
            if envelopes.opened(inner) is None and (
                layout := self.flow_layout(inner, lambda layout: known(enveloped(layout)))
            ):
                return enveloped(layout)
        return None

    def _sample(self, record: bytes) -> RawRecord | _Fault:
        if too_deep(record):
            return NESTED_TOO_DEEPLY
        try:
            return recognition.json_sample(record, self._options)
        except JSON_ERRORS as error:
            if record.lstrip()[:1] in (b"{", b"["):
                return explain_json_error(error)
        if what := recognition.other_form(record[:1024].decode(errors="replace")):
            return UNRECOGNISED, f"it is {what}"
        return recognition.words_sample(record, self._options) or (MALFORMED, _NO_SYNTAX)

    def _fault(self, record: bytes, vectors: list[RawRecord], inside: bool = False) -> _Fault | None:
        """Why a record that is no flow is rejected, or None if it is to be skipped."""
        for frame in recognition.protobuf_samples(record) if recognition.begins_like_goflow2(record) else ():
            matches = self._matches(frame._replace(values=()))
            if any(match.marked and self._trial(match.layout, record).skipped for match in matches):
                return None
        contents = None if inside else envelopes.opened(record)
        if contents is not None and envelopes.has_registry_header(record):
            fault = self._fault(contents[0], [], inside=True)
            return (UNRECOGNISED, _AVRO) if fault == (MALFORMED, _NO_SYNTAX) else fault
        sample = self._sample(record)
        if not isinstance(sample, RawRecord):
            return sample
        nearest = self._matches(sample._replace(values=()))
        may_be_vector = sample.syntax.startswith("json") and recognition.may_be_vector(
            sample, nearest, self._options
        )
        if contents == [] and not may_be_vector:
            return None
        if contents and not may_be_vector:
            fault = self._fault(contents[0], [], inside=True)
            if fault != (MALFORMED, _NO_SYNTAX):
                return fault
        refusal = UNRECOGNISED, str(recognition.no_feed_fits(sample, nearest))
        if may_be_vector and not inside:
            try:
                vector_layout(sample.syntax, sample.fields, [sample.values], self._options)
                vectors.append(sample)
                return UNRECOGNISED, "it could be a vector, but the records around it have other shapes"
            except InputError as error:
                refusal = TOO_LARGE if len(sample.fields) > MAX_FIELDS else UNRECOGNISED, str(error)
        elif may_be_vector:
            return UNRECOGNISED, "it is numbers in an envelope: send vectors without one"
        # Perhaps one of a producer's other events, unless it has addresses under unknown names.
        unknown_flow = recognition.count_addresses(sample) >= 2
        others = (match for match in nearest if match.marked and (match.found >= 3 or not unknown_flow))
        skipped = not recognition.is_shipped(sample) and any(
            self._trial(match.layout, record).skipped for match in others
        )
        return None if skipped else refusal

    def _trial(self, layout: FeedLayout, record: bytes) -> Batch:
        earlier = Earlier()
        batch, doubtful = self.parser_for(layout).decode([record], np.zeros(1, np.int64), earlier)
        # The report of an open connection gives no flow yet, but shows the layout as well as one.
        batch.skipped = 0 if earlier.connections else batch.skipped + len(doubtful)
        return batch
