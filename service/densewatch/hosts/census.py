"""How many hosts of each role use each service, as of the last full hour."""

import numpy as np

from densewatch.arrays import Ints, State
from densewatch.hosts.profiles import DAY, SIDE_SHIFT, TAG_BITS, USED_OUTSIDE, Tables

MEMBERS, GOING_OUTSIDE = (1 << TAG_BITS) - 1, (1 << TAG_BITS) - 2  # tags that no service has
_PRESENT_SECONDS = 8 * DAY


class Census:
    def __init__(self) -> None:
        self._keys, self._counts = np.zeros(1, np.int64), np.zeros(1, np.int64)

    def take(self, tables: Tables, age: float) -> None:
        hosts, services = tables.hosts.rows, tables.services.rows
        owners = tables.hosts.numbers_at(services)
        present = (
            (owners >= 0) & (hosts["seen"][owners] > age - _PRESENT_SECONDS) if len(hosts) else owners >= 0
        )
        owners, tags = owners[present], services["tag"][present]
        members, outgoing = (
            np.flatnonzero(np.bincount(some)) for some in (owners, owners[tags >> SIDE_SHIFT == USED_OUTSIDE])
        )
        tags = np.concatenate([tags, np.full(len(members), MEMBERS), np.full(len(outgoing), GOING_OUTSIDE)])
        roles = hosts["role"][np.concatenate([owners, members, outgoing])]
        keys = np.concatenate([[0], tags, (roles << TAG_BITS | tags)[roles > 0]])
        self._keys, self._counts = np.unique(keys, return_counts=True)

    def count(self, roles: Ints | int, tags: Ints | int) -> Ints:
        """Role 0 stands for all hosts."""
        keys = np.asarray(roles, np.int64) << TAG_BITS | tags
        places = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.where(self._keys[places] == keys, self._counts[places], 0)

    def state(self) -> State:
        return {"keys": self._keys, "counts": self._counts}

    def restore(self, state: State) -> None:
        self._keys, self._counts = state["keys"], state["counts"]
