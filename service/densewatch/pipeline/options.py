"""The settings that, with its records, decide a partition's state."""

import json
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError

from densewatch.errors import NewerStateError
from densewatch.feeds.options import FeedOptions
from densewatch.hosts.options import HostOptions

ModelName = Literal["denstream", "hddstream", "hsdstream", "hybrid-gmm"]


def _unquoted(value: Any) -> Any:
    """A flag gives "0.1" where the model needs 0.1."""
    with suppress(ValueError, TypeError):
        return json.loads(value)
    return value


Argument = Annotated[bool | int | float | str | None, BeforeValidator(_unquoted)]


class StreamOptions(FeedOptions, HostOptions):
    model: ModelName = Field(default="denstream", description="The clustering model.")
    model_params: dict[str, Argument] = Field(
        default_factory=dict, description="Arguments for the model's class, in place of its own tuning."
    )

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """Settings that this release does not know are passed over, and those not stored take defaults."""
        try:
            return cls.model_validate({name: stored[name] for name in cls.model_fields if name in stored})
        except ValidationError as error:
            fault = error.errors()[0]
            setting = "".join(f"{name}=" for name in fault["loc"][:1]) + repr(fault["input"])
            raise NewerStateError(
                f"the state was stored with {setting}, which this release does not know: upgrade densewatch"
            ) from None
