"""Predictors of every kind, aligned to one grid as the bands of one GeoTIFF."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
from rasterio.windows import Window

from polliscape.errors import InputError
from polliscape.io.grid import Grid, within
from polliscape.io.layers import Layer, read_layers
from polliscape.io.rasters import open_raster
from polliscape.io.tiles import Destination, map_tiles
from polliscape.sdm.predictors import BIOCLIM_NAMES, aspect, bioclim

MAX_PREDICTORS = 200


class PredictorSource(Protocol):
    @property
    def names(self) -> tuple[str, ...]: ...

    def read(self, grid: Grid, window: Window) -> np.ndarray:
        """The predictors as (name, row, column)."""


@dataclass(frozen=True)
class Bands:
    """Layers used as they are."""

    names: tuple[str, ...]
    layers: tuple[Layer, ...]

    def read(self, grid: Grid, window: Window) -> np.ndarray:
        return read_layers(self.layers, grid, window)


@dataclass(frozen=True)
class Aspect:
    elevation: Layer
    names: tuple[str, ...] = ("aspect_sin", "aspect_cos")

    def read(self, grid: Grid, window: Window) -> np.ndarray:
        region = grid.grown(window, (1, 1))
        facing = aspect(self.elevation.read(grid, region), grid.cell_size_m)
        return facing[:, *within(window, region)]


@dataclass(frozen=True)
class ClassPercentages:
    """The percent of each cell that a finer map gives to each group of classes."""

    landcover: Layer
    classes: Mapping[str, Sequence[int]]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.classes)

    def read(self, grid: Grid, window: Window) -> np.ndarray:
        layers = (
            replace(self.landcover, quantity="measure", recode=partial(_percent_in, codes))
            for codes in self.classes.values()
        )
        return read_layers(list(layers), grid, window)


@dataclass(frozen=True)
class Bioclim:
    """Bioclim variables from twelve monthly layers each of tmin, tmax and rain."""

    tmin: tuple[Layer, ...]
    tmax: tuple[Layer, ...]
    rain: tuple[Layer, ...]
    names: tuple[str, ...] = BIOCLIM_NAMES

    def read(self, grid: Grid, window: Window) -> np.ndarray:
        tmin, tmax, rain = (
            read_layers(months, grid, window).astype(float)
            for months in (self.tmin, self.tmax, self.rain)
        )
        if (tmin > tmax + 0.5).any():
            raise InputError(f"{self.tmin[0].path}: tmin is above tmax. Are the two exchanged?")
        return bioclim(tmin, tmax, rain)[[BIOCLIM_NAMES.index(name) for name in self.names]]


@dataclass(frozen=True)
class Stack:
    """Aligned predictors. A cell has all of them, or none."""

    path: Path
    grid: Grid
    names: tuple[str, ...]
    categorical: frozenset[str] = field(default_factory=frozenset)

    @property
    def land(self) -> Layer:
        """A layer that has data just where the predictors do."""
        return Layer(self.path)

    def only(self, names: Collection[str]) -> "Stack":
        return replace(self, names=tuple(name for name in self.names if name in names))

    def at_cells(self, cells: np.ndarray) -> pd.DataFrame:
        with open_raster(self.path) as raster:
            bands = np.array([raster.band(name) for name in self.names])
            return self._frame(raster.read_cells(cells)[:, bands - 1])

    def in_window(self, window: Window) -> tuple[np.ndarray, pd.DataFrame]:
        """Which cells of the window have data, and the predictors at those."""
        with open_raster(self.path) as raster:
            values = raster.read([raster.band(name) for name in self.names], window)
        known = ~np.isnan(values[0])
        return known, self._frame(where_known(values, known))

    def _frame(self, values: np.ndarray) -> pd.DataFrame:
        frame = pd.DataFrame(values, columns=self.names, copy=False)
        return frame.astype(dict.fromkeys(self.categorical & set(self.names), "category"))


def where_known(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(band, row, column) as (cell, band), with each band's values still next to each other."""
    flat = values.reshape(len(values), -1)
    return (flat if known.all() else flat.compress(known.ravel(), axis=1)).T


def align_predictors(
    sources: Sequence[PredictorSource],
    grid: Grid,
    to: Destination,
    *,
    name: str = "predictors",
    categorical: Sequence[str] = (),
) -> Stack:
    """Write `<name>.tif`, with a band for each predictor."""
    names = [each for source in sources for each in source.names]
    if repeated := sorted({each for each in names if names.count(each) > 1}):
        raise InputError(f"Two predictors are called {', '.join(repeated)}. Give one another name.")
    if len(names) > MAX_PREDICTORS:
        raise InputError(f"There are {len(names)} predictors; the limit is {MAX_PREDICTORS}.")
    found = map_tiles(partial(_aligned_tile, sources, grid, name), grid, {name: names}, to)
    if empty := np.array(names)[np.sum(found["cells by predictor"], axis=0) == 0].tolist():
        raise InputError(f"The predictors {', '.join(empty)} have no data on the study's map.")
    if not sum(found["complete cells"]):
        raise InputError("No cell has every predictor. Check that the layers cover one region.")
    return Stack(to.folder / f"{name}.tif", grid, tuple(names), frozenset(categorical))


def _aligned_tile(
    sources: Sequence[PredictorSource], grid: Grid, name: str, tile: Window
) -> Iterator[tuple[str, Any]]:
    values = np.concatenate([source.read(grid, tile) for source in sources], dtype=np.float32)
    known = np.isfinite(values)
    complete = known.all(axis=0)
    values[:, ~complete] = np.nan
    yield name, values
    yield "cells by predictor", known.sum(axis=(1, 2))
    yield "complete cells", complete.sum()


def _percent_in(codes: Sequence[int], classes: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(classes), classes, np.float32(100) * np.isin(classes, codes))
