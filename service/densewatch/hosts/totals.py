"""Who took part in an episode and how much they sent, in the words that rules build their sentences from."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from densewatch.arrays import Array, State
from densewatch.flows.addresses import address_text
from densewatch.hosts.conversation import name_of
from densewatch.hosts.wording import count_text, duration_text, size_text

DOMINANT_SHARE = 2 / 3
_TOP, _KEPT_HASHES = 32, 4096


class Participants:
    """The clients, servers or services of some conversations: how many there are, and the busiest."""

    def __init__(self) -> None:
        self.top: Counter[tuple[int, int]] = Counter()
        self.total = 0
        self._hashes = np.zeros(0, np.uint64)  # the smallest, from which a larger number is estimated

    def add(self, high: Array, low: Array, weights: Array) -> None:
        bits = (high * np.uint64(0x9E3779B97F4A7C15) + low) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> np.uint64(31)) * np.uint64(0x94D049BB133111EB)
        hashes, rows, inverse = np.unique(bits, return_index=True, return_inverse=True)
        counts = np.bincount(inverse, weights).astype(np.int64)
        busiest = np.lexsort((low[rows], -counts))[:_TOP]
        keys = zip(high[rows[busiest]].tolist(), low[rows[busiest]].tolist(), strict=True)
        self.top.update(dict(zip(keys, counts[busiest].tolist(), strict=True)))
        if len(self.top) > _TOP:
            self.top = Counter(dict(self.top.most_common(_TOP)))
        self.total += int(counts.sum())
        both = np.sort(np.concatenate([self._hashes, hashes[:_KEPT_HASHES]]), kind="stable")
        self._hashes = both[np.append(True, both[1:] != both[:-1])][:_KEPT_HASHES]

    @property
    def count(self) -> int:
        """Exact below 4,096, and beyond that within about 2% and rounded."""
        if len(self._hashes) < _KEPT_HASHES:
            return len(self._hashes)
        return int(float(f"{min(_KEPT_HASHES * 2.0**64 / float(self._hashes[-1]), self.total):.2g}"))

    def leader(self, share: float = DOMINANT_SHARE) -> tuple[int, int] | None:
        return next((key for key, count in self.top.items() if count >= share * self.total), None)

    def state(self) -> State:
        top = np.array([(*key, count) for key, count in self.top.items()], np.uint64)
        return {"top": top, "total": self.total, "hashes": self._hashes}

    def restore(self, state: State) -> None:
        self.top = Counter({(high, low): count for high, low, count in state["top"].tolist()})
        self.total, self._hashes = state["total"], state["hashes"]


@dataclass(frozen=True)
class Totals:
    """Of a whole episode."""

    clients: Participants
    servers: Participants
    services: Participants
    flows: int  # records
    connections: int
    amount: float  # of what the measure counts
    up_bytes: float
    down_bytes: float
    packets: float  # from the clients
    seconds: float  # from the first flow's start to the last one's end
    stray: bool  # mostly replies that nothing asked for
    sampled: bool

    @property
    def source(self) -> str:
        return _hosts_text(self.clients)

    @property
    def target(self) -> str:
        return _hosts_text(self.servers)

    @property
    def service(self) -> str:
        leader = self.services.leader(0.9)
        return name_of(leader[1]) if leader else count_text(self.services.count, "port")

    @property
    def during(self) -> str:
        return f"in {duration_text(self.seconds)}"

    @property
    def rates(self) -> str:
        seconds = max(self.seconds, 1.0)
        rates = (
            f"{size_text(8 * self.up_bytes / seconds, 'bit/s')} and {self.packets / seconds:,.0f} packets/s"
        )
        return f"{rates} on average{', estimated from samples' if self.sampled else ''}"


def _hosts_text(hosts: Participants) -> str:
    if (leader := hosts.leader()) is None:
        return count_text(hosts.count, "host")
    others = f" and {count_text(hosts.count - 1, 'other host')}" if not hosts.leader(0.95) else ""
    return f"{address_text(*leader)}{others}"
