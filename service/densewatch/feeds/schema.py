"""The vocabulary in which a producer's records are described."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:  # the settings import this module, and `--help` should not wait for NumPy
    from densewatch.arrays import Bools

MAX_MESSAGE_BYTES = 4 << 20
MAX_NESTING = 600
MAX_FIELDS = 2048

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
    ADDRESS = 2
    PROTOCOL = 3  # a number or a name
    FLAGS = 4  # a decimal number, letters such as "...AP.SF", or a list of names
    HEX_FLAGS = 5
    HISTORY = 6  # Zeek's letters
    WORD = 7  # read as 1 if it is among the source's words, else 0


class Source(NamedTuple):
    """A field in a producer's record."""

    name: str
    form: Form | None = None  # None: the usual form of the role it fills
    per_second: int = 0  # the unit of a time or duration; 0 is seconds, or for a time whatever its size says
    zero_is_unset: bool = False
    words: tuple[str, ...] = ()


def one_of(name: str, *words: str) -> Source:
    return Source(name, Form.WORD, words=words)


# What a field can mean. The first twelve are the native flow's; the others help to work those out.
ROLES: Mapping[str, Form] = {
    "src_addr": Form.ADDRESS,
    "dst_addr": Form.ADDRESS,
    "time": Form.TIME,
    "duration": Form.NUMBER,
    "bytes": Form.NUMBER,
    "packets": Form.NUMBER,
    "rev_bytes": Form.NUMBER,
    "rev_packets": Form.NUMBER,
    "src_port": Form.NUMBER,
    "dst_port": Form.NUMBER,
    "proto": Form.PROTOCOL,
    "tcp_flags": Form.FLAGS,
    "end": Form.TIME,
    "logged": Form.TIME,  # stands in for a start that is not given
    "sampling_rate": Form.NUMBER,
}


class RoleValues(NamedTuple):
    """What a batch of records says about being flows. Each method gives one truth value for each record."""

    has: Callable[[str], "Bools"]  # the role holds a value
    says: Callable[[str], "Bools"]  # the role holds one of its source's words
    wrapped: bool


@dataclass(frozen=True, eq=False)
class Feed:
    """A producer's records. Each role takes the first of its sources that holds a value."""

    name: str
    roles: Mapping[str, str | Source | tuple[str | Source, ...]]
    marks: tuple[str, ...]  # any of these fields tells this producer from those with similar names
    needs: tuple[str, ...] = ("src_addr", "dst_addr", "bytes", "packets")  # roles that must hold a value
    nullable: tuple[str, ...] = ()  # roles whose field must be there, though it may be empty
    not_flows: Callable[[RoleValues], "Bools"] | None = None
    reports: tuple[str, ...] = ()  # events that hold only numbers, and would otherwise pass for vectors
    report_marks: tuple[str, ...] = ()  # fields that tell such records, where no event type does
    nested: bool = False  # a dot in a name leads into an object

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
