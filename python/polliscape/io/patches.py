"""Patches of land cover round sites."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from polliscape.io.cover import COVERS, PATCH_PIXELS, CoverMap
from polliscape.io.grid import ELLIPSOID, WGS84, Grid, transform_points
from polliscape.io.layers import Layer
from polliscape.io.points import Points
from polliscape.io.rasters import Raster, open_raster

_MAX_SAMPLES_PER_SIDE = 12


def cut_patches(
    cover: CoverMap, sites: Points, pixel_size_m: float, source: str = "The sites"
) -> np.ndarray:
    """Percent cover as (site, cover, row, column): square in metres, and NaN where unknown."""
    patches = np.empty((len(sites.x), len(COVERS), PATCH_PIXELS, PATCH_PIXELS), dtype=np.float32)
    with ExitStack() as stack:
        rasters = {
            path: stack.enter_context(open_raster(path))
            for path in {layer.path for layer in cover.layers}
        }
        by_grid: dict[Grid, list[int]] = {}
        for at, layer in enumerate(cover.layers):
            by_grid.setdefault(rasters[layer.path].grid, []).append(at)
        for grid, covers in by_grid.items():
            sites.cells_on_map(grid, source)
            layers = [cover.layers[at] for at in covers]
            patches[:, covers] = _sample(grid, layers, rasters, sites, pixel_size_m)
    return patches


def shrink_to_patch(layers: np.ndarray) -> np.ndarray:
    """The area-weighted mean of (..., rows, columns) over 19 x 19 pixels, skipping NaN."""
    down, across = (_overlaps(size) for size in layers.shape[-2:])
    known = ~np.isnan(layers)
    with np.errstate(invalid="ignore"):
        return (down @ np.where(known, layers, 0) @ across.T) / (down @ known @ across.T)


def _sample(
    grid: Grid,
    layers: Sequence[Layer],
    rasters: dict[Path, Raster],
    sites: Points,
    pixel_size_m: float,
) -> np.ndarray:
    """Each patch pixel as the mean of a lattice of points within it."""
    fineness = pixel_size_m / grid.central_cell_size_m.min()
    per_side = min(max(4, math.ceil(2 * fineness)), _MAX_SAMPLES_PER_SIDE)
    count = PATCH_PIXELS * per_side
    offsets = (np.arange(count) + 0.5) / per_side - PATCH_PIXELS / 2
    centres, steps = _frames(grid, sites, pixel_size_m)

    patches = np.full((len(centres), len(layers), PATCH_PIXELS, PATCH_PIXELS), np.nan, np.float32)
    # In the map's order, so that each of its blocks is read from disk once.
    for site in np.lexsort(centres.T[::-1] // 256):
        if not np.isfinite(centres[site]).all():
            continue
        (down, across), at = steps[site][:, :, None, None], centres[site, :, None, None]
        rows, columns = np.floor(at + down * offsets[:, None] + across * offsets).astype(int)
        inside = (rows >= 0) & (rows < grid.height) & (columns >= 0) & (columns < grid.width)
        if not inside.any():
            continue
        rows, columns = rows[inside], columns[inside]
        top, left = rows.min(), columns.min()
        window = Window(left, top, columns.max() - left + 1, rows.max() - top + 1)
        block = np.array(
            [
                rasters[each.path].read_onto(grid, window, each.band, recode=each.recode)
                for each in layers
            ]
        )
        samples = np.full((len(layers), count, count), np.nan, np.float32)
        samples[:, inside] = block[:, rows - top, columns - left]
        patches[site] = shrink_to_patch(samples)
    return patches


def _frames(grid: Grid, sites: Points, pixel_size_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Each site's row and column, and the step in them for a patch pixel down and one across."""
    moved = sites.to_crs(grid.crs)
    centres = np.transpose(grid.position(moved.x, moved.y))
    if grid.keeps_distances:  # along the map's own axes, as wall-to-wall maps are
        signs = np.sign([-grid.transform.e, grid.transform.a])
        return centres, np.tile(
            np.diag(signs * pixel_size_m / grid.cell_size_m), (len(centres), 1, 1)
        )
    # Over 2 km any projection is as good as linear.
    degrees, ones = sites.to_crs(WGS84), np.ones(len(centres))
    stops = (
        ELLIPSOID.fwd(degrees.x, degrees.y, bearing * ones, pixel_size_m * ones)
        for bearing in (180, 90)
    )
    ends = [
        np.transpose(grid.position(*transform_points(x, y, WGS84, grid.crs))) for x, y, _ in stops
    ]
    return centres, np.stack(ends, axis=1) - centres[:, None]


def _overlaps(cells: int) -> np.ndarray:
    """How much of each of `cells` equal cells lies in each patch pixel along the same span."""
    pixel_edges = np.linspace(0, cells, PATCH_PIXELS + 1)[:, None]
    return np.diff(np.clip(pixel_edges - np.arange(cells), 0, 1), axis=0).astype(np.float32)
