"""Which flows an accepted or confirmed pattern covers."""

from collections import defaultdict
from ipaddress import ip_network

import numpy as np

from densewatch.arrays import Array, Bools, Floats32
from densewatch.findings import Pattern
from densewatch.flows.addresses import address_halves
from densewatch.flows.features import BRIEF_PACKETS, FIRST_EPHEMERAL_PORT, is_reply, service_port
from densewatch.jit import kernel, lean_step
from densewatch.scoring.activity import WIDTH
from densewatch.scoring.patterns import in_box
from densewatch.scoring.spaces import Matcher
from densewatch.scoring.upgrade import FORMAT_1_WIDTH, KEPT_AXES

_ANY = -1
# A network is the two halves of its address and then of its mask.
_SCOPE = np.dtype(
    [
        *((side, "<u8", 4) for side in ("host", "peer")),
        *((side, "<f8", WIDTH) for side in ("low", "high")),
        *((name, "<i8") for name in ("service", "brief_only", "as_client", "as_server")),
    ]
)


def can_match(pattern: Pattern) -> bool:
    """A pattern that names only a rule says nothing of any one flow, and neither does an accepted silence."""
    named = (pattern.host, pattern.peer, pattern.service) != (None, None, None)
    return len(pattern.low) == FORMAT_1_WIDTH if pattern.low else named and pattern.rule != "silence"


def matcher(patterns: list[Pattern]) -> Matcher:
    by_hours = defaultdict(list)
    for pattern in patterns:
        by_hours[pattern.hours, pattern.timezone].append(pattern)
    groups = [(alike[0], np.array(list(map(_scope, alike)), _SCOPE)) for alike in by_hours.values()]

    def match(flows: Array, points: Floats32) -> Bools:
        covered = np.zeros(len(flows), np.bool_)
        for pattern, scopes in groups:
            found = _match(flows, points, scopes)
            if pattern.hours:
                found[found] = list(map(pattern.holds_at, np.nan_to_num(flows["time"][found])))
            covered |= found
        return covered

    return match


def _scope(pattern: Pattern) -> tuple[object, ...]:
    # Format 1 described accepted flows by a box as well.
    box = np.array([pattern.low, pattern.high])[:, KEPT_AXES] if pattern.low else (-np.inf, np.inf)
    service = _ANY if pattern.service is None else pattern.service
    # A scan often has no one service or peer, and accepting it must not cover all that its host does.
    brief_only = pattern.rule == "scan" and service == _ANY
    # Nor anyone's scan of that host. For other rules one record may not show the part, as in a reflection.
    parts = (pattern.rule != "scan" or pattern.part != other for other in ("server", "client"))
    return _network(pattern.host), _network(pattern.peer), *box, service, brief_only, *parts


def _network(text: str | None) -> tuple[int, ...]:
    network = ip_network(text or "::/0", strict=False)
    return *address_halves(str(network.network_address)), *divmod(2**128 - network.num_addresses, 2**64)


@lean_step
def _within(high: np.uint64, low: np.uint64, network: Array) -> bool:
    return bool(high & network[2] == network[0] and low & network[3] == network[1])


@kernel
def _match(flows: Array, points: Floats32, scopes: Array) -> Bools:
    covered = np.zeros(len(flows), np.bool_)
    for row in range(len(flows)):
        flow = flows[row]
        reply = is_reply(flow)
        protocol, port = (flow["proto"] & 0xFF) << 16, service_port(flow, reply)
        for scope in scopes:
            # The port just past the registered ones stands for all ephemeral ports.
            if scope["service"] not in (_ANY, protocol | port, protocol | min(port, FIRST_EPHEMERAL_PORT)):
                continue
            if scope["brief_only"] and max(flow["packets"], flow["rev_packets"]) > BRIEF_PACKETS:
                continue
            host, peer = scope["host"], scope["peer"]
            for source, destination, is_client in ((host, peer, not reply), (peer, host, reply)):
                covered[row] |= (
                    (scope["as_client"] if is_client else scope["as_server"]) != 0
                    and _within(flow["src_hi"], flow["src_lo"], source)
                    and _within(flow["dst_hi"], flow["dst_lo"], destination)
                    and in_box(points[row], scope["low"], scope["high"])
                )
            if covered[row]:
                break
    return covered
