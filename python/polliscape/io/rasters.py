"""Reading rasters onto a study's grid. In memory, nodata is NaN."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Literal

import numpy as np
import pyproj
import rasterio
from rasterio.enums import MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.warp import reproject
from rasterio.windows import Window

from polliscape.errors import InputError, did_you_mean
from polliscape.io.grid import WGS84, Grid

# Classes are aligned by mode, amounts with their total conserved, measures by mean or bilinearly.
type Quantity = Literal["measure", "class", "amount"]

_SOURCE_TILE_SIDE = 4096
_CELL_TILE_SIDE = 512
_UNTAGGED_NODATA = (-9999, -32768)
_LARGEST_REAL_VALUE = 1e30


# Such a file is refused with a message of our own, and a netCDF container is never georeferenced.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


class Raster:
    """An open raster file."""

    def __init__(self, path: Path, datasets: Sequence[rasterio.DatasetReader]) -> None:
        """`datasets` is the file, or each variable of a netCDF file."""
        self.path = path
        first = max(datasets, key=lambda each: each.height * each.width)
        datasets = [each for each in datasets if each.shape == first.shape]
        self.grid = Grid(_system_of(path, first), first.transform, *first.shape)
        self._bands = [(dataset, band) for dataset in datasets for band in dataset.indexes]
        given = [_band_name(*each) for each in self._bands]
        self.has_band_names = all(given) and len(set(given)) == len(given)
        self.band_names: list[str] = [
            name
            if name and given.count(name) == 1
            else path.stem
            if len(given) == 1
            else f"{name or path.stem}_{number}"
            for number, name in enumerate(given, start=1)
        ]
        self.is_simulated = first.tags().get("SIMULATED") == "yes"

    def band(self, wanted: str | int | None) -> int:
        """A band's number from its name or number; None stands for the only band."""
        names = self.band_names
        if wanted is None and len(names) == 1:
            return 1
        if isinstance(wanted, int) and 1 <= wanted <= len(names):
            return wanted
        if isinstance(wanted, str) and wanted in names:
            return names.index(wanted) + 1
        problem = "has several bands, so name one" if wanted is None else f"has no band {wanted!r}"
        raise InputError(
            f"{self.path} {problem}; its bands are {', '.join(names)}."
            + did_you_mean(str(wanted), names)
        )

    def read(
        self,
        bands: Sequence[int] | None = None,
        window: Window | None = None,
        shape: tuple[int, ...] | None = None,
    ) -> np.ndarray:
        """Bands as float32 (band, row, column), in the file's stated scale and offset."""
        chosen = [self._bands[band - 1] for band in bands] if bands else self._bands
        try:
            parts = [
                _read_bands(dataset, [band for _, band in run], window, shape)
                for dataset, run in groupby(chosen, key=lambda each: each[0])
            ]
        except RasterioIOError as error:
            raise InputError(f"Cannot read {self.path}: {error.__cause__ or error}") from error
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def read_onto(
        self,
        grid: Grid,
        window: Window,
        band: int = 1,
        quantity: Quantity = "measure",
        recode: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> np.ndarray:
        """One band over a window of `grid`. `recode` changes the values before they are aligned."""
        recode = recode or (lambda values: values)
        if self.grid == grid:
            return recode(self.read([band], window)[0])
        fineness = np.sqrt(grid.central_cell_size_m.prod() / self.grid.central_cell_size_m.prod())
        resampling = {
            "class": Resampling.mode if fineness > 1.05 else Resampling.nearest,
            "amount": Resampling.sum,
            "measure": Resampling.average if fineness > 1.05 else Resampling.bilinear,
        }[quantity]
        wanted = grid.part(window)
        aligned = np.full(wanted.shape, np.nan, dtype=np.float32)
        # Piece by piece, so that a much finer source need not fit in memory.
        for piece in wanted.tiles(max(1, int(_SOURCE_TILE_SIDE / max(1, fineness)))):
            target = wanted.part(piece)
            if under := self._window_under(target):
                values = recode(self.read([band], under)[0])
                aligned[piece.toslices()] = _warp(values, self.grid.part(under), target, resampling)
        return aligned

    def read_cells(self, cells: np.ndarray) -> np.ndarray:
        """Every band at these flat cell indices, as (cell, band)."""
        rows, columns = np.divmod(cells, self.grid.width)
        values = np.full((len(cells), len(self.band_names)), np.nan, dtype=np.float32)
        for tile in self.grid.tiles(_CELL_TILE_SIDE):
            row, column = rows - tile.row_off, columns - tile.col_off
            inside = (row >= 0) & (row < tile.height) & (column >= 0) & (column < tile.width)
            if inside.any():
                values[inside] = self.read(window=tile)[:, row[inside], column[inside]].T
        return values

    def preview(self, band: int = 1, longest_side: int = 1500) -> np.ndarray:
        """One band, thinned by nearest neighbour if it is larger than `longest_side`."""
        step = math.ceil(max(self.grid.shape) / longest_side)
        return self.read([band], shape=tuple(math.ceil(size / step) for size in self.grid.shape))[0]

    def require_overlap(self, grid: Grid) -> None:
        if self.grid != grid and self._window_under(grid, margin=0) is None:
            raise InputError(
                f"{self.path} lies wholly off the study's map. "
                "Check that it covers the same region and that its coordinate system is right."
            )

    def _window_under(self, target: Grid, margin: int = 2) -> Window | None:
        west, south, east, north = target.bounds_in(self.grid.crs)
        rows, columns = self.grid.position(np.array([west, east] * 2), np.repeat([south, north], 2))
        if west > east or not np.isfinite([rows, columns]).all():  # across the antimeridian
            return self.grid.whole
        (top, bottom), (left, right) = (
            (max(0, math.floor(at.min()) - margin), min(size, math.ceil(at.max()) + margin))
            for at, size in ((rows, self.grid.height), (columns, self.grid.width))
        )
        if bottom <= top or right <= left:
            return None
        return Window(left, top, right - left, bottom - top)


@contextmanager
def open_raster(path: Path) -> Iterator[Raster]:
    with ExitStack() as stack:
        try:
            file = stack.enter_context(rasterio.open(path))
            variables = [] if file.count else file.subdatasets
            datasets = [stack.enter_context(rasterio.open(name)) for name in variables]
        except RasterioIOError as error:
            raise InputError(f"Cannot read {path} as a raster: {error}") from error
        yield Raster(path, datasets or [file])


def _system_of(path: Path, dataset: rasterio.DatasetReader) -> pyproj.CRS:
    if dataset.crs:
        return _parsed_system(dataset.crs.to_wkt())
    # By the CF conventions, coordinates in these units are longitudes.
    if any(
        value.startswith("degree") and value.endswith("east") for value in dataset.tags().values()
    ):
        return WGS84
    raise InputError(
        f"{path} has no coordinate system. Assign one in your GIS, or put its .prj file beside it."
    )


@lru_cache
def _parsed_system(text: str) -> pyproj.CRS:
    return pyproj.CRS(text)


def _band_name(dataset: rasterio.DatasetReader, band: int) -> str | None:
    return dataset.descriptions[band - 1] or dataset.tags(band).get("NETCDF_VARNAME")


def _read_bands(
    dataset: rasterio.DatasetReader,
    bands: list[int],
    window: Window | None,
    shape: tuple[int, ...] | None,
) -> np.ndarray:
    out_shape = shape and (len(bands), *shape)
    stored = dataset.read(bands, window=window, out_shape=out_shape)
    with np.errstate(over="ignore"):
        values = stored.astype(np.float32, copy=False)
    # rasterio builds each of these for every band, whenever it is asked.
    traits = list(
        zip(
            dataset.nodatavals,
            dataset.mask_flag_enums,
            dataset.scales,
            dataset.offsets,
            strict=True,
        )
    )
    for layer, original, band in zip(values, stored, bands, strict=True):
        nodata, flags, scale, offset = traits[band - 1]
        if MaskFlags.per_dataset in flags:
            layer[dataset.read_masks(band, window=window, out_shape=shape) == 0] = np.nan
        elif nodata is not None and not math.isnan(nodata):
            with np.errstate(over="ignore"):
                layer[original == nodata] = np.nan
        if stored.dtype.kind != "u" and _may_hold_untagged_nodata(layer):
            layer[np.isin(layer, _UNTAGGED_NODATA) | (np.abs(layer) > _LARGEST_REAL_VALUE)] = np.nan
        if (scale, offset) != (1, 0):
            layer[:] = layer * scale + offset
    return values


def _may_hold_untagged_nodata(layer: np.ndarray) -> bool:
    lowest, highest = (end.reduce(layer, axis=None, initial=0) for end in (np.fmin, np.fmax))
    return lowest <= max(_UNTAGGED_NODATA) or highest > _LARGEST_REAL_VALUE


def _warp(values: np.ndarray, source: Grid, target: Grid, resampling: Resampling) -> np.ndarray:
    warped = np.full(target.shape, np.nan, dtype=np.float32)
    reproject(
        values,
        warped,
        src_transform=source.transform,
        src_crs=source.crs,
        src_nodata=np.nan,
        dst_transform=target.transform,
        dst_crs=target.crs,
        dst_nodata=np.nan,
        resampling=resampling,
    )
    return warped
