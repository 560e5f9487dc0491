"""How many flow clusters and events real traffic gives, and what it costs a sidecar to read them.

python -m benchmarks.flow_clusters [FOLDER...] also takes each folder of Zeek logs as one stream.
"""

import os
import sys
import tempfile
import time
import tracemalloc
from collections import Counter
from pathlib import Path

from benchmarks.common import data_path, print_table
from densewatch import archive
from densewatch.feeds.files import read_batches
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.partition import Pipeline
from densewatch.state.directory import Progress, StateDirectory
from densewatch.state.history import History
from densewatch.views.catalog import Catalog
from densewatch.views.topic import TopicView

DAY, SETTLING_DAYS = 86_400, 2
REAL = (
    "ugr16-isp-day*",
    "luflow-2020-12-1[78]*",
    "luflow-2020-12-2[68]*",
    "rita-server*",
    "ctu-008*",
    "ctu-011*",
    "iot23-20-1*",
    "iot23-34-1*",
)


def learnt(paths):
    pipeline = Pipeline(StreamOptions(), "flows", 0)
    for batch in read_batches(paths, pipeline.options):
        pipeline.process(batch)
    return pipeline


def steadiness(name, pipeline):
    view = TopicView("flows", {0: pipeline}, lambda _partition: History(Path(os.devnull)))
    clusters, timeline, events = view.clusters(ended=True).clusters, view.timeline(), view.events()
    start = min(event.at for event in events)
    by_day = Counter((event.at - start).total_seconds() // DAY for event in events)
    return (
        name,
        pipeline.tally.accepted,
        len(clusters),
        sum(cluster.state != "ended" for cluster in clusters),
        len(events),
        max((count for day, count in by_day.items() if day >= SETTLING_DAYS), default=0),
        f"{sum(c.counts.flows for c in clusters if c.counts) / sum(timeline.flows):.1%}",
    )


def sidecar(pipeline):
    """Every partition has the same checkpoint."""
    checkpoint = {"pipeline": pipeline.state()}
    packed = archive.pack(checkpoint)
    with tempfile.TemporaryDirectory() as folder:
        state = StateDirectory(Path(folder))
        for count in (8, 64, 1000):
            for number in range(count):
                state.partition(str(count), number).write_packed(
                    Progress.of(checkpoint), packed, durable=False
                )
            started = time.process_time()
            Catalog(state).view(str(count)).clusters()
            first = time.process_time() - started
            tracemalloc.start()
            Catalog(state).view(str(count)).clusters()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield count, 1000 * first, peak / 2**20


def main():
    streams = {name: sorted(data_path("flows").glob(name)) for name in REAL}
    streams |= {folder: sorted(Path(folder).glob("*.log")) for folder in sys.argv[1:]}
    pipelines = {name: learnt(paths) for name, paths in streams.items()}
    header = [
        "Stream",
        "Flows",
        "Ids",
        "Not ended",
        "Events",
        "Most in a day, after two",
        "Flows in a cluster",
    ]
    print_table("Flow clusters", header, (steadiness(*entry) for entry in pipelines.items()))
    header = ["Partitions", "First request, CPU ms", "Peak MiB allocated"]
    print_table("A sidecar's reading of the ISP's day", header, sidecar(pipelines[REAL[0]]))


if __name__ == "__main__":
    main()
