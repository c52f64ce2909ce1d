"""Writing GeoTIFFs."""

import threading
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np
import rasterio
from rasterio.windows import Window

from polliscape.io.grid import Grid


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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._lock:
            self._dataset.close()
        if failure is None:
            _require_whole(Path(self._dataset.name))


def write_geotiff(
    path: Path, bands: Mapping[str, np.ndarray], grid: Grid, *, simulated: bool = False
) -> None:
    """Write named bands that are already in memory."""
    with RasterWriter(path, grid, list(bands), simulated) as writer:
        writer.write(np.array(list(bands.values())), grid.whole)


def _require_whole(path: Path) -> None:
    """GDAL writes its last blocks on closing, and a failure to do so raises nothing."""
    file_bytes = path.stat().st_size
    with rasterio.open(path) as dataset:
        for band, ((row, column), _) in product(dataset.indexes, dataset.block_windows(1)):
            offset, size = (
                int(dataset.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", band) or 0)
                for item in ("OFFSET", "SIZE")
            )
            if not size or offset + size > file_bytes:
                raise OSError(f"{path.name} was cut short")
