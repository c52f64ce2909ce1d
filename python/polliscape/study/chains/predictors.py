"""From a study's predictor tables to an aligned, thinned stack."""

import re
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyproj

from polliscape.errors import Faults, InputError
from polliscape.io.cover import to_percent
from polliscape.io.grid import Grid
from polliscape.io.layers import Layer
from polliscape.io.rasters import Quantity, open_raster
from polliscape.io.tiles import Destination
from polliscape.sdm.predictors import jolliffe_selection
from polliscape.sdm.samples import random_cells
from polliscape.sdm.stack import (
    Aspect,
    Bands,
    Bioclim,
    ClassPercentages,
    PredictorSource,
    Stack,
    align_predictors,
)
from polliscape.study import settings
from polliscape.study.inputs import InputFile
from polliscape.study.report.maps import map_panels
from polliscape.study.report.section import Picture, Rows, Section
from polliscape.study.study_file import input_files

MAX_CELLS = 100_000_000
_SELECTION_CELLS = 20_000
_MAX_CLASSES = 60


@dataclass(frozen=True)
class Plan:
    grid: Grid
    current: list[PredictorSource]
    future: list[PredictorSource] | None
    categorical: list[str]
    thinned: list[str]
    checksums: list[str]  # so that a changed file changes the step's key


def plan_predictors(study: settings.Study) -> Plan:
    faults, current, future = Faults(), [], []
    categorical: list[str] = []
    thinned: list[str] = []
    for at, entry in enumerate(study.predictors, start=1):
        with faults.noted(f"predictors[{at}]: "):
            current.append(source := _source(entry, entry.file))
            future.append(_future_source(entry, source) if entry.future else source)
            categorical += source.names * (entry.kind == "class")
            thinned += source.names * entry.thin
    if climate := study.climate:
        with faults.noted("climate: "):
            current.append(source := _bioclim(climate, climate.variables))
            future.append(_bioclim(climate.future, climate.variables) if climate.future else source)
            thinned += source.names * climate.thin
    faults.raise_any()

    files = list(input_files([study.predictors, study.climate]))
    grid = _study_grid(study.grid or settings.GridSettings(), Layer(files[0].path).grid)
    for file in files:
        with faults.noted(), open_raster(file.path) as raster:
            raster.require_overlap(grid)
    faults.raise_any()
    return Plan(
        grid,
        current,
        future if future != current else None,
        categorical,
        thinned,
        [file.sha256 for file in files],
    )


def prepare_predictors(
    to: Destination, plan: Plan, seed: int
) -> tuple[Stack, Stack | None, Section]:
    """The stacks now and in the future, and what the report says of them."""
    stack = align_predictors(plan.current, plan.grid, to, categorical=plan.categorical)
    section = Section("Predictors")
    height_m, width_m = plan.grid.cell_size_m
    cells = (
        f"{plan.grid.height:,} x {plan.grid.width:,} cells of {np.sqrt(height_m * width_m):,.0f} m"
    )
    section.add(f"All layers were aligned to {cells} in {plan.grid.crs.name}.")
    sample_cells = random_cells(stack, _SELECTION_CELLS, seed)
    if plan.thinned:
        selection = jolliffe_selection(stack.at_cells(sample_cells)[plan.thinned])
        stack = stack.only(set(stack.names) - set(selection.predictor[~selection.kept]))
        to.save_table(selection, "predictor_selection")
        section.add(
            Rows(
                selection,
                f"Jolliffe's selection kept {selection.kept.sum()} of {len(selection)} predictors.",
                folded=True,
            )
        )
        section.methods.append(
            "Correlated predictors were thinned by Jolliffe's principal-component method."
        )
    panels = {name: Layer.find(stack.path, name) for name in stack.names}
    section.add(
        Picture(
            map_panels(to, "predictors", panels, None),
            "The predictors" + " (the first 12)" * (len(panels) > 12) + ".",
        )
    )
    if plan.future is None:
        return stack, None, section
    future = align_predictors(
        plan.future, plan.grid, to, name="future_predictors", categorical=plan.categorical
    ).only(stack.names)
    _require_same_units(stack, future, sample_cells)
    return stack, future, section


def _require_same_units(current: Stack, future: Stack, cells: np.ndarray) -> None:
    now, later = (stack.at_cells(cells).select_dtypes("number") for stack in (current, future))
    for name, ratio in (later.std() / now.std()).items():
        is_kelvin = 250 < abs(later[name].mean() - now[name].mean()) < 300 and now[name].std() < 20
        if np.isfinite(ratio) and (is_kelvin or not 0.2 < ratio < 5):
            raise InputError(
                f"{name} runs from {now[name].min():.4g} to {now[name].max():.4g} now, but from "
                f"{later[name].min():.4g} to {later[name].max():.4g} in the future layer. Are the "
                "units the same? Temperatures often come in tenths of a degree."
            )


def _study_grid(wanted: settings.GridSettings, first: Grid) -> Grid:
    grid = first.with_square_cells(wanted.cell_size_m)
    if wanted.crs:
        crs = pyproj.CRS(wanted.crs)
        west, south, east, north = wanted.bounds or first.bounds_in(crs)
        grid = Grid.covering((west, south, east, north), crs, min(grid.cell_size_m))
    if grid.height * grid.width > MAX_CELLS:
        raise InputError(
            f"grid: {grid.height:,} x {grid.width:,} cells is past the limit of {MAX_CELLS:,}. "
            "Give a larger cell_size_m or smaller bounds."
        )
    return grid


def _source(entry: settings.Predictor, file: InputFile) -> PredictorSource:
    quantity: Quantity = (
        "class" if entry.kind == "class" else "amount" if entry.kind == "amount" else "measure"
    )
    if entry.kind in ("aspect", "class-percent"):
        layer = Layer.find(file.path, entry.bands[0] if entry.bands else None)
        if entry.kind == "aspect":
            return Aspect(layer)
        return ClassPercentages(layer, entry.classes or _classes_in(layer))
    layers = Layer.named(file.path, entry.bands, quantity)
    if entry.names and len(entry.names) != len(layers):
        raise InputError(
            f"expected {len(layers)} names, one for each band, found {len(entry.names)}."
        )
    return Bands(
        tuple(entry.names or layers), tuple(map(_without_copernicus_flags, layers.values()))
    )


def _without_copernicus_flags(layer: Layer) -> Layer:
    return (
        replace(layer, recode=partial(to_percent, layer.path, 1))
        if "coverfraction" in layer.path.name.lower()
        else layer
    )


def _future_source(entry: settings.Predictor, current: PredictorSource) -> PredictorSource:
    """The same bands of another file: by name where the current file names them."""
    file = entry.future or entry.file
    if isinstance(current, ClassPercentages):
        entry = entry.model_copy(update={"classes": current.classes})
    elif isinstance(current, Bands):
        with open_raster(entry.file.path) as raster:
            by_name = len(current.names) > 1 and raster.has_band_names
        bands = entry.bands or (list(Layer.named(entry.file.path)) if by_name else [])
        entry = entry.model_copy(update={"names": list(current.names), "bands": bands})
    return _source(entry, file)


def _classes_in(layer: Layer) -> dict[str, list[int]]:
    codes: set[float] = set()
    grid = layer.grid
    for tile in grid.tiles(2048):
        values = np.unique(layer.read(grid, tile))
        codes.update(values[~np.isnan(values)])
        if len(codes) > _MAX_CLASSES:
            raise InputError(
                f"{layer.path} has more than {_MAX_CLASSES} classes. Group them with `classes`."
            )
    return {f"{layer.path.stem}_{code:.0f}_percent": [int(code)] for code in sorted(codes)}


def _bioclim(files: settings.MonthlyFiles, variables: list[int]) -> Bioclim:
    months = []
    for name in ("tmin", "tmax", "rain"):
        given = getattr(files, name)
        numbers = [int((re.findall(r"\d+", file.path.stem) or [0])[-1]) for file in given]
        if sorted(numbers) == list(range(1, 13)):  # by name, month 10 comes before month 2
            given = [given[numbers.index(month)] for month in range(1, 13)]
        months.append(tuple(layer for file in given for layer in Layer.named(file.path).values()))
        if len(months[-1]) != 12:
            raise InputError(f"expected 12 monthly layers of {name}, found {len(months[-1])}.")
    tmin, tmax, rain = months
    for layer in (tmin[0], tmin[6], tmax[0], tmax[6]):
        values = layer.preview(300)
        if np.nanmax(np.abs(values), initial=0) > 70:
            raise InputError(
                f"{layer.path}: expected degrees Celsius, found {np.nanmin(values):g} to "
                f"{np.nanmax(values):g}. Is it in tenths of a degree, or in kelvin?"
            )
    return Bioclim(tmin, tmax, rain, tuple(f"bio{number}" for number in variables))
