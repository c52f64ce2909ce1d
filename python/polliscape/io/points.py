"""Positions in a table: longitude and latitude, x and y, or grid references."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj

from polliscape.errors import InputError, did_you_mean
from polliscape.io.grid import WGS84, Grid, transform_points
from polliscape.io.osgrid import BRITISH_NATIONAL_GRID, Square, parse_grid_reference
from polliscape.io.tables import Table, read_table

_POSITION_HEADERS = {
    "longitude": ("decimalLongitude", "longitude", "Longitude (WGS84)", "lon", "long", "lng"),
    "latitude": ("decimalLatitude", "latitude", "Latitude (WGS84)", "lat"),
    "x": ("x", "easting"),
    "y": ("y", "northing"),
    "grid_reference": ("grid reference", "OSGR", "grid ref"),
}


@dataclass(frozen=True)
class Points:
    """Coordinates in one system; NaN where a row has none."""

    x: np.ndarray
    y: np.ndarray
    crs: pyproj.CRS

    def to_crs(self, crs: pyproj.CRS) -> "Points":
        return Points(*transform_points(self.x, self.y, self.crs, crs), crs)

    def cells_in(self, grid: Grid) -> np.ndarray:
        """The flat index of each point's cell; -1 off the grid."""
        moved = self.to_crs(grid.crs)
        return grid.cells_at(moved.x, moved.y)

    def cells_on_map(self, grid: Grid, source: str) -> np.ndarray:
        """As `cells_in`, but an error when all points miss the grid or the axes look swapped."""
        cells = self.cells_in(grid)
        inside = (cells >= 0).sum()
        if 2 * inside >= len(cells) > 0:
            return cells
        inside_if_swapped = (Points(self.y, self.x, self.crs).cells_in(grid) >= 0).sum()
        if inside_if_swapped > 2 * inside:
            axes = "Latitude and longitude" if self.crs.is_geographic else "x and y"
            raise InputError(
                f"{source}: {axes} look swapped. {inside:,} of {len(cells):,} points fall on the "
                f"map, and {inside_if_swapped:,} would if the two columns were exchanged."
            )
        if not inside:
            raise InputError(
                f"{source}: all {len(cells):,} points are off the map. Check their coordinate "
                f"system (read as {self.crs.name}) and that the rasters cover the same region."
            )
        return cells


def read_located_table(
    path: Path,
    headers: Mapping[str, Sequence[str]],
    *,
    required: Sequence[str],
    renamed: Mapping[str, str] | None = None,
    crs: str | None = None,
    complete: bool = True,
) -> tuple[Table, Points]:
    """Read a table with a position in each row. `renamed` gives the user's own headers."""
    renamed = renamed or {}
    known = {**headers, **_POSITION_HEADERS}
    for name in renamed:
        if name not in known:
            raise InputError(f"columns.{name} is not a column we read.{did_you_mean(name, known)}")
    known |= {name: (header,) for name, header in renamed.items()}
    table = read_table(path, known, required=[*required, *renamed])

    crs = table.crs or crs
    ways = [("longitude", "latitude"), ("x", "y"), ("grid_reference",)]
    ways = [way for way in ways if all(column in table for column in way)]
    if not ways:
        raise InputError(
            f"{table.source}: expected columns longitude and latitude, x and y, or grid_reference. "
            "Name yours with `columns`."
        )
    # What the user named wins; then x and y, if the user said which system they are in.
    way = max(ways, key=lambda way: (way[0] in renamed, bool(crs) and way[0] == "x"))
    if way == ("grid_reference",):
        squares = grid_squares(table)
        if complete:
            table.refuse(squares.easting_m.isna(), way[0], "is not a British grid reference")
        x, y, system = squares.easting_m, squares.northing_m, pyproj.CRS(BRITISH_NATIONAL_GRID)
    else:
        x, y = (table.numbers(column, complete=complete) for column in way)
        system = _system_of(table, way[0], crs)
    if system.is_geographic:
        hint = "Are latitude and longitude swapped, or are they not in degrees?"
        table.refuse(y.abs() > 90, way[1], f"is beyond 90 degrees. {hint}")
        table.refuse(x.abs() > 180, way[0], f"is beyond 180 degrees. {hint}")
    return table, Points(x.to_numpy(), y.to_numpy(), system)


def grid_squares(table: Table) -> pd.DataFrame:
    """The centre and size of each row's grid reference; NaN where it has none."""
    codes, references = pd.factorize(table.text("grid_reference"))
    squares = np.array([*map(parse_grid_reference, references), Square()])  # missing is code -1
    return pd.DataFrame(squares[codes], columns=Square._fields, index=table.cells.index)


def _system_of(table: Table, x_column: str, crs: str | None) -> pyproj.CRS:
    if x_column == "longitude":
        return pyproj.CRS(crs) if crs and pyproj.CRS(crs).is_geographic else WGS84
    if not crs:
        raise InputError(
            f"{table.source} has x and y but does not say in which system. "
            'Give `crs`, such as "EPSG:27700", or "EPSG:4326" for degrees.'
        )
    return pyproj.CRS(crs)


def site_names(table: Table) -> pd.Series:
    """The `site` column, with the row's number added where a name is missing or is used twice."""
    names, rows = table.text("site"), "row " + table.cells.index.to_series().astype("str")
    return names.mask(names.duplicated(keep=False), names + ", " + rows).fillna(rows)
