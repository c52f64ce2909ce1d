"""InVEST's rasters and farm table, under its names."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window

from polliscape.errors import PolliscapeWarning
from polliscape.io.names import file_stems
from polliscape.io.tiles import Destination, map_tiles
from polliscape.service.lonsdorf.fields import Fields
from polliscape.service.lonsdorf.landscape import Landscape
from polliscape.service.lonsdorf.model import farm_pollinators, forage

FARM_COLUMNS = ["p_abund", "y_tot", "pdep_y_w", "y_wild"]
_YIELD_RASTERS = ("farm_pollinators", "total_pollinator_yield", "wild_pollinator_yield")
_SMALLEST_TILE_SIDE = 768


@dataclass(frozen=True)
class LonsdorfMaps:
    rasters: dict[str, Path]  # by InVEST's name, without any suffix
    farms: pd.DataFrame | None  # with `crop_ha`, and `service`: the sum of abundance times hectares


def tile_side(landscape: Landscape) -> int:
    """Large enough that the halo costs little, and no larger, to spare memory."""
    return max(
        _SMALLEST_TILE_SIDE,
        min(6 * max(landscape.widest.reach), 1536),
        2 * max(landscape.widest.reach),
    )


def raster_names(landscape: Landscape) -> list[str]:
    guilds, seasons = _stems(landscape)
    return [
        *(f"pollinator_supply_{guild}" for guild in guilds),
        *(f"pollinator_abundance_{guild}_{season}" for guild in guilds for season in seasons),
        *(f"total_pollinator_abundance_{season}" for season in seasons),
        *(_YIELD_RASTERS if landscape.fields else ()),
    ]


def map_lonsdorf(landscape: Landscape, to: Destination, suffix: str = "") -> LonsdorfMaps:
    parameters, names = landscape.parameters, raster_names(landscape)
    task = partial(_lonsdorf_tile, landscape, *_stems(landscape), suffix)
    rasters = {name + suffix: [name] for name in names}
    gathered = map_tiles(task, landscape.grid, rasters, to, tile_side(landscape))
    farms = None
    if landscape.fields:
        farms = _farm_table(landscape.fields, parameters.seasons, np.sum(gathered["sums"], axis=0))
        write_farms(farms.drop(columns=["crop_ha", "service"]), to, f"farm_results{suffix}")
    return LonsdorfMaps({name: to.folder / f"{name}{suffix}.tif" for name in names}, farms)


def write_farms(farms: pd.DataFrame, to: Destination, name: str) -> None:
    """As CSV, and as InVEST's shapefile where the farms have shapes."""
    to.save_table(farms.drop(columns="geometry", errors="ignore"), name)
    if "geometry" in farms:
        # A shapefile shortens names; the CSV keeps them.
        with warnings.catch_warnings(action="ignore"):
            farms.to_file(to.file(f"{name}.shp"))


def _stems(landscape: Landscape) -> tuple[list[str], list[str]]:
    names = (guild.name for guild in landscape.parameters.guilds), landscape.parameters.seasons
    guilds, seasons = (list(file_stems(each, keep_spelling=True).values()) for each in names)
    return guilds, seasons


def _lonsdorf_tile(
    landscape: Landscape, guilds: list[str], seasons: list[str], suffix: str, tile: Window
) -> Iterator[tuple[str, Any]]:
    habitat = landscape.habitat(landscape.widest.around(tile, 2))
    here = habitat[tile]
    mask = np.where(here.valid, np.float32(1), np.float32(np.nan))
    floral, totals = here.floral * mask, np.zeros(here.floral.shape, np.float32)
    for name, guild, decay in zip(
        guilds, landscape.parameters.guilds, landscape.decays, strict=True
    ):
        foraging = forage(guild, decay, habitat, tile)
        yield f"pollinator_supply_{name}{suffix}", foraging.supply[foraging.inner] * mask
        for at, season in enumerate(seasons):
            abundance = floral[at] * float(guild.activity[at])
            abundance *= foraging.per_flower
            totals[at] += abundance
            yield f"pollinator_abundance_{name}_{season}{suffix}", abundance
    for season, total in zip(seasons, totals, strict=True):
        yield f"total_pollinator_abundance_{season}{suffix}", total
    if landscape.fields:
        rasters, sums = _yields(landscape.fields.table, totals, *landscape.crop_cells(tile))
        yield from zip((name + suffix for name in _YIELD_RASTERS), rasters, strict=True)
        yield "sums", sums


def _yields(
    fields: pd.DataFrame,
    totals: np.ndarray,
    at: np.ndarray,
    field: np.ndarray,
    hectares: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The three yield rasters, and each field's hectares and its sums over them."""
    season = fields.season.to_numpy()[field]
    abundance = totals.reshape(len(totals), -1)[season, at]
    at, field, hectares, season, abundance = (
        each[~np.isnan(abundance)] for each in (at, field, hectares, season, abundance)
    )
    cells, cell = np.unique(at, return_inverse=True)
    # As in InVEST, where fields overlap the last of each season counts, and the seasons add up.
    by_season, managed = np.zeros((len(totals), len(cells))), np.zeros(len(cells))
    by_season[season, cell] = farm_pollinators(abundance, fields.half_sat.to_numpy()[field])
    managed[cell] = fields.p_managed.to_numpy()[field]
    wild = by_season.sum(axis=0)
    total_yield = np.minimum(managed + wild, 1)
    wild_yield = np.maximum(total_yield - managed, 0)
    rasters = np.full((3, totals[0].size), np.nan, dtype=np.float32)
    rasters[:, cells] = wild, total_yield, wild_yield
    summed = (1, abundance, total_yield[cell], wild_yield[cell])
    sums = np.array([np.bincount(field, hectares * each, len(fields)) for each in summed])
    return rasters.reshape(3, *totals.shape[1:]), sums


def _farm_table(fields: Fields, seasons: tuple[str, ...], sums: np.ndarray) -> pd.DataFrame:
    hectares = sums[0]
    if len(empty := np.flatnonzero(hectares == 0)):
        numbers = ", ".join(map(str, empty[:10] + 1)) + " and more" * (len(empty) > 10)
        message = f"Farms with no cell on the map get empty results: {numbers}."
        warnings.warn(message, PolliscapeWarning, stacklevel=2)
    abundance, total_yield, wild_yield = sums[1:] / np.where(hectares > 0, hectares, np.nan)
    dependence = fields.table.p_dep.to_numpy()
    results = (abundance, 1 - dependence * (1 - total_yield), wild_yield, dependence * wild_yield)
    return fields.describe(seasons).assign(
        **dict(zip(FARM_COLUMNS, results, strict=True)), crop_ha=hectares, service=sums[1]
    )
