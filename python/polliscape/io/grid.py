"""The regular grid that a study's layers share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyproj
from rasterio.transform import Affine
from rasterio.warp import transform_bounds
from rasterio.windows import Window

WGS84 = pyproj.CRS("EPSG:4326")
ELLIPSOID = pyproj.Geod(ellps="WGS84")
# National and continental projections stay within this; degrees and Web Mercator do not.
MAX_SCALE_ERROR = 0.05

type Bounds = tuple[float, float, float, float]


def transform_points(
    x: np.ndarray, y: np.ndarray, source: pyproj.CRS, target: pyproj.CRS
) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates in another system, easting or longitude first."""
    if source == target:
        return x, y
    return pyproj.Transformer.from_crs(source, target, always_xy=True).transform(x, y)


@dataclass(frozen=True)
class Grid:
    """Cells in rows and columns; a cell's flat index is `row * width + column`."""

    crs: pyproj.CRS
    transform: Affine
    height: int
    width: int

    def __reduce__(self) -> tuple[type, tuple]:
        return Grid, (self.crs, self.transform, self.height, self.width)  # without cached values

    @classmethod
    def covering(cls, bounds: Bounds, crs: pyproj.CRS, cell_size_m: float) -> "Grid":
        """A north-up grid from the north-west corner of `bounds` (west, south, east, north)."""
        size = cell_size_m / crs.axis_info[0].unit_conversion_factor
        west, south, east, north = bounds
        height, width = (math.ceil(round(span / size, 6)) for span in (north - south, east - west))
        return cls(crs, Affine(size, 0, west, 0, -size, north), height, width)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def bounds(self) -> Bounds:
        x, y = self.coordinates(
            np.array([0, 0, 1, 1]) * self.height, np.array([0, 1] * 2) * self.width
        )
        return x.min(), y.min(), x.max(), y.max()

    @property
    def cell_size_m(self) -> tuple[float, float]:
        """A cell's height and width as its projection states them."""
        metres = self.crs.axis_info[0].unit_conversion_factor
        a, b, _, d, e, _ = self.transform[:6]
        return math.hypot(b, e) * metres, math.hypot(a, d) * metres

    def coordinates(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """x and y at fractional rows and columns; a cell's centre is at + 0.5."""
        return _apply(self.transform, columns, rows)

    def position(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fractional rows and columns at x and y."""
        with np.errstate(invalid="ignore"):  # a point that cannot be projected is infinite
            columns, rows = _apply(~self.transform, x, y)
        return rows, columns

    def cells_at(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The flat index of the cell under each point; -1 off the grid."""
        rows, columns = np.floor(self.position(x, y))
        inside = (rows >= 0) & (rows < self.height) & (columns >= 0) & (columns < self.width)
        cells = np.full(inside.shape, -1)
        cells[inside] = rows[inside] * self.width + columns[inside]
        return cells

    def ground_cell_size_m(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A cell's height and width on the ground at each position, as (2, position)."""
        globe = self.crs.geodetic_crs or WGS84
        steps = np.array([[-0.5, 0.5, 0, 0], [0, 0, -0.5, 0.5]])[:, :, None]
        at = self.coordinates(rows + steps[0], columns + steps[1])
        longitude, latitude = transform_points(at[0], at[1], self.crs, globe)
        latitude = latitude.clip(-90, 90)
        return ELLIPSOID.inv(longitude[::2], latitude[::2], longitude[1::2], latitude[1::2])[2]

    @cached_property
    def central_cell_size_m(self) -> np.ndarray:
        return self.row_cell_sizes_m[self.height // 2]

    @cached_property
    def keeps_distances(self) -> bool:
        """Whether the cell size that the projection states is true across the map."""
        if self.crs.is_engineering:  # a local survey grid, tied to no globe
            return True
        method = self.crs.coordinate_operation.method_name if self.crs.coordinate_operation else ""
        if not self.crs.is_projected or ("Mercator" in method and "Pseudo" in method):
            return False
        down, across = 0.1 + 0.4 * np.indices((3, 3)).reshape(2, -1)
        on_ground_m = self.ground_cell_size_m(down * self.height, across * self.width)
        return bool((np.abs(on_ground_m.T / self.cell_size_m - 1) <= MAX_SCALE_ERROR).all())

    @cached_property
    def row_cell_sizes_m(self) -> np.ndarray:
        """A cell's true height and width in each row, as (row, 2)."""
        if self.keeps_distances:
            return np.tile(self.cell_size_m, (self.height, 1))
        return self.ground_cell_size_m(np.arange(self.height) + 0.5, np.array(self.width / 2)).T

    def cell_areas_ha(self, window: Window) -> np.ndarray:
        """The area of a cell in each row of `window`, as (row, 1)."""
        return self.row_cell_sizes_m[window.toslices()[0]].prod(axis=1, keepdims=True) / 10_000

    def cell_area_ha_at(self, x: np.ndarray, y: np.ndarray, crs: pyproj.CRS) -> np.ndarray | float:
        """The area of this grid's cells at points given in any system."""
        areas_ha = self.cell_areas_ha(self.whole)[:, 0]
        if self.keeps_distances:
            return float(areas_ha[0])
        rows, _ = self.position(*transform_points(x, y, crs, self.crs))
        return areas_ha[np.nan_to_num(rows).clip(0, self.height - 1).astype(int)]

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.width, self.height)

    def grown(self, window: Window, by: tuple[int, int]) -> Window:
        """`window` with a halo of so many rows and columns, cut at the map's edge."""
        rows, columns = by
        return Window(
            window.col_off - columns,
            window.row_off - rows,
            window.width + 2 * columns,
            window.height + 2 * rows,
        ).intersection(self.whole)

    def bounds_in(self, crs: pyproj.CRS) -> Bounds:
        return self.bounds if crs == self.crs else transform_bounds(self.crs, crs, *self.bounds)

    def local_projection(self) -> pyproj.CRS:
        """An equal-area projection in metres, centred on this grid."""
        centre = self.coordinates(np.array(self.height / 2), np.array(self.width / 2))
        longitude, latitude = transform_points(*centre, self.crs, WGS84)
        return pyproj.CRS(f"+proj=laea +lat_0={latitude:.2f} +lon_0={longitude:.2f} +datum=WGS84")

    def with_square_cells(self, cell_size_m: float | None = None) -> "Grid":
        """A north-up grid of the same extent in true metres; this one, if it already is that."""
        is_north_up = self.transform.is_rectilinear and self.transform.a > 0 > self.transform.e
        size_m = cell_size_m or float(f"{self.central_cell_size_m.prod() ** 0.5:.2g}")
        if (
            self.keeps_distances
            and is_north_up
            and (not cell_size_m or np.allclose(self.cell_size_m, size_m))
        ):
            return self
        crs = self.crs if self.keeps_distances else self.local_projection()
        return Grid.covering(self.bounds_in(crs), crs, size_m)

    def part(self, window: Window) -> "Grid":
        old = self.transform
        x, y = _apply(old, window.col_off, window.row_off)
        transform = Affine(old.a, old.b, x, old.d, old.e, y)
        return Grid(self.crs, transform, window.height, window.width)

    def tiles(self, side: int) -> Iterator[Window]:
        for row in range(0, self.height, side):
            for column in range(0, self.width, side):
                yield Window(
                    column, row, min(side, self.width - column), min(side, self.height - row)
                )


def within(inner: Window, outer: Window) -> tuple[slice, slice]:
    """Where `inner` lies in an array that holds `outer`."""
    top, left = inner.row_off - outer.row_off, inner.col_off - outer.col_off
    return slice(top, top + inner.height), slice(left, left + inner.width)


def _apply(transform: Affine, u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (
        transform.a * u + transform.b * v + transform.c,
        transform.d * u + transform.e * v + transform.f,
    )
