"""Settings of the host stage."""

from ipaddress import ip_network

from pydantic import BaseModel, ConfigDict, Field, field_validator


class HostOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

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

    @field_validator("home_networks")
    @classmethod
    def _are_networks(cls, networks: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(str(ip_network(network, strict=False)) for network in networks)
