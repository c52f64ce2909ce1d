"""Land cover in pixels that are square in metres: round sites, or over a whole map."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
from rasterio.windows import Window
from scipy.sparse import csr_array

from polliscape.io.cover import COVERS, PATCH_PIXELS, PATCH_WIDTH_M, CoverMap
from polliscape.io.grid import Grid
from polliscape.io.layers import Layer
from polliscape.io.points import Points
from polliscape.io.rasters import Raster, open_raster

PAPER_PIXEL_SIZE_M = PATCH_WIDTH_M / PATCH_PIXELS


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
            # In the map's order, so that each of its blocks is read from disk once.
            for at in np.lexsort((columns, rows // 256)):
                edges = rows[at] + steps[at, 0] * offsets, columns[at] + steps[at, 1] * offsets
                patches[on_map[at], list(layers)] = _read_between(list(layers.values()), *edges)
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
            percent[list(layers)] = _read_between(list(layers.values()), row_edges, column_edges)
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


def _read_between(
    layers: Sequence[tuple[Raster, Layer]], row_edges: np.ndarray, column_edges: np.ndarray
) -> np.ndarray:
    """Each layer's mean between consecutive edges, which are in fractional rows and columns."""
    grid = layers[0][0].grid
    (top, bottom), (left, right) = (
        (
            int(np.clip(np.floor(edges.min()), 0, size - 1)),
            int(np.clip(np.ceil(edges.max()), 1, size)),
        )
        for edges, size in zip((row_edges, column_edges), grid.shape, strict=True)
    )
    window = Window(left, top, right - left, bottom - top)
    down, across = (
        _overlaps(row_edges - top, window.height),
        _overlaps(column_edges - left, window.width),
    )
    values = (
        raster.read_onto(grid, window, layer.band, recode=layer.recode) for raster, layer in layers
    )
    return np.array([_mean_between(each, down, across) for each in values])


def _mean_between(
    values: np.ndarray, down: np.ndarray | csr_array, across: np.ndarray | csr_array
) -> np.ndarray:
    known = ~np.isnan(values)
    area = down @ known.astype(np.float32) @ across.T
    total = down @ np.where(known, values, 0) @ across.T
    return total / np.where(area > 1e-4, area, np.nan)


def _overlaps(edges: np.ndarray, cells: int) -> np.ndarray | csr_array:
    """How much of each cell lies between each two edges. Sparse, where that is quicker."""
    lengths = np.abs(np.diff(np.clip(edges[:, None] - np.arange(cells), 0, 1), axis=0)).astype(
        np.float32
    )
    return csr_array(lengths) if len(lengths) > PATCH_PIXELS else lengths
