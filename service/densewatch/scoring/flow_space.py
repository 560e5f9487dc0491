"""Flows for the detector: their shape beside their hosts' recent behaviour, and whom to blame."""

from ipaddress import IPv4Address, ip_address

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Floats32, Ints, State
from densewatch.findings import Pattern
from densewatch.flows import features
from densewatch.flows.features import IS_OTHER, MISSING, PACKETS, RETURNED, SENT, quantity
from densewatch.flows.schema import FLOW
from densewatch.scoring import context
from densewatch.scoring.acceptance import ANY
from densewatch.scoring.baseline import Baseline, Measures
from densewatch.scoring.context import (
    FAN_IN,
    HOSTS_PROBED,
    NEW_SERVICE,
    NEW_SERVICE_STEP,
    PORTS_PROBED,
    RATE,
    WIDTH,
)
from densewatch.scoring.directions import DIRECTED_AXES, Directions
from densewatch.scoring.evidence import Case, Evidence
from densewatch.scoring.flow_account import AS_CLIENT, AS_SERVER, AS_UPLOADER, SCOPE_BITS, flow_account
from densewatch.scoring.spaces import Account, Blame, Placed, Space
from densewatch.scoring.surges import Surges

_SERVICE_SLOTS = 2_039  # a prime
_STANDS_OUT = 1.0  # units on one axis
# Flows that alert: fewer if their hosts act unusually than if they only look new.
_BEHAVIOUR_FLOWS, _NOVELTY_FLOWS = 20, 45
# Until the baseline has seen every hour of a day, a new shape on a known service is to be expected.
_DAY, _FIRST_DAY_SHARE = 86_400.0, 0.25
_FEW_HOSTS = 2.7  # units: about 16
_ONE_FLOW, _FEW_CLIENTS = 0.07, 1.5  # units: one flow lately, and about 5 clients
_DNS, _MANY_PACKETS, _BULKY_DNS_FLOWS = context.service_of(features.UDP, 53), 2.8, 6  # 2.8 units: about 50
_STRANGEST = 1.4  # a flow counts in full at a stranger's distance, and for about two at most
_LEAST_UPLOAD, _UPLOAD_RATIO, _ACK_BYTES = 20e6, 8.0, 200


class FlowSpace(Space):
    def __init__(self) -> None:
        self.baseline = Baseline(
            WIDTH, one_sided_from=NEW_SERVICE, least_radius=1.0, guarded=(HOSTS_PROBED, PORTS_PROBED)
        )
        self.surges = Surges(_SERVICE_SLOTS, ratio=4.0)
        self.evidence = Evidence(cases=96, samples=16, width=WIDTH, words=FLOW.itemsize // 8)
        self._context = context.HostContext()
        self._services = np.zeros(_SERVICE_SLOTS)  # faded counts of ordinary flows
        self._novelty = np.zeros(_SERVICE_SLOTS, np.float32)
        self._directions = Directions(_SERVICE_SLOTS)

    def place(self, records: Array, features: Floats, now: Floats, *, learn: bool) -> Placed:
        points, roles = self._context.place(records, features, now, learn=learn)
        points[:, NEW_SERVICE] = self._novelty[roles["service"] % _SERVICE_SLOTS]
        return Placed(points, roles)

    def excuse(self, placed: Placed) -> Ints:
        if not self._directions.lopsided:
            return super().excuse(placed)
        points, baseline = placed.points, self.baseline
        rows = np.flatnonzero(self._directions.credit(points, placed.roles["service"] % _SERVICE_SLOTS))
        if not len(rows):
            return rows
        _, gaps, nearest = baseline.measure_without(DIRECTED_AXES, points[rows])
        rows, usual = rows[gaps <= baseline.far], baseline.centres[nearest[gaps <= baseline.far]]
        # They teach their shape alone, or an attack could raise the usual context step by step.
        points[rows, NEW_SERVICE:] = np.minimum(points[rows], usual)[:, NEW_SERVICE:]
        return rows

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

    def blame(self, records: Array, placed: Placed, usual: Floats32, gaps: Floats, age: float) -> Blame:
        points, roles = placed
        excess = points - usual > _STANDS_OUT
        probing = excess[:, PORTS_PROBED] | roles["probe"] & excess[:, NEW_SERVICE]
        subjects = roles["client"] & ~SCOPE_BITS | np.where(probing, AS_CLIENT, roles["service"])
        # Clients that come once add up to nothing by themselves, even if larger crowds are usual.
        passing = roles["probe"] & (points[:, RATE] < _ONE_FLOW) & (points[:, FAN_IN] > _FEW_CLIENTS)
        crowded = excess[:, FAN_IN] | passing
        crowded &= ~(excess[:, PORTS_PROBED] | excess[:, HOSTS_PROBED] | excess[:, RATE])
        # By block, or a flood that is spread over a network would fill every case.
        subjects = np.where(crowded, roles["block"] & ~SCOPE_BITS | AS_SERVER, subjects)

        sent = np.where(roles["reply"], records["rev_bytes"], records["bytes"])
        returned = np.where(roles["reply"], records["bytes"], records["rev_bytes"])
        # A download's acknowledgements add up too, but they come in small packets.
        packets = np.where(roles["reply"], records["rev_packets"], records["packets"])
        uploads = np.where((sent > returned) & (sent / _ACK_BYTES > packets) & excess[:, SENT], sent, 0)
        weights = self._weights(points, roles["service"], points - usual, gaps, age)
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

    def learn(
        self, points: Floats32, groups: Ints, ordinary: Bools, excused: Bools, fade: float, trusting: bool
    ) -> None:
        weights = ordinary.astype(np.float64)
        if excused.any():
            weights[excused] = self._directions.credit(points[excused], groups[excused])
            self.baseline.vouch(points[excused], weights[excused])
        self._directions.learn(points, groups, weights, fade)
        self._services = self._services * fade + np.bincount(
            groups[ordinary | excused], minlength=_SERVICE_SLOTS
        )
        self._publish(trusting)

    def state(self) -> State:
        services = {"counts": self._services, "trusting": not self._novelty.any()}
        return super().state() | {
            "context": self._context.state(),
            "services": services,
            "directions": self._directions.state(),
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        self._context.restore(state["context"])
        self._directions.restore(state["directions"])
        self._services = state["services"]["counts"].copy()
        self._publish(state["services"]["trusting"])

    def _weights(self, points: Floats32, services: Ints, steps: Floats32, gaps: Floats, age: float) -> Floats:
        radius, far = self.baseline.radius, self.baseline.far
        strangeness = ((gaps - radius) / (far - radius)).clip(0.0, _STRANGEST) ** 2
        excess = steps > _STANDS_OUT
        behaviours = np.count_nonzero(excess[:, RATE:], axis=1)
        weights: Floats = strangeness / np.where(behaviours, _BEHAVIOUR_FLOWS, _NOVELTY_FLOWS)
        if age < _DAY:
            weights[(steps[:, NEW_SERVICE:] < _STANDS_OUT / 2).all(axis=1)] *= _FIRST_DAY_SHARE
        # A tunnel that keeps its socket open puts many queries into each of a few records.
        queries = (services == _DNS) & (points[:, PACKETS] > _MANY_PACKETS)
        weights[queries] = strangeness[queries] / _BULKY_DNS_FLOWS
        # A one-way record without ports has no direction, so answering a few hosts looks like probing them.
        undirected = (points[:, IS_OTHER] > 0) & (points[:, RETURNED] == MISSING) & ~excess[:, NEW_SERVICE]
        weights[
            undirected & (behaviours == 1) & excess[:, HOSTS_PROBED] & (points[:, HOSTS_PROBED] < _FEW_HOSTS)
        ] = 0
        return weights

    def _publish(self, trusting: bool) -> None:
        rare = self._services < max(0.25, 1e-5 * self._services.sum())
        self._novelty[:] = 0.0 if trusting else NEW_SERVICE_STEP * rare

    def _usual_upload(self) -> float:
        return quantity(float(self.baseline.centres[:, SENT].max(initial=0.0)), features.SIZE_SCALE)


def _hash_of(text: str) -> int:
    address = ip_address(text)
    number = int(address) | (0xFFFF << 32 if isinstance(address, IPv4Address) else 0)
    return context.host_hash(np.uint64(number >> 64), np.uint64(number & 2**64 - 1))
