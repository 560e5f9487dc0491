"""Settings of the API sidecar."""

import re
from pathlib import Path

from pydantic import ConfigDict, Field, SecretStr, field_validator

from densewatch.hosts.options import InventoryOptions


class ApiOptions(InventoryOptions):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    host: str = Field(
        default="127.0.0.1", description="Address the API listens on. Any but loopback needs a token."
    )
    port: int = Field(
        default=8080, ge=0, le=65535, description="Port the API listens on; 0 picks a free one."
    )
    public_url: str | None = Field(
        default=None,
        description="The API's address as its users see it, for links in notifications and behind a proxy.",
    )
    read_token: SecretStr | None = Field(default=None, description="Bearer token that may query and score.")
    read_token_file: Path | None = Field(default=None, description="File that holds the read token.")
    write_token: SecretStr | None = Field(
        default=None, description="Bearer token that may also review alerts and change silences."
    )
    write_token_file: Path | None = Field(default=None, description="File that holds the write token.")
    alertmanager: tuple[str, ...] = Field(
        default=(), repr=False, description="URL of every Alertmanager instance, separated by commas."
    )
    alertmanager_file: Path | None = Field(
        default=None, description="File of Alertmanager URLs, one a line, for URLs that hold a password."
    )
    alerts_topic: str | None = Field(
        default=None,
        pattern=r"^[A-Za-z0-9._-]{1,249}$",
        description="Kafka topic that receives each alert and each change to it, as ECS JSON.",
    )
    alert_retention_days: float = Field(
        default=30.0, gt=0, allow_inf_nan=False, description="Days an alert is kept after it last grew."
    )
    max_alerts: int = Field(default=1_000_000, ge=1, description="Most alerts kept; the oldest go first.")
    named_series: int = Field(
        default=20,
        ge=0,
        le=100,
        description="How many open alerts, and clusters and roles of a topic, /metrics names; 0 for none.",
    )
    max_body_bytes: int = Field(default=16 * 2**20, ge=1, description="Largest body of a scoring request.")
    max_requests_per_second: int = Field(
        default=1000, ge=1, description="Sustained request rate allowed to each client address."
    )
    max_clustering_requests: int = Field(
        default=32, ge=1, description="Most clustering and scoring requests running or waiting at once."
    )

    @field_validator("public_url")
    @classmethod
    def _is_a_url(cls, url: str | None) -> str | None:
        if url is not None and not re.fullmatch(r"https?://[^/\s]+(/\S*)?", url):
            raise ValueError("expected a URL such as https://watch.example")
        return url
