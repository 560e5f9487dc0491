import resource
import sqlite3
import subprocess
import sys
import time

from densewatch.pipeline.tally import RejectedRecord, Tally
from tests.alerts.examples import eventually, finding, report
from tests.api.service import client_of, office_with_a_scan, serving
from tests.support.programs import free_port


def test_an_empty_directory_still_answers(state):
    with serving(state) as api:
        for path in ("/v1/partitions", "/v1/topics", "/v1/alerts", "/v1/silences", "/v1/rejected"):
            assert api.get(path).json() == {"items": [], "next_cursor": None}
        assert all(api.get(path).is_success for path in ("/", "/metrics", "/readyz", "/openapi.json"))
        assert "--state-dir" in api.get("/v1/status").json()["problems"][0]


def test_partitions_account_for_every_record(api):
    items = api.get("/v1/partitions?topic=flows&limit=1000").json()["items"]
    assert sum(item["accepted"] for item in items) == len(office_with_a_scan())
    assert [item["offset"] - item["accepted"] - item["rejected"] for item in items] == [0, 0]
    assert [(item["lag"], item["warm_up"]["done"]) for item in items] == [(7, True)] * 2
    [bad] = api.get("/v1/rejected").json()["items"]
    assert (bad["excerpt"], bad["offset"]) == ("<script>not a flow", items[bad["partition"]]["offset"] - 1)


def test_stale_and_missing_partitions_are_named(state):
    report(state, 0, partition_count=4)
    report(state, 2, updated_at=time.time() - 60)
    with serving(state) as api:
        for answer in (api.get("/v1/topics").json()["items"][0], api.get("/v1/topics/flows/clusters").json()):
            assert (answer["stale"], answer["missing"]) == ([2], [1, 3])
        ready = api.get("/readyz")
        assert (ready.status_code, ready.json()["status"]) == (200, "degraded")


def test_a_mostly_rejected_stream_is_unhealthy_until_it_recovers(state):
    tally = Tally(
        accepted=10**6, rejected=900, latest_rejected=[RejectedRecord(5, "bad_value", "bytes=x", "{")]
    )
    report(state, tally=tally, recent_rejected_share=0.9)
    with serving(state) as api:
        ready = api.get("/readyz")
        assert (ready.status_code, api.get("/healthz").status_code) == (503, 200)
        assert "bytes=x" in ready.json()["problems"][0]
        report(state, tally=tally, recent_rejected_share=0.1)
        assert api.get("/readyz").json() == {"status": "ok", "problems": []}


def test_a_failing_disk_shows_and_loses_no_finding(state, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    with serving(state) as api:
        with monkeypatch.context() as patch:
            patch.setattr("densewatch.alerts.incidents.refresh", full)
            state.journal.add_findings([finding()])
            eventually(lambda: "disk is full" in api.get("/readyz").text)
        eventually(lambda: api.get("/v1/alerts").json()["items"] and api.get("/readyz").is_success)


def test_a_sidecar_that_cannot_write_answers_says_it_is_stale_and_recovers(worked_state):
    port, unlimited = free_port(), resource.RLIM_INFINITY
    command = [
        sys.executable,
        "-m",
        "densewatch",
        "api",
        f"--state-dir={worked_state.root}",
        f"--port={port}",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            with client_of(port, lambda: process.poll() is None) as api:
                alerts = eventually(lambda: api.get("/v1/alerts").json()["items"])
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, unlimited))
                eventually(lambda: "out of date" in api.get("/readyz").text)
                answer = api.get("/v1/alerts")
                assert (len(answer.json()["items"]), answer.headers["densewatch-stale"]) == (
                    len(alerts),
                    "true",
                )
                assert api.get("/v1/topics/flows/clusters").json()["clusters"]
                assert "densewatch_sidecar_stale 1" in api.get("/metrics").text
                assert [api.get(path).status_code for path in ("/readyz", "/healthz")] == [503, 200]
                assert api.post("/v1/silences", json={"port": 22}).status_code == 503

                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
                eventually(lambda: api.get("/readyz").is_success)
                assert (
                    "densewatch-stale"
                    not in api.post("/v1/silences", json={"port": 22}).raise_for_status().headers
                )
        finally:
            process.kill()
