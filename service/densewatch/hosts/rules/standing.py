"""How much a standing contact with a rare outside server says, for `beacon` and `long_connection`.

Desktops keep dozens of them with push channels, chat and updates. So one wakes someone only if it is out of
the ordinary by its port, or among the hosts that are like this one.
"""

from densewatch.findings import Severity
from densewatch.hosts.census import GOING_OUTSIDE, MEMBERS
from densewatch.hosts.conversation import Fact
from densewatch.hosts.excess import SHARERS, Excess
from densewatch.hosts.pauses import FULL_DAY

_FEWEST_HOSTS = 20  # with fewer, every server is rare
_SHARE_IF_NEW, _SHARE_IF_OLD = 0.2, 0.02  # of its role, that may have such contacts too
_MOST_OTHERS = 2


def is_new(excess: Excess) -> bool:
    """What a host begins within a day of its first flow, it may always have done."""
    first = excess.first
    began = min(excess.born, first["server_born"]) - (first["end"] - first["start"])
    return bool(began > first["client_born"] + FULL_DAY)


def has_odd_port(excess: Excess) -> bool:
    facts = int(excess.first["facts"])
    return not facts & (Fact.EVERYDAY | Fact.MANY_SERVERS) and bool(facts & Fact.TCP or is_new(excess))


def among_peers(excess: Excess) -> Severity | None:
    census, role = excess.census, excess.role
    if excess.first["facts"] & Fact.TIMED_BY_DESIGN or excess.sharing_region >= SHARERS:
        return None
    if excess.own_others > _MOST_OTHERS:
        return None
    alike = int(census.count(role, MEMBERS))
    if is_new(excess):
        outgoing = int(census.count(0, GOING_OUTSIDE))
        is_large = outgoing >= _FEWEST_HOSTS and excess.sharing_network <= _SHARE_IF_NEW * outgoing
        stands_out = is_large and excess.sharing_role <= _SHARE_IF_NEW * alike
    else:
        has_peers = role > 0 and alike >= _FEWEST_HOSTS and excess.age > FULL_DAY
        stands_out = has_peers and excess.sharing_role <= _SHARE_IF_OLD * alike
    return "warning" if stands_out else "info"
