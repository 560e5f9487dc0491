"""The offline step's fitted constants. `python -m benchmarks.refit` fits them again, and cross-validates."""

from typing import NamedTuple


class Constants(NamedTuple):
    # A site's bandwidth covers `smoothing` times the cube root of all weight. It is widened by the site's own
    # spread, and by `narrowest` times a typical bandwidth.
    smoothing: float = 2.7
    narrowest: float = 0.31
    # A link's affinity is exp(-(squared length / (link_width * both bandwidths)) ** link_decay). Its squared
    # length counts up to 1 + `stretch` times if it leaves a curve or a surface.
    link_width: float = 0.66
    link_decay: float = 0.82
    stretch: float = 5.7
    weakest_climb: float = 0.095  # the least affinity along which a site climbs towards its peak
    # A cut is a bottleneck if log(inner cut / cut) is above least_depth + deviations / cbrt(records).
    least_depth: float = 0.38
    deviations: float = 3.45
    leniency: float = 0.89  # the share of that limit that is waived if every boundary is a bottleneck
    # The limit rises, by at most `uneven_depth`, as log densities vary by more than `evenness`.
    evenness: float = 1.28
    uneven_depth: float = 9.3
    straying: float = 0.05  # how much steadier a reading must be, for each e-fold change of granularity
    # Noise begins, between two fences of log spacing, where halving the rest takes `long_step` first steps.
    first_fence: float = 0.55
    last_fence: float = 2.7
    long_step: float = 2.0
    support_power: float = 0.13  # how much a site's own weight, and that linked to it, lower its spacing
    reach: float = 0.5  # a record joins its nearest site within this many of the bandwidths at the fence
    component_price: float = 0.085  # what e times as many Gaussians must add to the mean log likelihood
    least_kurtosis: float = 2.68  # of Gaussians that taper
    skewed_kurtosis: float = 2.5  # the same, for one Gaussian whose skew has been taken out


FITTED = Constants()
