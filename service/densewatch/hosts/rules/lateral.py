"""A host logs in to several inside hosts that it never has before, and that few others do."""

from densewatch.hosts.conversation import Fact
from densewatch.hosts.measure import Measure
from densewatch.hosts.pauses import FULL_DAY
from densewatch.hosts.profiles import HOUR
from densewatch.hosts.totals import Totals


def _sentence(totals: Totals) -> str:
    return f"{totals.source} reached {totals.target} on {totals.service} for the first time, {totals.during}"


MEASURES = (
    Measure(
        rule="lateral",
        name="new_servers",
        counts="first contacts on ports for remote administration",
        unit="in four hours",
        needs=Fact.CLIENT_OURS | Fact.INSIDE | Fact.REMOTE_ADMIN | Fact.NEW_PAIR | Fact.FEW_CLIENTS,
        floor=5,
        window=4 * HOUR,
        wait=FULL_DAY,
        early=6.0,
        trusted=0,  # in the warm-up, everything is a first contact
        sentence=_sentence,
    ),
)
