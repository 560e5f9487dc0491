"""What a rule declares: something to add up for each host, a floor, and a sentence."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Ints
from densewatch.findings import Kind, Rule, Severity
from densewatch.hosts.census import Census
from densewatch.hosts.conversation import Fact
from densewatch.hosts.excess import Excess
from densewatch.hosts.profiles import HOUR
from densewatch.hosts.totals import Totals

PatternPart = Literal["client", "server"]
Extent = Literal["any", "address", "block", "region"]
PREFIXES = {"any": (0, 0), "address": (32, 128), "block": (24, 48), "region": (16, 32)}  # in IPv4 and IPv6


class Selection:
    """The conversations that have the facts that a measure needs. Columns are copied only when asked for."""

    def __init__(self, conversations: Array, rows: Ints, facts: Ints, census: Census) -> None:
        self._conversations, self.rows, self._facts, self.census = conversations, rows, facts, census

    def __getitem__(self, column: str) -> Array:
        return self._conversations[column][self.rows]

    def has(self, facts: Fact) -> Bools:
        """Whether each has any of these."""
        return np.asarray(self._facts[self.rows] & int(facts) != 0)

    @property
    def seconds(self) -> Floats:
        return np.asarray(self["end"] - self["start"])


def one_each(selection: Selection) -> Floats:
    return np.ones(len(selection.rows))


def by_size(excess: Excess) -> Severity:
    return "critical" if excess.ratio >= 10 else "warning"


def unless_common(excess: Excess) -> Severity | None:
    """What many hosts take up together is a change in the network, of which the first few have told."""
    return None if excess.sharing_service >= 3 else by_size(excess)


@dataclass(frozen=True, kw_only=True)
class Measure:
    """A sum that fades over `window`, kept for each host, and perhaps for each peer and service of it.

    Its limit is the highest of the floor, three times its own earlier peak, and twice that of its peers.
    """

    rule: Rule
    name: str  # within the rule. Stored state goes by it
    kind: Kind = "outliers"
    counts: str  # what is added up, in an operator's words
    unit: str
    scale: float = 1.0  # turns the sum into the unit

    needs: Fact
    needs_one_of: Fact = Fact.NONE
    unless: Fact = Fact.NONE
    # What each conversation adds. One that adds 0 can only prolong an episode, and one below 0 is ignored.
    amount: Callable[[Selection], Array] = one_each

    part: PatternPart = "client"  # that the host plays
    host: Extent = "address"
    peer: Extent = "any"
    by_service: bool = False
    spacing: float = 0.0  # seconds within which a further conversation does not count towards the limit
    lead_in: int = 0  # like conversations that come before the first that has the facts

    floor: float
    window: float = HOUR
    wait: float = 0.0  # the network's age from which the floor holds
    early: float = math.inf  # until then, it is this many times as high
    trusted: float = math.inf  # what is under way in the warm-up is usual, up to this many times the floor
    learns: bool = True  # from the host's own history and its peers'
    pause: float = HOUR  # that ends an episode

    sentence: Callable[[Totals], str]
    severity: Callable[[Excess], Severity | None] = by_size  # None calls it normal
    shared_by: Literal["peer", "service", "block", "rule"] = "peer"  # hosts alike in this are one incident

    @property
    def id(self) -> str:
        return f"{self.rule}.{self.name}"
