"""All settings in one flat space: flags, then DENSEWATCH_* variables, then a TOML file."""

import difflib
import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_origin

from pydantic import Field, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from densewatch.api.options import ApiOptions
from densewatch.errors import SettingsError
from densewatch.kafka.options import KafkaOptions
from densewatch.pipeline.options import StreamOptions
from densewatch.setting_files import read_setting_file
from densewatch.state.options import StateOptions


class Settings(BaseSettings, StreamOptions, KafkaOptions, ApiOptions, StateOptions):
    model_config = SettingsConfigDict(
        env_prefix="DENSEWATCH_",
        env_ignore_empty=True,
        enable_decoding=False,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
    )

    topics: dict[str, dict[str, Any]] = Field(
        default_factory=dict, description="Feed, model and detection settings that differ for one topic."
    )

    @field_validator("*", mode="before")
    @classmethod
    def _read_collections(cls, value: Any, info: ValidationInfo) -> Any:
        """Flags and variables spell a list as a,b and a table as JSON or as name=value."""
        annotation = cls.model_fields[info.field_name or ""].annotation
        parts = [value] if isinstance(value, str) else value
        if not isinstance(parts, list | tuple) or not all(isinstance(part, str) for part in parts):
            return value
        if annotation == tuple[str, ...]:
            return [item.strip() for part in parts for item in part.split(",") if item.strip()]
        if get_origin(annotation) is dict:
            return {name: entry for part in parts for name, entry in _table(part).items()}
        return value

    def stream_options(self, topic: str | None = None) -> StreamOptions:
        shared = {name: getattr(self, name) for name in StreamOptions.model_fields}
        try:
            return StreamOptions.model_validate(shared | self.topics.get(topic or "", {}))
        except ValidationError as error:
            raise _explained(error, f"topics.{topic}.") from None

    def destination(self) -> str:
        """The one topic that a sending command writes to."""
        if not self.brokers or len(self.topic) != 1:
            raise SettingsError("say where to send: --brokers HOST:PORT and one --topic NAME")
        return self.topic[0]


def load_settings(flags: Mapping[str, Any], file: Path | None) -> Settings:
    _refuse_misspelt_variables()
    try:
        from_file = tomllib.loads(read_setting_file("the settings file", file)) if file else {}
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{file} is not valid TOML: {error}") from None
    try:
        settings = Settings(**from_file | EnvSettingsSource(Settings)() | dict(flags))
    except ValidationError as error:
        raise _explained(error) from None
    for topic in settings.topics:
        settings.stream_options(topic)
    return settings


def _refuse_misspelt_variables() -> None:
    """Others with our prefix are let be: Kubernetes sets several for a service of that name."""
    prefix, known = "DENSEWATCH_", [name.upper() for name in (*Settings.model_fields, "config", "workers")]
    for name in (variable.removeprefix(prefix) for variable in os.environ if variable.startswith(prefix)):
        for meant in difflib.get_close_matches(name.upper(), known, n=1, cutoff=0.85):
            if meant != name.upper():
                raise SettingsError(f"there is no setting {prefix}{name}: did you mean {prefix}{meant}?")


def _table(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("{"):
        return dict(json.loads(text))
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError("write it as name=value, or as a JSON object")
    return {name.strip(): value.strip()}


def _explained(error: ValidationError, prefix: str = "") -> SettingsError:
    faults = []
    for fault in error.errors():
        # An entry of a list of tables is named by its number, from 1, and its field.
        place = fault["loc"][: 3 if fault["loc"][:1] == ("exceptions",) else 1]
        name = prefix + ".".join(str(n + 1 if isinstance(n, int) else n) for n in place) or "settings"
        unknown = fault["type"] == "extra_forbidden"
        reason = "there is no such setting" if unknown else fault["msg"].removeprefix("Value error, ")
        faults.append(f"{name}: {reason}")
    return SettingsError(f"{'; '.join(dict.fromkeys(faults))}. --help lists the settings")
