"""Worker processes on a topic of their own, started and observed as an operator would. Linux only."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import numpy as np
from confluent_kafka.admin import AdminClient

from densewatch.feeds.encode import json_lines
from densewatch.feeds.files import Messages
from densewatch.flows.records import Batch
from densewatch.kafka.options import KafkaOptions
from densewatch.kafka.replay import send
from densewatch.state.directory import StateDirectory

START = 1.7e9


def native(flows):
    return json_lines(Batch(flows, np.arange(len(flows)))).splitlines()


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def mebibytes(process, field):
    """`field` is VmRSS for the resident size now, or VmHWM for its peak."""
    return int(Path(f"/proc/{process.pid}/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024


class Site(contextlib.ExitStack):
    def __init__(self, brokers, partitions):
        super().__init__()
        self.brokers, self.topic, self.partitions = brokers, f"bench-{uuid.uuid4().hex[:8]}", partitions
        self.state = StateDirectory(Path(self.enter_context(tempfile.TemporaryDirectory())))
        self.sent, self.processes = 0, []
        self.send([])
        self.callback(self._delete_topics)

    def send(self, pieces, **pace):
        """`pieces` yields lists of messages."""
        messages = (Messages(values, None) for values in pieces)
        options = KafkaOptions(brokers=self.brokers)
        self.sent += send(messages, options, self.topic, partitions=self.partitions, **pace)

    def start_worker(self, *flags):
        return self.start(
            "worker", "--brokers", self.brokers, "--topic", self.topic, "--group", self.topic, *flags
        )

    def start(self, *arguments):
        log = self.state.root / f"{uuid.uuid4().hex}.log"
        command = [sys.executable, "-m", "densewatch", *arguments, "--state-dir", self.state.root]
        with log.open("w") as output:
            process = self.enter_context(subprocess.Popen(command, stdout=output, stderr=output))
        self.callback(process.kill)
        process.log = log
        self.processes.append(process)
        return process

    def kill(self, process):
        self.processes.remove(process)
        process.kill()
        process.wait()

    def until(self, condition):
        while not (result := condition()):
            for process in self.processes:
                if process.poll() is not None:
                    sys.exit(f"{process.args} ended:\n{process.log.read_text()}")
            time.sleep(0.05)
        return result

    def finish(self, meanwhile=lambda: None):
        """Waits for both stages to take everything. Returns the time at which the last record was read."""

        def all_taken():
            meanwhile()
            if not any(sum(shard.offsets) == self.sent for shard in self.state.shard_statuses()):
                return None
            statuses = self.state.statuses()
            return sum(status.offset for status in statuses) == self.sent and statuses

        return max(status.last_record_at or 0.0 for status in self.until(all_taken))

    def _delete_topics(self):
        admin = AdminClient({"bootstrap.servers": self.brokers, "log_level": 3})
        topics = [topic for topic in admin.list_topics(timeout=30).topics if self.topic in topic]
        for answer in admin.delete_topics(topics).values():
            answer.result()
