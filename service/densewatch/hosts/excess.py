"""A host that is over its limit, beside the other hosts of the same measure: what decides its severity."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from densewatch.arrays import Array, Bools
from densewatch.flows.hashing import row_hashes
from densewatch.hosts.census import Census

SHARERS = 3  # other hosts that make a network a shared service
_WELL_ON_THE_WAY = 0.25  # of the floor


@dataclass(frozen=True)
class Excess:
    floor: float
    pause: float
    row: np.void
    first: np.void  # the conversation that took it over
    rows: Array  # of every host
    census: Census
    recent_peers: Callable[[], Array]

    @property
    def level(self) -> float:
        """Its highest so far."""
        return float(self.row["highest"])

    @property
    def ratio(self) -> float:
        return self.level / float(self.row["limit"])

    @property
    def seconds(self) -> float:
        return float(self.row["end"] - self.row["start"])

    @property
    def age(self) -> float:
        """Of the network."""
        return float(self.row["grown"])

    @property
    def role(self) -> int:
        return int(self.row["role"])

    @property
    def peers(self) -> int:
        return len(np.unique(self.recent_peers()))

    @property
    def usual(self) -> float:
        return float(self.row["usual"])

    @property
    def earlier_episodes(self) -> int:
        """Of any host."""
        return int(self.rows["episodes"].sum() - self.row["open"])

    @property
    def record(self) -> float:
        """The highest level of any episode on this service that is over."""
        return float(self.rows["record"][self._on_service].max())

    @property
    def born(self) -> float:
        """The network's age when the host first did any of this in the peer's block, which may rotate."""
        return float(self.rows["born"][self._own & self._on_service & self._near(8, 16)].min())

    @property
    def watched_from(self) -> float:
        """The network's age when this measure first counted anything, apart from this run."""
        return float(self.rows["born"][self.rows["born"] < self.row["began"]].min(initial=np.inf))

    @property
    def own_others(self) -> int:
        """Other peers with which the host does, or did, a good deal of this."""
        return int(np.count_nonzero(self._own & self._high & (self.rows["run"] != self.row["run"])))

    @property
    def sharing_role(self) -> int:
        """Other hosts of its role that do, or did, a good deal of this."""
        return self._other_hosts(self._high & ((self.rows["role"] == self.role) | (not self.role)))

    @property
    def sharing_network(self) -> int:
        return self._other_hosts(self._high)

    @property
    def sharing_region(self) -> int:
        """Other hosts that have done some of this in the peer's /16, with no warning."""
        return self._other_hosts(self._near(16, 32) & self._on_service & (self.rows["warnings"] == 0))

    @property
    def sharing_service(self) -> int:
        """Other hosts that were over their limits on this service lately."""
        lately = self.rows["grown"] > self.age - 2 * self.pause
        return self._other_hosts(self._on_service & lately & (self.rows["episodes"] > 0))

    @property
    def _own(self) -> Bools:
        return np.asarray((self.rows["a_lo"] == self.row["a_lo"]) & (self.rows["a_hi"] == self.row["a_hi"]))

    @property
    def _on_service(self) -> Bools:
        return np.asarray(self.rows["tag"] == self.row["tag"])

    @cached_property
    def _high(self) -> Bools:
        """Rows that are or were well on the way, with peers in a /16 that few hosts share."""
        rows = self.rows
        regions = np.where(rows["b_hi"] > 0, rows["b_hi"] >> 32, rows["b_lo"] >> 16)
        firsts = np.unique(row_hashes(regions, rows["a_lo"]), return_index=True)[1]
        shared, hosts = np.unique(regions[firsts], return_counts=True)
        high = (rows["episodes"] > 0) | (rows["level"] > _WELL_ON_THE_WAY * self.floor)
        return np.asarray(high & ~np.isin(regions, shared[hosts > SHARERS]))

    def _near(self, ipv4_bits: int, ipv6_bits: int) -> Bools:
        """Rows whose peer differs only in the last bits of its address, or of its IPv6 network."""
        if self.row["b_hi"]:
            return np.asarray(self.rows["b_hi"] >> ipv6_bits == self.row["b_hi"] >> ipv6_bits)
        return np.asarray(self.rows["b_lo"] >> ipv4_bits == self.row["b_lo"] >> ipv4_bits)

    def _other_hosts(self, rows: Bools) -> int:
        return len(np.unique(self.rows["a_lo"][rows & ~self._own]))
