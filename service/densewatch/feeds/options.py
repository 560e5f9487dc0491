"""Settings that say how to read the input."""

from typing import Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator


class FeedOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    feed: str = Field(
        default="auto",
        description="The input format: auto, native, goflow2, pmacct, zeek, suricata, nfdump, ecs, telegraf, "
        "ipfix, aws-vpc, azure, gcp-vpc, argus, silk, cicflowmeter or vector.",
    )
    field_map: dict[str, str] = Field(
        default={}, description="For any other flow format: the input's name for each native field."
    )
    header: tuple[str, ...] = Field(
        default=(), description="Column names for rows that come without them, such as a custom AWS layout."
    )
    columns: tuple[str, ...] = Field(
        default=(),
        description="A vector's features, by name or by position from 0. By default, every numeric field "
        "that is not a label, an id or a time.",
    )
    time_column: str | None = Field(
        default=None, description="The field that dates a vector. Without it, vectors age by record count."
    )
    time_format: str | None = Field(
        default=None,
        description="For times with more than one meaning: day-first, month-first, year-first, a strptime "
        "pattern, spreadsheet for day numbers, or epoch to confirm that small numbers are seconds.",
        pattern=r"^((day|month|year)-first|spreadsheet|epoch)$|%",
    )
    timezone: str = Field(default="UTC", description="The IANA zone of times written without an offset.")
    decimal: Literal["auto", "point", "comma"] = Field(
        default="auto", description="The decimal mark of a table. The other mark then groups thousands."
    )
    sampling: str = Field(
        default="auto",
        pattern=r"^(auto|off|reported|[1-9][0-9]{0,8})$",
        coerce_numbers_to_str=True,
        description="auto judges volumes by each record's sampling rate, and off ignores it. A number is the "
        "rate of records that report none. With a number or reported, decode multiplies the counters too.",
    )

    @field_validator("feed")
    @classmethod
    def _is_a_feed(cls, name: str) -> str:
        from densewatch.feeds.catalogue import feeds_named  # `--help` should not wait for NumPy

        feeds_named(name.lower())
        return name.lower()

    @field_validator("field_map")
    @classmethod
    def _maps_native_fields(cls, field_map: dict[str, str]) -> dict[str, str]:
        from densewatch.feeds.producers.native import mapped_feed

        mapped_feed(field_map)
        return field_map

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"{name!r} is not an IANA time zone, such as Europe/Prague") from None
        return name

    @model_validator(mode="after")
    def _describes_one_kind(self) -> Self:
        if self.field_map and self.feed not in ("auto", "native"):
            raise ValueError("field_map describes a feed of its own: leave feed at auto")
        if self.columns and (self.field_map or self.feed not in ("auto", "vector")):
            raise ValueError("columns chooses the features of vectors, and does not apply to flows")
        return self
