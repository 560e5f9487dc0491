"""densewatch's own flow format, and any other that a field map relates to it."""

from collections.abc import Mapping

from densewatch.feeds.schema import ROLES, Feed, Form, Source, one_of, usual_form

_FIELDS = {role: role for role in ROLES if role not in ("end", "logged")}
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_NEEDS = ("src_addr", "dst_addr", "bytes")

NATIVE = Feed(
    "native",
    {**_FIELDS, "one_address": one_of("one_address", "true")},  # excuses an aggregate's null address
    marks=("time",),
    needs=_NEEDS,
    nullable=("time", "proto", "packets"),
)
MAPPED = "field-map"


def mapped_feed(field_map: Mapping[str, str]) -> Feed:
    """Entries are `role: field`, `role: field:unit` or `tcp_flags: field:hex`. Others keep native names."""
    sources = {role: _source(role, entry) for role, entry in field_map.items()}
    marks = tuple(source.name for source in sources.values())
    return Feed(MAPPED, {**_FIELDS, **sources}, marks, needs=_NEEDS, nested=True)


def _source(role: str, entry: str) -> Source:
    if role not in ROLES:
        raise ValueError(f"{role!r} is not a flow field: the keys of field_map are {', '.join(ROLES)}")
    if any(character in '"\\' or character < " " for character in entry):
        raise ValueError(f"the field name {entry!r} may not hold quotes, backslashes or control characters")
    name, _, suffix = entry.rpartition(":")
    if suffix == "hex" and role == "tcp_flags":
        return Source(name, Form.HEX_FLAGS)
    if suffix in _PER_SECOND and name and (role == "duration" or usual_form(role) == Form.TIME):
        return Source(name, per_second=_PER_SECOND[suffix])
    return Source(entry)
