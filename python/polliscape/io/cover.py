"""Land-cover fractions, and the patches cut from them round each site."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from polliscape.errors import InputError
from polliscape.io.grid import ELLIPSOID, WGS84, Grid, transform_points
from polliscape.io.points import Points
from polliscape.io.rasters import Raster, open_raster
from polliscape.io.tables import header_key

# The order of a patch's layers, with the words that identify each in a band or file name.
_COVER_WORDS = {
    "Bare": ("bare",),
    "Built-Up": ("builtup", "urban"),
    "Crops": ("crop",),
    "Grass": ("grass",),
    "Moss/Lichen": ("moss",),
    "Permanent Water": ("permanentwater", "waterpermanent"),
    "Seasonal Water": ("seasonalwater", "waterseasonal"),
    "Shrub": ("shrub",),
    "Tree": ("tree",),
}
COVERS = tuple(_COVER_WORDS)
PATCH_PIXELS = 19
PATCH_WIDTH_M = 2100.0
COPERNICUS_FLAGS = (200, 255)  # sea, missing
LARGEST_PERCENT = 100.5
_MAX_SAMPLES_PER_SIDE = 12


def cut_patches(
    paths: Sequence[Path], sites: Points, pixel_size_m: float, source: str
) -> np.ndarray:
    """Percent cover as (site, cover, row, column): north-up, square in metres, NaN where unknown."""
    patches = np.empty((len(sites.x), len(COVERS), PATCH_PIXELS, PATCH_PIXELS), dtype=np.float32)
    with ExitStack() as stack:
        layers = _match_layers([stack.enter_context(open_raster(path)) for path in paths])
        by_grid: dict[Grid, list[int]] = {}
        for cover, (raster, _) in enumerate(layers):
            by_grid.setdefault(raster.grid, []).append(cover)
        for grid, covers in by_grid.items():
            sites.cells_on_map(grid, source)
            patches[:, covers] = _sample(grid, [layers[at] for at in covers], sites, pixel_size_m)
    return as_percent(patches)


def as_percent(patches: np.ndarray) -> np.ndarray:
    """Cover in percent, whether it was given as 0-100 or as 0-1."""
    largest = np.nanmax(patches, initial=0)
    smallest = np.nanmin(patches, initial=0)
    if smallest < -0.5 or largest > LARGEST_PERCENT:
        raise InputError(
            f"Expected cover from 0 to 100 percent, found values from {smallest:g} to {largest:g}."
        )
    return patches * 100 if largest <= LARGEST_PERCENT / 100 else patches


def _match_layers(rasters: Sequence[Raster]) -> list[tuple[Raster, int]]:
    """The raster and band of each cover, by band name or else by file name."""
    found: dict[str, list[tuple[Raster, int]]] = {cover: [] for cover in COVERS}
    for raster in rasters:
        for band, name in enumerate(raster.band_names, start=1):
            covers = _covers_named(name)
            if not covers and len(raster.band_names) == 1:
                covers = _covers_named(raster.path.stem)
            if len(covers) == 1:
                found[covers[0]].append((raster, band))
    faults = [f"{len(layers)} for {cover}" for cover, layers in found.items() if len(layers) != 1]
    if faults:
        raise InputError(
            f"Expected one layer named for each of {', '.join(COVERS)}; found {', '.join(faults)}. "
            "Layers are matched by band or file name."
        )
    return [layers[0] for layers in found.values()]


def _covers_named(name: str) -> list[str]:
    key = header_key(name).replace("cropped", "")
    return [cover for cover, words in _COVER_WORDS.items() if any(word in key for word in words)]


def _sample(
    grid: Grid, layers: Sequence[tuple[Raster, int]], sites: Points, pixel_size_m: float
) -> np.ndarray:
    """Each patch pixel as the mean of a lattice of points within it."""
    fineness = pixel_size_m / grid.central_cell_size_m.min()
    per_side = min(max(4, math.ceil(2 * fineness)), _MAX_SAMPLES_PER_SIDE)
    count = PATCH_PIXELS * per_side
    east = (np.arange(count) + 0.5) / per_side - PATCH_PIXELS / 2
    north = -east[:, None]

    # Over 2 km the projection is as good as linear, so one step east and one north describe it.
    degrees = sites.to_crs(WGS84)
    ones = np.ones(len(degrees.x))
    stops = [ELLIPSOID.fwd(degrees.x, degrees.y, ones * bearing, ones * step_m)[:2]
             for bearing, step_m in ((0, 0), (90, pixel_size_m), (0, pixel_size_m))]  # fmt: skip
    centre, eastward, northward = (
        np.transpose(grid.position(*transform_points(*stop, WGS84, grid.crs))) for stop in stops
    )

    patches = np.full((len(ones), len(layers), PATCH_PIXELS, PATCH_PIXELS), np.nan, np.float32)
    for site in np.flatnonzero(np.isfinite(centre).all(axis=1)):
        at, to_east, to_north = (v[site, :, None, None] for v in (centre, eastward, northward))
        rows, columns = np.floor(at + (to_east - at) * east + (to_north - at) * north).astype(int)
        inside = (rows >= 0) & (rows < grid.height) & (columns >= 0) & (columns < grid.width)
        if not inside.any():
            continue
        rows, columns = rows[inside], columns[inside]
        top, left = rows.min(), columns.min()
        window = Window(left, top, columns.max() - left + 1, rows.max() - top + 1)
        block = np.concatenate([raster.read([band], window) for raster, band in layers])
        block[np.isin(block, COPERNICUS_FLAGS)] = np.nan
        samples = np.full((len(layers), count, count), np.nan, np.float32)
        samples[:, inside] = block[:, rows - top, columns - left]
        patches[site] = shrink_to_patch(samples)
    return patches


def shrink_to_patch(layers: np.ndarray) -> np.ndarray:
    """The area-weighted mean of (..., rows, columns) over 19 x 19 pixels, skipping NaN."""
    down, across = (_overlaps(size) for size in layers.shape[-2:])
    known = ~np.isnan(layers)
    with np.errstate(invalid="ignore"):
        return (down @ np.where(known, layers, 0) @ across.T) / (down @ known @ across.T)


def _overlaps(cells: int) -> np.ndarray:
    """How much of each of `cells` equal cells lies in each patch pixel along the same span."""
    pixel_edges = np.linspace(0, cells, PATCH_PIXELS + 1)[:, None]
    return np.diff(np.clip(pixel_edges - np.arange(cells), 0, 1), axis=0).astype(np.float32)
