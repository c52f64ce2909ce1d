"""Maps from fitted models, a tile at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window

from polliscape.errors import InputError
from polliscape.io.grid import Grid
from polliscape.io.layers import Layer, read_layers
from polliscape.io.tiles import Destination, map_tiles, whole_file
from polliscape.sdm.engines import suitability
from polliscape.sdm.maxent import Maxent
from polliscape.sdm.stack import Stack, where_known
from polliscape.sdm.validation import Validation

_SOURCE_BANDS = ("source", "mean suitability", "sd over folds", "folds agreeing")


@dataclass(frozen=True)
class SourceMap:
    source: Layer
    folds: tuple[Layer, ...]  # each fold's suitability, 0 below its threshold


def consensus(values: np.ndarray, thresholds: np.ndarray, agreeing: int) -> np.ndarray:
    """The mean of `values` (fold, cell) where enough folds reach their threshold; 0 elsewhere."""
    return np.where((values >= thresholds[:, None]).sum(axis=0) >= agreeing, values.mean(axis=0), 0)


def share_kept(validation: Validation, agreeing: int) -> float:
    """The share of presence cells that lie within the source map."""
    presences = validation.sample.predictors[validation.sample.is_presence]
    values = np.array([suitability(model, presences) for model in validation.models])
    return float(np.mean(consensus(values, validation.scores.threshold.to_numpy(), agreeing) > 0))


def map_source(
    validation: Validation, stack: Stack, agreeing: int, name: str, to: Destination
) -> SourceMap:
    """Write the consensus source map as `<name>.tif`, and each fold's as `folds/<name>.tif`."""
    fold_bands = [f"fold {fold}" for fold in validation.scores.fold]
    thresholds = validation.scores.threshold.to_numpy()
    task = partial(_source_tile, validation.models, thresholds, agreeing, stack, name)
    map_tiles(task, stack.grid, {name: _SOURCE_BANDS, f"folds/{name}": fold_bands}, to, 256)
    folds = (Layer(to.folder / f"folds/{name}.tif", band + 1) for band in range(len(fold_bands)))
    return SourceMap(Layer(to.folder / f"{name}.tif"), tuple(folds))


def predict_raster(model: Any, rasters: str | Path | Sequence[str | Path], out: str | Path) -> Path:
    """Write a model's prediction for every cell to the GeoTIFF `out`, on the first raster's grid.

    Predictors are matched to bands by name; a band with no name goes by its file's. A model that
    was fitted without names takes the bands in order.
    """
    paths = [
        Path(path).absolute()
        for path in ([rasters] if isinstance(rasters, str | Path) else rasters)
    ]
    out = Path(out).absolute()
    if out.suffix != ".tif" or out.resolve() in map(Path.resolve, paths):
        raise InputError(f"Expected a .tif for the prediction that is not an input, found {out}.")
    layers = {name: layer for path in paths for name, layer in Layer.named(path).items()}
    is_named = hasattr(model, "feature_names_in_")
    names = list(model.feature_names_in_ if is_named else layers)
    if absent := [name for name in names if name not in layers]:
        raise InputError(f"The rasters lack the predictors {absent}; they hold {list(layers)}.")
    categories = model.categorical_ if isinstance(model, Maxent) else ()
    used = {
        name: replace(layers[name], quantity="class") if name in categories else layers[name]
        for name in names
    }
    grid = Layer(paths[0]).grid
    with whole_file(out) as draft:
        task = partial(_prediction_tile, model, used, is_named, grid, draft.stem)
        map_tiles(task, grid, {draft.stem: ["suitability"]}, Destination(draft.parent), 256)
    return out


def similarity(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """MESS (Elith et al. 2010) of one predictor against its sorted training values.

    It is 100 at their median, 0 at their ends, and negative beyond them.
    """
    low, high = reference[0], reference[-1]
    percent = 100 * np.searchsorted(reference, values) / len(reference)
    beyond = 100 * np.minimum(values - low, high - values) / max(high - low, 1e-12)
    return np.where(beyond < 0, beyond, 2 * np.minimum(percent, 100 - percent))


def map_similarity(training: pd.DataFrame, stack: Stack, to: Destination) -> pd.Series:
    """Write `mess.tif`. Returns the share of cells out of range, by predictor and for "any"."""
    reference = {name: np.sort(training[name].to_numpy(float)) for name in stack.names}
    bands = {"mess": ["similarity", "least similar predictor"]}
    counts = map_tiles(partial(_similarity_tile, reference, stack), stack.grid, bands, to)["counts"]
    *beyond, cells = np.sum(counts, axis=0)
    return pd.Series(np.array(beyond) / cells, [*reference, "any"])


def _source_tile(
    models: Sequence[Any],
    thresholds: np.ndarray,
    agreeing: int,
    stack: Stack,
    name: str,
    tile: Window,
) -> Iterator[tuple[str, np.ndarray]]:
    known, frame = stack.in_window(tile)
    values = np.array([suitability(model, frame) if len(frame) else [] for model in models])
    reached = values >= thresholds[:, None]
    spread = values.std(axis=0, ddof=1)
    bands = [
        consensus(values, thresholds, agreeing),
        values.mean(axis=0),
        spread,
        reached.sum(axis=0),
    ]
    yield name, _placed(np.array(bands), known)
    yield f"folds/{name}", _placed(values * reached, known)


def _prediction_tile(
    model: Any, layers: dict[str, Layer], is_named: bool, grid: Grid, name: str, tile: Window
) -> Iterator[tuple[str, np.ndarray]]:
    values = read_layers(list(layers.values()), grid, tile)
    known = ~np.isnan(values).any(axis=0)
    inputs = where_known(values, known)
    frame = pd.DataFrame(inputs, columns=list(layers), copy=False) if is_named else inputs
    predict = model.predict if isinstance(model, Maxent) else partial(suitability, model)
    yield name, _placed(np.array([predict(frame) if known.any() else []]), known)


def _similarity_tile(
    reference: dict[str, np.ndarray], stack: Stack, tile: Window
) -> Iterator[tuple[str, Any]]:
    known, frame = stack.in_window(tile)
    each = np.array(
        [
            (
                np.where(frame[name].isin(values), 100, -100)
                if name in stack.categorical
                else similarity(frame[name].to_numpy(), values)
            )
            for name, values in reference.items()
        ]
    )
    yield "mess", _placed(np.array([each.min(axis=0), each.argmin(axis=0) + 1]), known)
    yield "counts", [*(each < 0).sum(axis=1), (each < 0).any(axis=0).sum(), len(frame)]


def _placed(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    bands = np.full((len(values), *known.shape), np.nan, dtype=np.float32)
    bands[:, known] = values
    return bands
