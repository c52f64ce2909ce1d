"""Land cover as the percent of nine covers, from fraction layers or from a classified map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from rasterio.windows import Window

from polliscape.errors import InputError
from polliscape.io.classes import ClassLookup
from polliscape.io.grid import Grid
from polliscape.io.layers import Layer, read_layers
from polliscape.io.rasters import open_raster
from polliscape.io.tables import header_key, read_table

# The order of a patch's layers, with the words that identify each in a band or file name.
_COVER_WORDS = {
    "Bare": ("bare",),
    "Built-Up": ("builtup", "urban"),
    "Crops": ("crop",),
    "Grass": ("grass",),
    "Moss/Lichen": ("moss",),
    "Permanent Water": ("permanentwater", "waterpermanent"),
    "Seasonal Water": ("seasonalwater", "waterseasonal"),
    "Shrub": ("shrub",),
    "Tree": ("tree",),
}
COVERS = tuple(_COVER_WORDS)
_COVER_HEADERS = {cover: (cover, *words) for cover, words in _COVER_WORDS.items()}
PATCH_PIXELS = 19
PATCH_WIDTH_M = 2100.0
_COPERNICUS_FLAGS = (200, 255)  # sea, missing
_LARGEST_PERCENT = 100.5
_SCALE_SAMPLE_SIDE = 400


@dataclass(frozen=True)
class CoverMap:
    """A layer for each of `COVERS`, recoded to percent."""

    layers: tuple[Layer, ...]

    @classmethod
    def open(cls, paths: Sequence[str | Path], classes: str | Path | None = None) -> Self:
        """From fraction layers, matched by band or file name; or from one classified map.

        `classes` is that map's table: a `lucode` column, and either a `cover` column that names
        one cover or a column for each cover with its percent.
        """
        if classes is None:
            return cls(_fraction_layers([Path(path).absolute() for path in paths]))
        if len(paths) != 1:
            raise InputError(f"A class table goes with one classified map, found {len(paths)}.")
        layer, lookup = Layer.find(paths[0]), _read_class_table(Path(classes))
        lookup.check(layer)
        return cls(tuple(replace(layer, recode=lookup.column(at)) for at in range(len(COVERS))))

    @property
    def grid(self) -> Grid:
        return self.layers[0].grid

    def read(self, grid: Grid, window: Window) -> np.ndarray:
        """Percent cover as (cover, row, column); NaN where unknown."""
        return read_layers(self.layers, grid, window)


def as_percent(cover: np.ndarray) -> np.ndarray:
    """Cover in percent, whether it was given as 0-100 or as 0-1."""
    _check_range(cover, "The patches")
    return cover * 100 if np.nanmax(cover, initial=0) <= _LARGEST_PERCENT / 100 else cover


def covers_named(name: str) -> list[str]:
    """The covers that a band, file or row could stand for. Plain "water" is both kinds."""
    key = header_key(name).replace("cropped", "")
    if key == "water":
        return ["Permanent Water", "Seasonal Water"]
    return [cover for cover, words in _COVER_WORDS.items() if any(word in key for word in words)]


def _fraction_layers(paths: Sequence[Path]) -> tuple[Layer, ...]:
    found: dict[str, list[Layer]] = {cover: [] for cover in COVERS}
    for path in paths:
        with open_raster(path) as raster:
            for band, name in enumerate(raster.band_names, start=1):
                covers = covers_named(name)
                if not covers and len(raster.band_names) == 1:
                    covers = covers_named(path.stem)
                if len(covers) == 1:
                    found[covers[0]].append(Layer(path, band))
    if faults := [f"{len(each)} for {cover}" for cover, each in found.items() if len(each) != 1]:
        raise InputError(
            f"Expected one layer named for each of {', '.join(COVERS)}; found {', '.join(faults)}. "
            "Layers are matched by band or file name. A classified map needs its class table."
        )
    layers = [each[0] for each in found.values()]
    sample = [to_percent(layer.path, 1, layer.preview(_SCALE_SAMPLE_SIDE)) for layer in layers]
    is_fraction = max(np.nanmax(each, initial=0) for each in sample) <= _LARGEST_PERCENT / 100
    factor = 100 if is_fraction else 1
    return tuple(replace(each, recode=partial(to_percent, each.path, factor)) for each in layers)


def to_percent(path: Path, factor: float, values: np.ndarray) -> np.ndarray:
    """A fraction layer's values times `factor`, with Copernicus's flags as unknown."""
    sea, missing = _COPERNICUS_FLAGS
    percent = np.where((values == sea) | (values == missing), np.float32(np.nan), values * factor)
    _check_range(percent, str(path))
    return percent


def _check_range(percent: np.ndarray, source: str) -> None:
    smallest, largest = np.nanmin(percent, initial=0), np.nanmax(percent, initial=0)
    if smallest < -0.5 or largest > _LARGEST_PERCENT:
        raise InputError(
            f"{source}: expected cover from 0 to 100 percent, found {smallest:g} to {largest:g}."
        )


def _read_class_table(path: Path) -> ClassLookup:
    headers = {"lucode": ("lucode", "code", "value"), "cover": ("cover",), **_COVER_HEADERS}
    table = read_table(path, headers, required=["lucode"])
    if "cover" in table:
        named = table.text("cover", complete=True).map(covers_named)
        table.refuse(named.map(len) == 0, "cover", f"is none of {', '.join(COVERS)}")
        percent = np.array([[100.0 * (cover == each[0]) for cover in COVERS] for each in named])
    elif any(cover in table for cover in COVERS):
        percent = as_percent(np.column_stack([table.numbers(cover).fillna(0) for cover in COVERS]))
    else:
        raise InputError(
            f"{path}: expected a column 'cover', or one for each of {', '.join(COVERS)}."
        )
    return ClassLookup.from_table(table, "lucode", percent)
