"""A kind of traffic that the network has never had appears, and stays."""

from densewatch.hosts.conversation import Fact
from densewatch.hosts.measure import Measure
from densewatch.hosts.totals import Totals
from densewatch.hosts.wording import count_text


def _sentence(totals: Totals) -> str:
    flows = f"{count_text(totals.connections, 'connection')} from {totals.source} to {totals.target}"
    return f"{totals.service} is new on this network: {flows} {totals.during}"


MEASURES = (
    Measure(
        rule="new_traffic",
        name="service",
        kind="new_cluster",
        counts="connections on a new service",
        unit="an hour",
        needs=Fact.NEW_SERVICE | Fact.OPENS,
        part="server",
        host="any",
        by_service=True,
        floor=100,
        learns=False,
        sentence=_sentence,
        severity=lambda _excess: "info",
    ),
)
