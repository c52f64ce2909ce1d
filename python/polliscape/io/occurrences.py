"""Occurrence records, from GBIF, the NBN Atlas or a plain table."""

import re
from collections.abc import Mapping
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from polliscape.io.points import Points, grid_squares, read_located_table
from polliscape.io.tables import Table

_HEADERS = {
    "species": ("species", "scientific name", "taxon", "species name"),
    "year": ("year", "start date year"),
    "date": ("eventDate", "date", "start date"),
    "count": ("individual count", "count"),
    "status": ("occurrence status",),
    "uncertainty_m": ("coordinateUncertaintyInMeters", "coordinate uncertainty (m)", "precision_m"),
}
_GENUS_ONLY = r"[A-Z][a-z]+|\S+ (?i:spp?\.?|indet\.?)"
# A spreadsheet's count of days, or a year of two digits.
_DATE_WITHOUT_YEAR = r"\d{5}([.,]\d+)?|\d\d?[-/. ]\w{1,9}[-/. ]\d\d( .*)?"
_AGGREGATE = re.compile(r"/|\b(s\. ?l\.?|s\. ?lat\.?|sensu lato|agg\.?|complex|group)(?!\w)")


def read_occurrences(
    path: str | Path, *, columns: Mapping[str, str] | None = None, crs: str | None = None
) -> gpd.GeoDataFrame:
    """Read presence records as `species`, `year`, `precision_m` and `geometry`.

    `columns` gives your own headers where they are unusual, as in `{"species": "latin"}`, and
    `crs` the system of `x` and `y` columns. Rows that are not usable presences are left out and
    counted by reason in the result's `attrs["dropped"]`.
    """
    records, points = read_records(Path(path), columns, crs)
    located = gpd.GeoDataFrame(
        records, geometry=gpd.points_from_xy(points.x, points.y), crs=points.crs
    )
    located.attrs = records.attrs
    return located


def read_records(
    path: Path, columns: Mapping[str, str] | None, crs: str | None
) -> tuple[pd.DataFrame, Points]:
    """As `read_occurrences`, with the positions as arrays: shapes cost more than all the rest."""
    table, points = read_located_table(
        path, _HEADERS, required=["species"], renamed=columns, crs=crs, complete=False
    )
    species = table.text("species").str.replace("[\\s\N{NO-BREAK SPACE}]+", " ", regex=True)
    square_size_m = grid_squares(table).size_m
    unplaced = np.isnan(points.x) | np.isnan(points.y)
    kept, dropped = sift(
        {
            "recorded as absent": table.text("status").str.lower() == "absent",
            # Counts may be words or ranges, which are presences.
            "a count of 0": table.text("count").str.fullmatch(r"0+([.,]0*)?"),
            "a grid reference outside Great Britain": unplaced & square_size_m.notna(),
            "no usable coordinates": unplaced,
            "coordinates of (0, 0)": (points.x == 0) & (points.y == 0),
            "not identified to species": species.isna() | species.str.fullmatch(_GENUS_ONLY),
        }
    )
    records = pd.DataFrame(
        {
            "species": species,
            "year": _years(table),
            "precision_m": square_size_m.fillna(table.numbers("uncertainty_m")),
        }
    )[kept].reset_index(drop=True)
    records.attrs["dropped"] = dropped
    return records, Points(points.x[kept], points.y[kept], points.crs)


def sift(faults: Mapping[str, np.ndarray | pd.Series]) -> tuple[np.ndarray, dict[str, int]]:
    """Which rows have no fault, and how many fell at each; a row counts at its first fault."""
    flags = np.array(list(faults.values()), dtype=bool)
    faulty = flags.any(axis=0)
    counts = np.bincount(flags.argmax(axis=0)[faulty], minlength=len(faults))
    return ~faulty, {reason: int(n) for reason, n in zip(faults, counts, strict=True) if n}


def is_record_of(recorded_names: pd.Series, species: str) -> np.ndarray:
    """Which names are `species`, allowing an author or a subspecies after it but no aggregate."""
    wanted = " ".join(species.casefold().split())
    matching = [
        name
        for name in recorded_names.unique()
        if (name.casefold() + " ").startswith(wanted + " ")
        and not _AGGREGATE.search(name.casefold().removeprefix(wanted))
    ]
    return recorded_names.isin(matching).to_numpy()


def _years(table: Table) -> pd.Series:
    years = table.numbers("year", whole=True)
    dates = table.text("date")[years.isna()]
    problem = "does not show its century. Format the column as dates with four-digit years"
    table.refuse(dates.str.fullmatch(_DATE_WITHOUT_YEAR), "date", problem)
    from_dates = dates.str.extract(r"\b((?:1[5-9]|20)\d\d)(?:\b|\d{4}\b)", expand=False)
    return years.fillna(from_dates.astype(float)).astype("Int64")
