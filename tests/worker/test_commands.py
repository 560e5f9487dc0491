"""The worker and its supervisor as processes, started as an operator starts them."""

import contextlib
import gzip
import itertools
import json
import os
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest

from densewatch.cli.supervisor import REFUSED, supervise
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.partition import Pipeline
from densewatch.views.catalog import Catalog
from tests.support.programs import free_port
from tests.worker.children import die_and_then_find_no_broker
from tests.worker.rig import PATIENCE, Rig, alerts_of, differences, findings_in, until

COMMAND = [sys.executable, "-m", "densewatch"]
QUICK_GROUP = ("--kafka-setting", "session.timeout.ms=1500")


@contextlib.contextmanager
def worker(rig, name, *flags, **variables):
    """Yields the process and a way to wait while it lives. It is killed at the end of the block."""
    flags = "--brokers", rig.options.brokers, "--group", rig.topic, "--state-dir", rig.folder / name, *flags
    with subprocess.Popen([*COMMAND, "worker", *flags], env=os.environ | variables) as process:

        def check():
            assert process.poll() is None, "the worker ended"

        try:
            yield process, partial(until, check=check)
        finally:
            process.kill()


@pytest.mark.kafka
def test_public_data_gives_the_same_models_and_alerts_through_two_kills(kafka_broker, public_data, tmp_path):
    with gzip.open(public_data / "vectors" / "kddcup.data_10_percent.gz") as rows:
        (tmp_path / "kdd.csv").write_bytes(b"".join(itertools.islice(rows, 60_000)))
    rig = Rig(kafka_broker, tmp_path, partitions=0)
    streams = {
        f"{rig.topic}-ctu": (public_data / "flows" / "ctu-011.conn.log.gz", "hybrid-gmm", 9048),
        f"{rig.topic}-luflow": (public_data / "flows" / "luflow-2020-12-21.csv.gz", "hsdstream", 59_340),
        f"{rig.topic}-kdd": (tmp_path / "kdd.csv", "denstream", 60_000),
    }
    for topic, (path, _, _) in streams.items():
        subprocess.run([*COMMAND, "replay", path, "--brokers", kafka_broker, "--topic", topic], check=True)
    models = json.dumps({topic: {"model": model} for topic, (_, model, _) in streams.items()})
    start = partial(worker, rig, DENSEWATCH_TOPIC=",".join(streams), DENSEWATCH_TOPICS=models)

    def saved(name):
        return sum((rig.state(name).partition(topic, 0).progress() or [0])[-1] for topic in streams)

    def on_vectors(topic):
        return [f.id for f in findings_in(state) if f.topic == topic and not f.episode]

    for _ in range(2):
        before = saved("a")
        with start("a", *QUICK_GROUP) as (_, wait):
            wait(lambda: saved("a") > before or before == 128_388, "a checkpoint")  # noqa: B023
    state = rig.state("empty")
    with start("empty", *QUICK_GROUP) as (_, wait):
        wait(lambda: saved("empty") == 128_388, "the end of the logs")
        for topic, (_, model, records) in streams.items():
            log = [message.value() for message in rig.read(topic)]
            unbroken = Pipeline(StreamOptions(model=model), topic, 0)
            findings = unbroken.consume(log, np.arange(len(log))).findings
            stored = state.partition(topic, 0).read_checkpoint()["pipeline"]
            assert stored["tally"]["accepted"] == records
            assert not differences(stored, unbroken.state()), topic
            assert len(Catalog(state).view(topic).clusters().clusters) > 1
            ids = sorted(finding.id for finding in findings)
            wait(lambda: on_vectors(topic) == ids, "the findings")  # noqa: B023
    assert alerts_of(findings_in(state))


@pytest.mark.kafka
def test_sigterm_does_not_wait_for_the_first_compilation(rig):
    rig.send(4000)
    cache = rig.folder / "kernels"
    with worker(rig, "a", "--topic", rig.topic, NUMBA_CACHE_DIR=str(cache)) as (process, wait):
        wait(lambda: any(cache.rglob("*.nbi")), "the first kernel")
        process.terminate()
        assert process.wait(PATIENCE) == 0
    assert not any(status.offset for status in rig.state("a").statuses())
    rig.work_off()
    rig.assert_unbroken("a")


def test_the_supervisor_gives_up_on_brokers_that_never_answered_but_waits_out_a_later_outage(tmp_path):
    starts, stop = tmp_path / "starts", threading.Event()
    jobs = {"worker": partial(die_and_then_find_no_broker, starts, f"127.0.0.1:{free_port()}")}
    starts.write_text("")

    def stop_at_the_third_start():
        until(lambda: len(starts.read_text()) >= 3 or stop.is_set(), "a third start")
        stop.set()

    threading.Thread(target=stop_at_the_third_start).start()
    code = supervise(jobs, stop)
    stop.set()
    assert code == 0
    assert supervise(jobs, threading.Event()) == REFUSED
