"""The rows by which an alert is listed, filtered and matched against silences."""

from collections.abc import Iterable, Sequence
from sqlite3 import Connection
from typing import NamedTuple

from densewatch.alerts.alert import Alert
from densewatch.alerts.database import packed, unpacked
from densewatch.alerts.episodes import latest_episodes
from densewatch.alerts.wording import Parties
from densewatch.findings import LINKING_RECORDS, LINKING_SECONDS, Episode, Finding
from densewatch.hosts.inventory import Inventory
from densewatch.hosts.totals import DOMINANT_SHARE

_SURE_SHARE = 0.85  # of a sketched count of hosts: three standard errors below it
_COMMON_ZONE = (
    "SELECT max(zone) FROM subjects WHERE incident = alerts.incident AND alerts.host_low IS NOT NULL "
    "GROUP BY incident HAVING count(zone) = count(*) AND min(zone) = max(zone)"
)

_Extent = tuple[bytes | None, bytes | None]


class _Scope(NamedTuple):
    """What a silence must cover to hide one part of an alert."""

    sources: _Extent
    destinations: _Extent
    port: int | None


def index_alert(
    database: Connection, number: int, alert: Alert, findings: Sequence[Finding], grew_at: float
) -> None:
    """Its state and its zones are left to be worked out."""
    episodes = latest_episodes(findings)
    sources, destinations, ports = zip(
        *map(_scope, episodes) if episodes else [_whole(alert, findings)], strict=True
    )
    # More than `alert.hosts`, which is cut short. An episode about a whole network has none.
    owners = {packed(episode.host) if episode.host else None for episode in episodes}
    subjects = set(filter(None, owners))
    row = {
        **{name: getattr(alert, name) for name in ("id", "topic", "kind", "severity", "timed", "history")},
        "incident": number,
        "partition": min(finding.partition for finding in findings),
        "state": "open",
        "ended": False,
        "first_seen": alert.first_seen,
        "last_seen": alert.last_seen,
        "grew_at": grew_at,
        "pause": max(alert.pause, LINKING_SECONDS) if alert.timed else LINKING_RECORDS,
        "rules": ",".join(sorted(alert.rules)),
        "rule_count": len(alert.rules),
        "host_count": len(alert.hosts),
        "port": ports[0] if len(set(ports)) == 1 else None,
    }
    for side, extents in (("src", sources), ("dst", destinations), ("host", [(one, one) for one in owners])):
        row[f"{side}_low"], row[f"{side}_high"] = _union(extents)
    places = ", ".join(f":{column}" for column in row)
    database.execute(f"INSERT OR REPLACE INTO alerts ({', '.join(row)}) VALUES ({places})", row)
    database.execute("INSERT OR IGNORE INTO listed_ids VALUES (?, ?)", (alert.id, number))
    hosts = subjects | {packed(host.addr) for host in (*alert.top_sources, *alert.top_destinations)}
    for table, addresses in (("hosts", hosts), ("subjects", subjects)):
        database.executemany(
            f"INSERT INTO {table} (incident, address, first_seen, id) VALUES (?, ?, ?, ?)",
            [(number, address, alert.first_seen, alert.id) for address in addresses],
        )


def assign_zones(database: Connection, inventory: Inventory, incident: int | None = None) -> set[int]:
    """Follow the inventory, for one alert or for all. Returns the incidents whose hosts changed zone."""
    scope, moved = "1" if incident is None else f"incident = {incident:d}", set[tuple[int]]()
    for address, old in database.execute(
        f"SELECT DISTINCT address, zone FROM subjects WHERE {scope}"
    ).fetchall():
        if (zone := inventory.lookup(unpacked(address)).zone) != old:
            rows = f"{scope} AND address = :address AND zone IS :old"
            values = {"address": address, "old": old, "zone": zone}
            moved.update(database.execute(f"SELECT incident FROM subjects WHERE {rows}", values))
            database.execute(f"UPDATE subjects SET zone = :zone WHERE {rows}", values)
    database.executemany(
        f"UPDATE alerts SET zone = ({_COMMON_ZONE}), updated = NULL WHERE incident = ?", moved
    )
    return {number for (number,) in moved}


def _scope(episode: Episode) -> _Scope:
    """Each counts alike, so that silencing a large scan does not hide a small upload that joins it."""
    return _Scope(
        _extent(episode.src_addr, dict(episode.top_sources), episode.source_count),
        _extent(episode.dst_addr, dict(episode.top_destinations), episode.destination_count),
        _dominant_port(episode.top_services, episode.flows),
    )


def _whole(alert: Alert, findings: Sequence[Finding]) -> _Scope:
    """Of an alert without episodes."""
    parties = Parties.of(findings)
    return _Scope(
        _extent(alert.src_addr, parties.sources, parties.source_count),
        _extent(alert.dst_addr, parties.destinations, parties.destination_count),
        _dominant_port(parties.services.items(), alert.flows),
    )


def _dominant_port(services: Iterable[tuple[str, int]], flows: int) -> int | None:
    ports = (name.partition("/")[2] for name, count in services if count >= DOMINANT_SHARE * flows)
    return next((int(port) for port in ports if port.isdecimal()), None)


def _extent(named: str | None, listed: Iterable[str], count: int) -> _Extent:
    """The addresses that a silence must cover: a few hosts in a flood or a sweep must not hide all of it."""
    addresses = [packed(named)] if named else list(map(packed, listed))
    if not addresses:
        return None, None
    # Findings list only their busiest hosts, but a network that holds them all is as large as their count.
    spare = 0 if named else (1 << int(_SURE_SHARE * count).bit_length()) - 1
    low, high = (int.from_bytes(address) for address in (min(addresses), max(addresses)))
    return (low & ~spare).to_bytes(16), (high | spare).to_bytes(16)


def _union(extents: Sequence[_Extent]) -> _Extent:
    ends = [end for extent in extents for end in extent if end is not None]
    return (min(ends), max(ends)) if 0 < len(ends) == 2 * len(extents) else (None, None)
