"""Reads the roles that a host stage has found, and scores them against a truth."""

import numpy as np
from sklearn.metrics import adjusted_rand_score

from densewatch.demo.network import address_of
from densewatch.flows.addresses import address_text


def found_roles(*stages):
    """Each host's role by its address, and -1 for none."""
    return {
        address_text(row["a_hi"], row["a_lo"]): int(row["role"]) - 1
        for stage in stages
        for row in stage.profiles.tables.hosts.rows
    }


def true_roles(network, time):
    """The name of each simulated home host's role, by its address at that time."""
    return {
        address_text(0, low): name
        for name, role in network.items()
        if not role.outside
        for low in address_of(role, np.arange(role.hosts[1]), time)
    }


def role_agreement(found, truth):
    """The adjusted Rand index over the hosts of `truth`. Those with no role count as one group."""
    return adjusted_rand_score(list(truth.values()), [found.get(address, -1) for address in truth])
