"""Groups hosts' vectors with DenStream. They have length 1, so the same distances suit every network."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Floats, Ints
from densewatch.clustering.lineage import label_members
from densewatch.clustering.micro_engine import MicroClusterEngine
from densewatch.clustering.online.index import Finder
from densewatch.clustering.online.table import group_sums
from densewatch.clustering.parameters import DenStreamParameters, Variant
from densewatch.clustering.summary import NOISE

# Epsilon, and the distance at which micro-clusters are joined. What one pass leaves over goes to the next.
_PASSES = (0.16, 0.32), (0.4, 0.55), (0.8, 0.55)
_SUBNET_PASS, _FEWEST_IN_SUBNET = (0.12, 0.24), 12
_REACH = 0.5  # from a centre, within which a host belongs to its group
_LEAST_WEIGHT = 0.1  # in a group's mean, for a service to be one of its own
_MOST_MICRO_CLUSTERS = 1000


class Centers(NamedTuple):
    places: Floats
    groups: Ints

    def locate(self, vectors: Floats, reach: float = _REACH) -> Ints:
        """The group of each vector's nearest centre, or NOISE."""
        if not len(self.places):
            return np.full(len(vectors), NOISE)
        find = Finder(self.places, np.ones_like(self.places), np.ones(self.places.shape[1]))
        return label_members(find(vectors, reach)[0], self.groups)

    def only(self, wanted: Array) -> "Centers":
        return Centers(self.places[wanted], self.groups[wanted])

    def plus(self, others: "Centers") -> "Centers":
        return Centers(np.vstack([self.places, others.places]), np.append(self.groups, others.groups))


@dataclass(eq=False, repr=False, kw_only=True)
class _Parameters(DenStreamParameters):
    def variant(self) -> Variant:
        """By the paper's test of the radius alone, a thousand desktops would absorb any server."""
        variant = super().variant()
        return variant._replace(rules={**variant.rules, "bounds_distance": True})


def group(vectors: Floats, subnets: Ints) -> tuple[Ints, Centers]:
    """Each host's group or NOISE, and the centres by which to place later hosts."""
    groups, centers = np.full(len(vectors), NOISE), Centers(vectors[:0], np.empty(0, np.int64))
    for epsilon, link in _PASSES:
        left = groups == NOISE
        rest = vectors if left.all() else vectors[left]
        if len(rest) < 2:
            break
        found = _cluster(rest, epsilon, link, centers)
        groups[left], centers = found.locate(rest, max(epsilon, _REACH)), centers.plus(found)
    for number in np.flatnonzero(np.bincount(groups + 1)[1:] >= 2 * _FEWEST_IN_SUBNET).tolist():
        centers = _divide(number, vectors, subnets, groups, centers)
    numbers = _same_services(vectors, groups, centers.groups.max(initial=NOISE) + 1)
    return label_members(groups, numbers), Centers(centers.places, numbers[centers.groups])


def _same_services(vectors: Floats, groups: Ints, count: int) -> Ints:
    """A number for each group, shared by those that differ only in how much they use their services."""
    members = np.flatnonzero(groups != NOISE)
    sums = group_sums(vectors[members], np.ones(len(members)), groups[members], count)
    services = abs(sums) > _LEAST_WEIGHT * np.bincount(groups[members], minlength=count)[:, None]
    firsts: dict[bytes, int] = {}
    return np.array([firsts.setdefault(row.tobytes(), n) for n, row in enumerate(services)], np.int64)


def _cluster(vectors: Floats, epsilon: float, link: float, earlier: Centers) -> Centers:
    """Two hosts make a group. Groups are numbered after the earlier ones."""
    parameters = _Parameters(epsilon, mu=1.5, beta=1, n_init=0, max_micro_clusters=_MOST_MICRO_CLUSTERS)
    engine = MicroClusterEngine(parameters)
    engine.start(vectors.shape[1])
    engine.learn_table(vectors)
    micro = engine.micro_clusters()
    groups = engine.group(micro, "paper", 2 * epsilon / link)
    return Centers(micro.centers, groups + earlier.groups.max(initial=NOISE) + 1)


def _divide(number: int, vectors: Floats, subnets: Ints, groups: Ints, centers: Centers) -> Centers:
    """Split a group whose subnets differ on average, and renumber its hosts in `groups`.

    Kinds of desktop overlap host by host. Where each has its own subnets, the means tell them apart.
    """
    members = np.flatnonzero(groups == number)
    members = members[np.argsort(subnets[members], kind="stable")]
    parts = np.split(members, np.flatnonzero(np.diff(subnets[members])) + 1)
    parts = [part for part in parts if len(part) >= _FEWEST_IN_SUBNET]
    if len(parts) < 2:
        return centers
    means = np.array([vectors[part].mean(axis=0) for part in parts])
    if np.linalg.norm(means - means[0], axis=1).max() < _SUBNET_PASS[0]:
        return centers
    kinds = _cluster(means.repeat(2, axis=0), *_SUBNET_PASS, centers)  # twice, so that one makes a group
    if len(np.unique(kinds.groups)) < 2:
        return centers
    groups[members] = kinds.locate(vectors[members], np.inf)
    for part, kind in zip(parts, kinds.locate(means, np.inf), strict=True):
        groups[part] = kind
    return centers.only(centers.groups != number).plus(kinds)
