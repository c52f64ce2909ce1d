"""From the abundance of wild bees to each field's yield.

With `A` the abundance in the crop's season, and `FP` the share of its need that this meets::

    total = min(p_managed + FP, 1)          wild = max(total - p_managed, 0)
    y_tot = 1 - p_dep * (1 - mean total)    y_wild = p_dep * mean wild
"""

import numpy as np
import pandas as pd

from polliscape.service.lonsdorf.fields import CropCells, Fields
from polliscape.service.lonsdorf.model import farm_pollinators

INVEST_COLUMNS = ["p_abund", "y_tot", "pdep_y_w", "y_wild"]


def in_season(fields: Fields, cells: CropCells, layers: np.ndarray) -> np.ndarray:
    """The value at each of `cells` in its crop's season, from `layers` as (season, row, column)."""
    return layers.take(fields.traits["season"][cells.field] * layers[0].size + cells.cell)


def by_season(fields: Fields, cells: CropCells, values: np.ndarray, seasons: int) -> np.ndarray:
    """The transpose of `in_season`: `values` at `cells`, summed into (season, row, column)."""
    layers = np.zeros((seasons, cells.window.height, cells.window.width), np.float32)
    at = fields.traits["season"][cells.field] * layers[0].size + cells.cell
    np.add.at(layers.reshape(-1), at, values.astype(np.float32))
    return layers


def pollination(fields: Fields, cells: CropCells, abundance: np.ndarray) -> np.ndarray:
    """`FP`, `total` and `wild` for each of `cells`, as (3, cell), from its known `abundance`."""
    wild = farm_pollinators(abundance, fields.traits["half_sat"][cells.field])
    managed = fields.traits["p_managed"][cells.field]
    if fields.scores is not None:
        # As in InVEST, where farms overlap the last of each season counts, and the seasons add up.
        distinct, position = np.unique(cells.cell, return_inverse=True)
        by_season = np.zeros((fields.traits["season"].max() + 1, len(distinct)))
        by_cell = np.zeros(len(distinct))
        by_season[fields.traits["season"][cells.field], position], by_cell[position] = wild, managed
        wild, managed = by_season.sum(axis=0)[position], by_cell[position]
    total = np.minimum(managed + wild, 1)
    return np.array([wild, total, np.maximum(total - managed, 0)])


def field_sums(fields: Fields, cells: CropCells, abundance: np.ndarray) -> np.ndarray:
    """Sums over `cells` that add up across windows, as (sum, field), for `field_results`.

    `abundance` is that of each of `cells`, and NaN where it is unknown.
    """
    count, known = len(fields.table), ~np.isnan(abundance)
    unmapped_ha = np.bincount(cells.field[~known], cells.hectares[~known], count)
    cells, abundance = cells.where(known), abundance[known]
    _, total, wild = pollination(fields, cells, abundance)
    summed = (1, abundance, total, wild)
    sums = [np.bincount(cells.field, cells.hectares * each, count) for each in summed]
    return np.array([*sums, unmapped_ha], dtype=float)


def output_ha(fields: Fields, sums: np.ndarray) -> np.ndarray:
    """Each field's harvest, in fully pollinated hectares: `crop_ha * y_tot`."""
    hectares, _, total, *_ = sums
    return hectares - fields.traits["p_dep"] * (hectares - total)


def field_results(
    fields: Fields, sums: np.ndarray, baseline: np.ndarray | None = None
) -> pd.DataFrame:
    """Each field's results. After a change of land, `baseline` is the sums before it.

    Returns
    -------
    pandas.DataFrame
        InVEST's `p_abund`, `y_tot`, `pdep_y_w` and `y_wild`, which are NaN for a field with no
        known cell; `crop_ha`; `unmapped_ha`, where abundance is unknown; `service`, the sum of
        hectares times abundance times `Fields.weights`; `output_ha`; and, if any are known,
        `tonnes` and `value`. The last four are 0 for a field that is gone, and NaN for one that
        is wholly unknown.
    """
    hectares, dependence = sums[0], fields.traits["p_dep"]
    abundance, total, wild = sums[1:4] / np.where(hectares > 0, hectares, np.nan)
    is_off_map = bool(fields.farms) & ((sums if baseline is None else baseline)[0] == 0)
    is_unknown = (hectares == 0) & ((sums[4] > 0) | is_off_map)
    service, output = np.where(
        is_unknown, np.nan, [sums[1] * fields.weights, output_ha(fields, sums)]
    )
    results = {
        "p_abund": abundance,
        "y_tot": 1 - dependence * (1 - total),
        "pdep_y_w": wild,
        "y_wild": dependence * wild,
        "crop_ha": hectares,
        "unmapped_ha": sums[4],
        "service": service,
        "output_ha": output,
    }
    if fields.table.yield_t_ha.notna().any():
        results["tonnes"] = output * fields.table.yield_t_ha.to_numpy()
    if fields.is_priced:
        results["value"] = output * fields.value_per_ha
    return pd.DataFrame(results)


def field_changes(fields: Fields, before: np.ndarray, after: np.ndarray) -> pd.DataFrame:
    """The differences in `field_results` between two sets of sums, in columns that start `d_`."""
    changes = field_results(fields, after, before) - field_results(fields, before)
    areas = ["crop_ha", "unmapped_ha"]
    changes[areas] = changes[areas].round(7) + 0.0  # sums in another order differ a little
    return changes.add_prefix("d_")


def need_met(fields: Fields, sums: np.ndarray) -> tuple[float, float]:
    """The share of the crops' need for pollination that is met: in all, and by wild bees.

    Each hectare is weighed by its crop's dependence, and by its value where that is known. Both
    are NaN if no crop depends on pollinators.
    """
    at_stake, _, total, wild = sums[:4] @ fields.weights
    return (total / at_stake, wild / at_stake) if at_stake > 0 else (np.nan, np.nan)
