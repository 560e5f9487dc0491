"""A host calls a rare outside server again and again: at a steady beat, or in vain."""

from dataclasses import replace

import numpy as np

from densewatch.arrays import Floats
from densewatch.findings import Severity
from densewatch.hosts.conversation import Fact
from densewatch.hosts.excess import Excess
from densewatch.hosts.measure import Measure, Selection, one_each
from densewatch.hosts.profiles import DAY, HOUR
from densewatch.hosts.rhythm import BEAT_STREAK
from densewatch.hosts.rules import standing
from densewatch.hosts.totals import Totals
from densewatch.hosts.wording import count_text, duration_text, size_text


def _to_rare_servers(visits: Selection) -> Floats:
    """Several hosts that take up a new server on an odd port do not excuse each other."""
    is_new = visits["server_born"] > visits["client_born"] + HOUR
    return np.where(visits.has(Fact.RARE) | is_new & ~visits.has(Fact.EVERYDAY), 1.0, -1.0)


def _visits(totals: Totals) -> str:
    visits = max(totals.connections, 2)
    beat, size = duration_text(totals.seconds / (visits - 1)), size_text(totals.up_bytes / visits)
    return (
        f"{totals.source} made {visits:,} calls to {totals.target} on {totals.service} {totals.during}, "
        f"on average every {beat} and with {size}; few other hosts use that server"
    )


def _retries(totals: Totals) -> str:
    tries = count_text(totals.connections, "attempt")
    target = f"{totals.target} on {totals.service}"
    return f"{totals.source} made {tries} {totals.during} to reach {target}, which did not answer"


def _of_visits(excess: Excess) -> Severity | None:
    return "warning" if standing.has_odd_port(excess) else standing.among_peers(excess)


def _of_retries(excess: Excess) -> Severity | None:
    """A web server that is down is retried too, for a while."""
    return _of_visits(excess) if standing.has_odd_port(excess) or excess.seconds > 6 * HOUR else "info"


_RHYTHM = Measure(
    rule="beacon",
    name="rhythm",
    counts="visits at a steady beat",
    unit="in three days",
    needs=Fact.CLIENT_OURS | Fact.OUTBOUND | Fact.FEW_CLIENTS | Fact.RHYTHMIC,
    amount=_to_rare_servers,
    peer="address",
    by_service=True,
    lead_in=BEAT_STREAK,
    floor=15,
    window=3 * DAY,
    learns=False,
    pause=DAY,
    sentence=_visits,
    severity=_of_visits,
)

MEASURES = (
    _RHYTHM,
    replace(
        _RHYTHM,
        name="retries",
        counts="tries that were never answered",
        unit="in four hours",
        needs=Fact.CLIENT_OURS | Fact.OUTBOUND | Fact.RARE | Fact.FAILED | Fact.TCP,
        unless=Fact.WORKS | Fact.FIRST_TRY,
        lead_in=0,
        peer="block",
        floor=30,
        amount=one_each,
        window=4 * HOUR,
        sentence=_retries,
        severity=_of_retries,
    ),
)
