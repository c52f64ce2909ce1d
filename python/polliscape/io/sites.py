"""Field sites, with the land cover round them and any counts of wild-bee visits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from polliscape.errors import InputError
from polliscape.io.cover import CoverMap
from polliscape.io.grid import WGS84
from polliscape.io.occurrences import sift
from polliscape.io.patches import cut_patches, default_pixel_size_m
from polliscape.io.points import read_located_table, site_names
from polliscape.io.tables import Table

MAX_SITES = 50_000
_HEADERS = {
    "site": ("site", "site_id", "id"),
    "study": ("study", "study_id"),
    "biome": ("biome",),
    "visits_per_minute": ("visits_per_minute",),
    "log_visits_per_minute": ("log_visits_per_minute",),
}


@dataclass(frozen=True)
class Sites:
    """Everything that the visitation models learn from, one row a site."""

    # site, study, biome, longitude, latitude, log_visits, and log_visits_<group> for any bee groups
    table: pd.DataFrame
    covariates: pd.DataFrame  # numbers, or categories; missing values allowed
    patches: np.ndarray  # (site, cover, row, column), percent; unknown cover is 0
    pixel_size_m: float
    dropped: dict[str, int] = field(default_factory=dict)
    zero_visits: int = 0  # sites set to half the lowest rate seen, as 0 has no logarithm
    simulated: bool = False

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray) -> "Sites":
        table, covariates = (
            each.iloc[rows].reset_index(drop=True) for each in (self.table, self.covariates)
        )
        return replace(self, table=table, covariates=covariates, patches=self.patches[rows])


def read_sites(
    path: str | Path,
    cover: CoverMap,
    *,
    pixel_size_m: float | None = None,
    covariates: Sequence[str] = (),
    categories: Sequence[str] = (),
    bee_groups: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    crs: str | None = None,
    with_visits: bool = True,
) -> Sites:
    """Read a table of sites and cut each one's patch.

    `covariates` names its columns of numbers, `categories` those of labels, and `bee_groups` those
    with one group's visits a minute.
    """
    extra = {name: (name,) for name in (*covariates, *categories, *bee_groups)}
    table, points = read_located_table(
        Path(path), {**_HEADERS, **extra}, required=list(extra), renamed=columns, crs=crs
    )
    if len(table) > MAX_SITES:
        raise InputError(f"{path} has {len(table):,} sites; the limit is {MAX_SITES:,}.")
    degrees = points.to_crs(WGS84)
    sites = pd.DataFrame(
        {
            "site": site_names(table),
            "study": table.text("study"),
            "biome": table.text("biome"),
            "longitude": degrees.x,
            "latitude": degrees.y,
        }
        | {f"log_visits_{group}": _log_rates(table, group) for group in bee_groups}
    )
    zero_visits = 0
    if with_visits and "visits_per_minute" in table:
        sites["log_visits"] = _log_rates(table, "visits_per_minute")
        zero_visits = int((table.numbers("visits_per_minute") == 0).sum())
    elif with_visits and "log_visits_per_minute" in table:
        sites["log_visits"] = table.numbers("log_visits_per_minute")
    elif with_visits:
        raise InputError(
            f"{path}: expected a column 'visits_per_minute' or 'log_visits_per_minute'."
        )
    predictors = pd.DataFrame(
        {name: table.numbers(name) for name in covariates}
        | {name: table.text(name).str.casefold() for name in categories},
        index=sites.index,
    )

    pixel_size_m = pixel_size_m or default_pixel_size_m(cover)
    patches = cut_patches(cover, points, pixel_size_m, table.source)
    kept, dropped = sift(
        {
            "no visit rate": sites.log_visits.isna() if with_visits else np.zeros(len(sites), bool),
            "land cover unknown for most of the patch": np.isnan(patches).mean(axis=(1, 2, 3))
            > 0.5,
        }
    )
    if not kept.any():
        raise InputError(f"{path} has no usable site. Left out: {dropped}.")
    return Sites(sites, predictors, np.nan_to_num(patches), pixel_size_m, dropped, zero_visits)[
        kept
    ]


def _log_rates(table: Table, column: str) -> pd.Series:
    rates = table.numbers(column)
    table.refuse(rates < 0, column, "is negative")
    return np.log(rates.mask(rates == 0, rates[rates > 0].min() / 2))
