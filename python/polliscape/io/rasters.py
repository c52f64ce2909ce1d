"""Reading rasters onto a study's grid, and writing GeoTIFFs. In memory, nodata is NaN."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
import pyproj
import rasterio
from rasterio.enums import Resampling
from rasterio.errors import RasterioIOError
from rasterio.warp import reproject
from rasterio.windows import Window

from polliscape.errors import InputError, did_you_mean
from polliscape.io.grid import Grid

# Classes are aligned by mode, amounts with their total conserved, measures by mean or bilinearly.
type Quantity = Literal["measure", "class", "amount"]

_SOURCE_TILE_SIDE = 4096
_CELL_TILE_SIDE = 512
_UNTAGGED_NODATA = -9999
_LARGEST_REAL_VALUE = 1e30


class Raster:
    """An open raster file."""

    def __init__(self, path: Path, dataset: rasterio.DatasetReader) -> None:
        self.path = path
        self._dataset = dataset
        if not dataset.count:
            variables = ", ".join(name.rsplit(":", 1)[-1] for name in dataset.subdatasets)
            raise InputError(f"{path} holds several variables ({variables}). Name one as the band.")
        if not dataset.crs:
            raise InputError(
                f"{path} has no coordinate system. Assign one, as with `gdal_edit -a_srs`."
            )
        self.grid = Grid(pyproj.CRS(dataset.crs.to_wkt()), dataset.transform, *dataset.shape)
        self.band_names: list[str] = [
            description or (path.stem if dataset.count == 1 else f"{path.stem}_{band}")
            for band, description in enumerate(dataset.descriptions, start=1)
        ]
        self.is_simulated = dataset.tags().get("SIMULATED") == "yes"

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
        dataset = self._dataset
        bands = list(bands or dataset.indexes)
        masked = dataset.read(
            bands, window=window, masked=True, out_shape=shape and (len(bands), *shape)
        )
        with np.errstate(over="ignore"):
            values = masked.data.astype(np.float32, copy=False)
        missing = np.ma.getmaskarray(masked)
        if masked.dtype.kind != "u":
            missing |= (values == _UNTAGGED_NODATA) | (np.abs(values) > _LARGEST_REAL_VALUE)
        values[missing] = np.nan
        for layer, band in zip(values, bands, strict=True):
            scale, offset = dataset.scales[band - 1], dataset.offsets[band - 1]
            if (scale, offset) != (1, 0):
                layer[:] = layer * scale + offset
        return values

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
    try:
        with rasterio.open(path) as dataset:
            yield Raster(path, dataset)
    except RasterioIOError as error:
        raise InputError(f"Cannot read {path} as a raster: {error.__cause__ or error}") from error


class RasterWriter:
    """A tiled, compressed float32 GeoTIFF with NaN for nodata, which threads may fill."""

    def __init__(self, path: Path, grid: Grid, bands: Sequence[str], simulated: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = threading.Lock()
        self._dataset = rasterio.open(
            path,
            "w",
            driver="GTiff",
            height=grid.height,
            width=grid.width,
            count=len(bands),
            dtype="float32",
            crs=grid.crs,
            transform=grid.transform,
            nodata=np.nan,
            tiled=True,
            interleave="band",
            compress="zstd",
            zstd_level=1,
            bigtiff="if_safer",
        )
        self._dataset.descriptions = tuple(bands)
        if simulated:
            self._dataset.update_tags(SIMULATED="yes")

    def write(self, values: np.ndarray, window: Window) -> None:
        """Fill a window from (row, column) or (band, row, column)."""
        layers = values.astype(np.float32, copy=False).reshape(-1, *values.shape[-2:])
        with self._lock:
            self._dataset.write(layers, window=window)

    def close(self) -> None:
        with self._lock:
            self._dataset.close()


def write_geotiff(
    path: Path, bands: Mapping[str, np.ndarray], grid: Grid, *, simulated: bool = False
) -> None:
    """Write named bands that are already in memory."""
    with closing(RasterWriter(path, grid, list(bands), simulated)) as writer:
        writer.write(np.array(list(bands.values())), grid.whole)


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
