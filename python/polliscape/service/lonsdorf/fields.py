"""Where crops are grown: farm polygons, or crop rasters. Also polygons that change a class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from rasterio.features import rasterize
from rasterio.windows import Window

from polliscape.errors import InputError
from polliscape.io.grid import Grid
from polliscape.io.tables import Table, header_key
from polliscape.io.typed_tables import as_text
from polliscape.service.crops import Crop
from polliscape.service.lonsdorf.parameters import Parameters, scores_between

if TYPE_CHECKING:
    import geopandas as gpd

_SHARES = ("half_sat", "p_dep", "p_managed")
_SHAPEFILE_NAME_LENGTH = 10


@dataclass(frozen=True)
class Polygons:
    shapes: "gpd.GeoDataFrame"  # in the map's coordinate system
    attributes: Table

    @classmethod
    def read(cls, path: Path, grid: Grid) -> Self:
        from polliscape.io.vectors import read_vector

        shapes = read_vector(path).to_crs(grid.crs).reset_index(drop=True)
        if shapes.empty or not shapes.geom_type.dropna().str.endswith("Polygon").all():
            raise InputError(
                f"Expected polygons in {path}, found {set(shapes.geom_type) or 'nothing'}."
            )
        cells = pd.DataFrame(
            {
                header_key(name): as_text(values).str.strip()
                for name, values in shapes.drop(columns="geometry").items()
            },
            index=shapes.index,
        )
        return cls(shapes, Table(str(path), cells.set_axis(cells.index + 1), ","))

    def column(self, name: str) -> Table:
        """The attribute of that name, or of as much of it as a shapefile keeps."""
        for key in map(header_key, (name, name[:_SHAPEFILE_NAME_LENGTH])):
            if key in self.attributes:
                return Table(
                    self.attributes.source,
                    self.attributes.cells[[key]].set_axis([name], axis=1),
                    ",",
                )
        raise InputError(f"{self.attributes.source} has no field '{name}'.")

    def burn(self, grid: Grid, window: Window, among: np.ndarray | bool = True) -> np.ndarray:
        """The last polygon that holds each cell's centre; -1 for none."""
        part = grid.part(window)
        west, south, east, north = part.bounds
        left, bottom, right, top = self.shapes.bounds.to_numpy().T
        near = among & (left <= east) & (right >= west) & (bottom <= north) & (top >= south)
        shapes = [(shape, number) for number, shape in self.shapes.geometry[near].items()]
        numbers = np.full(part.shape, -1, dtype=np.int32)
        return rasterize(shapes, out=numbers, transform=part.transform) if shapes else numbers

    def separate_sets(self) -> np.ndarray:
        """A set for each polygon, such that no two in a set overlap."""
        geometry = self.shapes.geometry.make_valid()
        later, earlier = geometry.sindex.query(geometry, predicate="intersects", sort=True)
        later, earlier = later[later > earlier], earlier[later > earlier]
        overlap = ~geometry.values[later].touches(geometry.values[earlier])
        sets = np.zeros(len(geometry), dtype=int)
        for number, others in pd.Series(earlier[overlap]).groupby(later[overlap]):
            sets[number] = min(set(range(len(others) + 1)) - set(sets[others]))
        return sets


@dataclass(frozen=True)
class RasterCrop:
    """A crop given as a raster, with what InVEST asks of a farm."""

    crop: Crop
    season: str
    half_sat: float
    p_dep: float
    p_managed: float = 0.0


@dataclass(frozen=True)
class Fields:
    """Farms or raster crops, one row each."""

    table: pd.DataFrame  # season (its number), half_sat, p_dep, p_managed
    polygons: Polygons | None = None
    scores: np.ndarray | None = None  # a farm's own floral and nesting scores
    sets: np.ndarray | None = None
    crops: tuple[Crop, ...] = ()

    @classmethod
    def from_farms(cls, path: Path, grid: Grid, parameters: Parameters) -> Self:
        farms = Polygons.read(path, grid)
        column = farms.column("season")
        season = column.text("season", complete=True).str.lower()
        column.refuse(
            ~season.isin(parameters.seasons),
            "season",
            f"is none of {', '.join(parameters.seasons)}",
        )
        table = pd.DataFrame({name: scores_between(farms.column(name), name) for name in _SHARES})
        table["season"] = pd.Index(parameters.seasons).get_indexer(season)
        own = [
            *(f"fr_{name}" for name in parameters.seasons),
            *(f"n_{name}" for name in parameters.substrates),
        ]
        scores = np.column_stack([scores_between(farms.column(name), name) for name in own])
        return cls(table, farms, scores.astype(np.float32), farms.separate_sets())

    @classmethod
    def from_crops(cls, crops: Sequence[RasterCrop], grid: Grid, parameters: Parameters) -> Self:
        rows = []
        for each in crops:
            each.crop.check(grid)
            shares = {name: getattr(each, name) for name in _SHARES}
            if each.season.lower() not in parameters.seasons or not all(
                0 <= share <= 1 for share in shares.values()
            ):
                raise InputError(
                    f"{each.crop.name}: expected a season of {', '.join(parameters.seasons)} and "
                    f"shares from 0 to 1, found '{each.season}' and {shares}."
                )
            rows.append({**shares, "season": parameters.seasons.index(each.season.lower())})
        return cls(pd.DataFrame(rows), crops=tuple(each.crop for each in crops))

    def cells(
        self, grid: Grid, window: Window
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Batches of (flat index in the window, field, hectares). Overlapping fields each count."""
        for number, crop in enumerate(self.crops):
            hectares = crop.hectares(grid, window).ravel()
            at = np.flatnonzero(hectares > 0)
            yield at, np.full(len(at), number), hectares[at]
        if self.polygons is not None and self.sets is not None:
            for each in np.unique(self.sets):
                numbers = self.polygons.burn(grid, window, self.sets == each).ravel()
                at = np.flatnonzero(numbers >= 0)
                yield at, numbers[at], grid.cell_areas_ha(window)[at // window.width, 0]

    def describe(self, seasons: Sequence[str]) -> pd.DataFrame:
        """The fields as the user gave them."""
        if self.polygons is not None:
            return self.polygons.shapes
        names = pd.DataFrame({"crop_type": [crop.name for crop in self.crops]})
        return names.join(self.table.assign(season=np.array(seasons)[self.table.season]))


@dataclass(frozen=True)
class Changes:
    """Polygons that turn the land under them into another class, and take it out of any crop."""

    polygons: Polygons
    rows: np.ndarray  # each one's new row of the biophysical table

    @classmethod
    def read(cls, path: Path, grid: Grid, parameters: Parameters) -> Self:
        polygons = Polygons.read(path, grid)
        name = "cover" if parameters.lookup is None else "lucode"
        wanted = polygons.column(name).text(name, complete=True)
        if not any((polygons.burn(grid, tile) >= 0).any() for tile in grid.tiles(2048)):
            raise InputError(
                f"No polygon of {path} holds the centre of a cell, so nothing would change."
            )
        return cls(polygons, np.array([parameters.class_row(each) for each in wanted]))
