"""Flows for the detector: their shape, beside their service's history and their hosts' recent activity."""

import numpy as np

from densewatch.arrays import Array, Floats, Floats32, Ints, State
from densewatch.findings import Pattern
from densewatch.flows.features import RETURNED, SENT, UNANSWERED
from densewatch.scoring import flow_patterns
from densewatch.scoring.activity import HOSTS_PROBED, NEW_SERVICE, PORTS_PROBED, WIDTH, RecentActivity
from densewatch.scoring.baseline import Baseline
from densewatch.scoring.labels import ORDINARY, UNSEEN_DIRECTION
from densewatch.scoring.services import Services
from densewatch.scoring.spaces import Matcher, Placed, Space

_DIRECTED_AXES = [SENT, RETURNED, UNANSWERED]  # on the others, a request and its reply lie close together


class FlowSpace(Space):
    def __init__(self) -> None:
        self.baseline = Baseline(
            WIDTH, one_sided_from=NEW_SERVICE, least_radius=1.0, guarded=(HOSTS_PROBED, PORTS_PROBED)
        )
        self._activity, self._services = RecentActivity(), Services()

    def place(self, records: Array, features: Floats, now: Floats, *, learn: bool, warm: bool) -> Placed:
        baseline = self.baseline
        points, services = self._activity.place(records, features, now, learn=learn)
        rows = self._services.assess(points, services).nonzero()[0]
        if warm and len(rows):
            distances = baseline.measure_without(_DIRECTED_AXES, points[rows])
            near = distances.gaps <= baseline.far
            rows, usual = rows[near], baseline.centres[distances.nearest[near]]
            # They teach their shape alone, or an attack could raise the usual activity step by step.
            points[rows, NEW_SERVICE:] = np.minimum(points[rows], usual)[:, NEW_SERVICE:]
        return Placed(points, baseline.measure(points), services, rows if warm else rows[:0])

    def can_match(self, pattern: Pattern) -> bool:
        return flow_patterns.can_match(pattern)

    def matcher(self, patterns: list[Pattern]) -> Matcher:
        return flow_patterns.matcher(patterns)

    def learn(self, points: Floats32, groups: Ints, labels: Array, fade: float, young: bool) -> None:
        weights = (labels == ORDINARY).astype(np.float64)
        if len(rows := (labels == UNSEEN_DIRECTION).nonzero()[0]):
            weights[rows] = self._services.assess(points[rows], groups[rows])
            self.baseline.admit(points[rows], weights[rows])
        self._services.learn(points, groups, weights, fade, young)

    def state(self) -> State:
        return {"activity": self._activity.state(), "services": self._services.state()}

    def restore(self, state: State) -> None:
        self._activity.restore(state["activity"])
        self._services.restore(state["services"])
