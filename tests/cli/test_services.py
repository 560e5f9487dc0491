"""The long-running commands, started as a user starts them."""

import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.support.programs import free_port
from tests.support.streams import SCANNER, START, office, scan

COMMAND = [sys.executable, "-m", "densewatch"]


def densewatch(*arguments):
    return subprocess.check_output([*COMMAND, *map(str, arguments)], text=True, timeout=120)


@contextmanager
def started(*arguments):
    """Yields the process and a function that waits until a route's answer passes a check."""
    port = free_port()
    command = [*COMMAND, *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:

        def answer(route, check):
            deadline, body = time.monotonic() + 200, None
            while time.monotonic() < deadline and process.poll() is None:
                with suppress(httpx.HTTPError):
                    body = httpx.get(f"http://127.0.0.1:{port}{route}").raise_for_status().json()
                    if check(body):
                        return body
                time.sleep(0.2)
            pytest.fail(f"{route} last answered {body}; exit code {process.poll()}")

        try:
            yield process, answer
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def has_accepted(count):
    return lambda body: sum(item["accepted"] for item in body["items"]) == count


def test_the_demo_shows_clusters_and_an_alert_and_stops_on_ctrl_c():
    with started("demo") as (process, answer):
        answer("/v1/topics/demo/clusters", lambda body: len(body["clusters"]) >= 5)
        shown = ""
        while "Alert (" not in shown and process.poll() is None:
            shown += process.stdout.readline()
        assert "udp/53" in shown
        answer("/v1/alerts", lambda body: body["items"])
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0


def test_the_demo_names_the_port_that_it_was_given_by_the_system():
    with subprocess.Popen([*COMMAND, "demo", "--port", "0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[1]
            assert httpx.get(url, timeout=60).status_code == 200
        finally:
            process.terminate()


@pytest.mark.kafka
@pytest.mark.skipif(sys.platform != "linux", reason="finds child processes through /proc")
def test_run_serves_a_replayed_file_restarts_its_children_and_relearns(kafka_broker, tmp_path):
    topic, source, state = f"r{uuid.uuid4().hex[:7]}", tmp_path / "flows.json", tmp_path / "state"
    messages = office() + scan(START + 1800)
    source.write_bytes(b"\n".join(messages))
    kafka = ("--brokers", kafka_broker, "--topic", topic)
    assert f"{len(messages):,}" in densewatch("replay", source, *kafka, "--partitions", 2)

    with started("run", *kafka, "--group", topic, "--state-dir", state, "--workers", 2) as (process, answer):
        answer("/v1/partitions", has_accepted(len(messages)))
        (alert,) = answer("/v1/alerts", lambda body: body["items"])["items"]
        assert alert["src_addr"] == SCANNER

        for child in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
            if b"spawn_main" in Path(f"/proc/{child}/cmdline").read_bytes():
                os.kill(int(child), signal.SIGKILL)
        source.write_bytes(b"\n".join(office(START + 1840, 50)))
        densewatch("replay", source, *kafka)
        answer("/v1/partitions", has_accepted(len(messages) + 200))

        densewatch("state", "relearn", "--state-dir", state, "--topic", topic)
        answer("/v1/partitions", lambda body: not any(item["warm_up"]["done"] for item in body["items"]))
        process.terminate()
        assert process.wait(60) == 0

    rows = [line.split() for line in densewatch("state", "list", "--state-dir", state).splitlines()[1:]]
    assert [row[1:3] for row in rows] == [["0", "4,050"], ["1", "4,050"]]
