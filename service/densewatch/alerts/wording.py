"""Who took part in an incident, and the one line that says what they did."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from densewatch.findings import Finding, Standout
from densewatch.flows.features import TCP
from densewatch.hosts.totals import DOMINANT_SHARE
from densewatch.hosts.wording import count_text, duration_text, number_text, size_text
from densewatch.scoring.distinct import count_distinct

_MANY = 8
_NEW_SERVICE = "; this service is new here"
_PHRASES = {
    "duration": "a flow lasts {} s, usual is {} s",
    "bytes_sent": "a flow sends {} bytes, usual is {}",
    "bytes_returned": "a flow gets {} bytes back, usual is {}",
    "packets": "a flow has {} packets, usual is {}",
    "repeated_flows": "the same flow {} times lately, usual is {}",
    "service_flows_per_minute": "{} flows a minute, where the usual peak is {}",
}


@dataclass(frozen=True)
class Parties:
    """The sum of the findings' traffic. For vectors all but `flows` is empty."""

    flows: int
    sources: Counter[str]
    destinations: Counter[str]
    services: Counter[str]
    source_count: int
    destination_count: int
    port_count: int
    bytes: int
    probing: bool  # most flows have only a few packets
    upload_bytes: int
    usual_upload_bytes: int
    unsolicited: bool  # replies that nobody asked for: the servers are the sources

    @classmethod
    def of(cls, findings: Sequence[Finding]) -> "Parties":
        parts = [finding.traffic for finding in findings if finding.traffic]
        flows = sum(finding.flows for finding in findings)
        clients = _total(part.top_clients for part in parts)
        servers = _total(part.top_servers for part in parts)
        client_count, server_count, port_count = count_distinct(part.sketch for part in parts)
        pair = [host for host, _ in clients.most_common(2)]
        alone = len(pair) == 2 and clients[pair[0]] + clients[pair[1]] > flows / 2
        if alone and all(servers[host] >= clients[other] / 2 for host, other in (pair, pair[::-1])):
            # Two hosts on both sides are one conversation, of which some records were read backwards.
            if _refuses(pair[0], findings) and not _refuses(pair[1], findings):
                pair.reverse()
            clients[pair[0]] += clients.pop(pair[1])
            servers[pair[1]] += servers.pop(pair[0], 0)
        unsolicited = sum(part.replies for part in parts) > DOMINANT_SHARE * flows and server_count >= _MANY
        return cls(
            flows=flows,
            sources=servers if unsolicited else clients,
            destinations=clients if unsolicited else servers,
            services=_total(part.top_services for part in parts),
            source_count=min(server_count if unsolicited else client_count, flows),
            destination_count=min(client_count if unsolicited else server_count, flows),
            port_count=min(port_count, flows, 65_536),
            bytes=sum(part.bytes for part in parts),
            probing=sum(part.probes for part in parts) > flows / 2,
            upload_bytes=sum(part.upload_bytes for part in parts),
            usual_upload_bytes=max((part.usual_upload_bytes for part in parts), default=0),
            unsolicited=unsolicited,
        )

    @property
    def source(self) -> str | None:
        return self._dominant(self.sources)

    @property
    def destination(self) -> str | None:
        return self._dominant(self.destinations)

    @property
    def service(self) -> str | None:
        return self._dominant(self.services)

    @property
    def converse(self) -> bool:
        """Whether these are ordinary conversations, as those of a newly installed service would be."""
        return bool(self.port_count) and not (self.probing or self.unsolicited or self.upload_bytes)

    def _dominant(self, counts: Counter[str]) -> str | None:
        leaders = counts.most_common(1)
        return leaders[0][0] if leaders and leaders[0][1] >= DOMINANT_SHARE * self.flows else None


def describe(kind: str, parties: Parties, explanation: Sequence[Standout], span: float | None) -> str:
    during = f" in {duration_text(span)}" if span is not None and span >= 0.5 else ""
    if parties.port_count:
        return _describe_flows(kind, parties, explanation, during)
    records = count_text(parties.flows, "record")
    what = {
        "outliers": count_text(parties.flows, "unusual record"),
        "new_cluster": f"A new cluster of {records}",
        "surge": f"A known cluster surged by {records}",
    }[kind]
    phrases = {"recent_records": "{} records lately, where the usual peak is {}"} if kind == "surge" else {}
    return what + during + _contrast(explanation, phrases)


def _describe_flows(kind: str, parties: Parties, explanation: Sequence[Standout], during: str) -> str:
    source = parties.source or _hosts(parties.source_count, parties.flows)
    target = parties.destination or _hosts(parties.destination_count, parties.flows)
    service = parties.service or count_text(_rounded(parties.port_count, min(parties.flows, 65_536)), "port")
    flows = count_text(parties.flows, "flow")
    usual = {standout.feature: standout.usual for standout in explanation}

    def limit(feature: str, unit: str = "") -> str:
        bound = math.floor(usual.get(feature, parties.flows)) + 1
        return f"; usual is under {max(bound, 2):,}{unit}" if bound <= parties.flows else ""

    if kind == "surge":
        return f"{service} surged by {flows} from {source} to {target}{during}{_contrast(explanation)}"
    if parties.unsolicited:
        replies = f"{size_text(parties.bytes)} of {service} replies"
        return f"{target} received {replies} from {source}, in {flows}{during.replace(' in ', ' over ')}"
    if parties.upload_bytes:
        largest = f"; the largest usual upload is {size_text(parties.usual_upload_bytes)}"
        return f"{source} sent {size_text(parties.upload_bytes)} to {target} on {service}{during}{largest}"
    if parties.destination and not parties.source:
        is_new = "new_service" in usual and not parties.probing
        reason = _NEW_SERVICE if is_new else limit("clients_of_destination", " hosts")
        return f"{target} received {flows} on {service} from {source}{during}{reason}"
    if not parties.service and parties.port_count >= max(_MANY, parties.destination_count):
        return f"{source} reached {service} on {target}{during}{limit('ports_probed')}"
    if parties.destination_count >= _MANY and parties.probing and not parties.destination:
        return f"{source} reached {target} on {service}{during}{limit('hosts_probed')}"
    reason = limit("flows_per_minute", " a minute") or _contrast(explanation)
    return f"{source} opened {flows} to {target} on {service}{during}{reason}"


def _contrast(explanation: Sequence[Standout], phrases: dict[str, str] = _PHRASES) -> str:
    if not explanation:
        return ""
    first = explanation[0]
    if first.feature == "rate_increase":
        return f"; over {math.floor(first.actual) + 1:,} times its usual rate"
    if first.feature == "new_service":
        return _NEW_SERVICE
    actual, usual = number_text(first.actual), number_text(first.usual)
    if first.feature in phrases:
        return "; " + phrases[first.feature].format(actual, usual)
    return f"; {first.feature} is {actual}, usual is {usual}"


def _refuses(host: str, findings: Sequence[Finding]) -> bool:
    """Whether most of what it sent is bare TCP headers. A reset is one, and most probes carry options."""
    records = (sample.record for finding in findings for sample in finding.samples)
    sent = [(record["proto"], record["bytes"]) for record in records if record["src_addr"] == host]
    return 2 * sent.count((TCP, 60 if ":" in host else 40)) > len(sent)


def _total(lists: Iterable[tuple[tuple[str, int], ...]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for entries in lists:
        for name, count in entries:
            total[name] += count
    return total


def _rounded(estimate: int, most: int) -> int:
    """Two significant digits, which is all that a sketch knows."""
    digits = min(0, 2 - len(str(estimate)))
    rounded = round(estimate, digits)
    return rounded if rounded <= most else rounded - int(10**-digits)


def _hosts(estimate: int, flows: int) -> str:
    return count_text(_rounded(estimate, flows), "host") if estimate else "unknown hosts"
