"""Behaviour that the settings declare to be expected, such as a scanner every Wednesday night."""

import re
from ipaddress import ip_network
from typing import Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from densewatch.findings import Pattern, Rule

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_HOURS = re.compile(r"([01]?\d|2[0-3])(?::00)? *- *([01]?\d|2[0-4])(?::00)?")
_TCP, _UDP = 6, 17


class DeclaredException(BaseModel):
    """It covers what matches every field that is given."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    rule: Rule | None = None
    host: str | None = None
    peer: str | None = None
    port: int | None = Field(default=None, ge=0, le=65535)
    weekdays: tuple[str, ...] = Field(default=_WEEKDAYS, min_length=1)  # on which `hours` begin
    hours: str = "00:00-24:00"
    timezone: str = "UTC"
    comment: str = ""

    @field_validator("host", "peer")
    @classmethod
    def _is_a_network(cls, text: str | None) -> str | None:
        return None if text is None else str(ip_network(text.strip(), strict=False))

    @field_validator("weekdays", mode="before")
    @classmethod
    def _are_weekdays(cls, days: Any) -> Any:
        names = {spelling: day for day in _WEEKDAYS for spelling in (day, day[:3])}
        try:
            return [
                names[day.strip().lower()] for day in (days.split(",") if isinstance(days, str) else days)
            ]
        except (KeyError, TypeError, AttributeError):
            raise ValueError('expected days of the week, such as ["wed", "sat"]') from None

    @field_validator("hours")
    @classmethod
    def _are_whole_hours(cls, text: str) -> str:
        if not _HOURS.fullmatch(text):
            raise ValueError('expected whole hours, such as "22:00-04:00"')
        return text

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"{name!r} is not an IANA time zone, such as Europe/Prague") from None

    @model_validator(mode="after")
    def _is_narrowed(self) -> Self:
        if {self.rule, self.host, self.peer, self.port} == {None}:
            raise ValueError("it would hide every alert: give a rule, a host, a peer or a port")
        return self

    def patterns(self) -> list[Pattern]:
        start, end = (int(hour.partition(":")[0]) for hour in self.hours.split("-"))
        hours = {
            (24 * _WEEKDAYS.index(day) + start + hour) % 168
            for day in self.weekdays
            for hour in range((end - start) % 24 or 24)
        }
        services = [None] if self.port is None else [proto << 16 | self.port for proto in (_TCP, _UDP)]
        return [
            Pattern(
                rule=self.rule,
                host=self.host,
                peer=self.peer,
                service=service,
                hours=tuple(sorted(hours)) if len(hours) < 168 else (),
                timezone=self.timezone,
            )
            for service in services
        ]
