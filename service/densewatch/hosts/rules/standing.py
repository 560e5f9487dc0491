"""How much a standing contact with a rare outside server says, for `beacon` and `long_connection`.

Desktops keep dozens of them with push channels, chat and updates. So one wakes someone only if it is out of
the ordinary by its port, or among the hosts that are like this one.
"""

from densewatch.findings import Severity
from densewatch.hosts.census import GOING_OUTSIDE, MEMBERS
from densewatch.hosts.conversation import Fact
from densewatch.hosts.measure import Excess
from densewatch.hosts.profiles import HOUR

_FEWEST_HOSTS = 20  # with fewer, every server is rare
_SETTLING = 2 * HOUR  # what a host does this soon after it appears, it may always have done
_SHARE_IF_NEW, _SHARE_IF_OLD = 0.2, 0.05  # of its role, that may have such contacts too


def severity(excess: Excess) -> Severity:
    first, census = excess.first, excess.census
    facts, role = int(first["facts"]), int(first["client_role"])
    is_new = min(excess.born, first["server_born"]) > first["client_born"] + _SETTLING
    if not facts & Fact.EVERYDAY and (facts & Fact.TCP or (is_new and facts & Fact.UDP)):
        return "warning"
    if facts & Fact.UDP and first["service"] & 0xFFFF == 123:  # time servers come from a pool
        return "info"
    alike = int(census.count(role, MEMBERS))
    if is_new:
        stands_out = (
            census.count(0, GOING_OUTSIDE) >= _FEWEST_HOSTS and excess.sharing <= _SHARE_IF_NEW * alike
        )
    else:
        stands_out = role > 0 and alike >= _FEWEST_HOSTS and excess.sharing <= _SHARE_IF_OLD * alike
    return "warning" if stands_out else "info"
