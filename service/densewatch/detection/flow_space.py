"""Flows for the detector: their shape beside their hosts' recent behaviour, and whom to blame."""

from collections import Counter
from ipaddress import IPv4Address, ip_address

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Floats32, Ints, State
from densewatch.detection import context, distinct, features
from densewatch.detection.acceptance import ANY
from densewatch.detection.baseline import Baseline, Measures
from densewatch.detection.context import FAN_IN, HOSTS_PROBED, NEW_SERVICE, PORTS_PROBED, RATE, WIDTH
from densewatch.detection.evidence import Case, Evidence
from densewatch.detection.features import PORT, SENT, quantity, service_name
from densewatch.detection.findings import Kind, Pattern, Standout, Traffic
from densewatch.detection.spaces import Account, Blame, Placed, Space
from densewatch.detection.surges import Surges
from densewatch.records import FLOW, address_text, native_flow

_SERVICE_SLOTS = 2_039  # a prime
_NEW_SERVICE_STEP = 2.5
_SHOWN_SAMPLES, _TOP = 3, 5
_STANDS_OUT = 1.0  # units on one axis
_SHAPE_MARGIN, _CONTEXT_MARGIN = 1.0, 2.0  # around accepted behaviour
# Flows that alert: fewer if their hosts act unusually than if they only look new.
_BEHAVIOUR_FLOWS, _NOVELTY_FLOWS = 20, 45
_STRANGEST = 1.4  # a flow counts in full at a stranger's distance, and for about two at most
_LEAST_UPLOAD, _UPLOAD_RATIO, _ACK_BYTES = 20e6, 8.0, 200
# A subject is a host's hash with these low bits replaced: by a service, or else by a role.
_SCOPE_BITS = (1 << 26) - 1
_AS_CLIENT, _AS_SERVER, _AS_UPLOADER = 1 << 24, 2 << 24, 3 << 24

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
}
_STEPS = {
    features.IS_UDP: features.PROTOCOL_STEP,
    features.IS_OTHER: features.PROTOCOL_STEP,
    features.UNANSWERED: features.UNANSWERED_STEP,
    NEW_SERVICE: _NEW_SERVICE_STEP,
}


class FlowSpace(Space):
    def __init__(self) -> None:
        self.baseline = Baseline(WIDTH, one_sided_from=NEW_SERVICE, least_radius=1.0)
        self.surges = Surges(_SERVICE_SLOTS, ratio=4.0)
        self.evidence = Evidence(cases=96, samples=16, width=WIDTH, words=FLOW.itemsize // 8)
        self._context = context.HostContext()
        self._services = np.zeros(_SERVICE_SLOTS)  # faded counts of ordinary flows
        self._novelty = np.zeros(_SERVICE_SLOTS, np.float32)

    def place(self, records: Array, features: Floats, now: Floats, *, learn: bool) -> Placed:
        points, roles = self._context.place(records, features, now, learn=learn)
        points[:, NEW_SERVICE] = self._novelty[roles["service"] % _SERVICE_SLOTS]
        return Placed(points, roles)

    def groups(self, placed: Placed, nearest: Ints) -> Ints:
        return (placed.roles["service"] % _SERVICE_SLOTS).astype(np.int64)

    def owners(self, placed: Placed) -> Ints:
        return np.column_stack([placed.roles[name] for name in ("client", "server", "service")])

    def looks_known(self, placed: Placed, measures: Measures, unusual: Bools) -> Bools:
        known = ~unusual
        if unusual.any():
            steps = (
                placed.points[unusual, :NEW_SERVICE]
                - self.baseline.centres[measures.nearest[unusual], :NEW_SERVICE]
            )
            known[unusual] = np.einsum("ij,ij->i", steps, steps) <= self.baseline.radius**2
        return known & (placed.points[:, NEW_SERVICE] == 0)  # type: ignore[no-any-return]

    def blame(self, records: Array, placed: Placed, usual: Floats32, gaps: Floats) -> Blame:
        points, roles = placed
        excess = points - usual > _STANDS_OUT
        probing = excess[:, PORTS_PROBED] | roles["probe"] & excess[:, NEW_SERVICE]
        subjects = roles["client"] & ~_SCOPE_BITS | np.where(probing, _AS_CLIENT, roles["service"])
        crowded = excess[:, FAN_IN] & ~(excess[:, PORTS_PROBED] | excess[:, HOSTS_PROBED] | excess[:, RATE])
        subjects = np.where(crowded, roles["server"] & ~_SCOPE_BITS | _AS_SERVER, subjects)

        sent = np.where(roles["reply"], records["rev_bytes"], records["bytes"])
        returned = np.where(roles["reply"], records["bytes"], records["rev_bytes"])
        # A download's acknowledgements add up too, but they come in small packets.
        packets = np.where(roles["reply"], records["rev_packets"], records["packets"])
        uploads = np.where((sent > returned) & (sent / _ACK_BYTES > packets) & excess[:, SENT], sent, 0)
        behaving = excess[:, RATE : FAN_IN + 1].any(axis=1)
        radius, far = self.baseline.radius, self.baseline.far
        strangeness = ((gaps - radius) / (far - radius)).clip(0.0, _STRANGEST) ** 2
        weights = strangeness / np.where(behaving, _BEHAVIOUR_FLOWS, _NOVELTY_FLOWS)
        upload_weights = uploads / max(_LEAST_UPLOAD, _UPLOAD_RATIO * self._usual_upload())
        uploading = upload_weights > 2 * weights
        subjects = np.where(uploading, roles["client"] & ~_SCOPE_BITS | _AS_UPLOADER, subjects)
        weights, uploads = np.where(uploading, upload_weights, weights), uploads * uploading
        volumes = np.maximum(sent, 0.0) + np.maximum(returned, 0.0)
        return Blame(
            subjects,
            weights,
            marks=np.column_stack([roles["client"], roles["server"], roles["port"]]),
            tallies=np.column_stack([volumes, roles["reply"], roles["probe"], uploads]),
        )

    def account(self, case: Case) -> Account:
        flows = np.ascontiguousarray(case.samples[:, 1:]).view(FLOW)[:, 0]
        roles = context.roles_of(flows)
        ends = [
            [address_text(*end) for end in flows[[f"{side}_hi", f"{side}_lo"]].tolist()]
            for side in ("src", "dst")
        ]
        pairs = [pair[::-1] if reply else pair for *pair, reply in zip(*ends, roles["reply"], strict=True)]
        clients, servers = (Counter(side) for side in zip(*pairs, strict=True))
        services = Counter(map(service_name, flows["proto"].tolist(), roles["port"].tolist()))
        client, server = _dominant(clients), _dominant(servers)
        scope = case.subject & _SCOPE_BITS if case.subject > 0 else 0
        host = server if scope == _AS_SERVER else client
        codes = Counter(roles["service"].tolist())
        service = max(codes, key=codes.__getitem__)

        keys = [f"surge/{service}"] if case.subject < 0 else [f"{host}/{service}"]
        if scope in (_AS_CLIENT, _AS_SERVER):
            keys.append(f"{host}")
        if case.subject < 0 and client:
            keys.append(f"{client}/{service}")
        # One probe of a sweep says nothing about its target, so it must not join that host's incidents.
        if server and (len(flows) > 3 or not roles["probe"].all()):
            keys.append(f"{server}/{service}")
        if client and server and scope == _AS_CLIENT:
            keys.append(" ".join(sorted((client, server))))

        if scope == _AS_UPLOADER:
            keys = [f"{client}/uploads"]

        standouts = _standouts(case)
        scanning = {"ports_probed", "hosts_probed"} & {standout.feature for standout in standouts}
        kind: Kind = "new_cluster" if case.total >= _BEHAVIOUR_FLOWS and not scanning else "outliers"
        low, high = case.low - _SHAPE_MARGIN, case.high + _SHAPE_MARGIN
        low[NEW_SERVICE:], high[NEW_SERVICE:] = 0.0, case.high[NEW_SERVICE:] + _CONTEXT_MARGIN
        high[NEW_SERVICE] = _NEW_SERVICE_STEP
        any_port = len(codes) > 1 or "ports_probed" in scanning
        if any_port:
            low[PORT], high[PORT] = 0.0, 8.0
        level = None
        if case.subject < 0:
            kind, host, any_port = "surge", None, False
            standouts = (self.surge_standout(case, "service_flows_per_minute"), *standouts)
            level = float(standouts[0].actual)
        pattern = Pattern(
            *(tuple(side.round(2).tolist()) for side in (low, high)),
            host,
            None if any_port else service,
            level,
        )
        tops = [
            tuple(
                (name, round(count * case.flows / len(flows)))
                for name, count in _leaders(counts, case.flows == len(flows))
            )
            for counts in (clients, servers, services)
        ]
        traffic = Traffic(
            top_clients=tops[0],
            top_servers=tops[1],
            top_services=tops[2],
            sketch=distinct.encode(case.sketch),
            usual_upload_bytes=round(self._usual_upload()),
            **case.tallies,
        )
        records = [native_flow(flow) for flow in flows[:_SHOWN_SAMPLES]]
        return Account(kind, tuple(dict.fromkeys(keys)), pattern, standouts, records, traffic)

    def bounds(self, pattern: Pattern) -> tuple[Floats, Floats, tuple[int, int]]:
        host = ANY if pattern.host is None else _hash_of(pattern.host)
        return (
            np.array(pattern.low),
            np.array(pattern.high),
            (host, ANY if pattern.service is None else pattern.service),
        )

    def surge_groups(self, pattern: Pattern) -> Ints:
        return np.array([(pattern.service or 0) % _SERVICE_SLOTS])

    def learn(self, groups: Ints, fade: float, trusting: bool) -> None:
        self._services = self._services * fade + np.bincount(groups, minlength=_SERVICE_SLOTS)
        self._publish(trusting)

    def state(self) -> State:
        services = {"counts": self._services, "trusting": not self._novelty.any()}
        return super().state() | {"context": self._context.state(), "services": services}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._context.restore(state["context"])
        self._services = state["services"]["counts"].copy()
        self._publish(state["services"]["trusting"])

    def _publish(self, trusting: bool) -> None:
        rare = self._services < max(0.25, 1e-5 * self._services.sum())
        self._novelty[:] = 0.0 if trusting else _NEW_SERVICE_STEP * rare

    def _usual_upload(self) -> float:
        return quantity(float(self.baseline.centres[:, SENT].max(initial=0.0)), features.SIZE_SCALE)


def _dominant(counts: Counter[str | None]) -> str | None:
    name, count = counts.most_common(1)[0]
    return name if 2 * count > counts.total() else None


def _leaders(counts: Counter[str] | Counter[str | None], exact: bool) -> list[tuple[str, int]]:
    """A name seen once in a sample may stand for one flow or for hundreds, so it is left out."""
    return [(name, count) for name, count in counts.most_common(_TOP) if name and (exact or count > 1)]


def _standouts(case: Case) -> tuple[Standout, ...]:
    steps = case.peak - case.usual
    steps[:NEW_SERVICE] = np.abs(steps[:NEW_SERVICE])
    steps[(case.peak < 0) | (case.usual < 0)] = 0  # a missing quantity has no value to show
    return tuple(
        Standout(_NAMES[axis], _plain(axis, case.peak[axis]), _plain(axis, case.usual[axis]))
        for axis in np.argsort(-steps, kind="stable")[:_TOP].tolist()
        if steps[axis] > 0.7 * _STANDS_OUT
    )


def _plain(axis: int, position: float) -> float:
    value = quantity(position, _SCALES[axis]) if axis in _SCALES else position / _STEPS.get(axis, 1.0)
    return float(round(value) if value >= 10 else f"{value:.2g}")


def _hash_of(text: str) -> int:
    address = ip_address(text)
    number = int(address) | (0xFFFF << 32 if isinstance(address, IPv4Address) else 0)
    return context.host_hash(np.uint64(number >> 64), np.uint64(number & 2**64 - 1))
