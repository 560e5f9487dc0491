"""Answers about a topic's hosts and roles, for the API and for `analyze`."""

import copy
import math
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from ipaddress import ip_network
from typing import Any, NamedTuple, Self

import numpy as np

from densewatch.alerts.listing import Position
from densewatch.arrays import Array, Bools, Ints
from densewatch.flows.addresses import address_text
from densewatch.hosts.home import bounds
from densewatch.hosts.inventory import Inventory
from densewatch.hosts.profiles import HOUR, OFFERED, SIDE_SHIFT
from densewatch.hosts.rhythm import is_steady
from densewatch.hosts.role_labels import split_tag
from densewatch.hosts.stage import HostStage
from densewatch.views.host_index import HostIndex
from densewatch.views.host_shapes import (
    Conversation,
    Conversations,
    Host,
    HostActivity,
    HostProfile,
    Member,
    Service,
)
from densewatch.views.roles import SCOPES, describe_roles, named, port_fields
from densewatch.views.shapes import ClusterRef

_PEERS, _SERVICES, _CONVERSATIONS = 20, 50, 20
_EARLIEST_DATE, _LATEST_DATE = 1e8, 2.5e11  # flows with no time are numbered from 0, and years end at 9999

ClustersOf = Callable[[list[tuple[int, int]]], list[ClusterRef]]


class HostFilter(NamedTuple):
    """Hosts must match each field that is given."""

    text: str | None = None  # an address, a network, the start of an address, or part of a name
    cidr: str | None = None
    role: int | None = None
    name: str | None = None  # part of it


class HostView:
    """It never changes, so threads may share it. All that is slow is done when it is made."""

    def __init__(self, stages: Sequence[HostStage], inventory: Inventory) -> None:
        self._index, self.inventory = HostIndex(stages), inventory
        self.rows = len(self._index.services) + len(self._index.pairs)
        self._entries = list(map(inventory.lookup, self._index.addresses))
        self._folded_names = [(entry.name or "").casefold() for entry in self._entries]
        self.roles = describe_roles(self._index, self._member)
        self._roles = {role.id: role for role in self.roles.items}

    def with_role_names(self, names: Mapping[int, str]) -> Self:
        view = copy.copy(self)
        view.roles = named(self.roles, names)
        view._roles = {role.id: role for role in view.roles.items}
        return view

    def find(self, wanted: HostFilter) -> list[int]:
        """The numbers of the matching hosts, most flows first."""
        index = self._index
        matches = np.ones(len(index.hosts), np.bool_)
        if text := (wanted.text or "").strip():
            matches &= self._resembling(text) | self._named(text)
        if wanted.cidr:
            matches &= self._within(wanted.cidr)
        if wanted.role is not None:
            matches &= index.roles == wanted.role
        if wanted.name:
            matches &= self._named(wanted.name)
        return list(index.busiest[matches[index.busiest]].tolist())

    def page(
        self, numbers: list[int], limit: int, after: Position | None
    ) -> tuple[list[Host], Position | None]:
        """Of what `find` gave. Also where the next page starts, if there is one."""

        def position(number: int) -> Position:
            return -float(self._index.hosts["flows"][number]), self._index.addresses[number]

        start = bisect_right(numbers, after, key=position) if after else 0
        shown = numbers[start : start + limit]
        return list(map(self.host, shown)), position(shown[-1]) if start + limit < len(numbers) else None

    def host(self, number: int) -> Host:
        row, role = self._index.hosts[number], int(self._index.roles[number])
        return Host(
            address=self._index.addresses[number],
            **self._entries[number]._asdict(),
            **_seen(row),
            role=role,
            role_title=self._roles[role].title if role >= 0 else None,
            flows=int(row["flows"]),
            bytes_sent=int(row["sent"]),
            bytes_received=int(row["received"]),
        )

    def profile(self, address: str, clusters_of: ClustersOf) -> HostProfile | None:
        index = self._index
        if (number := index.number_of(address)) < 0:
            return None
        host, services = self.host(number), np.flatnonzero(index.owners == number)
        alike = (
            index.busiest[index.roles[index.busiest] == host.role] if host.role >= 0 else index.busiest[:0]
        )
        is_offered = index.services["tag"][services] >> SIDE_SHIFT == OFFERED
        used, offered = (
            _highest(part, index.services["flows"], _SERVICES)
            for part in (services[~is_offered], services[is_offered])
        )
        ports = [divmod(split_tag(tag)[1], 1 << 16) for tag in index.services["tag"][used + offered].tolist()]
        return HostProfile(
            **dict(host),
            role_size=len(alike),
            peers=list(map(self._member, alike[alike != number][:_PEERS])),
            services_used=[self._service(row, len(alike)) for row in used],
            services_offered=[self._service(row, len(alike)) for row in offered],
            conversations=self._conversations(number),
            activity=self._activity(number),
            clusters=clusters_of(ports),
        )

    def _member(self, number: int) -> Member:
        return Member(address=self._index.addresses[number], name=self._entries[number].name)

    def _named(self, text: str) -> Bools:
        text = text.casefold()
        return np.array([text in name for name in self._folded_names], np.bool_)

    def _within(self, network: str) -> Bools:
        hosts, (high, low, high_mask, low_mask) = self._index.hosts, bounds([network])[0]
        return np.asarray((hosts["a_hi"] & high_mask == high) & (hosts["a_lo"] & low_mask == low))

    def _resembling(self, text: str) -> Bools:
        try:
            return self._within(str(ip_network(text.partition("%")[0], strict=False)))
        except ValueError:
            start = text.lower()
            return np.array([address.startswith(start) for address in self._index.addresses], np.bool_)

    def _service(self, number: int, role_size: int) -> Service:
        row = self._index.services[number]
        side, service = split_tag(int(row["tag"]))
        return Service(
            **port_fields(service),
            **_seen(row),
            scope=SCOPES.get(side),
            flows=int(row["flows"]),
            bytes=int(row["sent"] + row["received"]),
            peers=int(row["peers"]),
            role_share=round(self._index.role_users[number] / role_size, 3) if role_size else None,
        )

    def _conversations(self, host: int) -> Conversations:
        pairs = self._index.pairs
        own = np.flatnonzero((self._index.clients == host) | (self._index.servers == host))
        top, newest = (
            [self._conversation(host, own[n]) for n in _highest(np.arange(len(own)), values, _CONVERSATIONS)]
            for values in (pairs["up_bytes"][own] + pairs["down_bytes"][own], pairs["first"][own])
        )
        return Conversations(top=top, newest=newest, total=len(own))

    def _conversation(self, host: int, number: int) -> Conversation:
        index = self._index
        row, is_client = index.pairs[number], index.clients[number] == host
        end, sent, received = (
            ("b", "up_bytes", "down_bytes") if is_client else ("a", "down_bytes", "up_bytes")
        )
        peer = address_text(row[f"{end}_hi"], row[f"{end}_lo"]) or ""
        return Conversation(
            **port_fields(int(row["tag"]), exact=True),
            **_seen(row),
            peer=peer,
            name=self.inventory.lookup(peer).name,
            home=bool((index.servers if is_client else index.clients)[number] >= 0),
            direction="out" if is_client else "in",
            flows=int(row["flows"]),
            answered=int(row["answered"]),
            bytes=int(row[sent]) + int(row[received]),
            bytes_sent=int(row[sent]),
            bytes_received=int(row[received]),
            period=round(float(row["period"]), 1) if is_steady(row) else None,
            users=int(index.users[number]) if is_client else None,
        )

    def _activity(self, number: int) -> HostActivity:
        hours = self._index.hours_of(number)
        dated = (hours.starts >= _EARLIEST_DATE) & (hours.starts < _LATEST_DATE)
        flows, volumes = hours.counts[dated].round().T.tolist()
        usual = [
            [None if math.isnan(n) else round(n, 1) for n in row] for row in hours.usual[dated].T.tolist()
        ]
        return HostActivity(
            interval=HOUR,
            times=list(filter(None, map(_date, hours.starts))),
            flows=list(map(int, flows)),
            bytes=list(map(int, volumes)),
            usual_flows=usual[0],
            usual_bytes=usual[1],
        )


def _highest(rows: Ints, values: Array, most: int) -> list[int]:
    return list(rows[np.argsort(-values[rows], kind="stable")[:most]].tolist())


def _date(moment: float) -> datetime | None:
    return datetime.fromtimestamp(moment, UTC) if _EARLIEST_DATE <= moment < _LATEST_DATE else None


def _seen(row: np.void) -> dict[str, Any]:
    return {"first_seen": _date(row["first"]), "last_seen": _date(row["last"])}
