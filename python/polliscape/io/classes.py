"""Looking up a classified map's codes in a table."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from polliscape.errors import InputError
from polliscape.io.layers import Layer
from polliscape.io.rasters import open_raster
from polliscape.io.tables import Table

_LARGEST_DIRECT_SPAN = 1_000_000
_CODES_LISTED = 20


@dataclass(frozen=True)
class ClassLookup:
    source: str
    codes: np.ndarray  # sorted
    values: np.ndarray  # (class, column)

    @classmethod
    def from_table(cls, table: Table, column: str, values: np.ndarray) -> Self:
        codes = table.numbers(column, complete=True, whole=True)
        table.refuse(codes.duplicated(), column, "is there twice")
        table.refuse(codes.abs() > 2**24, column, f"is beyond the largest code, {2**24:,}")
        order = np.argsort(codes.to_numpy())
        return cls(table.source, codes.to_numpy()[order], values[order].astype(np.float32))

    def rows(self, classes: np.ndarray) -> np.ndarray:
        """Each cell's row of the table; one past the last for nodata or an unknown code."""
        count, low, high = len(self.codes), self.codes[0], self.codes[-1]
        if high - low > _LARGEST_DIRECT_SPAN:
            rows = np.searchsorted(self.codes, classes).clip(max=count - 1)
            return np.where(self.codes[rows] == classes, rows, count)
        table = np.full(int(high - low) + 3, count, dtype=np.min_scalar_type(count))
        table[(self.codes - low).astype(int) + 1] = np.arange(count)
        with np.errstate(invalid="ignore"):
            whole = (classes - np.float32(low - 1)).astype(np.int32)
        whole *= classes == np.floor(classes)
        return table.take(whole, mode="clip")

    def column(self, at: int) -> Callable[[np.ndarray], np.ndarray]:
        """A function from codes to one column's values."""
        return partial(self._look_up, at)

    def check(self, layer: Layer) -> None:
        """Raise, listing them, if the map has codes that the table lacks."""
        missing: Counter[float] = Counter()
        with open_raster(layer.path) as raster:
            for tile in raster.grid.tiles(1024):
                classes = raster.read([layer.band], tile)[0]
                unknown = classes[(self.rows(classes) == len(self.codes)) & ~np.isnan(classes)]
                missing.update(dict(zip(*np.unique(unknown, return_counts=True), strict=True)))
                if len(missing) > 1000:  # not a classified map
                    break
        if missing:
            listed = ", ".join(
                f"{code:.10g} ({cells:,} cells)"
                for code, cells in missing.most_common(_CODES_LISTED)
            )
            more = " and more" * (len(missing) > _CODES_LISTED)
            raise InputError(
                f"{layer.path} has codes that {self.source} lacks: {listed}{more}. "
                "Add a row for each, or tag it as the map's nodata."
            )

    def _look_up(self, at: int, classes: np.ndarray) -> np.ndarray:
        return np.append(self.values[:, at], np.float32(np.nan))[self.rows(classes)]
