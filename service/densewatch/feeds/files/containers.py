"""What a file is, and how it is cut into messages or lines without being held in memory."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, Literal, NamedTuple

import charset_normalizer
import numpy as np

from densewatch.errors import InputError
from densewatch.feeds import envelopes, recognition
from densewatch.feeds.files.blocks import Blocks
from densewatch.feeds.files.parquet import PARQUET_MAGIC, spooled_parquet
from densewatch.feeds.files.table_shape import split
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsing import protobuf
from densewatch.feeds.parsing.json_text import STRAY_ELEMENTS, outermost_values
from densewatch.feeds.recognition import as_paths
from densewatch.feeds.schema import MAX_MESSAGE_BYTES

_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be"]
# After any title: an array of records, or a record with its opening brace on a line of its own.
_JSON_DOCUMENT = re.compile(
    r"(?:[^\[{\n,;|\t]*\n|//.*\n){0,8}+\s*+"
    rf"(?:\[(?=\s*[\[{{\]]|{STRAY_ELEMENTS})|(?=\{{ *\n))"
)
# Azure's and the AWS CLI's one object around all records, and Firehose's records with nothing between them.
_JSON_COLLECTION = re.compile(
    r'\s*(?:\{\s*"(?:records|events)"\s*:\s*\[(?=\s*\{)|(?=\{[^\n]{0,65536}?\}\{"))'
)
_CLOUDWATCH_CSV = re.compile(r"@?timestamp,@?message(,.*)?\n")
_SPARSE_ARFF = re.compile(r"@(?i:data)\s*\n\{")
_CAPTURE = "a packet capture, not flows: run it through Zeek, Suricata, pmacct or nfpcapd first"
_OTHER_FILES = {
    (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\n\r\r\n"): _CAPTURE,
    (b"\x0c\xa5",): "an nfcapd file: export it with `nfdump -r FILE -o json`",
    (b"PK\x03\x04",): "a zip archive or a workbook: unpack it, or save the table as CSV",
    (b"\xd0\xcf\x11\xe0",): "an Excel workbook: save the table as CSV",
    (b"Obj\x01",): "an Avro file: have the producer write JSON",
}


class FileContents(NamedTuple):
    kind: Literal["messages", "table"]
    blocks: Iterator[Any]  # lists of messages as bytes, or texts of a table's whole lines


def contents_of(source: Blocks, options: FeedOptions) -> FileContents:
    blocks = iter(source)
    head = next(blocks)
    blocks = chain([head], blocks)
    for magic, what in _OTHER_FILES.items():
        if head.startswith(magic):
            raise InputError(f"it is {what}")
    if head.startswith(PARQUET_MAGIC):
        return FileContents("messages", spooled_parquet(blocks))
    if envelopes.has_registry_header(head) and head[5:7] == b'{"':  # as kcat prints a topic
        texts = _whole_lines(block.decode("latin-1") + "\n" * source.ended for block in blocks)
        return FileContents("messages", (text.encode("latin-1").split(b"\n") for text in texts))
    for sample in recognition.protobuf_samples(head):
        # The first record need not be a flow: sFlow samples ARP too.
        nearest = recognition.matches(sample, FeedOptions())[0]
        if nearest.fits or (nearest.marked and recognition.begins_like_goflow2(head)):
            return FileContents("messages", _protobuf_records(blocks, sample.syntax == "prefixed-protobuf"))

    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(_encoding(head))("replace"), True)
    later = (decoder.decode(block, source.ended) + "\n" * source.ended for block in blocks)
    start = next(later).removeprefix("\ufeff")
    if document := _JSON_COLLECTION.match(start) or _JSON_DOCUMENT.match(start):
        inside = start[document.end() :].lstrip()
        return FileContents("messages", _json_values(chain([inside], later), arrays=inside[:1] == "["))
    if _SPARSE_ARFF.search(start):
        raise InputError("it is sparse ARFF: save it with every value written out")
    if start.lstrip()[:1] not in "{[" and (form := recognition.other_form(start)):
        raise InputError(f"it is {form}")
    if header := _CLOUDWATCH_CSV.match(start):
        return FileContents(
            "messages", map(_second_cells, _whole_lines(chain([start[header.end() :]], later)))
        )
    texts = _whole_lines(chain([start], later))
    if _holds_messages(
        [line.strip() for line in start.lstrip().split("\n", 50)[:50] if line.strip()], options
    ):
        lines = (map(bytes.strip, io.BytesIO(text.encode())) for text in texts)
        return FileContents("messages", (list(filter(None, some)) for some in lines))
    return FileContents("table", texts)


def _holds_messages(lines: list[str], options: FeedOptions) -> bool:
    """Whether these first lines each stand alone, as JSON and AWS's headerless records do."""
    if 2 * sum(line[0] in "{[" for line in lines) >= len(lines):
        return True
    samples = list(filter(None, (recognition.words_sample(line.encode(), options) for line in lines[:3])))
    has_header = any(sample.fields == as_paths(sample.values) for sample in samples)
    separated = re.search(r"[,;|\t]", lines[-1]) and not any(sample.syntax == "commas" for sample in samples)
    return bool(samples) and not has_header and not separated


def _second_cells(text: str) -> list[bytes]:
    rows = (split(line, {}) for line in text.split("\n") if line)
    return [row[:2][-1].encode() for row in rows if row]


def _encoding(head: bytes) -> str:
    # The end of a line is between two characters in every one of these.
    sample = head[: head.rfind(b"\n") + 1 & ~1] or head
    # No text is too odd to be a table, so the least odd reading is taken.
    best = charset_normalizer.from_bytes(
        sample, threshold=10, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    return "utf_8" if best is None else best.encoding


def _whole_lines(texts: Iterator[str]) -> Iterator[str]:
    """A line far over the size limit is cut short, to be rejected without being held."""
    rest = ""
    for text in texts:
        lines, _, rest = f"{rest[: MAX_MESSAGE_BYTES + 1]}{text}".rpartition("\n")
        if lines:
            yield lines


def _json_values(texts: Iterator[str], arrays: bool) -> Iterator[list[bytes]]:
    """The elements of one large array, or indented objects one after another."""
    rest = b""
    for text in texts:
        data = rest + text.encode()
        bounds = outermost_values(data, arrays)
        rest = data[bounds.pop()[0] :] if bounds and bounds[-1][1] < 0 else b""
        yield [data[start:end] for start, end in bounds]
        _check_unfinished(rest, "a JSON record has no closing bracket")
    if rest:
        yield [rest]


def _protobuf_records(blocks: Iterator[bytes], prefixed: bool) -> Iterator[list[bytes]]:
    rest = b""
    for block in blocks:
        data = rest + block
        starts, ends, _ = protobuf.split(data, np.array([len(data)]), prefixed)
        records = [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
        rest = records.pop() if records and ends[-1] == len(data) else b""  # it may go on in the next block
        yield records
        _check_unfinished(rest, "a protobuf record is damaged")
    if rest:
        yield [rest]


def _check_unfinished(record: bytes, cause: str) -> None:
    if len(record) > MAX_MESSAGE_BYTES:
        raise InputError(f"{cause} or is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB: {record[:60]!r}")
