"""Each model's parameters and their limits. The estimators' docstrings say what they mean."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

from densewatch.errors import SettingsError
from densewatch.versions import known_fields

PAPER_MU, PAPER_BETA, PAPER_SPEED = 10.0, 0.2, 1000
DISCOUNT, KAPPA_WITH_EPSILON = 100.0, 2.0  # how many times one kind of axis outweighs the other
MOST_INITIAL_RECORDS = 5000  # the papers' initialisations compare every pair


class Limit(NamedTuple):
    wording: str
    above: float
    at_most: float = 1e100
    kind: type = Real


def _whole(least: int, most: float = 1e12) -> Limit:
    wording = f"a whole number from {least} " + ("up" if most == 1e12 else f"to {most}")
    return Limit(wording, least - 1, most, Integral)


_POSITIVE, _ABOVE_ONE = Limit("a number above 0", 0), Limit("a number above 1", 1)
_SHARE = Limit("a number above 0 and at most 1", 0, 1)
_BELOW_ONE = Limit("above 0 and below 1", 0, math.nextafter(1, 0))


@dataclass(eq=False, repr=False)
class Parameters:
    model_name: ClassVar[str]
    limits: ClassVar[Mapping[str, Limit]]

    def check_params(self) -> None:
        """Raise SettingsError, naming the setting and its rule, if a parameter is invalid."""
        for field in fields(self):
            value, limit = getattr(self, field.name), self.limits.get(field.name)
            if limit is None or (value is None and field.default is None):
                continue
            if not (issubclass(type(value), limit.kind) and limit.above < value <= limit.at_most):
                raise SettingsError(f"{field.name} must be {limit.wording}, not {value!r}")

    def as_dict(self) -> dict[str, Any]:
        return dict(sorted((field.name, getattr(self, field.name)) for field in fields(self)))

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**known_fields(cls, stored))


class Variant(NamedTuple):
    """All that tells DenStream, HDDStream and HSDStream apart."""

    decay: float | None  # None to choose it
    stream_speed: float
    rules: Mapping[str, Any]  # fields of the online kernel's Rules
    reads_timestamps: bool = True
    predecon_weights: tuple[float, float] | None = None  # of a preferred axis and any other, if projected
    tight_variance: float | None = None  # the most that a preferred axis may vary; None to choose it
    seeks_subspaces: bool = False


@dataclass(eq=False, repr=False)
class MicroClusterParameters(Parameters):
    epsilon: float | None = None
    _: KW_ONLY
    mu: float | None = None
    beta: float | None = None
    n_init: int = 1000
    max_micro_clusters: int | None = None
    standardize: bool = True
    resolution: float | None = None

    limits: ClassVar[Mapping[str, Limit]] = {
        **dict.fromkeys(("epsilon", "mu", "resolution", "decay", "stream_speed", "delta", "xi"), _POSITIVE),
        **dict.fromkeys(("kappa", "rho"), _ABOVE_ONE),
        **dict.fromkeys(("beta", "burst_share"), _SHARE),
        "n_init": _whole(0, MOST_INITIAL_RECORDS),
        "max_micro_clusters": _whole(16),
        "pi": _whole(0),
        "window": _whole(2),
    }

    def variant(self) -> Variant:
        raise NotImplementedError

    def least_weight(self) -> float | None:
        """beta * mu, or None if it is left to the data."""
        if self.epsilon is None and self.mu is None and self.beta is None:
            return None
        return (self.beta or PAPER_BETA) * (self.mu or PAPER_MU)

    def check_params(self) -> None:
        super().check_params()
        if (least := self.least_weight()) is not None and least <= 1:
            raise SettingsError(
                f"beta * mu must be above 1, not {least:g}, or a single record would be a micro-cluster that "
                "is never pruned: raise beta or mu"
            )


@dataclass(eq=False, repr=False, kw_only=True)
class DenStreamParameters(MicroClusterParameters):
    decay: float | None = None
    stream_speed: float = PAPER_SPEED
    reassign: bool = False

    model_name = "DenStream"

    def variant(self) -> Variant:
        return Variant(self.decay, self.stream_speed, {"reassigns": bool(self.reassign)})


@dataclass(eq=False, repr=False, kw_only=True)
class HDDStreamParameters(MicroClusterParameters):
    decay: float | None = None
    stream_speed: float = PAPER_SPEED
    delta: float | None = None
    kappa: float | None = None
    pi: int | None = None

    model_name = "HDDStream"

    def variant(self) -> Variant:
        tight_variance = None if self.delta is None else self.delta**2
        if self.epsilon is not None:
            kappa = self.kappa or KAPPA_WITH_EPSILON
            rules = _projected_rules(self.pi, preferred_weight=1 / kappa)
            return Variant(self.decay, self.stream_speed, rules, True, (kappa, 1.0), tight_variance)
        # Dividing by kappa discounts the very axes that tell clusters apart. PreDeCon multiplies by it.
        loose = 1 / (self.kappa or DISCOUNT)
        rules = _projected_rules(self.pi, loose_weight=loose, keeps_preferences=True)
        return Variant(self.decay, self.stream_speed, rules, True, (1.0, loose), tight_variance, True)


@dataclass(eq=False, repr=False, kw_only=True)
class HSDStreamParameters(MicroClusterParameters):
    window: int | None = None
    xi: float | None = None
    rho: float = DISCOUNT
    pi: int | None = None
    burst_share: float = 0.9

    model_name = "HSDStream"

    def variant(self) -> Variant:
        rules = _projected_rules(
            self.pi, loose_weight=1 / self.rho, burst_share=float(self.burst_share), keeps_preferences=True
        )
        variant = Variant(None, PAPER_SPEED, rules, True, (1.0, 1 / self.rho), self.xi, seeks_subspaces=True)
        if self.window is None:
            return variant
        # A moving average divided by its own weight is a faded mean, on a clock that ticks at each record.
        return variant._replace(
            decay=-math.log2(1 - 2 / (self.window + 1)),
            stream_speed=1,
            rules=rules | dict.fromkeys(("pruning_period", "longest_idle"), float(self.window)),
            reads_timestamps=False,
        )


def _projected_rules(pi: int | None, **own: Any) -> dict[str, Any]:
    return {"projected": True, "demotes": True, "most_preferred": math.inf if pi is None else float(pi)} | own


@dataclass(eq=False, repr=False)
class HybridGMMParameters(Parameters):
    fdr: float = 0.1
    fade: float = 0.9
    window: int | None = None
    _: KW_ONLY
    standardize: bool = True
    resolution: float = 0.01
    min_cluster_size: int | None = None
    max_components: int = 64

    model_name = "HybridGMM"
    limits: ClassVar[Mapping[str, Limit]] = {
        "fdr": _BELOW_ONE,
        "fade": Limit("from 0 to 1", math.nextafter(0, -1), 1),
        "window": _whole(1),
        "resolution": _BELOW_ONE,
        "min_cluster_size": _whole(2),
        "max_components": _whole(1),
    }
