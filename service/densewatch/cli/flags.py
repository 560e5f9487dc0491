"""Turns options models into command-line flags, so that each setting is declared once."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer
from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo

_CONFIG = Annotated[
    Path | None, typer.Option(envvar="DENSEWATCH_CONFIG", metavar="FILE", help="A TOML file of settings.")
]


def with_settings(
    *models: type[BaseModel], without: tuple[str, ...] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command a flag for each field, and pass it the loaded `Settings` as its first argument."""
    fields = {
        name: field
        for model in models
        for name, field in model.model_fields.items()
        # Other users of the machine can read a command line, so secrets are not flags.
        if field.annotation != SecretStr | None and name not in without
    }

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(config: Path | None, **arguments: Any) -> None:
            from densewatch.config import load_settings

            given = {name: value for name in fields if (value := arguments.pop(name)) not in (None, [], ())}
            command(load_settings(given, config), **arguments)

        flags = {name: _flag(name, field) for name, field in fields.items()} | {"config": _CONFIG}
        parameters = list(inspect.signature(command).parameters.values())[1:] + [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in flags.items()
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _flag(name: str, field: FieldInfo) -> Any:
    """Values stay text, for the settings to validate with one style of message."""
    flag, origin = "--" + name.replace("_", "-"), get_origin(field.annotation)
    default = field.get_default(call_default_factory=True)
    note = "" if default in (None, "", (), [], {}) else f"  [default: {default}]"
    described = (field.description or "") + note
    if field.annotation is bool:
        return Annotated[bool | None, typer.Option(f"{flag}/--no-{flag[2:]}", help=described)]
    choices = [choice for choice in get_args(field.annotation) if isinstance(choice, str)]
    metavar = "NAME=VALUE" if origin is dict else "|".join(choices) or "VALUE"
    option = typer.Option(flag, metavar=metavar, help=described)
    return (
        Annotated[list[str] | None, option]
        if origin in (dict, list, tuple)
        else Annotated[str | None, option]
    )
