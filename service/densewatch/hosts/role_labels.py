"""The services that define a role, and a label made of them."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from densewatch.arrays import Array, Ints
from densewatch.flows.features import FIRST_EPHEMERAL_PORT
from densewatch.flows.services import service_title
from densewatch.hosts.conversation import name_of
from densewatch.hosts.profiles import OFFERED, SIDE_SHIFT, TAG_BITS, USED_OUTSIDE
from densewatch.hosts.role_features import Usage

DEFINING = np.dtype([("role", "<i8"), ("tag", "<i8"), ("share", "<f8")])
_MOST_DEFINING, _SHORTEST_LABEL, _LONGEST_LABEL = 8, 2, 4
_LEAST_SHARE = 0.5  # of its members


def defining_services(usage: Usage, roles: Ints) -> Array:
    """Each role's services: first those that most members have, that weigh most, and that others lack."""
    owners = roles[usage.owners]
    keys, places, users = np.unique(owners << TAG_BITS | usage.tags, return_inverse=True, return_counts=True)
    ids, tags = keys >> TAG_BITS, keys & (1 << TAG_BITS) - 1
    sizes, same_tag = np.bincount(roles + 1)[ids + 1], np.unique(tags, return_inverse=True)[1]
    others = (np.bincount(same_tag, users)[same_tag] - users + 1) / (len(roles) - sizes + 2)
    shares = users / sizes
    scores = shares * np.bincount(places, usage.weights) / sizes * -np.log(others)
    order = np.lexsort((-scores, ids))
    order = order[(ids[order] >= 0) & (shares[order] >= _LEAST_SHARE)]
    order = order[np.arange(len(order)) - np.searchsorted(ids[order], ids[order]) < _MOST_DEFINING]
    services = np.empty(len(order), DEFINING)
    services["role"], services["tag"], services["share"] = ids[order], tags[order], shares[order]
    return services


def labels(services: Mapping[int, Sequence[int]]) -> dict[int, str]:
    """A distinct label for each role, from the tags of its services. Labels that are alike grow longer.

    Services with no port are a last resort, since that a host answers pings says little about it.
    """
    services = {role: [tag for tag in tags if tag & 0xFFFF] or tags for role, tags in services.items()}
    texts = {role: _label(tags[:_SHORTEST_LABEL]) for role, tags in services.items()}
    for length in range(_SHORTEST_LABEL + 1, _LONGEST_LABEL + 1):
        texts |= {role: _label(services[role][:length]) for role in _repeated(texts)}
    return distinct(texts)


def distinct(texts: dict[int, str]) -> dict[int, str]:
    return texts | {role: f"{texts[role]} (role {role})" for role in _repeated(texts)}


def split_tag(tag: int) -> tuple[int, int]:
    """The side and the service."""
    return divmod(tag, 1 << SIDE_SHIFT)


def is_any_high_port(service: int) -> bool:
    """In the services table, one port stands for all the ephemeral ones."""
    return service & 0xFFFF == FIRST_EPHEMERAL_PORT


def title_of(service: int) -> str:
    name = name_of(service)
    return service_title(name) or name


def kind_title(service: int) -> str:
    return f"{name_of(service & ~0xFFFF)} on high ports" if is_any_high_port(service) else title_of(service)


def _repeated(texts: dict[int, str]) -> list[int]:
    counts = Counter(texts.values())
    return [role for role, text in texts.items() if counts[text] > 1]


def _label(tags: Sequence[int]) -> str:
    """Such as "Serves HTTPS; uses PostgreSQL"."""
    lists: dict[str, list[str]] = {"serves": [], "uses": []}
    for side, service in map(split_tag, tags):
        title = f"outside {kind_title(service)}" if side == USED_OUTSIDE else kind_title(service)
        lists["serves" if side == OFFERED else "uses"].append(title)
    text = "; ".join(f"{verb} {', '.join(titles)}" for verb, titles in lists.items() if titles) or "mixed"
    return text[0].upper() + text[1:]
