"""The vocabulary in which a producer's records are described."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol, TypeAlias

from densewatch.arrays import Bools, Floats
from densewatch.flows.schema import FIELDS, LAST_TIME, Field

CLOCK_NEVER_SET = 8e8  # in 1995, before any flow was exported
MAX_MESSAGE_BYTES = 4 << 20
MAX_NESTING = 600
MAX_FIELDS = 2048
MOST_REJECTIONS = 100  # that are listed for one message; the rest are only counted

# Every reason for which a record is rejected.
MALFORMED = "malformed"
TOO_LARGE = "too_large"
UNRECOGNISED = "unrecognised"
WRONG_WIDTH = "wrong_width"
MISSING_FIELD = "missing_field"
INVALID_VALUE = "invalid_value"

FieldPath: TypeAlias = tuple[str, ...]  # the keys that lead to a value in nested objects


class Form(IntEnum):
    """How a value is written."""

    NUMBER = 0
    TIME = 1  # an epoch number or ISO 8601
    UNPADDED_TIME = 2  # ISO 8601 in which .5 is five milliseconds
    ADDRESS = 3
    INNER_ADDRESS = 4  # an address, or a tunnel's list of them with the innermost last
    CODE = 5  # a decimal or 0x number, or one of the source's words. Any other name is absent.
    FLAGS = 6  # a decimal number, letters such as "...AP.SF", or a list of names
    HEX_FLAGS = 7
    SIDED_FLAGS = 8  # letters for each side, as in "S_RA". Anything else is absent.
    HISTORY = 9  # Zeek's letters
    WORD = 10  # read as 1 if it is among the source's words, else 0
    KEY = 11  # any text or number, read as a number that tells it from others


class Source(NamedTuple):
    """A field in a producer's record."""

    name: str
    form: Form | None = None  # None: the usual form of the role it fills
    per_second: int = 0  # the unit of a time or duration; 0 is seconds, or for a time whatever its size says
    zero_is_unset: bool = False
    words: Mapping[str, int] = {}
    optional: bool = False  # a value that cannot be used is absent, and does not reject the record
    unless_epoch: bool = False  # it is not read if the settings say that small numbers are dates


def one_of(name: str, *words: str) -> Source:
    return Source(name, Form.WORD, words=dict.fromkeys(words, 1))


def unless_zero(name: str) -> Source:
    return Source(name, zero_is_unset=True)


# What a producer's field can mean: a field of the flow, or a time from which those are worked out.
# Addresses come first. `logged` stands in for a start that is not given.
_HELPERS = Field("end", "seconds", LAST_TIME), Field("logged", "seconds", LAST_TIME)
ROLES: Mapping[str, Field] = {
    field.name: field for field in sorted((*FIELDS, *_HELPERS), key=lambda field: field.kind != "address")
}


def usual_form(role: str) -> Form:
    forms = {"address": Form.ADDRESS, "seconds": Form.TIME}
    form = forms.get(ROLES[role].kind, Form.NUMBER) if role in ROLES else Form.NUMBER
    return {"duration": Form.NUMBER, "proto": Form.CODE, "tcp_flags": Form.FLAGS}.get(role, form)


class RoleValues(Protocol):
    """Some records, as a producer's rules see them. Each array has an element for each record."""

    wrapped: bool

    def __getitem__(self, role: str) -> Floats:
        """NaN where there is no value."""

    def has(self, role: str) -> Bools:
        """The role's field is filled in."""

    def says(self, role: str) -> Bools:
        """The role holds one of its source's words."""

    def put(self, role: str, value: Floats | float, where: Bools) -> None: ...

    def mark(self, trait: int, where: Bools) -> None: ...


# Values of the role `report`, for producers that report a connection more than once. The roles `connection`
# and `sensor` tell connections with the same addresses and ports apart.
OPENING, RUNNING_TOTAL, UPDATE, FINAL = range(1, 5)


@dataclass(frozen=True, eq=False)
class Feed:
    """A producer's records. Each role takes the first of its sources that holds a value."""

    name: str
    roles: Mapping[str, str | Source | tuple[str | Source, ...]]
    marks: tuple[str, ...]  # any of these fields tells this producer from those with similar names
    exact_marks: tuple[str, ...] = ()  # or all of these, spelt just so
    needs: tuple[str, ...] = ("src_addr", "dst_addr", "bytes", "packets")  # roles that must hold a value
    nullable: tuple[str, ...] = ()  # roles whose field must be there, though it may be empty
    needs_any: tuple[str, ...] = ()  # roles of which one must have its field there
    adjust: Callable[[RoleValues], None] | None = None  # works out what no field gives as it stands
    not_flows: Callable[[RoleValues], Bools] | None = None  # the producer's other events
    perhaps_not_flows: Callable[[RoleValues], Bools] | None = None  # likewise, unless another feed reads them
    reports: tuple[str, ...] = ()  # events that hold only numbers, and would otherwise pass for vectors
    report_marks: tuple[str, ...] = ()  # fields that tell such records, where no event type does
    nested: bool = False  # a dot in a name leads into an object
    has_numeric_extracts: bool = False  # published without addresses too, to be read as vectors
    date_order: str | None = None  # of its dates, unless the settings or the file say otherwise

    def sources(self, role: str) -> list[Source]:
        given = self.roles.get(role, ())
        several = (given,) if isinstance(given, str | Source) else given
        return [Source(source) if isinstance(source, str) else source for source in several]

    def field_names(self) -> list[str]:
        return [source.name for role in self.roles for source in self.sources(role)]


def plain(name: str) -> str:
    """A field name without case or punctuation, so that `Src Addr` is `src_addr`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def shortened(text: str, length: int = 60) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."
