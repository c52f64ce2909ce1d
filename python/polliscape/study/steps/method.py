"""The settings of the distribution models."""

from __future__ import annotations

from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from polliscape.study.settings import File, Positive, Table, require
from polliscape.study.step import check
from polliscape.study.steps.records import Records

if TYPE_CHECKING:
    from polliscape.sdm.method import Method

Fraction = Annotated[float, Field(gt=0, lt=1)]


class Sdm(Table):
    """`[sdm]`: how the distributions are modelled; see docs/distribution-models.md."""

    preset: Literal["default", "paper"] = "default"
    engine: str | None = None
    engine_settings: dict[str, Any] = {}
    features: Annotated[str, Field(pattern="^(auto|[lqpht]+)$")] | None = None
    beta_multiplier: Positive = 1.0
    tune: Literal["aicc", "cv"] | None = None
    prevalence: Literal["default", "commonness"] = "default"
    background: Literal["target-group", "random", "bias-grid", "auto"] = "target-group"
    bias_grid: File | None = None
    background_cells: Annotated[int, Field(ge=50, le=200_000)] = 5000
    effort: Literal["auto", "visits", "records"] = "auto"
    standard_effort: Positive | None = None
    thin_km: Positive | None = None
    distance_weights: bool = False
    min_cells: Annotated[int, Field(ge=5)] = 12
    threshold: Fraction | Literal["10th-percentile"] | None = None
    folds: Annotated[int, Field(ge=2, le=50)] = 10
    folds_agreeing: Annotated[int, Field(ge=1)] | None = None
    spatial_folds: Annotated[int, Field(ge=0, le=50)] = 5
    block_km: Positive | None = None
    limit_range: bool = True
    replicates: Annotated[int, Field(ge=0, le=199)] = 19
    dispersal: Literal["free", "none"] = "free"
    null_sets: Annotated[int, Field(ge=0, le=1000)] = 10
    importance: bool = True
    calibrate: bool = False
    independent: Records | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        require((self.folds_agreeing or 0) <= self.folds, "folds_agreeing is more than folds")
        require(
            (self.background == "bias-grid") == bool(self.bias_grid),
            "bias_grid and background = 'bias-grid' go together",
        )
        require(
            1 not in (self.spatial_folds, self.null_sets),
            "spatial_folds and null_sets must be 0, or 2 or more",
        )
        require(not 0 < self.replicates < 9, "replicates must be 0, or 9 or more")
        require(self.null_sets or self.background != "auto", "background = 'auto' needs null_sets")
        require(not self.tune or self.engine_name == "maxent", "tune goes with engine = 'maxent'")
        if self.preset == "paper":
            require(self.engine != "community", "preset = 'paper' models one species at a time")
            require(
                not (self.threshold or self.standard_effort or self.effort != "auto"),
                "preset = 'paper' has its own threshold, and takes no effort or standard_effort",
            )
        return self

    @property
    def engine_name(self) -> str:
        """The engine named; or else Maxent, if other keys are about it; or else the community."""
        is_maxent = self.preset == "paper" or self.tune or self.engine_settings
        return self.engine or ("maxent" if is_maxent else "community")


class Tables(Table):
    """What this file adds to the study file."""

    sdm: Sdm = Field(default_factory=Sdm)


@check(when=lambda study: study.records)
def method(sdm: Sdm, seed: int) -> Method:
    """The settings that the models depend on. The other keys of `[sdm]` then refit nothing."""
    from polliscape.sdm.method import Method

    settings = sdm.model_dump(include={field.name for field in fields(Method)})
    settings["engine"] = sdm.engine_name
    chosen = Method(**settings)
    chosen.community(seed)  # an engine that cannot be made is refused now
    return chosen
