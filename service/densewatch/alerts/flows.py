"""The records that are kept of an alert, as JSON and as CSV."""

import csv
import io
from collections.abc import Sequence
from typing import Any

import msgspec

from densewatch.alerts.times import iso
from densewatch.findings import Finding

MOST_FLOWS = 100
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def flows_of(findings: Sequence[Finding]) -> list[dict[str, Any]]:
    """Oldest first. Episodes take turns, so that a small one shows beside a large one."""
    episodes: dict[str | None, dict[bytes, dict[str, Any]]] = {}
    for finding in findings:
        known = episodes.setdefault(finding.episode.id if finding.episode else None, {})
        for sample in finding.samples:
            # A vector's column of that name may be anything.
            moment = sample.record.get("time") if "src_addr" in sample.record else None
            known[msgspec.json.encode(sample)] = {
                "partition": sample.partition,
                "offset": sample.offset,
                "time": iso(moment) if isinstance(moment, int | float) else moment,
                "record": sample.record,
            }
    turns = [(turn, *item) for known in episodes.values() for turn, item in enumerate(known.items())]
    chosen = list({key: flow for _, key, flow in sorted(turns, key=lambda turn: turn[:2])}.values())
    return sorted(
        chosen[:MOST_FLOWS], key=lambda flow: (flow["time"] or "", flow["partition"], flow["offset"])
    )


def flows_csv(flows: Sequence[dict[str, Any]]) -> bytes:
    """With a byte-order mark, without which a spreadsheet garbles the names of columns."""
    timed = any(flow["time"] for flow in flows)
    own = ["time"] * timed + ["partition", "offset"]
    fields = list(
        dict.fromkeys(name for flow in flows for name in flow["record"] if not timed or name != "time")
    )
    writer = csv.writer(text := io.StringIO())
    writer.writerow(map(as_cell, own + fields))
    for flow in flows:
        writer.writerow(map(as_cell, [*map(flow.get, own), *map(flow["record"].get, fields)]))
    return text.getvalue().encode("utf-8-sig", "replace")


def as_cell(value: Any) -> Any:
    """Keeps a spreadsheet from running text as a formula, also where it splits cells at semicolons."""
    if not isinstance(value, str):
        return value
    parts = value.split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(_FORMULA_STARTS) else part for part in parts)
