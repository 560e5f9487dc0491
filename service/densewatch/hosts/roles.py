"""Roles: hosts that do alike, found by DenStream.

All hosts are clustered at doubling ages of the network, and then daily. In between, a new host is given
the nearest role. A host with a history is slow to change roles, so that a compromise cannot excuse itself.
"""

import numpy as np

from densewatch.arrays import Array, Bools, Ints, State
from densewatch.clustering.lineage import Descent, label_members
from densewatch.clustering.summary import NOISE
from densewatch.hosts.profiles import DAY, Tables
from densewatch.hosts.role_features import Usage, Vocabulary
from densewatch.hosts.role_grouping import Centers, group
from densewatch.hosts.role_labels import DEFINING, defining_services
from densewatch.versions import Format

_FORMAT = Format("roles")
_YOUTH, _LONGEST_WAIT = 2 * DAY, 3 * DAY
_GROWTH = 0.1  # hosts that fit no role, as a share of all, which bring the next clustering forward


class Roles:
    def __init__(self, shard: int, shards: int, serial: int = 0) -> None:
        self._shard, self._shards = shard, shards
        self.serial, self._due, self._spare = serial, 0.0, 0.0
        self._vocabulary = Vocabulary(np.empty(0, np.int64), np.empty(0))
        self._centers = Centers(np.empty((0, 0)), np.empty(0, np.int64))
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
        groups, centers = group(self._vocabulary.vectors(usage), _subnets(hosts)[usage.hosts])
        roles = hosts["role"][usage.hosts] - 1
        ids = np.full(centers.groups.max(initial=NOISE) + 1, NOISE)
        inherited = Descent(roles, groups, np.ones(len(groups))).inherited_ids()
        ids[: len(inherited)] = inherited

        fits = (label_members(groups, ids) == roles) & ((roles != NOISE) | (groups == NOISE))
        moves = _may_move(hosts, usage.hosts, fits, age)
        sizes = np.bincount(groups[moves] + 1, minlength=len(ids) + 1)[1:]
        for number in np.argsort(-sizes, kind="stable"):
            if ids[number] == NOISE and sizes[number] > 1:
                ids[number], self.serial = self.serial * self._shards + self._shard, self.serial + 1
        roles[moves] = label_members(groups[moves], ids)
        hosts["role"][usage.hosts], hosts["placed_at"] = roles + 1, hosts["flows"]
        self._centers = Centers(centers.places, ids[centers.groups]).only(ids[centers.groups] != NOISE)
        self.services = defining_services(usage, roles)

    def state(self) -> State:
        return _FORMAT.stamp(
            {
                "serial": self.serial,
                "due": self._due,
                "spare": self._spare,
                "vocabulary": self._vocabulary._asdict(),
                "centers": self._centers.places,
                "center_roles": self._centers.groups,
                "services": self.services,
            }
        )

    def restore(self, state: State) -> None:
        state = _FORMAT.upgrade(state)
        self.serial, self._due, self._spare = state["serial"], state["due"], state["spare"]
        self._vocabulary, self.services = Vocabulary(**state["vocabulary"]), state["services"]
        self._centers = Centers(state["centers"], state["center_roles"])

    def _place(self, hosts: Array, usage: Usage) -> None:
        if len(usage.hosts):
            roles = self._centers.locate(self._vocabulary.vectors(usage))
            hosts["role"][usage.hosts] = roles + 1
            self._spare -= int(np.count_nonzero(roles == NOISE))


def _may_move(hosts: Array, rows: Ints, fits: Bools, age: float) -> Bools:
    """Note since when each host has not fitted its role. The older it was by then, the longer it waits."""
    earlier = hosts["unfit_since"][rows]
    since = np.where(earlier > 0, earlier, age)
    wait = np.minimum((since - hosts["born"][rows] - _YOUTH) / 2, _LONGEST_WAIT)
    moves: Bools = ~fits & ((age - since >= wait) | (hosts["role"][rows] == 0))
    hosts["unfit_since"][rows] = np.where(fits | moves, 0, since)
    return moves


def _subnets(hosts: Array) -> Ints:
    """A number for each host's /24, or in IPv6 its /64."""
    return np.where(hosts["a_hi"], hosts["a_hi"], hosts["a_lo"] >> 8).view(np.int64)
