"""Flows for the detector: their shape beside their hosts' recent behaviour, and whom to blame."""

from ipaddress import IPv4Address, ip_address

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Floats32, Ints, State
from densewatch.detection import context, features
from densewatch.detection.acceptance import ANY
from densewatch.detection.baseline import Baseline, Measures
from densewatch.detection.context import (
    FAN_IN,
    HOSTS_PROBED,
    NEW_SERVICE,
    NEW_SERVICE_STEP,
    PORTS_PROBED,
    RATE,
    WIDTH,
)
from densewatch.detection.evidence import Case, Evidence
from densewatch.detection.features import SENT, quantity
from densewatch.detection.findings import Pattern
from densewatch.detection.flow_account import AS_CLIENT, AS_SERVER, AS_UPLOADER, SCOPE_BITS, flow_account
from densewatch.detection.spaces import Account, Blame, Placed, Space
from densewatch.detection.surges import Surges
from densewatch.records import FLOW

_SERVICE_SLOTS = 2_039  # a prime
_STANDS_OUT = 1.0  # units on one axis
# Flows that alert: fewer if their hosts act unusually than if they only look new.
_BEHAVIOUR_FLOWS, _NOVELTY_FLOWS = 20, 45
_STRANGEST = 1.4  # a flow counts in full at a stranger's distance, and for about two at most
_LEAST_UPLOAD, _UPLOAD_RATIO, _ACK_BYTES = 20e6, 8.0, 200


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
        return np.asarray(placed.roles["service"] % _SERVICE_SLOTS, np.int64)

    def owners(self, placed: Placed) -> Ints:
        return np.column_stack([placed.roles[name] for name in ("client", "server", "service")])

    def looks_known(self, placed: Placed, measures: Measures, unusual: Bools) -> Bools:
        known = ~unusual
        if unusual.any():
            steps = (
                placed.points[unusual, :NEW_SERVICE]
                - self.baseline.centres[measures.nearest[unusual], :NEW_SERVICE]
            )
            known[unusual] = np.square(steps).sum(axis=1) <= self.baseline.radius**2
        known &= (placed.points[:, NEW_SERVICE] == 0) & (placed.roles["port"] < features.FIRST_EPHEMERAL_PORT)
        return known

    def blame(self, records: Array, placed: Placed, usual: Floats32, gaps: Floats) -> Blame:
        points, roles = placed
        excess = points - usual > _STANDS_OUT
        probing = excess[:, PORTS_PROBED] | roles["probe"] & excess[:, NEW_SERVICE]
        subjects = roles["client"] & ~SCOPE_BITS | np.where(probing, AS_CLIENT, roles["service"])
        crowded = excess[:, FAN_IN] & ~(excess[:, PORTS_PROBED] | excess[:, HOSTS_PROBED] | excess[:, RATE])
        subjects = np.where(crowded, roles["server"] & ~SCOPE_BITS | AS_SERVER, subjects)

        sent = np.where(roles["reply"], records["rev_bytes"], records["bytes"])
        returned = np.where(roles["reply"], records["bytes"], records["rev_bytes"])
        # A download's acknowledgements add up too, but they come in small packets.
        packets = np.where(roles["reply"], records["rev_packets"], records["packets"])
        uploads = np.where((sent > returned) & (sent / _ACK_BYTES > packets) & excess[:, SENT], sent, 0)
        behaving = excess[:, RATE:].any(axis=1)
        radius, far = self.baseline.radius, self.baseline.far
        strangeness = ((gaps - radius) / (far - radius)).clip(0.0, _STRANGEST) ** 2
        weights = strangeness / np.where(behaving, _BEHAVIOUR_FLOWS, _NOVELTY_FLOWS)
        upload_weights = uploads / max(_LEAST_UPLOAD, _UPLOAD_RATIO * self._usual_upload())
        uploading = upload_weights > 2 * weights
        subjects = np.where(uploading, roles["client"] & ~SCOPE_BITS | AS_UPLOADER, subjects)
        weights, uploads = np.where(uploading, upload_weights, weights), uploads * uploading
        volumes = np.maximum(sent, 0.0) + np.maximum(returned, 0.0)
        return Blame(
            subjects,
            weights,
            marks=np.column_stack([roles["client"], roles["server"], roles["port"]]),
            tallies=np.column_stack([volumes, roles["reply"], roles["probe"], uploads]),
        )

    def account(self, case: Case) -> Account:
        surge = self.surge_standout(case, "service_flows_per_minute") if case.subject < 0 else None
        return flow_account(case, surge, self._usual_upload())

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
        self._novelty[:] = 0.0 if trusting else NEW_SERVICE_STEP * rare

    def _usual_upload(self) -> float:
        return quantity(float(self.baseline.centres[:, SENT].max(initial=0.0)), features.SIZE_SCALE)


def _hash_of(text: str) -> int:
    address = ip_address(text)
    number = int(address) | (0xFFFF << 32 if isinstance(address, IPv4Address) else 0)
    return context.host_hash(np.uint64(number >> 64), np.uint64(number & 2**64 - 1))
