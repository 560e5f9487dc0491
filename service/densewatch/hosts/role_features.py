"""What a host does, as a vector of length 1: a column for each service that hosts use or offer."""

from typing import NamedTuple, Self

import numpy as np

from densewatch.arrays import Bools, Floats, Ints
from densewatch.clustering.lineage import find_rows
from densewatch.hosts.profiles import DAY, HOUR, Tables

FEWEST_CONVERSATIONS = 5  # answered ones, before a host is placed
_OWN_COLUMNS, _SHARED_COLUMNS = 96, 32  # the rarest services share columns, by hash
_MOST_SERVICES = 4096
_PERIOD = 7 * DAY


class Usage(NamedTuple):
    """An entry for each service of some hosts."""

    hosts: Ints  # rows of the hosts table, ascending
    owners: Ints  # each entry's place among `hosts`
    tags: Ints
    weights: Floats

    @classmethod
    def of(cls, tables: Tables, wanted: Bools) -> Self:
        """Of the wanted hosts, those that have done enough.

        A service counts in full once it spans half of the host's last week. So one burst, however large,
        hardly moves a host, and what it has given up fades.
        """
        hosts, services = tables.hosts.rows, tables.services.rows
        if not wanted.all():
            services = services.compress(np.isin(services["a_lo"], hosts["a_lo"][wanted]))
        owners = tables.hosts.numbers_at(services)
        flows = np.bincount(owners + 1, services["flows"], len(hosts) + 1)[1:]
        ready = wanted & (flows >= FEWEST_CONVERSATIONS)
        kept = np.append(ready, False)[owners]
        owners, end = owners[kept], hosts["seen"][owners[kept]]
        start = np.maximum(hosts["born"][owners], end - _PERIOD)
        span = (services["seen"][kept] - np.maximum(services["born"][kept], start)).clip(0)
        weights = np.log1p(services["flows"][kept]) * np.minimum(2 * (span + HOUR) / (end - start + HOUR), 1)
        return cls(np.flatnonzero(ready), np.cumsum(ready)[owners] - 1, services["tag"][kept], weights)


class Vocabulary(NamedTuple):
    """The services that have a column, most used first. The fewer hosts have one, the more it says."""

    tags: Ints
    rarities: Floats

    @classmethod
    def of(cls, usage: Usage) -> Self:
        tags, places, users = np.unique(usage.tags, return_inverse=True, return_counts=True)
        order = np.argsort(-np.bincount(places, usage.weights), kind="stable")[:_MOST_SERVICES]
        return cls(tags[order], np.sqrt(np.log1p(len(usage.hosts) / users[order])))

    def vectors(self, usage: Usage) -> Floats:
        places, own = find_rows(self.tags, usage.tags), min(len(self.tags), _OWN_COLUMNS)
        weights = usage.weights * np.append(self.rarities, self.rarities.max())[places]
        mixed = usage.tags * 0x9E3779B1 >> 16
        has_column = (places >= 0) & (places < own)
        columns = np.where(has_column, places, own + mixed % _SHARED_COLUMNS)
        # With signs, services that share a column do not add up to a likeness.
        weights = np.where(has_column | (mixed // _SHARED_COLUMNS % 2 == 0), weights, -weights)
        width = own + _SHARED_COLUMNS
        sums = np.bincount(usage.owners * width + columns, weights, len(usage.hosts) * width)
        vectors: Floats = sums.astype(np.float64, copy=False).reshape(-1, width)
        vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(1e-12)[:, None]
        return vectors
