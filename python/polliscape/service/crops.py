"""Where a crop grows, and how much of it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from rasterio.windows import Window

from polliscape.errors import InputError
from polliscape.io.grid import Grid
from polliscape.io.layers import Layer

_LARGEST = {"presence": 1.0, "fraction": 1.001, "percent": 100.1, "hectares": np.inf}


@dataclass(frozen=True)
class Crop:
    name: str
    cover: Layer | None = None  # how much crop each cell holds; None maps all land
    pollinators: tuple[str, ...] = ()  # none means all
    unit: str = "presence"  # or "fraction", "percent", "hectares"

    def check(self, grid: Grid) -> None:
        if self.unit not in _LARGEST:
            raise InputError(f"A crop's unit is one of {', '.join(_LARGEST)}, found '{self.unit}'.")
        if self.cover is None:
            return
        try:
            self.cover.check(grid, 0, _LARGEST[self.unit])
        except InputError as error:
            hint = f"The crop's unit is '{self.unit}'; it may be {', '.join(_LARGEST)}."
            raise InputError(f"{error} {hint}") from error
        if not any(self.hectares(grid, tile).any() for tile in grid.tiles(1024)):
            raise InputError(f"{self.cover.path} has no {self.name} on the study's map.")

    def hectares(self, grid: Grid, window: Window) -> np.ndarray:
        """The crop's area in each cell."""
        cell_ha = np.broadcast_to(grid.cell_areas_ha(window), (window.height, window.width))
        if self.cover is None:
            return cell_ha
        # Aligned as an amount, so that a crop's area is conserved whatever the two grids are.
        to_share = partial(_to_share_of_cell, self.unit)
        amount = Layer(self.cover.path, self.cover.band, "amount", to_share).read(grid, window)
        if self.unit == "hectares":
            return np.nan_to_num(amount)
        source = self.cover.grid
        if source == grid:
            return np.nan_to_num(amount) * cell_ha
        middle = np.indices(cell_ha.shape) + 0.5
        x, y = grid.part(window).coordinates(middle[0], middle[1])
        return np.nan_to_num(amount) * source.cell_area_ha_at(x, y, grid.crs)


def _to_share_of_cell(unit: str, values: np.ndarray) -> np.ndarray:
    if unit == "presence":
        return (values > 0).astype(np.float32)
    return values / 100 if unit == "percent" else values
