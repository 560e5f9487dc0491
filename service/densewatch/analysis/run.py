"""Feeds files to one pipeline and writes what it found."""

import tempfile
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from densewatch.alerts.alert import alert_id
from densewatch.alerts.store import AlertStore
from densewatch.analysis.hosts_file import write_hosts
from densewatch.analysis.labels import RecordWriter
from densewatch.analysis.membership import Membership
from densewatch.analysis.order import InputOrder
from densewatch.analysis.report import alert_answers, cluster_answers, host_answers
from densewatch.api.partitions import describe_partition, describe_shard
from densewatch.errors import InputError
from densewatch.feeds.files import read_merged
from densewatch.findings import Finding
from densewatch.flows.records import Batch
from densewatch.hosts.inventory import InventoryFile
from densewatch.pipeline.blocks import Block
from densewatch.pipeline.frames import Frame
from densewatch.pipeline.models import build_model
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.tally import Tally
from densewatch.pipeline.topic import TopicPipeline
from densewatch.state.directory import StateDirectory
from densewatch.state.status import ShardStatus, Status
from densewatch.views.hosts import HostView
from densewatch.views.topic import TopicView
from densewatch.web.render import render_report

TOPIC = "files"
RESULTS = ("records.csv", "hosts.csv", "alerts.jsonl", "clusters.json", "summary.json", "report.html")
BLOCK_RECORDS = 20_000  # how many records wait to be labelled by one clustering
_ABOUT_HOSTS = ("home_networks", "inactive_rules", "learning_rules", "clock_errors")


class Results(NamedTuple):
    tally: Tally
    clusters: int  # those that have not ended
    ended_clusters: int
    alerts: list[dict[str, Any]]
    waiting_for: str | None  # what warm-up still needed


def analyze_files(
    paths: Sequence[Path],
    options: StreamOptions,
    out: Path,
    progress: Callable[[float], None] | None = None,
    inventory: Path | None = None,
) -> Results:
    """Earlier results in `out` are replaced only once the new ones are whole."""
    names = InventoryFile(inventory)
    for path in (*paths, *filter(None, [inventory])):
        if path.resolve() in [out.resolve() / name for name in RESULTS]:
            raise InputError(f"the results would replace the input {path}: choose another --out")
    try:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".analyze-", dir=out) as scratch:
            state, drafts = StateDirectory(Path(scratch, "state")), Path(scratch)
            with closing(state.journal), tempfile.TemporaryFile(dir=scratch) as joined:
                order, members = InputOrder(drafts), Membership(joined)
                batches = order.follow(read_merged(paths, options, progress, drafts))
                # A thread that waits on a pipe could not be interrupted.
                waits = any(str(path) == "-" or not (path.is_file() or path.is_dir()) for path in paths)
                with closing(batches if waits else _read_ahead(batches)) as source:
                    topic, labelled = _learn(source, options, state, members, drafts / "records.csv")
                title = ", ".join(path.name for path in paths)
                results = _write_results(topic, labelled, members, state, names, drafts, title)
            order.restore(drafts / "records.csv")
            for name in RESULTS:
                (drafts / name).replace(out / name)
    except OSError as error:
        raise InputError(f"cannot write the results to {out}: {error.strerror or error}") from error
    return results


def _read_ahead(batches: Iterator[Batch]) -> Generator[Batch, None, None]:
    """The next batch is read on a thread while this one is in use."""
    with ThreadPoolExecutor(1, "reader") as thread:
        following = thread.submit(next, batches, None)
        while (batch := following.result()) is not None:
            following = thread.submit(next, batches, None)
            yield batch


def _learn(
    batches: Iterator[Batch],
    options: StreamOptions,
    state: StateDirectory,
    members: Membership,
    records: Path,
) -> tuple[TopicPipeline, set[int]]:
    """Also returns the clusters that the records are written with."""
    block = BLOCK_RECORDS
    if options.model == "hybrid-gmm":
        # A mixture is refitted at each window, and then says little about the one before. An input that
        # would never fill a window is taken as one.
        batches, block = _count_up_to(
            batches, build_model(options, flows=True).parameters.as_dict()["window"]
        )
        options = options.model_copy(update={"model_params": {**options.model_params, "window": block}})
    topic = TopicPipeline(options, TOPIC)
    pipeline, history = topic.partitions[0], state.partition(TOPIC, 0).history

    def keep(findings: list[Finding]) -> None:
        members.note_findings(findings)
        state.journal.add_findings(findings)

    def watch(block: Block | None, frames: list[Frame]) -> list[Finding]:
        for frame in frames:
            history.add(frame)
        return topic.watch(0, block)

    # The host stage takes each batch on a thread, while the partition stage goes on to the next.
    with records.open("wb") as file, ThreadPoolExecutor(1, "hosts") as thread:
        writer, watched = RecordWriter(file), thread.submit(list[Finding])

        def end_block() -> None:
            if pipeline.stages:
                writer.release(pipeline.stages.learner)

        for batch in _cut_at_blocks(batches, block):
            if len(batch) and batch.holds_flows and not pipeline.stages:
                members.follow(topic)
            outcome = pipeline.process(batch)
            members.note(outcome)
            keep(outcome.findings + watched.result())
            watched = thread.submit(watch, topic.block_of(0, outcome), outcome.frames)
            if pipeline.stages and len(batch):
                writer.hold(outcome, pipeline.stages.learner)
            if len(batch) and pipeline.tally.accepted % block == 0:
                end_block()
        end_block()
    keep(watched.result())
    keep(topic.finish())
    pipeline.offset = pipeline.tally.accepted + pipeline.tally.skipped + pipeline.tally.rejected
    return topic, writer.clusters


def _count_up_to(batches: Iterator[Batch], most: int) -> tuple[Iterator[Batch], int]:
    """The same batches, and how many records they hold, from 1 to `most`."""
    head, count = [], 0
    while count < most and (batch := next(batches, None)) is not None:
        head.append(batch)
        count += len(batch)
    return chain(head, batches), max(1, min(count, most))


def _cut_at_blocks(batches: Iterable[Batch], block: int) -> Iterator[Batch]:
    """The same records in batches that end where blocks do, so that a file's format changes no label."""
    room = block
    for batch in batches:
        while len(batch) >= room:
            yield _rows(batch, slice(room))
            batch, room = replace(_rows(batch, slice(room, None)), skipped=0, rejections=[]), block
        room -= len(batch)
        yield batch


def _rows(batch: Batch, rows: slice) -> Batch:
    times = None if batch.vector_times is None else batch.vector_times[rows]
    return replace(batch, records=batch.records[rows], offsets=batch.offsets[rows], vector_times=times)


def _write_results(
    topic: TopicPipeline,
    labelled: set[int],
    members: Membership,
    state: StateDirectory,
    names: InventoryFile,
    out: Path,
    title: str,
) -> Results:
    pipeline = topic.partitions[0]
    shards = [describe_shard(ShardStatus.of(shard), time.time()) for shard in topic.shards if shard.stage]
    store, status, tally = state.partition(TOPIC, 0), Status.of(pipeline), pipeline.tally
    store.write_status(status)
    with closing(AlertStore(state, inventory=names)) as alert_store:
        alert_store.catch_up()
        alerts = list(alert_store.documents())
        members.fill_in(out / "records.csv", partial(_alert_of, alert_store))
        about_alerts = alert_answers(alert_store, TOPIC, alerts)
    view = TopicView(TOPIC, {0: pipeline}, lambda _partition: store.history)
    clusters = view.clusters(ended=True)
    clusters.clusters = [c for c in clusters.clusters if c.state != "ended" or c.id in labelled]
    ended = sum(cluster.state == "ended" for cluster in clusters.clusters)
    summary = msgspec.to_builtins(tally) | {
        "clusters": len(clusters.clusters),
        "ended_clusters": ended,
        "alerts": len(alerts),
        "warm_up_waiting_for": status.warm_up_waiting_for,
        **{name: getattr(shards[0], name) for name in _ABOUT_HOSTS if shards},
    }
    rejected = [{"partition": 0, **msgspec.structs.asdict(one)} for one in reversed(tally.latest_rejected)]
    hosts = HostView([shard.stage for shard in topic.shards if shard.stage], names.current)
    answers = cluster_answers(view) | {
        "clusters": clusters,
        "partitions": {"items": [describe_partition(status, time.time())]},
        "rejected": {"items": rejected},
        "status": {"host_stages": shards},
        **about_alerts,
        **host_answers(hosts, view, about_alerts["alerts"]["items"]),
    }
    write_hosts(hosts, out / "hosts.csv")
    (out / "alerts.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(alerts))
    (out / "clusters.json").write_text(clusters.model_dump_json(indent=2) + "\n", "utf-8")
    (out / "summary.json").write_bytes(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
    (out / "report.html").write_text(render_report(title, answers), "utf-8")
    return Results(tally, len(clusters.clusters) - ended, ended, alerts, status.warm_up_waiting_for)


def _alert_of(store: AlertStore, finding: Finding) -> str | None:
    document = store.document(alert_id(finding))
    return str(msgspec.json.decode(document)["id"]) if document else None
