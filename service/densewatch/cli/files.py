"""The commands that read files: decode, replay and analyze."""

import sys
from collections.abc import Sequence
from pathlib import Path

from densewatch.cli.console import err, out, print_table, progress_bar, start_logging
from densewatch.config import Settings
from densewatch.feeds.encode import json_lines, multiply_counters
from densewatch.feeds.files import read_batches, read_history, read_messages
from densewatch.pipeline.tally import Tally

SHOWN_ALERTS = 10


def decode(settings: Settings, files: Sequence[Path]) -> None:
    start_logging()
    tally = Tally()
    options = settings.stream_options()
    for batch in read_batches(files, options, live=True):
        tally.count(batch)
        if batch.holds_flows and options.sampling not in ("auto", "off"):
            multiply_counters(batch.records)
        sys.stdout.buffer.write(json_lines(batch))
        sys.stdout.flush()
    _report(tally)


def replay(
    settings: Settings,
    files: Sequence[Path],
    speed: float | None,
    rate: float | None,
    partitions: int | None,
    history: bool,
) -> None:
    from densewatch.kafka.replay import send

    start_logging()
    topic = settings.destination()
    with progress_bar("Sending") as progress:
        messages = (read_history if history else read_messages)(
            files, settings.stream_options(topic), progress
        )
        sent = send(messages, settings, topic, speed, rate, partitions)
    out.print(f"Sent {sent:,} messages to {topic}.")


def analyze(settings: Settings, files: Sequence[Path], folder: Path) -> None:
    from densewatch.analysis.run import analyze_files
    from densewatch.cli.first_start import helper_compilers

    start_logging()
    with progress_bar("Analysing") as progress, helper_compilers():
        results = analyze_files(files, settings.stream_options(), folder, progress, settings.inventory)
    _report(results.tally)
    if results.waiting_for:
        err.print(
            f"The input ended during warm-up, which still needed {results.waiting_for}: "
            "no record got an anomaly score."
        )
    ranked = sorted(results.alerts, key=lambda alert: (alert["severity"] == "info", -alert["flows"]))
    if rows := [(alert["severity"], alert["summary"]) for alert in ranked[:SHOWN_ALERTS]]:
        print_table(("Severity", "Largest alerts"), rows)
    ended = f", and {results.ended_clusters:,} that ended" if results.ended_clusters else ""
    out.print(
        f"Clusters: {results.clusters:,}{ended}. Alerts: {len(ranked):,}. Open {folder / 'report.html'}",
        soft_wrap=True,
    )


def _report(tally: Tally) -> None:
    err.print(f"{tally.accepted:,} accepted, {tally.skipped:,} skipped, {tally.rejected:,} rejected")
    examples = {rejected.reason: rejected for rejected in tally.latest_rejected}
    for reason, count in tally.rejected_by_reason.items():
        example = examples.get(reason)
        where = f", such as record {example.offset + 1:,}: {example.detail}" if example else ""
        err.print(f"  {count:,} {reason}{where}", soft_wrap=True)
