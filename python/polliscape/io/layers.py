"""A band of a raster file, described so that any thread or process can read it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from polliscape.errors import InputError
from polliscape.io.grid import Grid
from polliscape.io.rasters import Quantity, open_raster


@dataclass(frozen=True)
class Layer:
    path: Path
    band: int = 1
    quantity: Quantity = "measure"
    recode: Callable[[np.ndarray], np.ndarray] | None = None

    @classmethod
    def find(
        cls, path: str | Path, band: str | int | None = None, quantity: Quantity = "measure"
    ) -> "Layer":
        """The band of that name or number; None stands for a file's only band."""
        with open_raster(Path(path)) as raster:
            return cls(Path(path).absolute(), raster.band(band), quantity)

    @classmethod
    def named(
        cls, path: str | Path, bands: Sequence[str | int] = (), quantity: Quantity = "measure"
    ) -> dict[str, "Layer"]:
        """These bands of a file, or else all of them, by name."""
        with open_raster(Path(path)) as raster:
            numbers = list(map(raster.band, bands)) or range(1, len(raster.band_names) + 1)
            return {
                raster.band_names[at - 1]: cls(Path(path).absolute(), at, quantity)
                for at in numbers
            }

    @property
    def grid(self) -> Grid:
        with open_raster(self.path) as raster:
            return raster.grid

    def read(self, grid: Grid, window: Window) -> np.ndarray:
        with open_raster(self.path) as raster:
            return raster.read_onto(grid, window, self.band, self.quantity, self.recode)

    def preview(self, longest_side: int = 1500) -> np.ndarray:
        with open_raster(self.path) as raster:
            return raster.preview(self.band, longest_side)

    def check(self, grid: Grid, lowest: float = -np.inf, highest: float = np.inf) -> None:
        """Raise unless the layer reaches `grid` and its values lie within the limits."""
        with open_raster(self.path) as raster:
            raster.require_overlap(grid)
            if np.isinf(lowest) and np.isinf(highest):
                return
            for tile in raster.grid.tiles(2048):
                values = raster.read([self.band], tile)
                wrong = values[(values < lowest) | (values > highest)]
                if wrong.size:
                    raise InputError(
                        f"{self.path}: expected values from {lowest:g} to {highest:g}, found "
                        f"{wrong[0]:g}. If that value means no data, tag it as nodata."
                    )


def read_layers(layers: Sequence[Layer], grid: Grid, window: Window) -> np.ndarray:
    """Several layers as (layer, row, column). A file that is on the grid is read in one go."""
    values = np.empty((len(layers), window.height, window.width), dtype=np.float32)
    for path in dict.fromkeys(layer.path for layer in layers):
        here = {at: layer for at, layer in enumerate(layers) if layer.path == path}
        with open_raster(path) as raster:
            if raster.grid == grid and not any(layer.recode for layer in here.values()):
                values[list(here)] = raster.read([layer.band for layer in here.values()], window)
                continue
            for at, layer in here.items():
                values[at] = raster.read_onto(
                    grid, window, layer.band, layer.quantity, layer.recode
                )
    return values
