"""hosts.csv: a line for each home host."""

import csv
from pathlib import Path

from densewatch.alerts.flows import as_cell
from densewatch.views.hosts import HostFilter, HostView

COLUMNS = (
    "address",
    "name",
    "zone",
    "role",
    "role_title",
    "flows",
    "bytes_sent",
    "bytes_received",
    "first_seen",
    "last_seen",
)


def write_hosts(hosts: HostView, path: Path) -> None:
    rows = (hosts.host(number).model_dump(mode="json") for number in hosts.find(HostFilter()))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        writer.writerows([as_cell(row[column]) for column in COLUMNS] for row in rows)
