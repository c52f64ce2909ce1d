"""Writing GeoTIFFs."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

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

    def close(self) -> None:
        with self._lock:
            self._dataset.close()


def write_geotiff(
    path: Path, bands: Mapping[str, np.ndarray], grid: Grid, *, simulated: bool = False
) -> None:
    """Write named bands that are already in memory."""
    with closing(RasterWriter(path, grid, list(bands), simulated)) as writer:
        writer.write(np.array(list(bands.values())), grid.whole)
