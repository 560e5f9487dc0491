"""Worker processes under a steady load, and the faults to put them through."""

import contextlib
import itertools
import logging
import multiprocessing
import operator
import os
import random
import resource
import signal
import threading
import time
from pathlib import Path

from densewatch.cli.supervisor import stop_on_signal
from densewatch.kafka import clients
from densewatch.kafka.clients import Clients
from densewatch.kafka.worker.startup import run_worker
from densewatch.pipeline.options import StreamOptions
from densewatch.state.directory import StateDirectory
from tests.worker.rig import FIRST_ALERTS, PATIENCE, Rig, until

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["tests.worker.preload"])
_QUICK_GROUP = {
    "session.timeout.ms": 1500,
    "heartbeat.interval.ms": 100,
    "topic.metadata.refresh.interval.ms": 1000,
}
# Where in a checkpoint a worker can be made to kill itself.
CRASH_POINTS = ("rename", "send_offsets_to_transaction", "commit_transaction")


class Drill(Rig):
    """Use it as a context manager: leaving the block compares the outcome with an unbroken run."""

    def __init__(self, broker, folder, seed):
        super().__init__(broker.address, folder, 3, seed, checkpoint_interval=1.0, kafka_setting=_QUICK_GROUP)
        self.broker, self.random = broker, random.Random(seed)
        self.stream = StreamOptions(host_shards=1 + seed % 2)
        self.workers = {}  # process: the name of its state directory
        self._names = (f"host-{number}" for number in itertools.count())
        self._resting, self.sending = threading.Event(), threading.Lock()
        self._load = threading.Thread(target=self._send_steadily)

    def __enter__(self):
        self.send(FIRST_ALERTS - 6000)
        self.start()
        self._load.start()
        return self

    def __exit__(self, failure, *_):
        self._resting.set()
        self._load.join()
        try:
            if not failure:
                self._verify()
        finally:
            for process in self.workers:
                process.kill()

    def start(self, name=None, crash_point=None):
        """A worker with the named state directory, or with an empty one."""
        name = name or next(self._names)
        ready, announce = _PROCESSES.Pipe(duplex=False)
        arguments = self.options, self.stream, self.state(name).root, crash_point, announce
        process = _PROCESSES.Process(target=_work, args=arguments)
        process.start()
        assert ready.poll(PATIENCE)
        self.workers[process] = name
        return process

    def end(self, process, number):
        """Signal a worker and wait for its end. Returns the name of its directory."""
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, number)
        process.join(PATIENCE)
        assert process.exitcode == (0 if number == signal.SIGTERM else -signal.SIGKILL)
        return self.workers.pop(process)

    def any_worker(self):
        return self.random.choice(list(self.workers))

    def pause(self):
        time.sleep(self.random.uniform(0, 0.8))

    def await_progress(self):
        """Until the workers have reported all that had been sent by now."""
        sent, since = [len(log) for log in self.logs], time.time()

        def reached():
            statuses = [s for name in self.workers.values() for s in self.state(name).statuses()]
            done = {s.partition for s in statuses if s.updated_at > since and s.offset >= sent[s.partition]}
            return len(done) == len(sent)

        until(reached, "the workers to catch up", self._assert_alive)

    def await_commits(self):
        """Until the group has committed all that had been sent by now."""
        sent = [len(log) for log in self.logs]
        until(lambda: all(map(operator.ge, self.committed_offsets(), sent)), "commits", self._assert_alive)

    def _assert_alive(self):
        assert all(process.is_alive() for process in self.workers), "a worker died"

    def _send_steadily(self):
        while not self._resting.wait(0.05):
            with self.sending:
                self.send(60)

    def _has_merged_all(self):
        statuses = [s for name in self.workers.values() for s in self.state(name).shard_statuses()]
        return (
            len({s.shard for s in statuses if s.offsets == [len(log) for log in self.logs]})
            == self.stream.host_shards
        )

    def _verify(self):
        self.send(6000)
        self.await_progress()
        until(self._has_merged_all, "the host stage to catch up", self._assert_alive)
        for process in list(self.workers):
            self.end(process, signal.SIGTERM)
        with self.mirroring("sidecar") as job:
            self.await_checkpoints("sidecar", job)
            assert self.assert_unbroken("sidecar", job, self.stream), "the traffic should have raised alerts"


def sigkill(drill):
    """A worker is killed at a random moment, and comes back with its own directory or an empty one."""
    drill.pause()
    name = drill.end(drill.any_worker(), signal.SIGKILL)
    drill.start(drill.random.choice([name, None]))


def sigkill_in_mid_checkpoint(drill):
    for process in list(drill.workers):
        name = drill.end(process, signal.SIGTERM)
    doomed = drill.start(name, drill.random.choice(CRASH_POINTS))
    doomed.join(PATIENCE)
    assert doomed.exitcode == -signal.SIGKILL
    del drill.workers[doomed]
    drill.start(drill.random.choice([name, None]))


def paused_worker(drill):
    """A worker wakes after its partitions have moved, to a process that may share its directory."""
    drill.pause()
    sleeper = drill.any_worker()
    os.kill(sleeper.pid, signal.SIGSTOP)
    name = drill.workers.pop(sleeper)
    try:
        drill.start(drill.random.choice([name, None]))
        drill.await_progress()
    finally:
        drill.workers[sleeper] = name
        os.kill(sleeper.pid, signal.SIGCONT)
    drill.await_progress()
    drill.end(drill.any_worker(), signal.SIGTERM)


def workers_join_and_leave(drill):
    def handovers():
        return (drill.folder / "workers.log").read_text().count("INFO left")

    before, newcomers = handovers(), 3 - len(drill.workers)
    for _ in range(newcomers):
        drill.start(drill.random.choice([*drill.workers.values(), None]))
        drill.pause()
    if newcomers == 2:  # with more workers than one, a newcomer may find nothing to take
        until(lambda: handovers() > before, "a partition to move")
    for _ in range(drill.random.choice([1, 2])):
        drill.end(drill.any_worker(), signal.SIGTERM)
        drill.pause()


def broker_restart(drill):
    drill.pause()
    drill.broker.stop()
    drill.broker.start()
    drill.await_commits()


def quiet_broker_restart(drill):
    """With no transaction under way, the producer learns that its coordinator went only in the next."""
    with drill.sending:
        drill.await_commits()
        time.sleep(2)
        drill.broker.stop()
        drill.broker.start()
        drill.send(600)
    drill.await_commits()


def rolling_restart(drill):
    """Needs a cluster. Each broker in turn is shut down or killed, and the work goes on without it."""
    for broker in drill.random.sample(drill.broker.brokers, len(drill.broker.brokers)):
        broker.stop(gently=drill.random.random() < 0.7)
        drill.await_commits()
        broker.start()
        drill.broker.await_replicas()


def partition_added(drill):
    drill.add_partition()


def full_disk(drill):
    """Every write to a file fails for a while. The stream must go on through Kafka alone."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for process in drill.workers:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    sent = [len(log) + 300 for log in drill.logs]

    def went_on():
        stores = drill.state("onlooker").partitions(drill.topic)
        statuses = [status for store in stores if (status := store.read_status())]
        reached = [(p := store.progress()) and p.offset >= sent[store.partition] for store in stores]
        return sum(map(bool, reached)) == len(sent) and any("to disk" in (s.problem or "") for s in statuses)

    with drill.mirroring("onlooker") as job:
        job.until(went_on, "checkpoints in Kafka, and a report of the full disk")
    for process in drill.workers:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)


def damaged_checkpoint(drill):
    """A killed worker's newest checkpoints are truncated, or have a byte changed."""
    for process in list(drill.workers):
        name = drill.end(process, signal.SIGKILL)
    for store in (*drill.state(name).partitions(drill.topic), *drill.state(name).shards(drill.topic)):
        for path in store.checkpoints()[:1]:
            data = bytearray(path.read_bytes())
            place = drill.random.randrange(len(data))
            data[place] ^= 0xFF
            path.write_bytes(drill.random.choice([data, data[:place]]))
    drill.start(name)


FAULTS = (
    sigkill,
    sigkill_in_mid_checkpoint,
    paused_worker,
    workers_join_and_leave,
    quiet_broker_restart,
    partition_added,
    full_disk,
    damaged_checkpoint,
    broker_restart,
)


def _work(options, stream, root, crash_point, announce):
    stop = stop_on_signal()
    announce.send("SIGTERM is handled from here on")
    form = "%(asctime)s %(process)d %(levelname)s %(message)s"
    logging.basicConfig(filename=root.parent / "workers.log", level=logging.INFO, format=form)
    logging.raiseExceptions = False  # the log is on the full disk too
    clients.CHUNK_BYTES = 16_384  # so that every checkpoint has several
    if crash_point:
        _arm(crash_point)
    run_worker(options, lambda _topic: stream, StateDirectory(root), stop)


def _arm(crash_point):
    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    class Doomed:
        def __init__(self, producer):
            self._producer = producer

        def __getattr__(self, name):
            return die if name == crash_point else getattr(self._producer, name)

    replace, make = Path.replace, Clients.producer
    if crash_point == "rename":
        Path.replace = lambda draft, path: die() if path.suffix == ".checkpoint" else replace(draft, path)
    else:
        Clients.producer = lambda *arguments: Doomed(make(*arguments))
