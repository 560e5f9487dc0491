"""Settings of the detector."""

from pydantic import BaseModel, ConfigDict, Field

_DAY = 86_400.0


class DetectionOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    fdr: float = Field(
        default=0.05, gt=0, le=0.5, description="The share of outliers that may be false discoveries."
    )
    warm_up_flows: int = Field(
        default=1_000, ge=100, description="Records that a partition with times learns before it judges any."
    )
    warm_up_seconds: float = Field(
        default=600.0, ge=0, allow_inf_nan=False, description="Stream time that warm-up also needs."
    )
    warm_up_records: int = Field(
        default=5_000, ge=100, description="The length of warm-up where records have no times."
    )
    probation_seconds: float = Field(
        default=3 * _DAY, gt=0, description="How long unusual traffic must recur before it counts as normal."
    )
    probation_records: int = Field(
        default=1_000_000, gt=0, description="The length of probation where records have no times."
    )
    baseline_half_life_seconds: float = Field(
        default=7 * _DAY, gt=0, description="Stream time in which the baseline forgets half of what it knows."
    )
    baseline_half_life_records: int = Field(
        default=50_000, gt=0, description="The baseline's half-life where records have no times."
    )
