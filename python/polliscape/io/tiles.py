"""The one way that rasters are computed: a tile at a time, straight into GeoTIFFs."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import rasterio
from rasterio.windows import Window

from polliscape.io.geotiff import RasterWriter
from polliscape.io.grid import Grid
from polliscape.io.tables import write_csv
from polliscape.io.workers import Workers

_BLOCK_SIDE = 256  # of our GeoTIFFs; a tile of whole blocks is compressed only once
_GDAL_CACHE_BYTES = 64 * 2**20

# A task yields (name, value). Rasters are written under their name; other values are gathered.
type TileTask = Callable[[Window], Iterable[tuple[str, Any]]]


@dataclass(frozen=True)
class Destination:
    """Where results go, how they are labelled, and who computes them."""

    folder: Path
    simulated: bool = False
    workers: Workers = field(default_factory=Workers)
    tile_side: int | None = None  # None lets each job choose

    def __post_init__(self) -> None:
        object.__setattr__(self, "folder", Path(self.folder).absolute())

    def __truediv__(self, subfolder: str) -> "Destination":
        return replace(self, folder=self.folder / subfolder)

    def file(self, name: str) -> Path:
        """The path for a new file, with its folder made."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def save_table(self, table: pd.DataFrame, name: str) -> None:
        """Write `<name>.csv`, with a column that says so if the data is simulated."""
        write_csv(
            table.assign(simulated=True) if self.simulated else table, self.file(f"{name}.csv")
        )


def map_tiles(
    task: TileTask,
    grid: Grid,
    rasters: Mapping[str, Sequence[str]],
    to: Destination,
    tile_side: int = 512,
) -> dict[str, list[Any]]:
    """Run `task` on every tile and write `<name>.tif` for each of `rasters` (name: band names).

    Returns whatever else the task yielded, by name, in tile order.
    """
    side = to.tile_side or -(-tile_side // _BLOCK_SIDE) * _BLOCK_SIDE
    with ExitStack() as stack:
        stack.enter_context(rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES))
        writers = {
            name: stack.enter_context(
                RasterWriter(to.file(f"{name}.tif"), grid, bands, to.simulated)
            )
            for name, bands in rasters.items()
        }

        def fill(tile: Window) -> list[tuple[str, Any]]:
            # Here each raster is written as soon as it is made; a cluster sends them together.
            is_local = to.workers.client is None
            others = []
            for name, value in (
                task(tile) if is_local else to.workers.call(partial(_all, task), tile)
            ):
                if name in writers:
                    writers[name].write(value, tile)
                else:
                    others.append((name, value))
            return others

        gathered: dict[str, list[Any]] = {}
        for others in to.workers.each_here(fill, grid.tiles(side)):
            for name, value in others:
                gathered.setdefault(name, []).append(value)
    return gathered


def _all(task: TileTask, tile: Window) -> list[tuple[str, Any]]:
    return list(task(tile))


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as folder:
        yield Path(folder) / path.name
        (Path(folder) / path.name).replace(path)
