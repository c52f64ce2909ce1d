"""Visitation for every cell of a map."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from rasterio.windows import Window
from scipy.ndimage import uniform_filter

from polliscape.io.cover import COVERS, PATCH_PIXELS, CoverMap
from polliscape.io.grid import Grid, within
from polliscape.io.patches import cover_on
from polliscape.io.tiles import Destination, map_tiles
from polliscape.visitation.ensemble import CNN, VisitationModel

BANDS = ("visits per minute", "low 90%", "high 90%", "unfamiliar")
_HALO = PATCH_PIXELS // 2


def map_visitation(model: VisitationModel, cover: CoverMap, to: Destination) -> Path:
    """Write `visitation.tif` at the model's pixel size. Only the CNN needs nothing but cover."""
    grid = cover.grid.with_square_cells(model.pixel_size_m)
    map_tiles(partial(_visitation_tile, model, cover, grid), grid, {"visitation": BANDS}, to)
    return to.folder / "visitation.tif"


def _visitation_tile(
    model: VisitationModel, cover: CoverMap, grid: Grid, tile: Window
) -> Iterator[tuple[str, np.ndarray]]:
    region = grid.grown(tile, (_HALO, _HALO))
    padded = Window(
        tile.col_off - _HALO, tile.row_off - _HALO, tile.width + 2 * _HALO, tile.height + 2 * _HALO
    )
    percent = np.full((len(COVERS), padded.height, padded.width), np.nan, dtype=np.float32)
    percent[:, *within(region, padded)] = cover_on(cover, grid, region)
    inner = within(tile, padded)
    known = ~np.isnan(percent[:, *inner]).all(axis=0)
    percent = np.nan_to_num(percent)
    patch_means = uniform_filter(percent, PATCH_PIXELS, axes=(1, 2))[:, *inner]
    unfamiliar = model.unfamiliar_cover(np.moveaxis(patch_means, 0, -1))
    rates = model.with_interval(model.cnn.predict_windows(percent), CNN)
    yield "visitation", np.where(known, [*rates, unfamiliar], np.nan)
