"""Settings of everything that talks to Kafka."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator

_TOPIC_NAME = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")


def _checked_topic(name: str) -> str:
    if not _TOPIC_NAME.fullmatch(name):
        raise ValueError(
            f"{name!r} is not a Kafka topic name: use up to 249 letters, digits, '.', '_' or '-'"
        )
    return name


class KafkaOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    brokers: str | None = Field(default=None, description="Kafka brokers, as host:port separated by commas.")
    topic: tuple[str, ...] = Field(
        default=(), description="Topic to read. Repeat it, or use commas, for several."
    )
    group: str = Field(
        default="densewatch",
        min_length=1,
        description="Consumer group. Its workers share partitions and state.",
    )
    checkpoint_interval: float = Field(
        default=10.0,
        gt=0,
        allow_inf_nan=False,
        description="Seconds between a busy partition's checkpoints to Kafka.",
    )
    dead_letter_topic: str | None = Field(
        default=None, description="Topic that receives every rejected record."
    )
    broker_timeout: float = Field(
        default=10.0,
        gt=0,
        le=3600,
        description="Seconds to wait for Kafka at start and at exit before giving up.",
    )
    tls: bool = Field(
        default=False, description="Connect to Kafka with TLS. Implied by a CA or certificate file."
    )
    tls_ca_file: Path | None = Field(
        default=None, description="PEM file of authorities; default: the system's."
    )
    tls_cert_file: Path | None = Field(default=None, description="PEM client certificate, for mutual TLS.")
    tls_key_file: Path | None = Field(default=None, description="PEM key of the client certificate.")
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = Field(
        default="PLAIN", description="How to log in to Kafka. A token file or command implies OAUTHBEARER."
    )
    sasl_username: str | None = Field(default=None, description="User name for Kafka.")
    sasl_password: SecretStr | None = Field(default=None, description="Password for Kafka. Prefer the file.")
    sasl_password_file: Path | None = Field(
        default=None, description="File that holds the password for Kafka."
    )
    sasl_token_file: Path | None = Field(
        default=None, description="File that holds a bearer token for Kafka. It is read again each minute."
    )
    sasl_token_command: str | None = Field(
        default=None,
        repr=False,
        description="Command that prints a bearer token for Kafka. It runs each minute.",
    )
    kafka_setting: dict[str, str | int | float | bool] = Field(
        default={}, repr=False, description="Any librdkafka setting, as name=value. May be repeated."
    )
    kafka_settings_file: Path | None = Field(
        default=None,
        description="File of librdkafka settings, one name=value a line; the place for secret ones.",
    )

    @field_validator("topic")
    @classmethod
    def _check_topics(cls, topics: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(_checked_topic, topics)))

    @field_validator("dead_letter_topic")
    @classmethod
    def _check_topic(cls, topic: str | None) -> str | None:
        return _checked_topic(topic) if topic else None
