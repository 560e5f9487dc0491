"""Settings of the state directory."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field


class StateOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    state_dir: Path = Field(
        default=Path("densewatch-state"), description="Where models, findings and alerts are kept."
    )
