"""The settings that, with its records, decide a partition's state."""

from typing import Literal

from pydantic import Field

from densewatch.detection.options import DetectionOptions
from densewatch.feeds.options import FeedOptions

ModelName = Literal["denstream", "hddstream", "hsdstream", "hybrid-gmm"]


class StreamOptions(FeedOptions, DetectionOptions):
    model: ModelName = Field("denstream", description="The clustering model.")
    model_params: dict[str, bool | int | float | str | None] = Field(
        default_factory=dict, description="Arguments for the model's class, in place of its own tuning."
    )
