"""The difference between two maps."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from polliscape.io.grid import Grid
from polliscape.io.layers import Layer
from polliscape.io.tiles import Destination, map_tiles


def map_difference(after: Layer, before: Layer, name: str, to: Destination) -> Path:
    """Write `after - before` as `<name>.tif`, on the grid of `before`."""
    grid = before.grid
    map_tiles(
        partial(_difference_tile, after, before, grid, name), grid, {name: ["change"]}, to, 1024
    )
    return to.folder / f"{name}.tif"


def _difference_tile(
    after: Layer, before: Layer, grid: Grid, name: str, tile: Window
) -> Iterator[tuple[str, np.ndarray]]:
    yield name, after.read(grid, tile) - before.read(grid, tile)
