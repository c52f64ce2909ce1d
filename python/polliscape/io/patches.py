"""Land cover in pixels that are square in metres: round sites, or over a whole map."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import pandas as pd
from rasterio.windows import Window
from scipy.sparse import csr_array

from polliscape.io.cover import COVERS, PATCH_PIXELS, PATCH_WIDTH_M, CoverMap
from polliscape.io.grid import Grid, within
from polliscape.io.layers import Layer
from polliscape.io.points import Points
from polliscape.io.rasters import Raster, open_raster

PAPER_PIXEL_SIZE_M = PATCH_WIDTH_M / PATCH_PIXELS
_BLOCK_SIDE = 256


def default_pixel_size_m(cover: CoverMap) -> float:
    """The paper's; or the map's own if that is close, which spares resampling it."""
    height_m, width_m = cover.grid.cell_size_m
    is_close = cover.grid.keeps_distances and height_m == width_m and 100 <= width_m <= 120
    return width_m if is_close else PAPER_PIXEL_SIZE_M


def cut_patches(
    cover: CoverMap, sites: Points, pixel_size_m: float, source: str = "The sites"
) -> np.ndarray:
    """Percent cover as (site, cover, row, column), north-up; NaN where unknown."""
    patches = np.full((len(sites.x), len(COVERS), PATCH_PIXELS, PATCH_PIXELS), np.nan, np.float32)
    offsets = np.arange(PATCH_PIXELS + 1) - PATCH_PIXELS / 2
    with _opened(cover) as by_grid:
        for grid, layers in by_grid.items():
            on_map = np.flatnonzero(sites.cells_on_map(grid, source) >= 0)
            moved = sites.to_crs(grid.crs)
            rows, columns = grid.position(moved.x[on_map], moved.y[on_map])
            sizes_m = (
                np.tile(grid.cell_size_m, (len(rows), 1))
                if grid.keeps_distances
                else grid.ground_cell_size_m(rows, columns).T
            )
            steps = np.sign([-grid.transform.e, grid.transform.a]) * pixel_size_m / sizes_m
            edges = np.array([rows, columns]).T[..., None] + steps[..., None] * offsets
            # Sites in one block of the map share a read.
            blocks = pd.DataFrame(np.array([rows, columns]).T // _BLOCK_SIDE).groupby([0, 1])
            for near in blocks.indices.values():
                window = _window_round(grid, edges[near, 0], edges[near, 1])
                values = _read(layers.values(), grid, window)
                for at in near:
                    patches[on_map[at], list(layers)] = _patch(values, window, grid, *edges[at])
    return patches


def cover_on(cover: CoverMap, grid: Grid, window: Window) -> np.ndarray:
    """Percent cover over a window of a north-up grid, just as its cells' patches would hold it."""
    if any(layer.grid.crs != grid.crs for layer in cover.layers):
        return cover.read(grid, window)
    part, percent = (
        grid.part(window),
        np.empty((len(COVERS), window.height, window.width), np.float32),
    )
    down, across = np.arange(part.height + 1), np.arange(part.width + 1)
    with _opened(cover) as by_grid:
        for source, layers in by_grid.items():
            row_edges = source.position(*part.coordinates(down, 0 * down))[0]
            column_edges = source.position(*part.coordinates(0 * across, across))[1]
            under = _window_round(source, row_edges, column_edges)
            weights = [csr_array(each) for each in _overlaps_in(under, row_edges, column_edges)]
            for at, layer in layers.items():  # one at a time, as the source may be much finer
                percent[at] = _mean_between(_read([layer], source, under)[0], *weights)
    return percent


def shrink_to_patch(layer: np.ndarray) -> np.ndarray:
    """The area-weighted mean of a layer over 19 x 19 pixels."""
    down, across = (_overlaps(np.linspace(0, size, PATCH_PIXELS + 1), size) for size in layer.shape)
    return _mean_between(layer, down, across)


@contextmanager
def _opened(cover: CoverMap) -> Iterator[dict[Grid, dict[int, tuple[Raster, Layer]]]]:
    """Each cover's open raster and layer, grouped by grid."""
    with ExitStack() as stack:
        paths = {layer.path for layer in cover.layers}
        rasters = {path: stack.enter_context(open_raster(path)) for path in paths}
        by_grid: dict[Grid, dict[int, tuple[Raster, Layer]]] = {}
        for at, layer in enumerate(cover.layers):
            by_grid.setdefault(rasters[layer.path].grid, {})[at] = rasters[layer.path], layer
        yield by_grid


def _window_round(grid: Grid, row_edges: np.ndarray, column_edges: np.ndarray) -> Window:
    """The cells under these edges, which are in fractional rows and columns."""
    (top, bottom), (left, right) = (
        (min(max(math.floor(edges.min()), 0), size - 1), min(max(math.ceil(edges.max()), 1), size))
        for edges, size in zip((row_edges, column_edges), grid.shape, strict=True)
    )
    return Window(left, top, right - left, bottom - top)


def _read(layers: Iterable[tuple[Raster, Layer]], grid: Grid, window: Window) -> np.ndarray:
    return np.array(
        [
            raster.read_onto(grid, window, layer.band, recode=layer.recode)
            for raster, layer in layers
        ]
    )


def _patch(
    values: np.ndarray, held: Window, grid: Grid, row_edges: np.ndarray, column_edges: np.ndarray
) -> np.ndarray:
    under = _window_round(grid, row_edges, column_edges)
    weights = _overlaps_in(under, row_edges, column_edges)
    return _mean_between(values[:, *within(under, held)], *weights)


def _mean_between(
    values: np.ndarray, down: np.ndarray | csr_array, across: np.ndarray | csr_array
) -> np.ndarray:
    known = ~np.isnan(values)
    area = down @ known.astype(np.float32) @ across.T
    total = down @ np.where(known, values, 0) @ across.T
    return total / np.where(area > 1e-4, area, np.nan)


def _overlaps_in(
    window: Window, row_edges: np.ndarray, column_edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return (
        _overlaps(row_edges - window.row_off, window.height),
        _overlaps(column_edges - window.col_off, window.width),
    )


def _overlaps(edges: np.ndarray, cells: int) -> np.ndarray:
    """How much of each cell lies between each two edges."""
    passed = np.clip(edges[:, None] - np.arange(cells), 0, 1)
    return np.abs(np.diff(passed, axis=0)).astype(np.float32)
