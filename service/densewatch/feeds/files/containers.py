"""What a file is, and how it is cut into messages or lines without being held in memory."""

import codecs
import io
import json
import re
import tempfile
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple

import charset_normalizer
import numpy as np

from densewatch.errors import InputError
from densewatch.feeds import recognition
from densewatch.feeds.files.blocks import Blocks
from densewatch.feeds.files.table_shape import open_duckdb
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsing import protobuf
from densewatch.feeds.parsing.json_text import outermost_values
from densewatch.feeds.recognition import as_paths
from densewatch.feeds.schema import MAX_MESSAGE_BYTES

PARQUET_MAGIC = b"PAR1"
_PARQUET_ROWS = 8192
# After any title: an array of records, or a record with its opening brace on a line of its own.
_JSON_DOCUMENT = re.compile(r"(?:[^\[{\n,;|\t]*\n|//.*\n){0,8}+\s*+(?:\[(?=\s*[\[{\]])|(?=\{ *\n))")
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
    blocks: Iterator[list[Any]]  # of messages as bytes, or of a table's lines as text


def contents_of(source: Blocks, options: FeedOptions) -> FileContents:
    blocks = iter(source)
    head = next(blocks)
    blocks = chain([head], blocks)
    for magic, what in _OTHER_FILES.items():
        if head.startswith(magic):
            raise InputError(f"it is {what}")
    if head.startswith(PARQUET_MAGIC):
        return FileContents("messages", _spooled_parquet(blocks))
    for sample in recognition.protobuf_samples(head):
        # The first record need not be a flow: sFlow samples ARP too.
        nearest = recognition.matches(sample, FeedOptions())[0]
        if nearest.fits or (nearest.marked and recognition.begins_like_goflow2(head)):
            return FileContents("messages", _protobuf_records(blocks, sample.syntax == "prefixed-protobuf"))

    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(_encoding(head))("replace"), True)
    later = (decoder.decode(block, source.ended) + "\n" * source.ended for block in blocks)
    start = next(later)
    if document := _JSON_DOCUMENT.match(start):
        inside = start[document.end() :].lstrip()
        return FileContents("messages", _json_values(chain([inside], later), arrays=inside[:1] == "["))
    if _SPARSE_ARFF.search(start):
        raise InputError("it is sparse ARFF: save it with every value written out")
    texts = _whole_lines(chain([start], later))
    if _holds_messages(
        [line.strip() for line in start.lstrip().split("\n", 50)[:50] if line.strip()], options
    ):
        lines = (map(bytes.strip, io.BytesIO(text.encode())) for text in texts)
        return FileContents("messages", (list(filter(None, some)) for some in lines))
    return FileContents("table", (text.split("\n") for text in texts))


def _holds_messages(lines: list[str], options: FeedOptions) -> bool:
    """Whether these first lines each stand alone, as JSON and AWS's headerless records do."""
    if 2 * sum(line[0] in "{[" for line in lines) >= len(lines):
        return True
    samples = list(filter(None, (recognition.words_sample(line.encode(), options) for line in lines[:3])))
    has_header = any(sample.fields == as_paths(sample.values) for sample in samples)
    return bool(samples) and not has_header and not re.search(r"[,;|\t]", lines[-1])


def parquet_records(path: Path, progress: Callable[[float], None]) -> Iterator[list[bytes]]:
    """Each row as a JSON object, so that nested columns and times take the path that JSON takes."""
    import duckdb

    name = re.sub(r"[*?\[]", r"[\g<0>]", str(path.resolve()))  # DuckDB takes a pattern
    try:
        with open_duckdb() as connection:
            source = "read_parquet(?, hive_partitioning=false)"
            (total,), done = connection.execute(f"SELECT count(*) FROM {source}", [name]).fetchone(), 0
            connection.execute(f'SELECT encode(to_json("the row")) FROM {source} AS "the row"', [name])
            while rows := connection.fetchmany(_PARQUET_ROWS):
                done += len(rows)
                progress(done / total)
                yield [record for (record,) in rows]
    except duckdb.Error as error:
        raise InputError(f"it is not a whole Parquet file ({str(error).splitlines()[0]})") from error


def _spooled_parquet(blocks: Iterator[bytes]) -> Iterator[list[bytes]]:
    # Parquet is read from its end, which a pipe or a compressed file does not allow.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input.parquet")
        with path.open("wb") as copy:
            copy.writelines(blocks)
        yield from parquet_records(path, lambda _: None)


def _encoding(head: bytes) -> str:
    # By the byte-order mark, or where the zeros of wide characters fall.
    encoding = json.detect_encoding(head)
    if encoding != "utf-8":
        return encoding
    guess = charset_normalizer.from_bytes(head.rpartition(b"\n")[0], cp_isolation=[encoding, "cp1252"]).best()
    return guess.encoding.replace("ascii", encoding) if guess else encoding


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
