"""What is remembered of each home host, its services, its pairs and their destinations.

Each conversation is marked with what came before it, so that rules need not read these tables.
"""

from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Floats, State
from densewatch.flows.features import TCP, UDP
from densewatch.hosts.conversation import Fact
from densewatch.hosts.pauses import longest_pause
from densewatch.hosts.rhythm import RHYTHM_FIELDS, compare
from densewatch.hosts.services import PORT_FACTS, kind_of
from densewatch.hosts.table import NOWHERE, Slots, Table, conformed, find, hashed, is_full, key_of, keyed
from densewatch.jit import lean, lean_step

HOUR, DAY = 3600.0, 86_400.0
USED_INSIDE, USED_OUTSIDE, OFFERED = range(3)  # a service's tag is its side times 2^24, plus the service
SIDE_SHIFT = 24
TAG_BITS = SIDE_SHIFT + 2
_RARE_USERS, _FEW_USERS, _MANY_SERVERS, _FEW_SERVICES = 3, 8, 10, 5
_MOST_AMPLIFIED = 10_000  # bytes of a true reply for each that was sent
_SPOKE_SECONDS, _RECENT_SLOTS = 300.0, 1 << 14
_EXPOSING_PROBES, _EXPOSED_SECONDS = 6, 6 * HOUR  # from different outsiders, minutes to hours apart
_OURS, _UNASKED = int(Fact.CLIENT_OURS | Fact.SERVER_OURS), int(Fact.STRAY | Fact.ONE_SIDED | Fact.OPENS)
_FORGOTTEN_AFTER, _FORGOTTEN_IF_ONCE = 35 * DAY, 8 * DAY

# `born` and `seen` are the network's age; `first` and `last` are stream times.
_TIMES = [(name, "<f8") for name in ("born", "seen", "first", "last")]
HOST = keyed(
    *_TIMES,
    *((name, "<f8") for name in ("flows", "sent", "received")),
    ("services_used", "<i8"),
    ("role", "<i8"),  # 0 for none, or else its id plus 1
    ("placed_at", "<f8"),  # its flows when a role was last sought for it
    ("unfit_since", "<f8"),  # the network's age since which it has been unlike its role, or 0
)
SERVICE = keyed(  # a is the host. It counts answered conversations
    *_TIMES,
    *((name, "<f8") for name in ("flows", "sent", "received", "longest_pause")),
    ("peers", "<i8"),
    ("failures", "<i8"),  # since its last answer, of clients that it had answered before
)
PAIR = keyed(  # a is the client, b the server, and the tag the service
    *_TIMES,
    *((name, "<f8") for name in ("flows", "answered", "up_bytes", "down_bytes")),
    *RHYTHM_FIELDS,
)
# a is the server; an inside one has a row for each service. With no address, it is the service anywhere.
DESTINATION = keyed(
    *((name, "<f8") for name in ("born", "seen", "flows")),
    ("users", "<i8"),  # home hosts: exact up to _FEW_USERS, and beyond that a count of new pairs
    ("first_users", "<i4", _FEW_USERS),
)
# Addresses that were lately seen, by hash. A collision only hides one.
_RECENT = np.dtype(
    [
        *[("speaker", "<i4"), ("spoke", "<f4")],  # a client
        *[("port", "<i4"), ("probed", "<f4")],  # a server's last failure
        *[("pair", "<i4"), ("pair_port", "<i4")],  # a client's last failure at a server
        ("tried", "<i4"),  # a probe from outside
    ]
)
# How often outsiders probe private addresses, the latest failure from outside, and the latest undoing.
_NETWORK = np.dtype(
    [
        ("probes", "<i8"),
        ("prober", "<i8"),
        ("seen", "<f8"),
        ("client", "<i8"),
        ("server", "<i8"),
        ("reviewed", "<f8"),
    ]
)


def _worth(rows: Array) -> Floats:
    """What was seen once goes first, and then what has been idle longest."""
    worth: Floats = rows["seen"] - _FORGOTTEN_AFTER * 1e3 * (rows["flows"] <= 1)
    return worth


class Tables(NamedTuple):
    hosts: Table
    services: Table
    pairs: Table
    destinations: Table


class Profiles:
    def __init__(self, warm_up: float) -> None:
        self.tables = Tables(
            hosts=Table(HOST, 1 << 18, _worth),
            services=Table(SERVICE, 1 << 20, _worth),
            pairs=Table(PAIR, 1 << 20, _worth),
            destinations=Table(DESTINATION, 1 << 19, _worth),
        )
        self._warm_up = warm_up
        self._recent, self._network = np.zeros(_RECENT_SLOTS, _RECENT), np.zeros(1, _NETWORK)

    def learn(self, conversations: Array) -> None:
        """Mark each conversation, then count it."""
        done, lately = 0, (self._recent, self._network)
        while True:
            slots = (table.slots for table in self.tables)
            done = _learn(conversations, done, self._warm_up, PORT_FACTS, *lately, *slots)
            if done == len(conversations):
                return
            for table in self.tables:
                table.make_room()

    def refresh(self, age: float) -> None:
        """Count every pair as tried anew, since what was accepted has not been counted."""
        self._network["reviewed"] = np.nextafter(age, np.inf)

    def forget(self, age: float) -> None:
        for table in self.tables:
            idle = age - table.rows["seen"]
            table.keep(idle < np.where(table.rows["flows"] > 1, _FORGOTTEN_AFTER, _FORGOTTEN_IF_ONCE))

    def state(self) -> State:
        tables = {name: table.state() for name, table in self.tables._asdict().items()}
        return tables | {"recent": self._recent, "network": self._network}

    def restore(self, state: State) -> None:
        for name, table in self.tables._asdict().items():
            table.restore(state[name])
        self._recent, self._network = (
            conformed(state["recent"], _RECENT).copy(),
            conformed(state["network"], _NETWORK).copy(),
        )


@lean_step
def _touch(row: np.void, one: np.void) -> None:
    if not row["flows"]:
        row["born"], row["first"] = one["age"], one["start"]
    row["seen"], row["last"] = (
        one["age"],
        max(row["last"], one["end"]) if row["last"] < one["now"] + HOUR else one["end"],
    )
    row["flows"] += 1


@lean_step
def _count(row: np.void, one: np.void, as_client: bool) -> None:
    _touch(row, one)
    row["sent"] += one["up_bytes"] if as_client else one["down_bytes"]
    row["received"] += one["down_bytes"] if as_client else one["up_bytes"]


@lean_step
def _turn_around(one: np.void) -> None:
    """Make the sender of a stray reply its client."""
    one["client_hi"], one["server_hi"] = one["server_hi"], one["client_hi"]
    one["client_lo"], one["server_lo"] = one["server_lo"], one["client_lo"]
    one["up_bytes"], one["down_bytes"] = one["down_bytes"], one["up_bytes"]
    one["up_packets"], one["down_packets"] = one["down_packets"], one["up_packets"]
    facts = one["facts"]
    for first, second in (
        (Fact.INBOUND.value, Fact.OUTBOUND.value),
        (Fact.CLIENT_OURS.value, Fact.SERVER_OURS.value),
    ):
        if bool(facts & first) != bool(facts & second):
            one["facts"] ^= first | second


@lean_step
def _was_asked_for(pair: np.void, reply: np.void) -> bool:
    is_recent = reply["start"] < pair["last"] + _SPOKE_SECONDS
    return bool(is_recent and reply["down_bytes"] < _MOST_AMPLIFIED * pair["up_bytes"])


@lean_step
def _service_facts(service: int, port_facts: Array) -> int:
    protocol = service >> 16
    facts = port_facts[service & 0xFFFF]
    if protocol in (TCP, UDP):
        return int(facts | (Fact.TCP.value if protocol == TCP else Fact.UDP.value))
    return int(facts | (Fact.ICMP.value if protocol == 1 or protocol == 58 else 0))


@lean_step
def _note_failure(one: np.void, client: int, server: int, recent: Array, network: np.void) -> int:
    slot = recent[server % len(recent)]
    facts = 0
    if slot["speaker"] == server and one["age"] - slot["spoke"] < _SPOKE_SECONDS:
        facts |= Fact.SERVER_SPOKE.value
    facts |= Fact.IN_CROWD.value * (slot["port"] == one["service"] and one["age"] - slot["probed"] < 1)
    slot["port"], slot["probed"] = one["service"], one["age"]
    both = hashed(key_of((np.uint64(client), np.uint64(server)), NOWHERE, 0))
    slot = recent[both % len(recent)]
    facts |= Fact.NEXT_PORT.value * (slot["pair"] == both and slot["pair_port"] != one["service"])
    slot["pair"], slot["pair_port"] = both, one["service"]
    if not one["facts"] & Fact.INBOUND.value:
        return int(facts)
    facts |= Fact.SAME_CLIENT.value * (network["client"] == client)
    facts |= Fact.SAME_SERVER.value * (network["server"] == server)
    period = np.uint64(one["age"] // HOUR), np.uint64(network["reviewed"])
    attempt = hashed(key_of((np.uint64(client), np.uint64(server)), period, one["service"]))
    facts |= Fact.FRESH.value * (recent[attempt % len(recent)]["tried"] != attempt)
    network["client"], network["server"], recent[attempt % len(recent)]["tried"] = client, server, attempt
    if one["facts"] & Fact.PRIVATE_SERVER.value:
        # Behind a gateway that translates addresses, private ones are probed like any others.
        network["probes"] *= one["age"] < network["seen"] + _EXPOSED_SECONDS
        if not network["probes"] or (
            client != network["prober"] and one["age"] > network["seen"] + _SPOKE_SECONDS
        ):
            network["probes"], network["prober"], network["seen"] = (
                network["probes"] + 1,
                client,
                one["age"],
            )
        return int(facts) | (Fact.EXPOSED.value if network["probes"] > _EXPOSING_PROBES else 0)
    return int(facts) | Fact.EXPOSED.value


@lean_step
def _use(destination: np.void, one: np.void, client: int) -> int:
    if not destination["flows"]:
        destination["born"] = one["age"]
    destination["seen"], destination["flows"] = one["age"], destination["flows"] + 1
    users = destination["users"]
    facts = Fact.KNOWN_SERVICE.value * (users > 0)
    if one["facts"] & Fact.FAILED.value:
        pass  # or a few probes would make any server common
    elif users < _FEW_USERS:
        known = False
        for user in range(users):
            known |= destination["first_users"][user] == client
        if not known:
            destination["first_users"][users], destination["users"] = client, users + 1
    else:
        destination["users"] += one["facts"] & Fact.FIRST_TRY.value > 0
    users = destination["users"]
    return int(
        facts | Fact.RARE.value * (users <= _RARE_USERS) | Fact.FEW_CLIENTS.value * (users < _FEW_USERS)
    )


@lean_step
def _learn_pair(pair: np.void, one: np.void, reviewed: float) -> int:
    answered = one["facts"] & Fact.ANSWERED.value > 0
    facts = Fact.FIRST_TRY.value * (not pair["flows"])
    facts |= Fact.FRESH.value * (
        pair["seen"] < reviewed or not pair["flows"] or one["start"] > pair["last"] + HOUR
    )
    facts |= Fact.WORKS.value if pair["answered"] else Fact.NEW_PAIR.value * answered
    if answered and one["facts"] & Fact.OPENS.value:
        facts |= compare(pair, one)
    one["overlap"] = min(max(pair["last"] - one["start"], 0.0), one["end"] - one["start"])
    _touch(pair, one)
    pair["answered"] += answered
    pair["up_bytes"] += one["up_bytes"]
    pair["down_bytes"] += one["down_bytes"]
    one["pair_born"] = pair["born"]
    return int(facts)


@lean_step
def _learn_destination(destinations: Slots, one: np.void, client: int, warm_up: float) -> int:
    answered, inside, facts = one["facts"] & Fact.ANSWERED.value > 0, one["facts"] & Fact.INSIDE.value > 0, 0
    if not one["facts"] & Fact.INBOUND.value:
        key = key_of((one["server_hi"], one["server_lo"]), NOWHERE, one["service"] * inside)
        index = find(destinations, key, answered or not inside)
        if index >= 0:
            facts = _use(destinations.rows[index], one, client)
            one["server_born"] = destinations.rows[index]["born"]
    if answered:
        anywhere = destinations.rows[
            find(destinations, key_of(NOWHERE, NOWHERE, kind_of(one["service"])), answered)
        ]
        if not anywhere["flows"]:
            anywhere["born"] = one["age"]
        anywhere["seen"], anywhere["flows"] = one["age"], anywhere["flows"] + 1
        facts |= Fact.NEW_SERVICE.value * (max(warm_up, one["age"] - HOUR) < anywhere["born"])
    return facts


@lean_step
def _learn_host(hosts: Slots, services: Slots, one: np.void, as_client: bool) -> None:
    facts, age = one["facts"], one["age"]
    address = (one["client_hi"], one["client_lo"]) if as_client else (one["server_hi"], one["server_lo"])
    # An address that a sweep tries in vain is no host.
    exists = as_client or (one["down_packets"] > 0 and not facts & Fact.FAILED.value)
    index = find(hosts, key_of(address, NOWHERE, 0), exists)
    if index < 0:
        return
    host, answered = hosts.rows[index], facts & Fact.ANSWERED.value > 0
    _count(host, one, as_client)
    if as_client:
        one["client_role"], one["client_born"] = host["role"], host["born"]
    else:
        one["server_role"] = host["role"]
    side = OFFERED if not as_client else USED_INSIDE if facts & Fact.INSIDE.value else USED_OUTSIDE
    index = find(services, key_of(address, NOWHERE, side << SIDE_SHIFT | kind_of(one["service"])), answered)
    if index >= 0 and as_client and services.rows[index]["peers"] >= _MANY_SERVERS:
        one["facts"] |= Fact.MANY_SERVERS.value
    if answered:
        row = services.rows[index]
        if row["flows"]:
            row["longest_pause"] = longest_pause(row["longest_pause"], age - row["seen"], age - row["born"])
        elif as_client:
            one["facts"] |= Fact.NEW_FOR_CLIENT.value | Fact.NARROW_CLIENT.value * (
                host["services_used"] <= _FEW_SERVICES
            )
            host["services_used"] += 1
        row["peers"], row["failures"] = row["peers"] + (facts & Fact.NEW_PAIR.value > 0), 0
        _count(row, one, as_client)
    elif index >= 0 and facts & Fact.FAILED.value and facts & Fact.WORKS.value:
        services.rows[index]["failures"] += 1


@lean
def _learn(
    conversations: Array,
    start: int,
    warm_up: float,
    port_facts: Array,
    recent: Array,
    network: Array,
    hosts: Slots,
    services: Slots,
    pairs: Slots,
    destinations: Slots,
) -> int:
    for number in range(start, len(conversations)):
        if is_full(hosts) or is_full(services) or is_full(pairs) or is_full(destinations):
            return number
        one = conversations[number]
        if not one["facts"] & (Fact.INSIDE.value | Fact.OUTBOUND.value | Fact.INBOUND.value):
            continue
        one["facts"] |= _service_facts(one["service"], port_facts)
        facts, one["pair_born"] = one["facts"], one["age"]
        client, server = (one["client_hi"], one["client_lo"]), (one["server_hi"], one["server_lo"])
        # Forged addresses and the Internet's probes get no rows.
        wanted = facts & _OURS > 0 and (facts & Fact.ANSWERED.value > 0 or not facts & Fact.INBOUND.value)
        index = find(pairs, key_of(client, server, one["service"]), wanted and not facts & Fact.STRAY.value)
        if facts & Fact.STRAY.value:
            if index < 0 or not _was_asked_for(pairs.rows[index], one):
                _turn_around(one)
                continue
            one["facts"] = facts & ~_UNASKED | Fact.ANSWERED.value  # it was asked for after all
        elif facts & Fact.HALF.value and not facts & Fact.TCP.value and index >= 0:
            pair = pairs.rows[index]
            if pair["answered"] and one["start"] < pair["last"] + _SPOKE_SECONDS:
                one["facts"] &= ~(Fact.ONE_SIDED.value | Fact.FAILED.value)  # its other half comes apart
        client_hash = hashed(key_of(client, NOWHERE, 0))
        if one["facts"] & (Fact.ANSWERED.value | Fact.ONE_SIDED.value) == Fact.ONE_SIDED.value:
            one["facts"] |= _note_failure(
                one, client_hash, hashed(key_of(server, NOWHERE, 0)), recent, network[0]
            )
        slot = recent[client_hash % len(recent)]
        slot["speaker"], slot["spoke"] = client_hash, one["age"]
        if index >= 0:
            one["facts"] |= _learn_pair(pairs.rows[index], one, network[0]["reviewed"])
        one["facts"] |= _learn_destination(destinations, one, client_hash, warm_up)
        for side in range(2):
            if facts & (Fact.SERVER_OURS.value if side else Fact.CLIENT_OURS.value):
                _learn_host(hosts, services, one, side == 0)
    return len(conversations)
