"""The papers' online steps, as literally as they read: sums, sums of squares, and lists."""

import math
from dataclasses import dataclass, replace

import numpy as np


@dataclass
class Micro:
    id: int
    cf1: np.ndarray
    cf2: np.ndarray
    w: float
    born: float
    hit: float

    @property
    def center(self):
        return self.cf1 / self.w

    @property
    def variances(self):
        return np.maximum(self.cf2 / self.w - self.center**2, 0)

    def plus(self, p, t):
        return replace(self, cf1=self.cf1 + p, cf2=self.cf2 + p**2, w=self.w + 1, hit=t)


class PaperDenStream:
    """Algorithms 1 and 2."""

    def __init__(self, epsilon, mu, beta, decay):
        self.epsilon, self.least, self.decay = epsilon, beta * mu, decay
        self.period = math.ceil(math.log2(self.least / (self.least - 1)) / decay)
        self.potential, self.outliers, self.now, self.seen, self.total = [], [], 0.0, 0, 0.0

    def learn(self, p, t):
        fading = 2 ** (-self.decay * (t - self.now))
        for c in self.potential + self.outliers:
            c.cf1, c.cf2, c.w = c.cf1 * fading, c.cf2 * fading, c.w * fading
        self.total = self.total * fading + 1
        taken_by = self.merge(p, t)
        if t // self.period > self.now // self.period:
            self.prune(t)
        self.now, self.seen = t, self.seen + 1
        return taken_by

    def merge(self, p, t):
        eligible = [c for c in self.potential if self.allowed(c.plus(p, t))]
        for home, candidates in ((self.potential, eligible), (self.outliers, self.outliers)):
            if candidates:
                old = min(candidates, key=lambda c: self.axis_weights(c) @ (p - c.center) ** 2)
                new = old.plus(p, t)
                if math.sqrt(self.trial_weights(old, new) @ new.variances) <= self.epsilon:
                    home[:] = [c for c in home if c is not old]
                    (self.potential if new.w > self.least and self.allowed(new) else home).append(new)
                    return new.id
        self.outliers.append(Micro(self.seen, p, p**2, 1.0, t, t))
        return self.seen

    def prune(self, t):
        self.outliers = [c for c in self.outliers if self.survives(c, t)]
        failed = [c for c in self.potential if c.w < self.least or not self.allowed(c)]
        self.potential = [c for c in self.potential if c.w >= self.least and self.allowed(c)]
        self.demote(failed, t)

    def survives(self, c, t):
        floor = (2 ** (-self.decay * (t - c.born + self.period)) - 1) / (2 ** (-self.decay * self.period) - 1)
        return c.w >= floor - 1e-9

    def demote(self, failed, t):
        pass

    def allowed(self, c):
        return True

    def axis_weights(self, c):
        return np.ones(len(c.cf1))

    def trial_weights(self, old, new):
        return self.axis_weights(new)


class PaperHDDStream(PaperDenStream):
    def __init__(self, delta, kappa, pi, **common):
        super().__init__(**common)
        self.tight, self.weights, self.pi = delta**2, (1 / kappa, 1), pi

    def demote(self, failed, t):
        self.outliers += [replace(c, born=t) for c in failed]

    def allowed(self, c):
        return np.sum(c.variances <= self.tight) <= self.pi

    def axis_weights(self, c):
        return np.where(c.variances <= self.tight, *self.weights)


class PaperHSDStream(PaperHDDStream):
    """The reconstruction in docs/models.md. Time is the record count."""

    def __init__(self, window, xi, rho, pi, **common):
        super().__init__(math.sqrt(xi), rho, pi, decay=-math.log2(1 - 2 / (window + 1)), **common)
        self.weights, self.period = (1, 1 / rho), window

    def survives(self, c, t):
        return t - c.hit < self.period

    def allowed(self, c):
        return super().allowed(c) or c.w > 0.9 * self.total

    def trial_weights(self, old, new):
        return self.axis_weights(old if old.w >= 8 else new)
