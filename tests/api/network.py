"""Three hours of desks and cameras with a scan, and the state that a worker makes of them."""

import numpy as np

from densewatch.demo.incidents import merged, port_scan
from densewatch.demo.network import HOUR, Habit, HostGroup, simulate
from densewatch.flows.records import Batch
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.topic import TopicPipeline
from densewatch.state.status import ShardStatus, Status
from tests.alerts.examples import START
from tests.support.streams import write_checkpoint

DESK, MAIL = "10.0.1.1", "10.0.0.2"
NETWORK = {
    "desks": HostGroup(
        (DESK, 12),
        (
            Habit((MAIL, 1), 993, 60, 2000, 9000, 1),
            Habit(("198.18.0.1", 1), 443, 120, 900, 2000, 1, spread=0, timing="steady"),
        ),
    ),
    "cameras": HostGroup(("10.0.2.1", 8), (Habit(("10.0.0.3", 1), 554, 100, 90_000, 900, 1),)),
}
SCAN = port_scan(np.random.default_rng(0), START + 2 * HOUR, source="10.0.1.5")
FLOWS = merged(simulate(NETWORK, START, 3 * HOUR), SCAN)
INVENTORY = f"address,name,zone\n{MAIL},Mail Server,servers\n10.0.2.0/24,=Caméra,iot\n"


def work(state, flows=FLOWS, **settings):
    topic = TopicPipeline(StreamOptions(**settings), "flows")
    state.journal.add_findings(
        topic.process(0, Batch(flows, np.arange(len(flows)))).findings + topic.finish()
    )
    stores = [state.partition("flows", 0), *(state.shard("flows", shard.number) for shard in topic.shards)]
    statuses = [Status.of(topic.partitions[0]), *map(ShardStatus.of, topic.shards)]
    for store, part, status in zip(stores, topic.partitions + topic.shards, statuses, strict=True):
        write_checkpoint(store, {"pipeline": part.state()})
        store.write_status(status)
    return state
