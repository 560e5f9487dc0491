"""Describes roles, and which talk to which."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from densewatch.hosts.conversation import name_of
from densewatch.hosts.profiles import OFFERED, USED_INSIDE, USED_OUTSIDE
from densewatch.hosts.role_labels import distinct, is_any_high_port, kind_title, labels, split_tag, title_of
from densewatch.hosts.services import kind_of
from densewatch.views.host_index import HostIndex
from densewatch.views.host_shapes import Link, Member, Port, Role, RoleList, RoleService, Scope

SCOPES: dict[int, Scope] = {USED_INSIDE: "inside", USED_OUTSIDE: "outside"}
_MEMBERS, _LINKS, _LINK_SERVICES = 10, 200, 3
_OUTSIDE = -2


def port_fields(service: int, *, exact: bool = False) -> dict[str, Any]:
    """Unless it is `exact`, one port stands for all high ones."""
    many = not exact and is_any_high_port(service)
    return {
        "proto": name_of(service & ~0xFFFF),
        "port": None if many else service & 0xFFFF or None,
        "title": kind_title(service) if many else title_of(service),
    }


def describe_roles(index: HostIndex, member: Callable[[int], Member]) -> RoleList:
    members: dict[int, list[int]] = defaultdict(list)
    for number, role in zip(index.busiest.tolist(), index.roles[index.busiest].tolist(), strict=True):
        members[role].append(number)
    unassigned = len(members.pop(-1, ()))
    shares: dict[int, dict[int, float]] = {role: {} for role in members}
    for role, tag, share in index.defining.tolist():
        shares.get(role, {})[tag] = share
    roles = [
        Role(
            id=role,
            title=label,
            label=label,
            name=None,
            size=len(members[role]),
            services=[_role_service(tag, share) for tag, share in shares[role].items()],
            members=list(map(member, members[role][:_MEMBERS])),
        )
        for role, label in labels({role: list(tags) for role, tags in shares.items()}).items()
    ]
    roles.sort(key=lambda role: (-role.size, role.id))
    return RoleList(items=roles, unassigned=unassigned, links=_links(index))


def named(roles: RoleList, names: Mapping[int, str]) -> RoleList:
    titles = distinct({role.id: names.get(role.id, role.label) for role in roles.items})
    items = [r.model_copy(update={"title": titles[r.id], "name": names.get(r.id)}) for r in roles.items]
    return roles.model_copy(update={"items": items})


def _role_service(tag: int, share: float) -> RoleService:
    side, service = split_tag(tag)
    return RoleService(
        **port_fields(service),
        side="offers" if side == OFFERED else "uses",
        scope=SCOPES.get(side),
        share=round(share, 3),
    )


def _links(index: HostIndex) -> list[Link]:
    """Only pairs that were ever answered count, or one scan would link its role to all."""
    pairs, answered = index.pairs, np.flatnonzero(index.pairs["answered"])
    roles = np.append(index.roles, _OUTSIDE) - _OUTSIDE
    ends = roles[index.clients[answered]] << 32 | roles[index.servers[answered]]
    ends, places = np.unique(ends, return_inverse=True)
    pair_flows, services = pairs["flows"][answered], pairs["tag"][answered]
    flows = np.bincount(places, pair_flows)
    volumes = np.bincount(places, (pairs["up_bytes"] + pairs["down_bytes"])[answered])
    uses, use_places = np.unique(places << 32 | services, return_inverse=True)
    use_flows, links = np.bincount(use_places, pair_flows), []
    for link in np.argsort(-flows, kind="stable")[:_LINKS].tolist():
        own = slice(*np.searchsorted(uses, [link << 32, link + 1 << 32]))
        kinds = Counter[int]()
        for use, count in zip(uses[own].tolist(), use_flows[own].tolist(), strict=True):
            kinds[kind_of(use & 0xFFFFFFFF)] += count
        source, target = (end + _OUTSIDE if end else None for end in divmod(int(ends[link]), 1 << 32))
        ports = [Port(**port_fields(kind)) for kind, _ in kinds.most_common(_LINK_SERVICES)]
        count, volume = int(flows[link]), int(volumes[link])
        links.append(Link(source=source, target=target, flows=count, bytes=volume, services=ports))
    return links
