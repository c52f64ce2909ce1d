"""Field sites with counts of wild-bee visits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from polliscape.errors import InputError
from polliscape.io.cover import cut_patches
from polliscape.io.grid import WGS84
from polliscape.io.occurrences import sift
from polliscape.io.points import read_located_table

MAX_SITES = 50_000
_HEADERS = {
    "site": ("site", "site_id", "id"),
    "study": ("study", "study_id"),
    "visits_per_minute": ("visits_per_minute",),
    "log_visits_per_minute": ("log_visits_per_minute",),
}


@dataclass(frozen=True)
class Sites:
    """Everything that the visitation models learn from, one row a site."""

    table: pd.DataFrame  # site, study, longitude, latitude, log_visits
    covariates: pd.DataFrame  # numbers, or categories; missing values allowed
    patches: np.ndarray  # (site, cover, row, column), percent; unknown cover is 0
    pixel_size_m: float
    dropped: dict[str, int]
    zero_visits: int = 0  # sites set to half the lowest rate seen, as 0 has no logarithm


def read_sites(
    path: Path,
    cover_paths: Sequence[Path],
    *,
    pixel_size_m: float,
    covariates: Sequence[str] = (),
    categories: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    crs: str | None = None,
) -> Sites:
    """Read a table of sites and cut each one's patch from the cover layers."""
    extra = {name: (name,) for name in (*covariates, *categories)}
    table, points = read_located_table(
        path, _HEADERS | extra, required=list(extra), renamed=columns, crs=crs
    )
    if len(table) > MAX_SITES:
        raise InputError(f"{path} has {len(table):,} sites; the limit is {MAX_SITES:,}.")
    zero_visits = 0
    if "visits_per_minute" in table:
        rates = table.numbers("visits_per_minute")
        table.refuse(rates < 0, "visits_per_minute", "is negative")
        zero_visits = int((rates == 0).sum())
        log_visits = np.log(rates.mask(rates == 0, rates[rates > 0].min() / 2))
    elif "log_visits_per_minute" in table:
        log_visits = table.numbers("log_visits_per_minute")
    else:
        raise InputError(
            f"{path}: expected a column 'visits_per_minute' or 'log_visits_per_minute'."
        )

    row_names = "row " + table.cells.index.to_series().astype("str")
    degrees = points.to_crs(WGS84)
    sites = pd.DataFrame(
        {
            "site": table.text("site").fillna(row_names),
            "study": table.text("study"),
            "longitude": degrees.x,
            "latitude": degrees.y,
            "log_visits": log_visits,
        }
    )
    # Site names recur between studies and years, and each row is a site of its own.
    sites["site"] = sites.site.mask(
        sites.site.duplicated(keep=False), sites.site + ", " + row_names
    )
    predictors = pd.DataFrame(
        {name: table.numbers(name) for name in covariates}
        | {name: table.text(name).str.casefold() for name in categories},
        index=sites.index,
    )
    patches = cut_patches(cover_paths, points, pixel_size_m, table.source)
    kept, dropped = sift(
        {
            "no visit rate": log_visits.isna(),
            "land cover unknown for most of the patch": np.isnan(patches).mean(axis=(1, 2, 3))
            > 0.5,
        }
    )
    return Sites(
        sites[kept].reset_index(drop=True),
        predictors[kept].reset_index(drop=True),
        np.nan_to_num(patches[kept]),
        pixel_size_m,
        dropped,
        zero_visits,
    )
