"""Messages and files to flow arrays, on one core, beside msgspec alone on goflow2's JSON."""

import gzip
import tempfile
import time
from pathlib import Path

import duckdb
import msgspec
import numpy as np

from benchmarks.common import print_table
from densewatch.demo.traffic import normal_traffic
from densewatch.feeds.decoder import Decoder
from densewatch.feeds.files import read_batches
from densewatch.feeds.options import FeedOptions
from tests.support.feed_writers import FILES, MESSAGES

FLOWS, BATCH, FILE_REPEATS, ROUNDS = 20_000, 5_000, 10, 5


class Goflow2(msgspec.Struct, gc=False):
    time_flow_start_ns: int
    time_flow_end_ns: int
    sampling_rate: int
    bytes: int
    packets: int
    src_addr: str
    dst_addr: str
    proto: str
    src_port: int
    dst_port: int
    tcp_flags: int


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def msgspec_alone(messages):
    decode = msgspec.json.Decoder(Goflow2).decode_lines
    return lambda: [len(decode(b"\n".join(messages[at : at + BATCH]))) for at in range(0, FLOWS, BATCH)]


def decoding(messages, batch=BATCH):
    decoder, offsets = Decoder(FeedOptions()), np.arange(len(messages))
    starts = range(0, len(messages), batch)
    return lambda: sum(
        len(decoder.decode(messages[at : at + batch], offsets[at : at + batch])) for at in starts
    )


def reading(path):
    return lambda: sum(map(len, read_batches([path], FeedOptions())))


def compared(name, work, reference):
    """The two take turns and each keeps its best round, so that a busy machine affects both alike."""
    accepted = work()
    ours, theirs = np.min([(seconds(work), seconds(reference)) for _ in range(ROUNDS)], axis=0)
    return name, accepted, accepted / ours, (ours / accepted) / (theirs / FLOWS)


def message_cases(flows):
    for name, write in MESSAGES.items():
        yield name, decoding(write(flows))
    goflow2, random = MESSAGES["goflow2 v2 JSON"], np.random.default_rng(0)
    yield "goflow2 v2 JSON, batches of 100", decoding(goflow2(flows), 100)

    flood = flows.copy()
    flood["src_lo"] = random.integers(0, 2**32, FLOWS) | 0xFFFF << 32
    yield "goflow2 v2 JSON, every source forged", decoding(goflow2(flood))
    for half in ("src_hi", "src_lo", "dst_hi", "dst_lo"):
        flood[half] = random.integers(0, 2**63, FLOWS)
    yield "goflow2 v2 JSON, every address a new IPv6 one", decoding(goflow2(flood))

    spoilt = goflow2(flows)
    spoilt[50::200] = [message[:500] for message in spoilt[50::200]]
    spoilt[150::200] = [message.replace(b'"bytes":', b'"bytes":-') for message in spoilt[150::200]]
    yield "goflow2 v2 JSON, 1% bad", decoding(spoilt)

    mixed = goflow2(flows)
    mixed[::2] = MESSAGES["Zeek JSON"](flows[::2])
    yield "goflow2 v2 JSON and Zeek JSON, in turn", decoding(mixed)

    pmacct = MESSAGES["pmacct"](flows)
    yield (
        "pmacct, 50 to a message",
        decoding([b"\n".join(pmacct[at : at + 50]) for at in range(0, FLOWS, 50)], 100),
    )
    yield "vectors of 10", decoding(list(map(msgspec.json.encode, random.normal(size=(FLOWS, 10)).tolist())))


def file_cases(flows, folder):
    path = folder / "flows"
    for name in (
        "goflow2 v2 JSON",
        "goflow2 v2 protobuf",
        "Zeek TSV",
        "AWS VPC",
        "nfdump JSON",
        *("nProbe text", "Argus", "SiLK", "CICFlowMeter", "pmacct CSV"),
        "native CSV",
    ):
        path.write_bytes(FILES[name](flows) * FILE_REPEATS)
        yield name, reading(path)
    path.write_bytes(gzip.compress(path.read_bytes(), 1))
    yield "native CSV, gzip", reading(path)
    path.write_bytes(FILES["native JSON"](flows) * FILE_REPEATS)
    duckdb.read_json(str(path)).write_parquet(str(folder / "flows.parquet"))
    yield "native Parquet", reading(folder / "flows.parquet")


def main():
    flows = normal_traffic(1.7e9, FLOWS / 100, 100)
    reference = msgspec_alone(MESSAGES["goflow2 v2 JSON"](flows))
    header = "Input", "Accepted", "Records/s", "Time per record, msgspec alone = 1"
    print(
        f"msgspec alone on goflow2 v2 JSON: {FLOWS / min(seconds(reference) for _ in range(ROUNDS)):,.0f}/s"
    )
    print_table("Messages", header, (compared(*case, reference) for case in message_cases(flows)))
    with tempfile.TemporaryDirectory() as folder:
        print_table("Files", header, (compared(*case, reference) for case in file_cases(flows, Path(folder))))


if __name__ == "__main__":
    main()
