import json

import numpy as np

from densewatch.feeds.decoder import Decoder
from densewatch.feeds.files import read_batches
from densewatch.feeds.options import FeedOptions
from densewatch.flows.records import joined
from densewatch.flows.schema import ABSENT, FLOW, native_flow

NATIVE = {
    "time": 1700000000.25,
    "duration": 1.5,
    "src_addr": "10.0.0.1",
    "dst_addr": "2001:db8::2",
    "src_port": 40000,
    "dst_port": 443,
    "proto": 6,
    "bytes": 1200,
    "packets": 7,
}


def message(record=NATIVE, without=(), **changes):
    return json.dumps(
        {key: value for key, value in (record | changes).items() if key not in without}
    ).encode()


def decode(messages, **options):
    return Decoder(FeedOptions(**options)).decode(messages, np.arange(len(messages)))


def read(path, **options):
    return joined(list(read_batches([path], FeedOptions(**options))))


def flows_of(batch):
    return [native_flow(row) for row in batch.records]


def outcome(batch):
    return batch.records.tobytes(), batch.offsets.tolist(), batch.skipped, batch.rejections


def varied_flows(count, seed=0):
    """Whole seconds, as AWS writes them, and flags that Zeek's history can express."""
    random = np.random.default_rng(seed)
    flows = np.zeros(count, FLOW)
    flows["time"] = 1_700_000_000 + random.integers(0, 10**7, count)
    flows["duration"] = random.integers(0, 300, count)
    flows["proto"] = random.choice([6, 6, 17, 1, 47], count)
    ipv6 = random.random(count) < 0.3
    flows["proto"][ipv6 & (flows["proto"] == 1)] = 58
    for side in ("src", "dst"):
        flows[f"{side}_hi"] = ipv6 * random.integers(2**61, 2**62, count)
        flows[f"{side}_lo"] = random.integers(1, 2**32, count) | np.where(ipv6, 0, 0xFFFF << 32)
        ports = random.integers(0, 65536, count)
        flows[f"{side}_port"] = np.where(np.isin(flows["proto"], (6, 17)), ports, ABSENT)
    for counter in ("bytes", "packets", "rev_bytes", "rev_packets"):
        flows[counter] = 10 ** random.uniform(0, 11, count)
    flows["tcp_flags"] = np.where(flows["proto"] == 6, random.choice([2, 18, 20, 27], count), ABSENT)
    return flows
