"""What DenStream, HDDStream and HSDStream share while they learn: warm-up, self-tuning and the budget."""

import copy
import math
from abc import abstractmethod
from dataclasses import replace
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from densewatch.arrays import Floats, Ints, State
from densewatch.clustering.lineage import label_members
from densewatch.clustering.offline.model import PAPER_MU, OfflineModel
from densewatch.clustering.online import tuning
from densewatch.clustering.online.ageing import DEFAULT_DECAY, HALF_LIFE_SECONDS, Ageing
from densewatch.clustering.online.kernel import Rules
from densewatch.clustering.online.store import Store
from densewatch.clustering.online.table import Rows
from densewatch.clustering.summary import NOISE, MicroClusters
from densewatch.errors import SettingsError

PAPER_BETA = 0.2
BUDGET, BUDGET_WITH_EPSILON = 1000, 20_000
MOST_INITIAL_RECORDS = 5000  # the papers' initialisations compare every pair
FEWEST_RECORDS_TO_TUNE, FEW_RECORDS = 100, 200
SHORTEST_EPOCH, LONGEST_EPOCH = 500, 16_000  # records between retunings


class Assignments(NamedTuple):
    """What became of each record as it was learnt. During warm-up: -1 and infinity."""

    micro_cluster: Ints  # the id of the micro-cluster that took it, potential or outlier
    distance: Floats  # to the nearest potential micro-cluster just before, in the model's scaled units


class DensityModel(OfflineModel):
    beta: float | None
    n_init: int
    max_micro_clusters: int | None
    standardize: bool

    _store: Store | None  # None while warming up
    _preview: Store | None

    @abstractmethod
    def _pace(self) -> tuple[float | None, float]:
        """The decay, or None to choose it, and the records in a unit of time."""

    @abstractmethod
    def _own_rules(self, rules: Rules) -> Rules: ...

    @abstractmethod
    def _initial_groups(self, X: Floats, epsilon: float) -> Ints:
        """The paper's initialisation: each record's first potential micro-cluster, from 0, or NOISE."""

    def _measures_spreads(self) -> bool:
        """Whether a setting was left for the data to decide."""
        return self.epsilon is None

    def _tight_variance(self) -> float:
        """The most that a preferred axis may vary, after scaling."""
        return 0.0

    def _seed_groups(self, X: Floats) -> Ints:
        """Groups, from 0, among records that are too far apart to gather one by one. NOISE for the rest."""
        return np.full(len(X), NOISE)

    def _axis_weights(self, micro: MicroClusters) -> Floats:
        if micro.preferred is None:
            return np.ones_like(micro.centers)
        rules = self._sample_rules()
        return np.where(micro.preferred, rules.preferred_weight, rules.loose_weight)

    def check_params(self) -> None:
        for name in ("epsilon", "mu", "resolution"):
            self._require(name, "a number above 0", above=0)
        self._require("beta", "a number above 0 and at most 1", above=0, at_most=1)
        rule = f"a whole number from 0 to {MOST_INITIAL_RECORDS}"
        self._require("n_init", rule, above=-1, at_most=MOST_INITIAL_RECORDS, kind=Integral, optional=False)
        self._require("max_micro_clusters", "a whole number from 16 up", above=15, kind=Integral)
        if (least := self._fixed_least_weight()) is not None and least <= 1:
            raise SettingsError(
                f"beta * mu must be above 1, not {least:g}, or a single record would be a micro-cluster that "
                "is never pruned: raise beta or mu"
            )

    def _require(
        self,
        name: str,
        rule: str,
        *,
        above: float,
        at_most: float = 1e100,
        kind: type = Real,
        optional: bool = True,
    ) -> None:
        value = getattr(self, name)
        typed = issubclass(type(value), kind)
        if not ((value is None and optional) or (typed and above < value <= at_most)):
            raise SettingsError(f"{name} must be {rule}, not {value!r}")

    @property
    def warming_up(self) -> bool:
        return getattr(self, "_store", None) is None

    @property
    def epsilon_(self) -> float:
        """Epsilon now, in units of `micro_clusters().scales`."""
        return self._current().rules.epsilon

    @property
    def n_outlier_micro_clusters_(self) -> int:
        return len(self._current()) - len(self._micro_clusters())

    def assign(self, X: ArrayLike, timestamps: ArrayLike | None = None) -> Assignments:
        """Like `partial_fit`, but report each row's micro-cluster and distance."""
        self.partial_fit(X, timestamps=timestamps)
        return self._assignments

    def _believed_step(self) -> float:
        decay, _ = self._pace()
        return HALF_LIFE_SECONDS if decay is None else 16 / decay

    def _allocate(self, n_features: int) -> None:
        decay, stream_speed = self._pace()
        self._ageing = Ageing(float(stream_speed), paced=decay is None)
        self._store, self._preview = None, None
        self._waiting, self._waiting_times = np.empty((0, n_features)), np.empty(0)
        self._spreads = np.zeros(n_features)
        self._epoch = _Epoch(0, 0.0, 0)

    def _learn(self, X: Floats, times: Floats | None) -> Ints:
        self._preview = None
        self._assignments = results = Assignments(np.full(len(X), NOISE), np.full(len(X), np.inf))
        if not len(X):
            return results.micro_cluster
        times, done = self._ageing.advance(len(X), times), 0
        if self._store is None:
            needed = max(self.n_init, FEWEST_RECORDS_TO_TUNE) if self._measures_spreads() else self.n_init
            done = min(len(X), needed - len(self._waiting))
            self._waiting = np.concatenate([self._waiting, X[:done]])
            self._waiting_times = np.concatenate([self._waiting_times, times[:done]])
            if len(self._waiting) < needed:
                return results.micro_cluster
            self._initialise()
        positions = np.arange(self.n_seen_, self.n_seen_ + len(X))
        while done < len(X):
            due = self._epoch.end - self.n_seen_ if self.epsilon is None else math.inf
            part = slice(done, int(min(due, len(X))))
            self._merge(X[part], times[part], positions[part], results[0][part], results[1][part])
            done = part.stop
            if done == due:
                self._retune(self.n_seen_ + done, float(times[done - 1]))
        return results.micro_cluster

    def _merge(self, X: Floats, times: Floats, positions: Ints, taken_by: Ints, distances: Floats) -> None:
        store, done = self._current(), 0
        while (done := store.learn(done, X, times, positions, taken_by, distances)) < len(X):
            self._make_room(store)

    def _initialise(self) -> None:
        X, times = self._waiting, self._waiting_times
        self._waiting, self._waiting_times = X[:0].copy(), times[:0].copy()
        now = float(times[-1]) if len(X) else 0.0
        decay = self._sample_rules().decay
        times = np.maximum(times, now - 500 / decay)  # a weight must not underflow to 0
        records = Rows.of_records(X, np.exp2(decay * (times - now)), times)
        if len(X) and self._measures_spreads():
            self._spreads = tuning.spreads(records)
        epsilon = self.epsilon or tuning.neighbour_distance(X / self._scales()) or tuning.FINEST
        groups = self._seed_groups(X) if self.epsilon is None else self._initial_groups(X, epsilon)
        store = self._open_store(epsilon, self._fixed_least_weight() or tuning.LEAST_WEIGHT)
        groups[groups >= store.budget // 2] = NOISE
        first = records.promoted(groups)
        if self.epsilon is None and len(first.ids):
            self._set_epsilon(
                tuning.subspace_reach(first, store.scales, store.axis_weights(first)) or epsilon
            )
        store.begin(first, now)
        rest = np.flatnonzero(groups == NOISE)
        self._merge(X[rest], times[rest], rest, np.empty_like(rest), np.empty(len(rest)))
        self._epoch = _Epoch(len(X), now, store.founded)
        if self.epsilon and len(X) >= max(self.n_init, FEWEST_RECORDS_TO_TUNE):
            tuning.warn_if_unsuited(self.epsilon, store.rows)

    def _retune(self, position: int, time: float) -> None:
        store, epoch = self._current(), self._epoch
        store.prune(time)
        self._epoch = _Epoch(position, time, store.founded)
        strangers = (store.founded - epoch.founded) / (position - epoch.start)
        if strangers > 0.05 and self._seed(store):
            return
        rows, epsilon = store.rows, store.rules.epsilon
        # When most records fit nowhere, the outlier micro-clusters are the ones that describe the stream.
        lost = strangers > 0.5
        typical = rows.take(rows.potential != lost)
        if len(typical.ids):
            self._follow_spreads(rows if lost else typical, store.rules.decay * (time - epoch.time))
            if lost:
                epsilon = max(1.2 * epsilon, tuning.neighbour_distance(typical.centers / store.scales))
            else:
                axis_weights, fill = store.axis_weights(typical), len(typical.ids) / store.budget
                radii = np.sqrt((axis_weights * typical.variances / store.scales**2).sum(axis=1))
                finest = tuning.FINEST * math.hypot(*self._spreads / store.scales) or epsilon
                floor = max(finest, min(epsilon, tuning.subspace_reach(typical, store.scales, axis_weights)))
                if (
                    strangers > 0.05
                    and len(rows.ids) > tuning.ROOMY * store.budget
                    and position > 10 * store.budget
                ):
                    floor = max(
                        floor, epsilon
                    )  # outliers take up the room, and a finer epsilon would add more
                epsilon = max(floor, tuning.next_epsilon(epsilon, typical.weights, radii, fill, strangers))
        least = self._fixed_least_weight() or tuning.least_weight(rows.weights, store.budget)
        store.rules = self._rules(epsilon, least)

    def _follow_spreads(self, rows: Rows, half_lives: float) -> None:
        store = self._current()
        self._spreads = tuning.follow_spreads(self._spreads, tuning.spreads(rows), half_lives)
        store.scales, store.tight_variance = self._scales(), self._tight_variance()
        if self.standardize or store.rules.projected:
            store.reindex()

    def _seed(self, store: Store) -> bool:
        """Turn any groups among the outlier micro-clusters into potential ones."""
        rows, groups = store.rows, np.full(len(store), NOISE)
        groups[~rows.potential] = self._seed_groups(rows.centers[~rows.potential])
        if (groups == NOISE).all():
            return False
        # The strays of several round clusters look like one scattered group, which would swallow them all.
        members = np.flatnonzero(groups != NOISE)
        strays = np.bincount(groups[members], store.near_settled(rows.centers[members]))
        kept = 2 * strays < np.bincount(groups[members])
        if not kept.any():
            return False
        groups = label_members(groups, np.where(kept, np.cumsum(kept) - 1, NOISE))
        seeded = rows.promoted(groups)
        reach = tuning.subspace_reach(seeded, store.scales, store.axis_weights(seeded))
        self._set_epsilon(max(store.rules.epsilon, reach))
        store.replace(rows.take(groups == NOISE).plus(seeded))
        return True

    def _set_epsilon(self, epsilon: float) -> None:
        store = self._current()
        store.rules = self._rules(epsilon, store.rules.least_weight)

    def _make_room(self, store: Store) -> None:
        """Free part of the budget: drop the lightest, or merge if they are worth keeping."""
        rows, epsilon = store.rows, store.rules.epsilon
        most = store.budget - max(store.budget // 16, int(np.count_nonzero(~rows.potential)) // 2)
        by_weight = np.argsort(rows.weights, kind="stable")
        if self.epsilon is None and tuning.worth_keeping(rows.take(by_weight[:-most]), rows):
            groups, epsilon = tuning.gathered(rows.centers / store.scales, rows.weights, epsilon, most)
            rows = rows.merged(groups)
        else:
            rows = rows.take(np.sort(by_weight[-most:]))
        self._set_epsilon(epsilon)
        store.replace(rows)

    def _open_store(self, epsilon: float, least_weight: float) -> Store:
        budget = self.max_micro_clusters or (BUDGET if self.epsilon is None else BUDGET_WITH_EPSILON)
        self._store = Store(
            self._rules(epsilon, least_weight), self._scales(), self._tight_variance(), budget
        )
        return self._store

    def _rules(self, epsilon: float, least_weight: float) -> Rules:
        decay = float(self._pace()[0] or DEFAULT_DECAY)
        period = float(max(math.ceil(math.log2(least_weight / (least_weight - 1)) / decay), 1))
        rules = Rules(float(epsilon), float(least_weight), decay, period)
        if self.epsilon is None:
            # The paper's floor ends a lone record at the next pruning, which would lose a quarter of all
            # weight at the epsilon that fills the budget. Here the budget bounds the outliers instead.
            rules = rules._replace(
                bounds_distance=True, demotes=True, longest_idle=tuning.IDLE_HALF_LIVES / decay
            )
        return self._own_rules(rules)

    def _sample_rules(self) -> Rules:
        """For reading the rules that depend on the settings alone."""
        return self._rules(1.0, 2.0)

    def _fixed_least_weight(self) -> float | None:
        if self.epsilon is None and self.mu is None and self.beta is None:
            return None
        return (self.beta or PAPER_BETA) * (self.mu or PAPER_MU)

    def _scales(self) -> Floats:
        if self.standardize and self.epsilon is None:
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

    def _micro_clusters(self) -> MicroClusters:
        if self.warming_up and not len(self._waiting):
            return MicroClusters.empty(self.n_features_in_, projected=self._sample_rules().projected)
        store = self._current()
        rows = store.rows._replace(weights=store.rows.weights * store.fading(self._ageing.now))
        # Among very few records, one that stands alone is not yet known to be an outlier.
        too_few = self.warming_up and self.epsilon is None and len(self._waiting) < FEW_RECORDS
        live = np.flatnonzero(too_few | rows.potential & (rows.weights >= store.rules.least_weight))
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
            "store": store.state(),
        }

    def _restore(self, state: State) -> None:
        self._ageing.restore(state["ageing"])
        if "store" in state:
            self._spreads, self._epoch = state["spreads"], _Epoch(**state["epoch"])
            self._open_store(state["epsilon"], state["least_weight"]).restore(state["store"])
        else:
            self._waiting, self._waiting_times = state["waiting"], state["waiting_times"]


class _Epoch(NamedTuple):
    """The readings at the last retuning."""

    start: int
    time: float
    founded: int

    @property
    def end(self) -> int:
        return self.start + min(max(self.start // 32, SHORTEST_EPOCH), LONGEST_EPOCH)
