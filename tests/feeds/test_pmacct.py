"""The real pmacct, fed a capture, reaches a worker through the real Kafka."""

import json
import subprocess

import pytest

from tests.feeds.examples import decode
from tests.support.programs import require
from tests.worker.rig import Rig


@pytest.mark.kafka
def test_pmacct_reaches_the_worker(kafka_broker, public_data, tmp_path):
    program, rig = require("pmacctd"), Rig(kafka_broker, tmp_path, partitions=1)
    host, _, port = kafka_broker.rpartition(":")
    settings = {
        "pcap_savefile": public_data / "formats/pcap/tcpreplay-test.pcap",
        "plugins": "kafka",
        "aggregate": "src_host, dst_host, src_port, dst_port, proto, tcpflags",
        "pmacctd_stitching": "true",
        "timestamps_since_epoch": "true",
        "kafka_broker_host": host,
        "kafka_broker_port": port,
        "kafka_topic": rig.topic,
        "kafka_multi_values": 4000,
        "kafka_markers": "true",
    }
    config = tmp_path / "pmacctd.conf"
    config.write_text("".join(f"{key}: {value}\n" for key, value in settings.items()))
    subprocess.run([program, "-f", config], check=True, timeout=60)

    messages = rig.logs[0] = [message.value() for message in rig.read(rig.topic)]
    records = [json.loads(line) for message in messages for line in message.splitlines()]
    flows = [record for record in records if record["event_type"] == "purge"]
    assert len(records) > len(flows) > len(messages)

    (status,) = rig.work_off().statuses()
    assert (status.feed, status.tally.accepted, status.tally.rejected) == ("pmacct", len(flows), 0)
    assert status.tally.skipped == len(records) - len(flows)
    assert decode(messages).records[["time", "bytes"]].tolist() == [
        (float(flow["timestamp_min"]), flow["bytes"]) for flow in flows
    ]
