"""Describes a case of unusual flows: who took part, what stands out, and what else it may belong with."""

from collections import Counter
from ipaddress import ip_network

import numpy as np

from densewatch.findings import Kind, Pattern, Standout, Traffic
from densewatch.flows import features
from densewatch.flows.addresses import address_text
from densewatch.flows.features import (
    FIRST_EPHEMERAL_PORT,
    FIRST_REGISTERED_PORT,
    PORT,
    UDP,
    quantity,
    service_name,
)
from densewatch.flows.schema import FLOW, native_flow
from densewatch.scoring import context, distinct
from densewatch.scoring.context import (
    FAN_IN,
    HOSTS_PROBED,
    NEW_SERVICE,
    NEW_SERVICE_STEP,
    PORTS_PROBED,
    RATE,
)
from densewatch.scoring.evidence import Case
from densewatch.scoring.spaces import Account

# A subject is a host's hash with these low bits replaced: by a service that it uses, or else by a role.
SCOPE_BITS = (1 << 26) - 1
AS_CLIENT, AS_SERVER, AS_UPLOADER = 1 << 24, 2 << 24, 3 << 24

_SHOWN_SAMPLES, _TOP = 3, 5
_WORTH_SHOWING = 0.7  # units on one axis
_CLUSTER_FLOWS = 10
_SHAPE_MARGIN, _CONTEXT_MARGIN = 1.0, 2.0  # around accepted behaviour

_NAMES = features.FLOW_FEATURES[: features.SCATTER] + context.CONTEXT_FEATURES
_SCALES = {
    features.SENT: features.SIZE_SCALE,
    features.RETURNED: features.SIZE_SCALE,
    features.PACKETS: features.PACKET_SCALE,
    features.DURATION: features.DURATION_SCALE,
    PORT: features.PORT_SCALE,
    RATE: context.RATE_SCALE,
    HOSTS_PROBED: context.FAN_SCALE,
    PORTS_PROBED: context.FAN_SCALE,
    FAN_IN: context.FAN_SCALE,
    context.RATE_INCREASE: context.INCREASE_SCALE,
    context.REPEATS: context.REPEAT_SCALE,
}
_STEPS = {
    features.IS_UDP: features.PROTOCOL_STEP,
    features.IS_OTHER: features.PROTOCOL_STEP,
    features.UNANSWERED: features.UNANSWERED_STEP,
    NEW_SERVICE: NEW_SERVICE_STEP,
    context.UNANSWERED_SHARE: context.UNANSWERED_SHARE_STEP,
}


class _Cast:
    """The hosts and services in a case's sample."""

    def __init__(self, case: Case) -> None:
        self.flows = flows = np.ascontiguousarray(case.samples[:, 1:]).view(FLOW)[:, 0]
        roles = context.roles_of(flows)
        self.service: int = Counter(roles["service"].tolist()).most_common(1)[0][0]
        self.services = Counter(map(service_name, flows["proto"].tolist(), roles["port"].tolist()))
        self.probing, self.replying = bool(roles["probe"].all()), bool(roles["reply"].all())
        # Nothing but "replies" from assorted high ports: these are requests whose source ports were random.
        self.misread = (
            self.replying and len(self.services) > 2 and np.median(roles["port"]) >= FIRST_REGISTERED_PORT
        )
        ends = flows[["src_hi", "src_lo", "dst_hi", "dst_lo"]].tolist()
        pairs = [
            (end[2:], end[:2]) if reply and not self.misread else (end[:2], end[2:])
            for end, reply in zip(ends, roles["reply"].tolist(), strict=True)
        ]
        self.clients, self.servers = (_hosts(side) for side in zip(*pairs, strict=True))
        self.client, self.server = self._dominant(self.clients), self._dominant(self.servers)
        self.scope = case.subject & SCOPE_BITS if case.subject > 0 else None
        self.host = self.server if self.scope == AS_SERVER or self.misread else self.client

    def leaders(self, counts: Counter[str], flows: int) -> tuple[tuple[str, int], ...]:
        """A name seen once in a sample may stand for one flow or for hundreds, so it is left out."""
        sampled = len(self.flows)
        top = counts.most_common(_TOP)
        return tuple(
            (name, round(count * flows / sampled)) for name, count in top if count > 1 or flows == sampled
        )

    def _dominant(self, counts: Counter[str]) -> str | None:
        return next((name for name, count in counts.items() if 2 * count > len(self.flows)), None)


def flow_account(case: Case, surge: Standout | None, usual_upload: float) -> Account:
    cast, standouts = _Cast(case), _standouts(case)
    scanning = {"ports_probed", "hosts_probed"} & {standout.feature for standout in standouts}
    kind: Kind = "new_cluster" if case.total >= _CLUSTER_FLOWS and not scanning else "outliers"
    if surge:
        kind, standouts = "surge", (surge, *standouts)
    sketch, tallies = case.sketch.reshape(3, -1), case.tallies
    if cast.misread:
        sketch, tallies = (
            sketch[[distinct.SERVERS, distinct.CLIENTS, distinct.PORTS]],
            tallies | {"replies": 0},
        )
    traffic = Traffic(
        top_clients=cast.leaders(cast.clients, case.flows),
        top_servers=cast.leaders(cast.servers, case.flows),
        top_services=cast.leaders(cast.services, case.flows),
        sketch=distinct.encode(sketch.ravel()),
        usual_upload_bytes=round(usual_upload),
        **tallies,
    )
    pattern = _pattern(case, cast, surge, any_port=len(cast.services) > 1 or "ports_probed" in scanning)
    records = [native_flow(flow) for flow in cast.flows[:_SHOWN_SAMPLES]]
    return Account(kind, _keys(case, cast), pattern, standouts, records, traffic)


def _keys(case: Case, cast: _Cast) -> tuple[str, ...]:
    """Keys leave out a host's role, since partitions may see opposite directions of the same flows."""
    if cast.scope == AS_UPLOADER:
        return (f"{cast.host} uploads",)
    service = cast.service
    keys = {f"surge {service}"} if cast.scope is None else set()
    if cast.host or cast.scope is not None:
        keys.add(f"{cast.host} {service}")
    if cast.host and (cast.scope in (AS_CLIENT, AS_SERVER) or (cast.replying and not cast.server)):
        keys.add(cast.host)
    if cast.scope == AS_SERVER:
        # A flood of many servers is one incident, and may have begun as a surge.
        keys |= {f"{_network(server)} {service}" for server, _ in cast.servers.most_common(1)}
        if not cast.host:
            keys |= {"spread", f"surge {service}"}
    # One probe of a sweep says nothing about its target, so it must not join that host's incidents.
    focused = case.total > 2 and quantity(case.high[HOSTS_PROBED], context.FAN_SCALE) < 2.5
    if cast.server and (focused or len(cast.flows) > 3 or not cast.probing):
        keys.add(f"{cast.server} {service}")
    if cast.client and cast.server and cast.probing:
        keys.add(" ".join(sorted((cast.client, cast.server))))
    # Replies from a high service port to lower ports are read as a scan. They belong with the other replies.
    (protocol, port), *others = set(cast.flows[["proto", "src_port"]].tolist())
    if (
        cast.server
        and not others
        and protocol == UDP
        and FIRST_REGISTERED_PORT <= port < FIRST_EPHEMERAL_PORT
    ):
        keys.add(f"{cast.server} {context.service_of(UDP, port)}")
    return tuple(sorted(keys))


def _pattern(case: Case, cast: _Cast, surge: Standout | None, any_port: bool) -> Pattern:
    low, high = case.low - _SHAPE_MARGIN, case.high + _SHAPE_MARGIN
    low[NEW_SERVICE:], high[NEW_SERVICE:] = 0.0, case.high[NEW_SERVICE:] + _CONTEXT_MARGIN
    high[NEW_SERVICE] = NEW_SERVICE_STEP
    if any_port:
        low[PORT], high[PORT] = 0.0, 8.0
    lows, highs = tuple(low.round(2).tolist()), tuple(high.round(2).tolist())
    if surge:
        return Pattern(lows, highs, service=cast.service, surge_level=float(surge.actual))
    return Pattern(lows, highs, cast.host, None if any_port else cast.service)


def _network(host: str) -> str:
    return str(ip_network((host, 64 if ":" in host else 24), strict=False))


def _hosts(addresses: tuple[tuple[int, int], ...]) -> Counter[str]:
    named = ((address_text(*address), count) for address, count in Counter(addresses).items())
    return Counter({name: count for name, count in named if name})


def _standouts(case: Case) -> tuple[Standout, ...]:
    steps = case.peak - case.usual
    steps[:NEW_SERVICE] = np.abs(steps[:NEW_SERVICE])
    steps[(case.peak < 0) | (case.usual < 0)] = 0  # a missing quantity has no value to show
    # Sizes and durations say something only beside those of the same service.
    if steps[: features.SENT].any() and (steps[NEW_SERVICE:] > _WORTH_SHOWING).any():
        steps[:NEW_SERVICE] = 0
        if case.tallies["upload_bytes"]:
            steps[features.SENT] = case.peak[features.SENT] - case.usual[features.SENT]
    return tuple(
        Standout(_NAMES[axis], _plain(axis, case.peak[axis]), _plain(axis, case.usual[axis]))
        for axis in np.argsort(-steps, kind="stable")[:_TOP].tolist()
        if steps[axis] > _WORTH_SHOWING
    )


def _plain(axis: int, position: float) -> float:
    value = quantity(position, _SCALES[axis]) if axis in _SCALES else position / _STEPS.get(axis, 1.0)
    return float(round(value) if value >= 10 else f"{value:.2g}")
