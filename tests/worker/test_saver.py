"""Whose turn it is, when checkpoints cost more time than there is for them."""

from types import SimpleNamespace

import pytest

from densewatch.kafka.checkpoints import Note
from densewatch.kafka.options import KafkaOptions
from densewatch.kafka.worker import saver, task
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.partition import Pipeline
from densewatch.state.directory import StateDirectory

COST, TICK = 0.5, 0.7


class SlowPublisher:
    def __init__(self, clock, seconds):
        self.clock, self.seconds, self.over_at, self.published = clock, seconds, 0.0, []

    def start(self, snapshots, *_):
        self.notes = {snapshot.place: Note(0, snapshot.progress) for snapshot in snapshots}
        self.over_at = self.clock.now + self.seconds

    def is_over(self):
        return self.clock.now >= self.over_at

    def finish(self):
        self.published += self.notes
        return self.notes


@pytest.mark.parametrize("count", [2, 5, 6])
@pytest.mark.parametrize("transaction_seconds", [0.1, 8.0])
def test_every_task_reaches_kafka_in_turn_within_the_share_of_time(
    tmp_path, monkeypatch, count, transaction_seconds
):
    clock, state = SimpleNamespace(now=1e9, spent=0.0), StateDirectory(tmp_path)

    def write(*_, **__):
        clock.now, clock.spent = clock.now + COST, clock.spent + COST

    for module in (saver, task):
        monkeypatch.setattr(
            module, "time", SimpleNamespace(monotonic=lambda: clock.now, time=lambda: clock.now)
        )
    monkeypatch.setattr("densewatch.state.directory.PartitionStore.write_packed", write)
    tasks = [
        task.PartitionTask(
            pipeline=Pipeline(StreamOptions(), "t", n),
            store=state.partition("t", n),
            topic_id=None,
            partition_count=count,
        )
        for n in range(count)
    ]
    publisher = SlowPublisher(clock, transaction_seconds)
    subject = saver.Saver(KafkaOptions(), SimpleNamespace(confirm=lambda _: True), publisher, lambda: None)
    while clock.now < 1e9 + 600:
        clock.now += TICK
        for one in tasks:
            one.pipeline.offset += 1
        subject.save_due(tasks, 0.0, caught_up=True)
    turns = [publisher.published.count(one.place) for one in tasks]
    assert min(turns) >= max(turns) - 1 > 5
    assert clock.spent < 0.085 * 600
