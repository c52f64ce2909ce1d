"""What converting each eligible cell, alone, would add to the harvest.

The harvest is the sum, over crop cells, of `hectares * worth * (1 - p_dep * (1 - pollination))`.
"""

from dataclasses import dataclass

import numpy as np

from polliscape.plan.blocks import pollination_and_slope
from polliscape.plan.brief import Brief
from polliscape.service.lonsdorf.fields import CropCells, Fields
from polliscape.service.lonsdorf.loaded import LoadedLandscape
from polliscape.service.lonsdorf.sensitivity import sensitivity
from polliscape.service.lonsdorf.yields import by_season, pollination


@dataclass(frozen=True)
class CellGains:
    """The eligible cells, and what each would give under each layout.

    Attributes
    ----------
    cells : numpy.ndarray
        Flat indices on the map, in order.
    hectares : numpy.ndarray
        Each one's whole area.
    harvest : numpy.ndarray
        The gain in the harvest, less the crop lost, as (layout, cell).
    priority : numpy.ndarray
        The gain in service, as a priority map gives it, as (layout, cell).
    """

    cells: np.ndarray
    hectares: np.ndarray
    harvest: np.ndarray
    priority: np.ndarray


def cell_gains(loaded: LoadedLandscape, brief: Brief) -> CellGains:
    """Run the model backwards from the crops, for every eligible cell at once."""
    grid = loaded.grid
    eligible = np.zeros(grid.shape, bool)
    for tile in grid.tiles(2048):
        eligible[tile.toslices()] = brief.eligible(loaded.landscape, tile)
    eligible &= loaded.known
    harvest_gains = _gains(loaded, brief, eligible, *_harvest_goal(loaded))
    return CellGains(
        np.flatnonzero(eligible),
        grid.cell_areas_ha(grid.whole)[eligible],
        harvest_gains,
        _gains(loaded, brief, eligible, *_service_goal(loaded)),
    )


def harvest(fields: Fields, cells: CropCells, abundance: np.ndarray) -> np.ndarray:
    """The harvest of each of `cells`, weighed by `Fields.worth_per_ha`; 0 where it is unknown."""
    known, values = ~np.isnan(abundance), np.zeros(len(abundance))
    cells = cells.where(known)
    shortfall = fields.traits["p_dep"][cells.field] * (
        1 - pollination(fields, cells, abundance[known])[1]
    )
    values[known] = cells.hectares * fields.worth_per_ha[cells.field] * (1 - shortfall)
    return values


def _harvest_goal(loaded: LoadedLandscape) -> tuple[np.ndarray, np.ndarray]:
    fields, crop = loaded.fields, loaded.cells
    traits = (fields.traits[name][crop.field] for name in ("half_sat", "p_managed"))
    _, slope = pollination_and_slope(loaded.abundance, *traits)
    slope *= crop.hectares * fields.at_stake_per_ha[crop.field]
    return _mapped(loaded, harvest(fields, crop, loaded.abundance), slope)


def _service_goal(loaded: LoadedLandscape) -> tuple[np.ndarray, np.ndarray]:
    weights = loaded.cells.hectares * loaded.fields.weights[loaded.cells.field]
    return _mapped(loaded, weights * loaded.abundance, weights)


def _mapped(
    loaded: LoadedLandscape, standing: np.ndarray, slope: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What the crop's cells give to a goal, and its derivative by their abundance, as maps."""
    crop, known, seasons = loaded.cells, ~np.isnan(loaded.abundance), len(loaded.habitat.floral)
    by_cell = np.bincount(crop.cell, np.where(known, standing, 0), loaded.known.size)
    slope = by_season(loaded.fields, crop, np.where(known, slope, 0), seasons)
    return by_cell.reshape(loaded.grid.shape), slope


def _gains(
    loaded: LoadedLandscape,
    brief: Brief,
    eligible: np.ndarray,
    standing: np.ndarray,
    slope: np.ndarray,
) -> np.ndarray:
    """The change in a goal from converting each `eligible` cell, as (layout, cell).

    `standing` is what each cell's crop gives to the goal, as (row, column), and `slope` its
    derivative by abundance, as (season, row, column).
    """
    habitat, seasons = loaded.habitat, len(loaded.habitat.floral)
    gains = np.array([-layout.share * standing[eligible] for layout in brief.layouts], float)
    for foragers, foraging in loaded.groups:
        demand = foragers.foraged(slope * habitat.floral)
        response = sensitivity(foragers, foraging, demand, loaded.grid.whole, cells=eligible)
        floral, nesting, own_slope = (
            layers.reshape(len(layers), -1).compress(eligible.ravel(), axis=1)
            for layers in (habitat.floral, habitat.nesting, slope)
        )
        for gain, layout in zip(gains, brief.layouts, strict=True):
            share, scores = layout.share, loaded.landscape.parameters.scores[layout.measure.row]
            more_floral = share * (scores[:seasons, None] - floral)
            nests = foragers.nests(nesting + share * (scores[seasons:, None] - nesting))
            gain += response.gain(foragers.foraged(more_floral), nests, lost=share)
            # What is left of the cell's own crop shares in the new flowers' visitors.
            gain += (1 - share) * foragers.foraged(own_slope * more_floral) * response.per_flower
        # Free these before the next group's transforms, which are the plan's peak of memory.
        del response, floral, nesting, own_slope, more_floral, nests
    return gains
