"""The study file's tables and keys. docs/study-file.md describes each."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pyproj
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    model_validator,
)

from polliscape.errors import InputError, MissingDataError
from polliscape.study.inputs import InputFile


def _study_folder(info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path())


def _locate_folder(value: object, info: ValidationInfo) -> str:
    if not isinstance(value, str | Path):
        raise ValueError("expected a folder's path, in quotes")
    return str((_study_folder(info) / Path(value).expanduser()).absolute())


def _locate(value: object, info: ValidationInfo) -> InputFile:
    if not isinstance(value, str | Path):
        raise ValueError("expected a file's path, in quotes")
    try:
        return InputFile.locate(str(value), _study_folder(info))
    except MissingDataError as error:
        raise InputError(str(error)) from error


def _known_crs(name: str) -> str:
    try:
        pyproj.CRS(name)
    except pyproj.exceptions.CRSError:
        raise ValueError(
            f"'{name}' is not a coordinate system; write one like 'EPSG:27700'"
        ) from None
    return name


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


File = Annotated[InputFile, PlainValidator(_locate), PlainSerializer(lambda file: file.given)]
Files = Annotated[list[File], BeforeValidator(_listed)]
Crs = Annotated[str, AfterValidator(_known_crs)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Band = str | int
Preset = Literal["default", "paper"]


class Table(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True
    )


def require(holds: object, message: str) -> None:
    if not holds:
        raise ValueError(message)


class GridSettings(Table):
    crs: Crs | None = None
    cell_size_m: Positive | None = None
    bounds: Annotated[list[float], Field(min_length=4, max_length=4)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(
            not self.crs or pyproj.CRS(self.crs).is_projected,
            "crs must be projected; leave it out and we choose one",
        )
        if self.bounds:
            west, south, east, north = self.bounds
            require(west < east and south < north, "bounds must be [west, south, east, north]")
            require(self.crs, "bounds need the crs that they are in")
        return self


class Records(Table):
    file: File
    columns: dict[str, str] = {}
    crs: Crs | None = None
    first_year: int | None = None
    last_year: int | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        require((self.first_year or 0) <= (self.last_year or 9999), "first_year is after last_year")
        return self


class Predictor(Table):
    file: File
    kind: Literal["measure", "amount", "class", "aspect", "class-percent"] = "measure"
    bands: list[Band] = []
    names: list[Name] = []
    classes: dict[str, list[int]] = {}
    thin: bool = False
    future: File | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(
            not self.classes or self.kind == "class-percent",
            "classes go with kind = 'class-percent'",
        )
        require(not (self.thin and self.kind == "class"), "classes cannot be thinned")
        return self


class MonthlyFiles(Table):
    tmin: Files
    tmax: Files
    rain: Files


class Climate(MonthlyFiles):
    variables: list[Annotated[int, Field(ge=1, le=19)]] = list(range(1, 20))
    thin: bool = True
    future: MonthlyFiles | None = None


class Species(Table):
    name: Name
    foraging_distance_m: Positive | None = None
    prevalence: Annotated[float, Field(gt=0, lt=1)] | None = None
    source: File | None = None


class Sdm(Table):
    engine: str = "maxent"
    engine_settings: dict[str, Any] = {}
    features: Annotated[str, Field(pattern="^(auto|[lqpht]+)$")] = "h"
    beta_multiplier: Positive = 1.0
    tune: Literal["aicc", "cv"] | None = None
    prevalence: Literal["default", "commonness"] = "default"
    background: Literal["target-group", "random", "bias-grid", "auto"] = "target-group"
    bias_grid: File | None = None
    background_cells: Annotated[int, Field(ge=50, le=200_000)] = 5000
    distance_weights: bool = False
    min_cells: Annotated[int, Field(ge=5)] = 12
    folds: Annotated[int, Field(ge=2, le=50)] = 10
    folds_agreeing: Annotated[int, Field(ge=1)] | None = None
    spatial_folds: Annotated[int, Field(ge=0, le=50)] = 5
    null_sets: Annotated[int, Field(ge=0, le=1000)] = 10
    importance: bool = True
    calibrate: bool = False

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
        require(self.null_sets or self.background != "auto", "background = 'auto' needs null_sets")
        require(not self.tune or self.engine == "maxent", "tune goes with engine = 'maxent'")
        return self


class CropRaster(Table):
    name: Name
    file: File | None = None
    band: Band | None = None
    unit: Literal["presence", "fraction", "percent", "hectares"] = "presence"


class Crop(CropRaster):
    pollinators: list[Name] = []


class Service(Table):
    cutoff: Annotated[float, Field(gt=0, le=20)] = 5.0
    low_service: Share = 0.1


class HoneyBees(Table):
    apiaries: File | None = None
    crs: Crs | None = None
    foraging_distance_m: Positive = 1500.0
    foragers: File | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(bool(self.apiaries) != bool(self.foragers), "give either apiaries or foragers")
        return self


class LonsdorfCrop(CropRaster):
    file: File
    season: str
    half_sat: Share
    p_dep: Share
    p_managed: Share = 0.0


class Lonsdorf(Table):
    landcover: Annotated[Files, Field(min_length=1)]
    biophysical: File
    guilds: File
    farms: File | None = None
    crops: list[LonsdorfCrop] = []
    sources: dict[str, File] = {}
    modelled_sources: dict[str, Name] = {}
    scenario: Files = []
    changes: File | None = None
    sites: File | None = None
    sites_crs: Crs | None = None
    credit: bool = False
    priority: str | int | None = None
    suffix: str = ""
    parameters: File | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_parameter_file(cls, table: Any, info: ValidationInfo) -> Any:
        if not isinstance(table, dict) or "parameters" not in table:
            return table
        from polliscape.service.lonsdorf.job import read_datastack

        return read_datastack(_locate(table["parameters"], info).path) | table


class SiteSettings(Table):
    dataset: Literal["croppol"] | None = None
    file: File | None = None
    cover: Files = []
    classes: File | None = None
    columns: dict[str, str] = {}
    crs: Crs | None = None
    covariates: list[str] = []
    categories: list[str] = []
    bee_groups: list[str] = []
    pixel_size_m: Positive | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.dataset or self.cover, "give file and cover, or a dataset")
        require(
            not self.dataset or self.model_fields_set == {"dataset"}, "a dataset takes no other key"
        )
        return self


class Visitation(Table):
    model: File | None = None
    preset: Preset = "default"
    epochs: Annotated[int, Field(ge=1)] | None = None
    split: Literal["localities", "published"] = "localities"
    locality_m: Positive = 10_000.0
    folds: Annotated[int, Field(ge=2, le=100)] = 10
    shuffles: Annotated[int, Field(ge=1, le=100)] = 1
    predict: bool = False
    map: bool = False


class Importance(Table):
    explain: bool = True
    max_sites: Annotated[int, Field(ge=5, le=2500)] = 170
    table: File | None = None
    glmm: bool = True
    preset: Preset = "default"
    r_scripts: Annotated[str, BeforeValidator(_locate_folder)] | None = None


class Study(Table):
    version: Literal[1] = 1
    title: Name = "Pollination study"
    seed: Annotated[int, Field(ge=0, lt=2**30)] = 0
    simulated: bool = False
    grid: GridSettings | None = None
    records: Records | None = None
    predictors: list[Predictor] = []
    climate: Climate | None = None
    species: Annotated[list[Species], Field(max_length=1000)] = []
    sdm: Sdm = Field(default_factory=Sdm)
    crops: list[Crop] = []
    service: Service = Field(default_factory=Service)
    honey_bees: HoneyBees | None = None
    lonsdorf: Lonsdorf | None = None
    sites: SiteSettings | None = None
    visitation: Visitation = Field(default_factory=Visitation)
    importance: Importance = Field(default_factory=Importance)
