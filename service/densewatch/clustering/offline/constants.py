"""The offline step's fitted constants. `python -m benchmarks.refit` fits them again, and cross-validates."""

from typing import NamedTuple


class Constants(NamedTuple):
    # A site's bandwidth covers `smoothing` times the cube root of all weight, or `smoothing_sites` typical
    # sites if they weigh more. Its square is widened by `own_spread` of the site's own variances.
    smoothing: float = 2.7
    smoothing_sites: float = 3.2
    own_spread: float = 3.2
    # A link's affinity is exp(-(squared length / (link_width * both bandwidths)) ** link_decay).
    link_width: float = 0.58
    link_decay: float = 0.78
    weakest_climb: float = 0.08  # the least affinity along which a site climbs towards its peak
    density_power: float = 1.0  # a link's flow is divided by both bandwidths to this power
    mismatch_power: float = 1.8  # and by their ratio to this one
    sweep: float = 1.8  # the higher, the more the inner cuts near the boundary count
    # A cut is a bottleneck if log(inner cut / cut) is above least_depth + deviations / cbrt(records).
    least_depth: float = 0.43
    deviations: float = 3.35
    leniency: float = 0.88  # the share of that limit that is waived if every boundary is a bottleneck
    # The limit rises, by at most `uneven_depth`, as log bandwidths vary by more than `evenness`.
    evenness: float = 0.44
    uneven_depth: float = 7.0
    # A site is noise if its log bandwidth exceeds its cluster's by more than `fence` plus the softness.
    fence: float = 0.53
    support_power: float = 0.14  # how much a site's own weight, and that linked to it, lower that bandwidth
    softest: float = 1.75  # the softness of bells, whose tails are no noise
    soft_contrast: float = 0.37  # the log range of bandwidths within a cluster that marks a bell
    # A record belongs with the nearest site if within this many of its bandwidths, or of its radii.
    reach: float = 0.68
    reach_radii: float = 3.4


FITTED = Constants()
