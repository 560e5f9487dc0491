"""The engine of DenStream, HDDStream and HSDStream: warm-up, self-tuning, the budget, and queries."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Floats, Ints, State
from densewatch.clustering.engine import Engine
from densewatch.clustering.lineage import label_members
from densewatch.clustering.offline.step import OfflineStep
from densewatch.clustering.online import initialisation, tuning
from densewatch.clustering.online.ageing import DEFAULT_DECAY, HALF_LIFE_SECONDS, Ageing
from densewatch.clustering.online.kernel import Rules
from densewatch.clustering.online.store import Store
from densewatch.clustering.online.subspaces import subspace_groups
from densewatch.clustering.online.table import Rows
from densewatch.clustering.parameters import (
    PAPER_MU,
    DenStreamParameters,
    HDDStreamParameters,
    HSDStreamParameters,
    MicroClusterParameters,
)
from densewatch.clustering.summary import NOISE, Clustering, MicroClusters

BUDGET, BUDGET_WITH_EPSILON = 1000, 20_000
FEWEST_RECORDS_TO_TUNE = 100
SHORTEST_EPOCH, LONGEST_EPOCH = 500, 16_000  # records between retunings
TIGHT_SHARE_OF_SPREAD = 0.47


class Assignments(NamedTuple):
    """What became of each record as it was learnt. During warm-up: -1 and infinity."""

    micro_cluster: Ints  # the id of the micro-cluster that took it, potential or outlier
    distance: Floats  # to the nearest potential micro-cluster just before, in the model's scaled units


class MicroClusterEngine(Engine):
    parameter_types = (DenStreamParameters, HDDStreamParameters, HSDStreamParameters)
    parameters: MicroClusterParameters

    _store: Store | None  # None while warming up
    _preview: Store | None

    def __init__(self, parameters: MicroClusterParameters) -> None:
        super().__init__(parameters)
        self._variant = parameters.variant()
        self._decay = float(self._variant.decay or DEFAULT_DECAY)
        self._tuned = parameters.epsilon is None
        self._projected = self._variant.predecon_weights is not None
        self._offline = OfflineStep(parameters, self._rules(1.0, 2.0))

    def start(self, n_features: int) -> None:
        super().start(n_features)
        self._ageing = Ageing(float(self._variant.stream_speed), paced=self._variant.decay is None)
        self._store, self._preview = None, None
        self._waiting, self._waiting_times = np.empty((0, n_features)), np.empty(0)
        self._spreads = np.zeros(n_features)
        self._epoch, self._outliers_from = _Epoch(0, 0.0, 0), 0

    @property
    def warming_up(self) -> bool:
        return self._store is None

    @property
    def chooses_everything(self) -> bool:
        """Whether both epsilon and the fading are left to the data."""
        return self._tuned and self._variant.decay is None

    @property
    def longest_believed_step(self) -> float:
        """How far one timestamp may run ahead of its neighbours and still move the clock."""
        return HALF_LIFE_SECONDS if self._variant.decay is None else 16 / self._decay

    @property
    def epsilon(self) -> float:
        return self._current().rules.epsilon

    def count_outliers(self) -> int:
        return len(self._current()) - len(self.micro_clusters())

    def group(self, micro: MicroClusters, method: str, granularity: float = 1.0) -> Ints:
        return self._offline.group(micro, method, granularity)

    def regroup(self, micro: MicroClusters, ancestors: Sequence[Ints]) -> Ints:
        return self._offline.regroup(micro, ancestors)

    def locate(self, clustering: Clustering, X: Floats) -> Ints:
        return self._offline.locate(clustering, X)

    def learn(self, X: Floats, times: Floats | None = None) -> Ints:
        return self._learn(X, self._model_times(X, times)).micro_cluster

    def assign(self, X: Floats, times: Floats | None = None) -> Assignments:
        return self._learn(X, self._model_times(X, times), measures=True)

    def _model_times(self, X: Floats, times: Floats | None) -> Floats:
        timestamps = times if self._variant.reads_timestamps else None
        return self._ageing.advance(len(X), timestamps) if len(X) else np.empty(0)

    def learn_table(self, X: Floats) -> None:
        """Learn rows whose order means nothing: shuffled, the same way each time, and all at one moment."""
        order = np.random.default_rng(0).permutation(len(X))
        for start in range(0, len(X), LONGEST_EPOCH):
            rows = X[order[start : start + LONGEST_EPOCH]]
            self._learn(rows, np.full(len(rows), self._ageing.now))

    def _learn(self, X: Floats, times: Floats, *, measures: bool = False) -> Assignments:
        self._preview, first, done = None, self.n_seen_, 0
        self.n_seen_ += len(X)
        results = Assignments(np.full(len(X), NOISE), np.full(len(X) * measures, np.inf))
        if self._store is None and len(X):
            needed = max(self.parameters.n_init, FEWEST_RECORDS_TO_TUNE * self._measures_spreads())
            done = min(len(X), needed - len(self._waiting))
            self._waiting = np.concatenate([self._waiting, X[:done]])
            self._waiting_times = np.concatenate([self._waiting_times, times[:done]])
            if len(self._waiting) < needed:
                return results
            self._initialise()
        positions = np.arange(first, self.n_seen_)
        while done < len(X):
            due = self._epoch.end - first if self._tuned else math.inf
            part = slice(done, int(min(due, len(X))))
            self._merge(X[part], times[part], positions[part], results[0][part], results[1][part])
            done = part.stop
            if done == due:
                self._retune(first + done, float(times[done - 1]))
        return results

    def _measures_spreads(self) -> bool:
        """Whether a setting was left for the data to decide."""
        return self._tuned or (self._projected and self._variant.tight_variance is None)

    def _tight_variance(self) -> float:
        """The most that a preferred axis may vary, after scaling."""
        if not self._projected or self._variant.tight_variance is not None:
            return self._variant.tight_variance or 0.0
        varying = (self._spreads / self._scales())[self._spreads > 0]
        return TIGHT_SHARE_OF_SPREAD**2 * float(np.mean(varying**2)) if len(varying) else 0.0

    def _initial_groups(self, X: Floats, epsilon: float) -> Ints:
        if self._tuned:
            return self._seed_groups(X)
        if not self._projected:
            return initialisation.dense_balls(X, float(epsilon), float(self.parameters.least_weight() or 0))
        preference = self._offline.preference(self._tight_variance(), len(X))
        return initialisation.predecon_pieces(X, epsilon, self.parameters.mu or PAPER_MU, preference)

    def _seed_groups(self, X: Floats) -> Ints:
        """Groups, from 0, among records that are too far apart to gather one by one. NOISE for the rest."""
        if not self._variant.seeks_subspaces:
            return np.full(len(X), NOISE)
        return subspace_groups(X / self._scales(), self._tight_variance())

    def _merge(self, X: Floats, times: Floats, positions: Ints, taken_by: Ints, distances: Floats) -> None:
        store, done = self._current(), 0
        while (done := store.learn(done, X, times, positions, taken_by, distances)) < len(X):
            self._make_room(store, int(positions[done]))

    def _initialise(self) -> None:
        X, times = self._waiting, self._waiting_times
        self._waiting, self._waiting_times = X[:0].copy(), times[:0].copy()
        now = float(times[-1]) if len(X) else 0.0
        decay = self._decay
        times = np.maximum(times, now - 500 / decay)  # a weight must not underflow to 0
        records = Rows.of_records(X, np.exp2(decay * (times - now)), times)
        if len(X) and self._measures_spreads():
            self._spreads = tuning.spreads(records)
        given, least = self.parameters.epsilon, self.parameters.least_weight() or tuning.LEAST_WEIGHT
        store = self._open_store(given or tuning.FINEST, least)
        groups = self._initial_groups(X, store.rules.epsilon)
        groups[groups >= store.budget // 2] = NOISE
        first, rest = records.promoted(groups), np.flatnonzero(groups == NOISE)
        if self._tuned and (reach := tuning.subspace_reach(store, first, self._spreads)):
            self._set_epsilon(reach)
        elif self._tuned and len(X):
            # As fine as the budget allows, since micro-clusters can be merged later but never divided.
            points = X / store.scales
            finest = self.parameters.resolution or tuning.FINEST * (tuning.extent(points) or 1.0)
            groups, epsilon = tuning.gathered(
                points, records.weights, finest, int(tuning.CROWDED * store.budget)
            )
            self._set_epsilon(epsilon)
            first, rest = records.merged(groups, least), rest[:0]
        store.begin(first, now)
        self._merge(X[rest], times[rest], rest, np.empty_like(rest), np.empty(0))
        self._epoch = _Epoch(len(X), now, store.founded)
        if self.parameters.epsilon and len(X) >= max(self.parameters.n_init, FEWEST_RECORDS_TO_TUNE):
            tuning.warn_if_unsuited(self.parameters.epsilon, store.rows)

    def _retune(self, position: int, time: float) -> None:
        store, epoch = self._current(), self._epoch
        store.prune(time)
        self._epoch = _Epoch(position, time, store.founded)
        novel = (store.founded - epoch.founded) / (position - epoch.start)
        if novel > tuning.SOME_NOVEL and self._seed(store):
            return
        rows, scales = store.rows, store.scales
        # When most records fit nowhere, the outlier micro-clusters are the ones that describe the stream.
        mostly_novel = novel > tuning.MOSTLY_NOVEL
        typical = rows.take(rows.potential != mostly_novel)
        if len(typical.ids):
            self._follow_spreads(rows if mostly_novel else typical, store.rules.decay * (time - epoch.time))
        # Epsilon grew to cover a leap in the data before the scales knew of it, and must not count it twice.
        self._set_epsilon(epsilon := store.rules.epsilon * min(float((scales / store.scales).max()), 1.0))
        if len(typical.ids) and not mostly_novel:
            epsilon = tuning.next_epsilon(store, typical, self._spreads, novel)
        least = self.parameters.least_weight() or tuning.least_weight(rows.weights, store.budget)
        store.rules = self._rules(epsilon, least)

    def _follow_spreads(self, rows: Rows, half_lives: float) -> None:
        store = self._current()
        self._spreads = tuning.follow_spreads(self._spreads, tuning.spreads(rows), half_lives)
        store.rescale(self._scales(), self._tight_variance())

    def _seed(self, store: Store) -> bool:
        """Turn any groups among the outlier micro-clusters into potential ones."""
        if not (self._tuned and self._variant.seeks_subspaces):
            return False
        rows, groups = store.rows, np.full(len(store), NOISE)
        groups[~rows.potential] = self._seed_groups(rows.centers[~rows.potential])
        if (groups == NOISE).all():
            return False
        # The outliers of several round clusters look like one scattered group, which would swallow them all.
        members = np.flatnonzero(groups != NOISE)
        nearby = np.bincount(groups[members], store.near_settled(rows.centers[members]))
        kept = 2 * nearby < np.bincount(groups[members])
        if not kept.any():
            return False
        groups = label_members(groups, np.where(kept, np.cumsum(kept) - 1, NOISE))
        seeded = rows.promoted(groups)
        reach = tuning.subspace_reach(store, seeded, self._spreads)
        self._set_epsilon(max(store.rules.epsilon, reach))
        store.replace(rows.take(groups == NOISE).plus(seeded))
        return True

    def _set_epsilon(self, epsilon: float) -> None:
        store = self._current()
        store.rules = self._rules(epsilon, store.rules.least_weight)

    def _make_room(self, store: Store, position: int) -> None:
        """Free part of the budget: drop the lightest, or merge if they are worth keeping."""
        rows, epsilon, epoch = store.rows, store.rules.epsilon, self._epoch
        most = store.budget - max(store.budget // 16, int(np.count_nonzero(~rows.potential)) // 4)
        lightest = _lightest(rows.weights, len(store) - most)
        mostly_novel = store.founded - epoch.founded > tuning.MOSTLY_NOVEL * max(
            position - epoch.start, SHORTEST_EPOCH / 2
        )
        # Merging would blur for good any groups that the outliers hold.
        if mostly_novel and self._seed(store):
            return
        if self._tuned and (mostly_novel or rows.potential[lightest].all()):
            groups, epsilon = tuning.gathered(rows.centers / store.scales, rows.weights, epsilon, most)
            self._set_epsilon(epsilon)
            store.replace(rows.merged(groups, store.rules.least_weight / store.fading(rows.last_hit.max())))
        else:
            store.drop(lightest)

    def _open_store(self, epsilon: float, least_weight: float) -> Store:
        budget = self.parameters.max_micro_clusters or (BUDGET if self._tuned else BUDGET_WITH_EPSILON)
        self._store = Store(
            self._rules(epsilon, least_weight), self._scales(), self._tight_variance(), budget
        )
        return self._store

    def _rules(self, epsilon: float, least_weight: float) -> Rules:
        decay = self._decay
        period = float(max(math.ceil(math.log2(least_weight / (least_weight - 1)) / decay), 1))
        rules = Rules(float(epsilon), float(least_weight), decay, period)
        if self._tuned:
            # The paper's floor ends a lone record at the next pruning, which would lose a quarter of all
            # weight at the epsilon that fills the budget. Here the budget bounds the outliers instead.
            rules = rules._replace(
                bounds_distance=True, demotes=True, longest_idle=tuning.IDLE_HALF_LIVES / decay
            )
        return rules._replace(**self._variant.rules)

    def _scales(self) -> Floats:
        if self.parameters.standardize and self._tuned:
            return tuning.scales(self._spreads)
        return np.ones(self.n_features_in_)

    def _current(self) -> Store:
        """The micro-clusters, or during warm-up those that the records so far would give."""
        if self._store is not None:
            return self._store
        if self._preview is None:
            draft = copy.copy(self)
            draft._initialise()
            self._preview = draft._current()
        return self._preview

    def micro_clusters(self) -> MicroClusters:
        if self.warming_up and not len(self._waiting):
            return MicroClusters.empty(self.n_features_in_, projected=self._projected)
        store = self._current()
        rows = store.rows._replace(weights=store.rows.weights * store.fading(self._ageing.now))
        # A lone record is evidence of density too, unless a setting says what is too light or too fine.
        unset = self.parameters.least_weight() is None and self.parameters.resolution is None
        everything = self._tuned and (unset or self.warming_up)
        heavy = rows.potential & (rows.weights >= store.rules.least_weight)
        live = np.flatnonzero(heavy | everything & (rows.weights > 1e-6) & (rows.ids >= self._outliers_from))
        rows = rows.take(live[np.argsort(rows.ids[live])])
        micro = MicroClusters(rows.ids, rows.centers, rows.weights, rows.variances, store.scales.copy())
        if not store.rules.projected:
            return micro
        tight_variances = np.full(len(micro), store.tight_variance)
        return replace(micro, preferred=store.preferred(rows), tight_variances=tight_variances)

    def _state(self) -> State:
        state: State = {"ageing": self._ageing.state()}
        if (store := self._store) is None:
            return state | {"waiting": self._waiting, "waiting_times": self._waiting_times}
        return state | {
            "epsilon": store.rules.epsilon,
            "least_weight": store.rules.least_weight,
            "spreads": self._spreads,
            "epoch": self._epoch._asdict(),
            "outliers_from": self._outliers_from,
            "store": store.state(),
        }

    def _restore(self, state: State) -> None:
        self._ageing.restore(state["ageing"])
        if "store" in state:
            self._spreads, self._epoch = state["spreads"], _Epoch(**state["epoch"])
            # Format 1 published no outlier micro-clusters, and opens as it was left.
            self._outliers_from = state.get("outliers_from", self.n_seen_)
            self._open_store(state["epsilon"], state["least_weight"]).restore(state["store"])
        else:
            self._waiting, self._waiting_times = state["waiting"], state["waiting_times"]


def _lightest(weights: Floats, count: int) -> Ints:
    """The places of the `count` least weights. Of equal ones, the first."""
    limit = np.partition(weights, count - 1)[count - 1]
    return np.concatenate([np.flatnonzero(weights < limit), np.flatnonzero(weights == limit)])[:count]


class _Epoch(NamedTuple):
    """The readings at the last retuning."""

    start: int
    time: float
    founded: int

    @property
    def end(self) -> int:
        return self.start + min(max(self.start // 32, SHORTEST_EPOCH), LONGEST_EPOCH)
