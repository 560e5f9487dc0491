"""A host does what neither it nor its role does."""

from dataclasses import replace

import numpy as np

from densewatch.arrays import Bools, Floats, Ints
from densewatch.flows.features import FIRST_EPHEMERAL_PORT, FIRST_REGISTERED_PORT
from densewatch.hosts.census import GOING_OUTSIDE, MEMBERS
from densewatch.hosts.conversation import Fact
from densewatch.hosts.measure import Measure, Selection
from densewatch.hosts.pauses import FULL_DAY
from densewatch.hosts.profiles import DAY, SIDE_SHIFT, USED_INSIDE, USED_OUTSIDE
from densewatch.hosts.totals import Totals

_SMTP = 25
_FEW = 0.05  # of a role


def _is_unlike_role(uses: Selection, tags: Ints | int) -> Bools:
    roles, census = uses["client_role"], uses.census
    return np.asarray(census.count(roles, tags) <= _FEW * census.count(roles, MEMBERS))


def _foreign(uses: Selection) -> Bools:
    services = uses["service"].astype(np.int64)
    tags = np.where(uses.has(Fact.INSIDE), USED_INSIDE, USED_OUTSIDE) << SIDE_SHIFT | services
    is_known = uses["age"] - uses["client_born"] > DAY
    return _is_unlike_role(uses, tags) & is_known & (services & 0xFFFF < FIRST_EPHEMERAL_PORT)


def _sensitive(uses: Selection) -> Floats:
    # Calls pick a new high UDP port each time.
    is_fixed = uses.has(Fact.TCP) | (uses["service"] & 0xFFFF < FIRST_REGISTERED_PORT)
    is_device = uses.has(Fact.NARROW_CLIENT) & ~uses.has(Fact.EVERYDAY) & is_fixed & (uses["client_role"] > 0)
    leaves = uses.has(Fact.OUTBOUND) & _is_unlike_role(uses, GOING_OUTSIDE)
    return np.where(
        _foreign(uses) & (leaves | is_device | uses.has(Fact.REMOTE_ADMIN | Fact.DATABASE)), 1.0, -1.0
    )


def _contacts(uses: Selection) -> Floats:
    """Browsing meets new servers all day. Only a mail server has cause to deliver mail to them."""
    return np.where(uses.has(Fact.EVERYDAY) & (uses["service"] & 0xFFFF != _SMTP), -1.0, 1.0)


def _first_use(totals: Totals) -> str:
    return (
        f"{totals.source} used {totals.service} on {totals.target} for the first time, "
        "which hosts of its role hardly ever do"
    )


def _first_contacts(totals: Totals) -> str:
    target = f"{totals.target} outside on {totals.service}"
    return f"{totals.source} reached {target} for the first time, {totals.during}"


_SENSITIVE = Measure(
    rule="new_behaviour",
    name="sensitive",
    counts="first uses of a sensitive service",
    unit="an hour",
    needs=Fact.CLIENT_OURS | Fact.NEW_FOR_CLIENT,
    amount=_sensitive,
    floor=1,
    wait=3 * DAY,
    learns=False,
    sentence=_first_use,
    severity=lambda _excess: "warning",
    shared_by="service",
)
_CONTACTS = Measure(
    rule="new_behaviour",
    name="contacts",
    counts="first contacts with outside servers",
    unit="an hour",
    needs=Fact.CLIENT_OURS | Fact.OUTBOUND | Fact.NEW_PAIR,
    unless=Fact.ICMP,
    amount=_contacts,
    by_service=True,
    floor=30,
    wait=FULL_DAY,
    early=5.0,
    sentence=_first_contacts,
    severity=lambda _excess: "warning",
)

MEASURES = (
    _SENSITIVE,
    replace(
        _SENSITIVE,
        name="services",
        counts="first uses of a service",
        needs=_SENSITIVE.needs | Fact.TCP,
        amount=lambda uses: np.where(_foreign(uses), 1.0, -1.0),
        floor=4,
    ),
    _CONTACTS,
)
