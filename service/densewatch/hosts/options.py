"""Settings of the host stage."""

import json
from ipaddress import ip_network
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from densewatch.findings import Pattern
from densewatch.hosts.exceptions import DeclaredException
from densewatch.scoring.options import DetectionOptions


class InventoryOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    inventory: Path | None = Field(
        default=None, description="CSV file with the columns address (or a network), name and zone."
    )


class HostOptions(DetectionOptions):
    home_networks: tuple[str, ...] = Field(
        default=(),
        description="The networks being watched, as CIDR,CIDR. By default the private ranges, and any "
        "prefix that the traffic shows to be home.",
    )
    sensitivity: float = Field(
        default=1.0, ge=0.01, le=100, description="Higher gives more alerts on flows, and lower gives fewer."
    )
    host_shards: int = Field(
        default=1, ge=1, le=64, description="Parts into which a topic's hosts are split, to spread the work."
    )
    exceptions: tuple[DeclaredException, ...] = Field(
        default=(),
        max_length=1000,
        description="Expected behaviour that raises no alert: see the alerts page.",
    )

    def excepted(self) -> list[Pattern]:
        return [pattern for exception in self.exceptions for pattern in exception.patterns()]

    @field_validator("exceptions", mode="before")
    @classmethod
    def _read_json(cls, value: Any) -> Any:
        """A variable holds a JSON array, and each flag a JSON object."""
        items = json.loads(value) if isinstance(value, str) else value
        if not isinstance(items, list | tuple):
            raise ValueError("expected a list: in TOML, begin each with [[exceptions]]")
        return [json.loads(item) if isinstance(item, str) else item for item in items]

    @field_validator("home_networks")
    @classmethod
    def _are_networks(cls, networks: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(str(ip_network(network, strict=False)) for network in networks)
