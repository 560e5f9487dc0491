"""Which addresses are home: those that the settings name, or else the private ones and what traffic shows."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_network
from itertools import compress

import numpy as np

from densewatch.arrays import Array, Ints, State
from densewatch.flows.addresses import IPV4_MAPPED, NO_ADDRESS
from densewatch.flows.features import UDP
from densewatch.hosts.conversation import Fact
from densewatch.hosts.table import NOWHERE, hashed, key_of
from densewatch.jit import lean, lean_step

_log = logging.getLogger(__name__)
PRIVATE = (
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "169.254.0.0/16",
    "fc00::/7",
    "fe80::/10",
)
_SAMPLE, _LONGEST_STRIDE = 64, 4096
_FEWEST_PEERS, _MOST_INFERRED = 8, 64
_TAKEN, _SKIPPED, _STRIDE = range(3)


def bounds(networks: Sequence[str]) -> Array:
    """For each network, the halves of its first address and of its mask."""
    rows = []
    for network in map(ip_network, networks):
        first = int(network.network_address) | IPV4_MAPPED * (network.version == 4)
        mask = (1 << 128) - network.num_addresses
        rows.append((*divmod(first, 1 << 64), *divmod(mask, 1 << 64)))
    return np.array(rows, np.uint64).reshape(-1, 4)


class Home:
    """Nearly every flow has a home end. So home is what those that seem to have none have in common."""

    def __init__(self, given: Sequence[str], shard: int, shards: int) -> None:
        self._given, self._shard = tuple(given), (shard, shards)
        self._inferred: dict[int, tuple[int, int]] = {}  # the lowest and highest address in each region
        self._doubtful: set[int] = set()  # regions that were never seen to answer or be answered
        self._sample, self._counts = np.zeros((_SAMPLE, 5), np.uint64), np.array([0, 0, 1])
        self._bounds, self._private = bounds(self.networks), bounds(PRIVATE)

    @property
    def networks(self) -> list[str]:
        return list(self._given or (*PRIVATE, *(_covering(*ends) for ends in self._inferred.values())))

    def place(self, conversations: Array) -> None:
        """Mark where each conversation's ends are."""
        done, sample = 0, self._sample[: 0 if self._given else _SAMPLE]
        while True:
            done = _place(conversations, done, self._bounds, self._private, self._shard, sample, self._counts)
            if self._counts[_TAKEN] < _SAMPLE:
                return
            self._infer()

    def drop_doubtful(self) -> None:
        """The victim of a forged flood from home looks like home. A true home is soon inferred again."""
        self._inferred = {
            region: ends for region, ends in self._inferred.items() if region not in self._doubtful
        }
        self._doubtful, self._bounds = set(), bounds(self.networks)

    def state(self) -> State:
        inferred = [
            (low.to_bytes(16), high.to_bytes(16), region in self._doubtful)
            for region, (low, high) in self._inferred.items()
        ]
        return {"inferred": inferred, "sample": self._sample, "counts": self._counts}

    def restore(self, state: State) -> None:
        ends = [(int.from_bytes(low), int.from_bytes(high)) for low, high, _ in state["inferred"]]
        self._doubtful = {_region(int.from_bytes(low)) for low, _, doubtful in state["inferred"] if doubtful}
        self._inferred = {_region(low): (low, high) for low, high in ends}
        self._sample, self._counts = state["sample"].copy(), state["counts"].copy()
        self._bounds = bounds(self.networks)

    def _infer(self) -> None:
        pairs = [(a << 64 | b, c << 64 | d) for a, b, c, d, _ in self._sample.tolist()]
        answered = {_region(end) for pair in compress(pairs, self._sample[:, 4]) for end in pair}
        peers, addresses = defaultdict(set), defaultdict(set)
        for one, other in (*pairs, *(pair[::-1] for pair in pairs)):
            peers[_region(one)].add(_region(other))
            addresses[_region(one)].add(one)
        before, central = self.networks, [region for region in peers if len(peers[region]) >= _FEWEST_PEERS]
        if not central:  # or else it is in every flow, with a few others
            everywhere = set.intersection(*({_region(one), _region(other)} for one, other in pairs))
            central = [region for region in sorted(everywhere) if len(peers[region]) > 2]
        if not central:  # or else home is a server whose clients come from all over a few regions
            blocks = Counter(server for _, server in {(client >> 8, server) for client, server in pairs})
            central = sorted(_region(server) for server in blocks if blocks[server] >= 2 * _FEWEST_PEERS)
        for region in peers:
            if region in self._inferred or (region in central and len(self._inferred) < _MOST_INFERRED):
                if region in answered:
                    self._doubtful.discard(region)
                elif region not in self._inferred:
                    self._doubtful.add(region)
                held = addresses[region].union(self._inferred.get(region, ()))
                self._inferred[region] = min(held), max(held)
        for network in sorted(set(self.networks) - set(before)):
            _log.info("taking %s for a home network; --home-networks names them instead", network)
        # Where nothing is learnt, as at a transit link, samples are taken ever more thinly.
        stride = 1 if self.networks != before else min(2 * self._counts[_STRIDE], _LONGEST_STRIDE)
        self._counts[:], self._bounds = (0, 0, stride), bounds(self.networks)


def _region(address: int) -> int:
    """A /16, or in IPv6 a /32. A scanner from outside reaches only one or two of ours."""
    return address >> 16 if address >> 32 == IPV4_MAPPED >> 32 else address >> 96 << 96


def _covering(low: int, high: int) -> str:
    spare = (low ^ high).bit_length()
    if mapped := IPv6Address(low).ipv4_mapped:
        return str(IPv4Network((mapped, 32 - (max(spare, 8) if spare else 0)), strict=False))
    return str(IPv6Network((low, 128 - max(spare, 64)), strict=False))


@lean_step
def is_within(networks: Array, row: int, high: np.uint64, low: np.uint64) -> bool:
    return bool(low & networks[row, 3] == networks[row, 1] and high & networks[row, 2] == networks[row, 0])


@lean_step
def _within(networks: Array, high: np.uint64, low: np.uint64) -> bool:
    for row in range(len(networks)):  # noqa: SIM110 (Numba has no generator expressions)
        if is_within(networks, row, high, low):
            return True
    return False


@lean_step
def _is_a_host(high: np.uint64, low: np.uint64) -> bool:
    """Not multicast, broadcast, unspecified or missing."""
    if high:
        return bool(high >> np.uint64(56) != np.uint64(NO_ADDRESS >> 56))
    first = np.int64(low >> np.uint64(24)) & 0xFF
    return bool(low and first and not 224 <= first < 240 and low != np.uint64(IPV4_MAPPED | 0xFFFFFFFF))


@lean_step
def is_ours(high: np.uint64, low: np.uint64, shard: tuple[int, int]) -> bool:
    return shard[1] == 1 or hashed(key_of((high, low), NOWHERE, -1)) % shard[1] == shard[0]


@lean
def _place(
    conversations: Array,
    start: int,
    home: Array,
    private: Array,
    shard: tuple[int, int],
    sample: Array,
    counts: Ints,
) -> int:
    """Stops once the sample of flows with no home end is full."""
    for row in range(start, len(conversations)):
        one = conversations[row]
        client, server = (one["client_hi"], one["client_lo"]), (one["server_hi"], one["server_lo"])
        if not (_is_a_host(*client) and _is_a_host(*server)) or client == server:
            continue
        if (
            np.int64(server[1]) & 0xFF == 0xFF
            and not server[0]
            and one["service"] >> 16 == UDP
            and not one["down_packets"]
        ):
            continue  # a subnet's broadcast
        from_home, to_home = _within(home, *client), _within(home, *server)
        if from_home:
            one["facts"] |= Fact.INSIDE.value if to_home else Fact.OUTBOUND.value
            one["facts"] |= Fact.CLIENT_OURS.value * is_ours(*client, shard)
        if to_home:
            one["facts"] |= Fact.SERVER_OURS.value * is_ours(*server, shard)
            if not from_home:
                one["facts"] |= Fact.INBOUND.value | Fact.PRIVATE_SERVER.value * _within(private, *server)
        if len(sample) and not (from_home or to_home):
            counts[_SKIPPED] += 1
            if counts[_SKIPPED] % counts[_STRIDE] == 0:
                taken = counts[_TAKEN]
                sample[taken, 0], sample[taken, 1], sample[taken, 2], sample[taken, 3] = *client, *server
                sample[taken, 4] = one["facts"] & Fact.ANSWERED.value
                counts[_TAKEN] += 1
                if counts[_TAKEN] == len(sample):
                    return row + 1
    return len(conversations)
