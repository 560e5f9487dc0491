"""HybridGMM's engine: cuts a stream into windows, and answers from the mixture of the last one."""

from collections.abc import Iterator

import numpy as np

from densewatch.arrays import Floats, Ints, State
from densewatch.clustering import discoveries
from densewatch.clustering.engine import Engine
from densewatch.clustering.gmm.memory import Memory, MixtureRules
from densewatch.clustering.gmm.mixture import Classifier, Mixture
from densewatch.clustering.parameters import HybridGMMParameters
from densewatch.clustering.summary import Clustering, MicroClusters

# Components within this Bhattacharyya distance are one cluster. Two equal Gaussians at 0.5 have one mode.
REACH = {"hierarchical": 0.5, "paper": 0.125}


class MixtureEngine(Engine):
    parameter_types = (HybridGMMParameters,)
    parameters: HybridGMMParameters
    threshold: float  # the p-value at or below which a record is noise

    @property
    def warming_up(self) -> bool:
        return self._memory.records == 0

    @property
    def between_windows(self) -> bool:
        return not self._open

    @staticmethod
    def p_values(micro: MicroClusters, rows: Floats) -> Floats:
        mixture = Mixture(micro)
        return mixture.p_values(mixture.evaluate(rows)[1])

    def group(self, micro: MicroClusters, method: str, granularity: float = 1.0) -> Ints:
        if not len(micro):
            return np.empty(0, np.int64)
        return Mixture(micro).groups(REACH[method] / np.clip(granularity, 1e-6, 1e6) ** 2)

    def locate(self, clustering: Clustering, X: Floats) -> Ints:
        return Classifier(clustering.micro_clusters, clustering.labels, self.threshold)(X)

    def start(self, n_features: int) -> None:
        super().start(n_features)
        # Until a window has set one, the threshold is that of a lone outlier among a thousand records.
        self._adopt(Memory.empty(n_features), self.parameters.fdr / 1000)
        self._context = np.empty((0, n_features))
        self._open: list[Floats] = []
        self._open_size = 0

    def _adopt(self, memory: Memory, threshold: float) -> None:
        self._memory, self.threshold = memory, threshold
        self._classifier = Classifier(memory.micro_clusters(), memory.ids, threshold)

    def pieces(self, size: int) -> Iterator[slice]:
        """Cut the next rows where windows end."""
        step = self.parameters.window or size
        ends = [*range(max(step - self._open_size, 1), size, step), size] if size else []
        return map(slice, [0, *ends], ends)

    def learn(self, X: Floats, times: Floats | None = None) -> Ints:
        taken_by = np.empty(len(X), np.int64)
        for piece in self.pieces(len(X)):
            rows = X[piece]
            if self.parameters.window is None:
                self._close(rows)
            # With a window size, the rows are judged before it closes, as they would be in smaller batches.
            taken_by[piece] = self._classifier(rows)
            if self.parameters.window is not None:
                self._open.append(rows.copy())
                self._open_size += len(rows)
                if self._open_size >= self.parameters.window:
                    self._close(np.concatenate(self._open))
                    self._open, self._open_size = [], 0
        self.n_seen_ += len(X)
        return taken_by

    def _close(self, window: Floats) -> None:
        given = self.parameters
        least = given.min_cluster_size or max(10, 2 * (self.n_features_in_ + 1))
        rules = MixtureRules(given.fade, given.standardize, given.resolution, least, given.max_components)
        # A small window is judged together with the rows before it.
        rows = np.concatenate([self._context, window])[-max(rules.enough, len(window)) :]
        memory, threshold = self._memory.after(rows, len(window), rules), self.threshold
        if len(memory.ids):
            threshold = discoveries.threshold(
                self.p_values(memory.micro_clusters(), rows), self.parameters.fdr
            )
        self._adopt(memory, threshold)
        self._context = rows[-rules.enough :].copy()

    def micro_clusters(self) -> MicroClusters:
        return self._memory.micro_clusters()

    def _state(self) -> State:
        return {
            "mixture": self._memory.state(),
            "threshold": self.threshold,
            "context": self._context,
            "open_window": np.concatenate([self._context[:0], *self._open]),
        }

    def _restore(self, state: State) -> None:
        self._adopt(Memory.from_state(state["mixture"]), state["threshold"])
        self._context, self._open_size = state["context"], len(state["open_window"])
        self._open = [state["open_window"]] if self._open_size else []
