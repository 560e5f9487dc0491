"""A pipe that stays open, as from `tail -f`."""

import json
import subprocess
import sys

import pytest

from tests.feeds.examples import varied_flows
from tests.support.feed_writers import FILES


@pytest.mark.parametrize("name", ["native CSV", "Zeek TSV", "goflow2 v2 JSON", "goflow2 v2 protobuf"])
def test_decode_prints_each_flow_before_the_next_is_written(name):
    flows = varied_flows(3)
    command, sent = [sys.executable, "-m", "densewatch", "decode", "-"], b""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for count, flow in enumerate(flows, 1):
            content = FILES[name](flows[:count]).partition(b"#close")[0]
            process.stdin.write(content.removeprefix(sent))
            process.stdin.flush()
            sent = content
            assert json.loads(process.stdout.readline())["bytes"] == flow["bytes"]
        process.stdin.close()
        assert (process.stdout.read(), process.wait()) == (b"", 0)
