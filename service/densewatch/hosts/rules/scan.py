"""A host tries many addresses or ports that do not answer it."""

from dataclasses import replace

import numpy as np

from densewatch.arrays import Floats
from densewatch.hosts.conversation import Fact
from densewatch.hosts.measure import Measure, Selection, one_each
from densewatch.hosts.profiles import DAY, HOUR
from densewatch.hosts.totals import Totals
from densewatch.hosts.wording import count_text

_TRACEROUTE_PORT = 33_484  # the middle of its range
_EVERYDAY_SHARE = 0.5  # browsing meets dead servers too


def _new_targets(tries: Selection) -> Floats:
    # A lone ICMP record has no type, so one that goes to a live host may be an error message for it.
    is_error = tries.has(Fact.ICMP) & tries.has(Fact.SERVER_SPOKE)
    is_traceroute = tries.has(Fact.UDP) & (abs((tries["service"] & 0xFFFF) - _TRACEROUTE_PORT) <= 50)
    return np.where(is_error | is_traceroute, -1.0, tries.has(Fact.FRESH))


def _new_outside_targets(tries: Selection) -> Floats:
    """Servers that others have used are not tried blindly: it is the way to them that is down."""
    everyday = _EVERYDAY_SHARE * ~tries.has(Fact.KNOWN_SERVICE)
    return _new_targets(tries) * np.where(tries.has(Fact.EVERYDAY), everyday, 1.0)


def _sentence(totals: Totals) -> str:
    if totals.servers.leader(0.9):
        return f"{totals.source} tried {totals.service} on {totals.target} {totals.during} without success"
    return f"{totals.source} tried {totals.target} on {totals.service} {totals.during} without success"


def _background(totals: Totals) -> str:
    sources, probes = (
        count_text(totals.clients.count, "outside host"),
        count_text(totals.connections, "probe"),
    )
    return f"The Internet's background scanning: {sources} sent {probes} to {totals.target} {totals.during}"


_INSIDE = Measure(
    rule="scan",
    name="inside",
    counts="inside hosts and ports that did not answer",
    unit="an hour",
    needs=Fact.INSIDE | Fact.CLIENT_OURS,
    needs_one_of=Fact.FAILED | Fact.SAMPLED_SYN,
    unless=Fact.WORKS | Fact.KNOWN_SERVICE,
    amount=_new_targets,
    floor=15,
    trusted=10,
    sentence=_sentence,
    shared_by="service",  # a worm
)
_SWEEP = replace(
    _INSIDE,
    name="sweep",
    counts="outside hosts that did not answer",
    needs=Fact.OUTBOUND | Fact.CLIENT_OURS,
    unless=Fact.WORKS | Fact.SERVER_SPOKE,
    amount=_new_outside_targets,
    by_service=True,
    floor=20,
)
_FROM_OUTSIDE = replace(
    _INSIDE,
    name="from_outside",
    counts="probes from one outside host",
    needs=Fact.INBOUND | Fact.PRIVATE_SERVER,
    unless=Fact.WORKS | Fact.EXPOSED,
    part="server",
    host="any",
    peer="address",
    learns=False,
    shared_by="peer",
)

MEASURES = (
    _INSIDE,
    replace(
        _INSIDE,
        name="slow",
        unit="a day",
        floor=60,
        window=DAY,
        pause=4 * HOUR,
        spacing=120.0,  # a burst is for the hourly measure
        amount=lambda tries: _new_targets(tries) * tries.has(Fact.FIRST_TRY),
    ),
    _SWEEP,
    replace(
        _SWEEP, name="any_port", unless=_SWEEP.unless | Fact.EVERYDAY | Fact.UDP, by_service=False, floor=150
    ),
    replace(
        _SWEEP,
        name="ports",
        counts="ports of one outside host that did not answer",
        amount=_new_targets,
        by_service=False,
        peer="address",
        floor=15,
    ),
    _FROM_OUTSIDE,
    replace(
        _FROM_OUTSIDE,
        name="background",
        counts="probes from the Internet",
        needs=Fact.INBOUND | Fact.EXPOSED,
        unless=Fact.WORKS | Fact.IN_CROWD,
        amount=one_each,
        peer="any",
        floor=50,
        window=DAY,
        pause=DAY,
        sentence=_background,
        severity=lambda _excess: "info",
    ),
)
