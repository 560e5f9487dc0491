"""What a partition reports of unusual records. A finding is immutable and covers new records only."""

from typing import Any, Literal, TypeAlias

from msgspec import Struct

Kind: TypeAlias = Literal["outliers", "new_cluster", "surge"]

# Findings that share a key belong together if no more than this lies between them.
LINKING_SECONDS = 900.0
LINKING_RECORDS = 9_000.0


class Pattern(Struct, frozen=True, omit_defaults=True):
    """Behaviour that an operator can accept, in terms that hold in every partition.

    It is a box around the records: in the fixed units of flows, or in a vector's own.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    host: str | None = None  # the box holds only for flows of this host
    service: int | None = None  # and only for this service
    surge_level: float | None = None  # the recent record count that a surge reached


class Standout(Struct, frozen=True):
    """A feature that sets records apart, in the user's units."""

    feature: str
    actual: float
    usual: float


class Sample(Struct, frozen=True):
    partition: int
    offset: int
    record: dict[str, Any]


class Traffic(Struct, frozen=True):
    """Who took part in a finding's flows. Top lists hold flow counts, estimated from a sample."""

    bytes: int
    replies: int  # records whose source is the server
    probes: int  # flows of only a few packets
    top_clients: tuple[tuple[str, int], ...]
    top_servers: tuple[tuple[str, int], ...]
    top_services: tuple[tuple[str, int], ...]  # such as "tcp/443" or "icmp"
    sketch: str  # of the distinct clients, servers and ports: see `detection.distinct`
    upload_bytes: int = 0
    usual_upload_bytes: int = 0


class Finding(Struct, frozen=True):
    id: str
    topic: str
    partition: int
    offset: int  # of the record at which it was emitted
    kind: Kind
    first_seen: float  # epoch seconds, or record counts if not `timed`
    last_seen: float
    timed: bool
    keys: tuple[str, ...]
    patterns: tuple[Pattern, ...] = ()
    flows: int = 1
    evidence: float = 1.0  # linked findings alert once theirs adds up to 1
    score: float = 0.0  # the highest among its records
    standouts: tuple[Standout, ...] = ()
    samples: tuple[Sample, ...] = ()
    traffic: Traffic | None = None  # None for vectors
