"""Which habitat the crops' service comes from, and where new habitat would add most.

Service is the sum, over crop cells, of hectares times the abundance in that crop's season. Both
maps run the model backwards from the crops, which takes a few convolutions for all cells at once.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window

from polliscape.errors import InputError
from polliscape.io.cover import CoverMap
from polliscape.io.grid import within
from polliscape.io.tiles import Destination, map_tiles
from polliscape.service.convolution import Decay
from polliscape.service.lonsdorf.landscape import Habitat, Landscape
from polliscape.service.lonsdorf.maps import tile_side
from polliscape.service.lonsdorf.model import Foraging, best_nesting, forage, weighted_sum
from polliscape.service.lonsdorf.parameters import Guild

_FARMS = "Farms"


def map_credit(landscape: Landscape, to: Destination, suffix: str = "") -> pd.DataFrame:
    """Write `credit.tif`: the service from each cell's nests. Returns its sum by class."""
    task = partial(_credit_tile, landscape, suffix)
    gathered = map_tiles(
        task, landscape.grid, {f"credit{suffix}": ["credit"]}, to, tile_side(landscape) * 2 // 3
    )
    credit, hectares = np.sum(gathered["by class"], axis=0)
    table = pd.DataFrame(
        {
            "class": [*landscape.parameters.class_names, _FARMS],
            "hectares": hectares,
            "credit": credit,
        }
    )
    table = table.assign(share=credit / (credit.sum() or 1))[hectares > 0]
    table = table.sort_values("credit", ascending=False, ignore_index=True)
    to.save_table(table, f"credit_by_class{suffix}")
    return table


def map_priority(landscape: Landscape, habitat_row: int, to: Destination, suffix: str = "") -> None:
    """Write `priority.tif`: the gain in service from turning each cell alone into a habitat."""
    task = partial(_priority_tile, landscape, habitat_row, suffix)
    map_tiles(
        task,
        landscape.grid,
        {f"priority{suffix}": ["gain in service"]},
        to,
        tile_side(landscape) * 2 // 3,
    )


def _demand(landscape: Landscape, habitat: Habitat) -> np.ndarray:
    """Hectares of crop times its floral score, as (season, row, column)."""
    if landscape.fields is None:
        raise InputError("Credit and priority maps need farms or a crop raster.")
    at, field, hectares = landscape.crop_cells(habitat.window)
    demand = np.zeros((len(habitat.floral), habitat.valid.size), dtype=np.float32)
    np.add.at(demand, (landscape.fields.table.season.to_numpy()[field], at), hectares)
    return demand.reshape(habitat.floral.shape) * habitat.floral


def _worth_of_supply(
    decay: Decay, foraging: Foraging, demand: np.ndarray, at: Window
) -> np.ndarray:
    """The service that one more unit of supply would give, at each cell of `at`."""
    inner = foraging.inner
    pull = demand * foraging.per_weight[inner] / foraging.flowers[inner]
    return np.maximum(decay.scatter(pull.astype(float), foraging.window, at), 0)


def _credit_tile(landscape: Landscape, suffix: str, tile: Window) -> Iterator[tuple[str, Any]]:
    habitat = landscape.habitat(landscape.widest.around(tile, 3))
    demanded = landscape.widest.around(tile)
    demand = _demand(landscape, habitat[demanded])
    credit = np.zeros((tile.height, tile.width))
    for guild, decay in zip(landscape.parameters.guilds, landscape.decays, strict=True):
        near = decay.around(tile)
        foraging = forage(guild, decay, habitat, near)
        wanted = weighted_sum(guild.activity, demand[:, *within(near, demanded)])
        credit += foraging.supply[within(tile, foraging.near)] * _worth_of_supply(
            decay, foraging, wanted, tile
        )
    valid = habitat[tile].valid
    yield f"credit{suffix}", np.where(valid, credit, np.nan)
    yield "by class", _by_class(landscape, tile, credit, valid * landscape.grid.cell_areas_ha(tile))


def _by_class(
    landscape: Landscape, tile: Window, credit: np.ndarray, hectares: np.ndarray
) -> np.ndarray:
    """Credit and hectares of each class, and last of the farms, which have scores of their own."""
    parameters = landscape.parameters
    classes = len(parameters.class_names)
    on_farm = next(
        (numbers >= 0 for numbers, _ in landscape.overrides(tile)), np.zeros(credit.shape, bool)
    )
    if not isinstance(landscape.cover, CoverMap):
        rows = np.where(on_farm, classes, landscape.class_rows(tile)).ravel()
        return np.array(
            [np.bincount(rows, each.ravel(), classes + 1) for each in (credit, hectares)]
        )
    # A mixed cell's credit goes to its covers in proportion to the nest sites that each offers.
    nesting = parameters.scores[:, len(parameters.seasons) :].T
    offered = 1e-9 + np.sum(
        [guild.abundance * best_nesting(guild, nesting) for guild in parameters.guilds], axis=0
    )
    percent = np.nan_to_num(landscape.cover.read(landscape.grid, tile))[:, ~on_farm]
    totals = []
    for values, weights in ((credit, percent * offered[:, None]), (hectares, percent)):
        shares = weights / np.maximum(weights.sum(axis=0), 1e-30)
        totals.append([*(shares @ values[~on_farm]), values[on_farm].sum()])
    return np.array(totals)


def _priority_tile(
    landscape: Landscape, habitat_row: int, suffix: str, tile: Window
) -> Iterator[tuple[str, Any]]:
    habitat = landscape.habitat(landscape.widest.around(tile, 4))
    demanded = landscape.widest.around(tile, 2)
    demand = _demand(landscape, habitat[demanded])
    new_scores = landscape.parameters.scores[habitat_row]
    gain = np.zeros((tile.height, tile.width))
    for guild, decay in zip(landscape.parameters.guilds, landscape.decays, strict=True):
        wanted = weighted_sum(guild.activity, demand[:, *within(decay.around(tile, 2), demanded)])
        gain += _guild_gain(guild, decay, habitat, wanted, new_scores, tile)
    yield f"priority{suffix}", np.where(habitat[tile].valid, gain, np.nan)


def _guild_gain(
    guild: Guild,
    decay: Decay,
    habitat: Habitat,
    demand: np.ndarray,
    new_scores: np.ndarray,
    tile: Window,
) -> np.ndarray:
    """Exact in a cell's own nesting, flowers and crop; to first order in its effect on others."""
    near, far, here = decay.around(tile), decay.around(tile, 2), habitat[tile]
    foraging = forage(guild, decay, habitat, far)
    on_near, on_tile = within(near, foraging.near), within(tile, foraging.near)
    new_floral, new_nesting = np.split(new_scores, [len(guild.activity)])
    more_flowers = guild.activity @ new_floral - weighted_sum(guild.activity, here.floral)
    abundance = guild.abundance if guild.source is None else 0.0  # a given map does not respond

    worth = _worth_of_supply(decay, foraging, demand, near)
    delivered = (demand * foraging.per_flower)[within(near, far)]
    # More flowers feed the nests round them, but also draw bees away from the crops.
    worth_of_flowers = (
        worth * foraging.nesting[on_near] * abundance - delivered / foraging.flowers[on_near]
    )
    through_flowers = (
        decay.scatter(worth_of_flowers * foraging.per_weight[on_near], near, tile) * more_flowers
    )

    inner, own_weight = within(tile, near), foraging.per_weight[on_tile]
    flowers_after = foraging.flowers[on_tile] + own_weight * more_flowers
    more_nests = (best_nesting(guild, new_nesting) - foraging.nesting[on_tile]) * abundance
    # A crop cell that is converted is lost, with all that the terms above would have done for it.
    own_pull = demand[within(tile, far)] * own_weight / foraging.flowers[on_tile]
    own_flowers = own_pull * (
        foraging.nesting[on_tile] * abundance * own_weight - foraging.per_flower[within(tile, far)]
    )
    through_nests = (worth[inner] - own_pull) * more_nests * flowers_after
    return through_flowers - own_flowers * more_flowers + through_nests - delivered[inner]
