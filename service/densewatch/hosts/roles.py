"""Roles: hosts that do alike, found by DenStream.

All hosts are clustered at doubling ages of the network, and then daily. In between, a new host is given
the nearest role. A host with a history is slow to change roles, so that a compromise cannot excuse itself.
"""

from dataclasses import dataclass

import numpy as np

from densewatch.arrays import Array, Floats, Ints, State
from densewatch.clustering.lineage import Descent, label_members
from densewatch.clustering.micro_engine import MicroClusterEngine
from densewatch.clustering.online.index import Finder
from densewatch.clustering.parameters import DenStreamParameters, Variant
from densewatch.clustering.summary import NOISE
from densewatch.hosts.profiles import DAY, Tables
from densewatch.hosts.role_features import Usage, Vocabulary
from densewatch.hosts.role_labels import DEFINING, defining_services
from densewatch.versions import Format

_FORMAT = Format("roles")
# Epsilon, and the distance at which micro-clusters are joined. What one pass leaves over goes to the next.
_PASSES = (0.16, 0.32), (0.4, 0.55), (0.8, 0.55)
_REACH = 0.5  # from a micro-cluster's centre, within which a host belongs to its role
_MOST_MICRO_CLUSTERS = 1000
_YOUTH, _LONGEST_WAIT = 2 * DAY, 3 * DAY
_GROWTH = 0.1  # hosts that fit no role, as a share of all, which bring the next clustering forward


@dataclass(eq=False, repr=False, kw_only=True)
class _Parameters(DenStreamParameters):
    def variant(self) -> Variant:
        """By the paper's test of the radius alone, a thousand desktops would absorb any server."""
        variant = super().variant()
        return variant._replace(rules={**variant.rules, "bounds_distance": True})


class Roles:
    def __init__(self, shard: int, shards: int, serial: int = 0) -> None:
        self._shard, self._shards = shard, shards
        self.serial, self._due, self._spare = serial, 0.0, 0.0
        self._vocabulary = Vocabulary(np.empty(0, np.int64), np.empty(0))
        self._centers, self._center_roles = np.empty((0, 0)), np.empty(0, np.int64)
        self.services = np.empty(0, DEFINING)

    def update(self, tables: Tables, age: float) -> None:
        """Write each host's role into its row."""
        hosts = tables.hosts.rows
        if age < self._due:
            # A host with no role is tried again each time that it has done twice as much.
            waiting = (hosts["flows"] >= 2 * hosts["placed_at"]) & (hosts["role"] == 0)
            if waiting.any():
                self._place(hosts, Usage.of(tables, waiting))
                hosts["placed_at"][waiting] = hosts["flows"][waiting]
        if age >= self._due or self._spare < 0:
            self.cluster(tables, age)

    def cluster(self, tables: Tables, age: float) -> None:
        hosts = tables.hosts.rows
        usage = Usage.of(tables, np.ones(len(hosts), np.bool_))
        if not len(usage.hosts):
            return
        self._due = 2 * age if 2 * age < DAY else (age // DAY + 1) * DAY
        self._spare, self._vocabulary = max(_GROWTH * len(usage.hosts), 1), Vocabulary.of(usage)
        groups, centers, center_groups = _group(self._vocabulary.vectors(usage))
        roles = hosts["role"][usage.hosts] - 1
        ids = np.full(center_groups.max(initial=NOISE) + 1, NOISE)
        inherited = Descent(roles, groups, np.ones(len(groups))).inherited_ids()
        ids[: len(inherited)] = inherited

        fits = (label_members(groups, ids) == roles) & ((roles != NOISE) | (groups == NOISE))
        moves = _may_move(hosts, usage.hosts, fits, age)
        sizes = np.bincount(groups[moves] + 1, minlength=len(ids) + 1)[1:]
        for group in np.argsort(-sizes, kind="stable"):
            if ids[group] == NOISE and sizes[group] > 1:
                ids[group], self.serial = self.serial * self._shards + self._shard, self.serial + 1
        roles[moves] = label_members(groups[moves], ids)
        hosts["role"][usage.hosts], hosts["placed_at"] = roles + 1, hosts["flows"]
        named = ids[center_groups] != NOISE
        self._centers, self._center_roles = centers[named], ids[center_groups][named]
        self.services = defining_services(usage, roles)

    def state(self) -> State:
        return _FORMAT.stamp(
            {
                "serial": self.serial,
                "due": self._due,
                "spare": self._spare,
                "vocabulary": self._vocabulary._asdict(),
                "centers": self._centers,
                "center_roles": self._center_roles,
                "services": self.services,
            }
        )

    def restore(self, state: State) -> None:
        state = _FORMAT.upgrade(state)
        self.serial, self._due, self._spare = state["serial"], state["due"], state["spare"]
        self._vocabulary, self.services = Vocabulary(**state["vocabulary"]), state["services"]
        self._centers, self._center_roles = state["centers"], state["center_roles"]

    def _place(self, hosts: Array, usage: Usage) -> None:
        if len(usage.hosts):
            nearest = _nearest(self._centers, self._vocabulary.vectors(usage))
            roles = label_members(nearest, self._center_roles)
            hosts["role"][usage.hosts] = roles + 1
            self._spare -= int(np.count_nonzero(roles == NOISE))


def _may_move(hosts: Array, rows: Ints, fits: Array, age: float) -> Array:
    """Note since when each host has not fitted its role. The older it was by then, the longer it waits."""
    earlier = hosts["unfit_since"][rows]
    since = np.where(earlier > 0, earlier, age)
    wait = np.minimum((since - hosts["born"][rows] - _YOUTH) / 2, _LONGEST_WAIT)
    moves = ~fits & ((age - since >= wait) | (hosts["role"][rows] == 0))
    hosts["unfit_since"][rows] = np.where(fits | moves, 0, since)
    return moves


def _group(vectors: Floats) -> tuple[Ints, Floats, Ints]:
    """Each host's group or NOISE, and the centres of the micro-clusters with the group of each."""
    groups, centers, center_groups = np.full(len(vectors), NOISE), vectors[:0], np.empty(0, np.int64)
    for epsilon, link in _PASSES:
        left = groups == NOISE
        rest = vectors if left.all() else vectors[left]
        if len(rest) < 2:
            break
        # Two hosts make a role.
        parameters = _Parameters(epsilon, mu=1.5, beta=1, n_init=0, max_micro_clusters=_MOST_MICRO_CLUSTERS)
        engine = MicroClusterEngine(parameters)
        engine.start(vectors.shape[1])
        engine.learn_table(rest)
        micro = engine.micro_clusters()
        found = engine.group(micro, "paper", 2 * epsilon / link) + center_groups.max(initial=NOISE) + 1
        groups[left] = label_members(_nearest(micro.centers, rest, max(epsilon, _REACH)), found)
        centers, center_groups = np.vstack([centers, micro.centers]), np.append(center_groups, found)
    return groups, centers, center_groups


def _nearest(centers: Floats, vectors: Floats, reach: float = _REACH) -> Ints:
    if not len(centers):
        return np.full(len(vectors), NOISE)
    return Finder(centers, np.ones_like(centers), np.ones(centers.shape[1]))(vectors, reach)[0]
