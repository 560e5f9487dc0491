"""The tables of all shards as one, with what it takes to answer for a host without a search."""

from collections.abc import Sequence

import numpy as np

from densewatch.arrays import Array, Ints
from densewatch.flows.addresses import address_halves, address_text
from densewatch.flows.hashing import row_hashes
from densewatch.hosts.activity import Hours
from densewatch.hosts.profiles import Profiles
from densewatch.hosts.role_labels import DEFINING
from densewatch.hosts.stage import HostStage
from densewatch.hosts.table import keys_of


class HostIndex:
    """Hosts are known by their row numbers. -1 is an address with no profile."""

    def __init__(self, stages: Sequence[HostStage]) -> None:
        empty = Profiles(0).tables
        shards = [stage.profiles.tables for stage in stages] or [empty]
        self._activities, self._table = [stage.activity for stage in stages], empty.hosts
        self._table.restore({"rows": _joined([tables.hosts.rows for tables in shards]), "evictions": 0})
        self._starts = np.cumsum([0, *(len(tables.hosts.rows) for tables in shards)])
        self.hosts = hosts = self._table.rows
        self.roles: Ints = hosts["role"] - 1
        self.addresses = [address_text(*halves) or "" for halves in hosts[["a_hi", "a_lo"]].tolist()]
        self.busiest: Ints = np.lexsort((np.array(self.addresses, np.bytes_), -hosts["flows"]))
        self.defining = np.concatenate([np.empty(0, DEFINING), *(stage.roles.services for stage in stages)])
        self.services = _joined([tables.services.rows for tables in shards])
        self.owners = self._table.numbers_at(self.services, "a")
        self.pairs = _joined([self._own_pairs(tables.pairs.rows, n) for n, tables in enumerate(shards)])
        self.clients, self.servers = (self._table.numbers_at(self.pairs, end) for end in "ab")
        destinations = row_hashes(self.pairs["b_hi"], self.pairs["b_lo"], self.pairs["tag"])
        self.users = _alike(destinations, self.clients >= 0)
        roles = np.append(self.roles, -1)[self.owners]
        self.role_users = _alike(roles << 32 | self.services["tag"], roles >= 0)

    def number_of(self, address: str) -> int:
        high, low = address_halves(address)
        return int(self._table.numbers_of(keys_of(1, a_hi=high, a_lo=low))[0])

    def hours_of(self, number: int) -> Hours:
        shard = int(np.searchsorted(self._starts, number, "right")) - 1
        return self._activities[shard].of(number - int(self._starts[shard]))

    def _own_pairs(self, pairs: Array, shard: int) -> Array:
        """A pair of home hosts may be in two shards. The client's counts."""
        if len(self._activities) < 2:
            return pairs
        clients = self._table.numbers_at(pairs, "a")
        return pairs.compress((clients < 0) | (np.searchsorted(self._starts, clients, "right") == shard + 1))


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, dtype=parts[0].dtype)


def _alike(keys: Array, counts: Array) -> Array:
    """For each key, the sum of the counts of all that equal it."""
    places = np.unique(keys, return_inverse=True)[1]
    return np.bincount(places, counts).astype(np.int32)[places]
