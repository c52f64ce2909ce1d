"""The guild and biophysical tables."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polliscape.errors import InputError
from polliscape.io.classes import ClassLookup
from polliscape.io.cover import COVERS, covers_named
from polliscape.io.layers import Layer
from polliscape.io.tables import Table, read_table

MAX_GUILDS = 500
# InVEST's column names, and the shorter ones of Giménez-García et al. 2023, who have one season.
_SUITABILITY = r"nesting_(?:suitability_)?(.+?)(?:_index)?"
_ACTIVITY = r"foraging_activity_(.+)_index"
_AVAILABILITY = r"nesting_(.+?)(?:_availability_index)?"
_FLORAL = r"floral(?:_resources_(.+)_index)?"
_ONLY_SEASON = "all"


@dataclass(frozen=True)
class Guild:
    name: str
    foraging_distance_m: float
    abundance: float  # its share of all guilds
    activity: np.ndarray  # its share in each season
    suitability: np.ndarray  # of each substrate
    source: Layer | None = None  # a distribution map, in place of nesting times flowers


@dataclass(frozen=True)
class Parameters:
    guilds: tuple[Guild, ...]
    seasons: tuple[str, ...]
    substrates: tuple[str, ...]
    class_names: tuple[str, ...]
    scores: np.ndarray  # (class, floral by season and then nesting by substrate)
    lookup: ClassLookup | None  # None where the classes are the nine covers

    def class_row(self, wanted: str | float) -> int:
        """The row of a land-cover code, or of a cover's name."""
        if self.lookup is None:
            rows = [COVERS.index(cover) for cover in covers_named(str(wanted))]
        else:
            codes = [f"{code:.0f}" for code in self.lookup.codes]
            rows = [at for at, code in enumerate(codes) if code == str(wanted).removesuffix(".0")]
        if not rows:
            raise InputError(f"The biophysical table has no class '{wanted}'.")
        return rows[0]


def read_parameters(biophysical: Path, guilds: Path, *, by_cover: bool = False) -> Parameters:
    """Read both tables. With `by_cover`, the biophysical rows name covers in place of codes."""
    guild_headers = {
        "species": ("species", "guild"),
        "alpha": ("alpha", "flight distance"),
        "relative_abundance": ("relative_abundance",),
    }
    bees = read_table(guilds, guild_headers, required=["species", "alpha"], keep_others=True)
    key = "cover" if by_cover else "lucode"
    headers = {
        key: ("cover", "landcover") if by_cover else ("lucode",),
        "description": ("description",),
    }
    land = read_table(biophysical, headers, required=[key], keep_others=True)

    activity, floral = _scores(bees, _ACTIVITY, np.inf), _scores(land, _FLORAL)
    suitability, availability = _scores(bees, _SUITABILITY), _scores(land, _AVAILABILITY)
    if not activity and list(floral) == [_ONLY_SEASON]:
        activity = {_ONLY_SEASON: np.ones(len(bees))}
    for kind, ours, theirs in (
        ("seasons", activity, floral),
        ("substrates", suitability, availability),
    ):
        if not ours or set(ours) != set(theirs):
            raise InputError(
                f"Expected the same {kind} in both tables, found {sorted(ours)} in {guilds} "
                f"and {sorted(theirs)} in {biophysical}."
            )
    scores = np.column_stack(
        [floral[name] for name in activity] + [availability[name] for name in suitability]
    )
    described = _guilds(bees, activity, suitability), tuple(activity), tuple(suitability)
    if by_cover:
        return Parameters(*described, COVERS, scores[_cover_rows(land)].astype(np.float32), None)
    lookup = ClassLookup.from_table(land, "lucode", scores)
    descriptions = dict(
        zip(land.numbers("lucode"), land.text("description").fillna(""), strict=True)
    )
    names = tuple(_class_name(f"{code:.0f}", descriptions[code]) for code in lookup.codes)
    return Parameters(*described, names, lookup.values, lookup)


def scores_between(table: Table, column: str, highest: float = 1) -> np.ndarray:
    values = table.numbers(column, complete=True)
    problem = "is negative" if np.isinf(highest) else f"is not from 0 to {highest:g}"
    table.refuse(~values.between(0, highest), column, problem)
    return values.to_numpy()


def _class_name(code: str, description: str) -> str:
    return f"{code} {description.removeprefix(f'{code}_')}".strip()  # as in InVEST's "53_Forest"


def _scores(table: Table, pattern: str, highest: float = 1) -> dict[str, np.ndarray]:
    return {
        match[1] or _ONLY_SEASON: scores_between(table, column, highest)
        for column in table.cells
        if (match := re.fullmatch(pattern, column))
    }


def _guilds(
    table: Table, activity: dict[str, np.ndarray], suitability: dict[str, np.ndarray]
) -> tuple[Guild, ...]:
    if len(table) > MAX_GUILDS:
        raise InputError(f"{table.source} has {len(table):,} guilds; the limit is {MAX_GUILDS}.")
    names = table.text("species", complete=True).str.lower()
    table.refuse(names.duplicated(), "species", "is there twice")
    distances_m = table.numbers("alpha", complete=True)
    table.refuse(distances_m <= 0, "alpha", "is not a distance above 0 m")
    if "relative_abundance" not in table and _ONLY_SEASON not in activity:
        raise InputError(f"{table.source}: expected a column 'relative_abundance'.")
    abundance = (
        scores_between(table, "relative_abundance", np.inf)
        if "relative_abundance" in table
        else np.ones(len(table))
    )
    if not abundance.any():
        raise InputError(f"{table.source}: every relative_abundance is 0.")
    active = np.column_stack(list(activity.values()))
    table.refuse(names.notna() & ~active.any(axis=1), "species", "is active in no season")
    columns = (
        distances_m.tolist(),
        (abundance / abundance.sum()).tolist(),
        active / active.sum(axis=1, keepdims=True),
        np.column_stack(list(suitability.values())),
    )
    return tuple(Guild(*row) for row in zip(names, *columns, strict=True))


def _cover_rows(table: Table) -> list[int]:
    rows: dict[str, int] = {}
    for at, name in enumerate(table.text("cover", complete=True)):
        for cover in covers_named(name):
            if rows.setdefault(cover, at) != at:
                raise InputError(f"{table.source} has two rows for {cover}.")
    if absent := [cover for cover in COVERS if cover not in rows]:
        raise InputError(f"{table.source} has no row for {', '.join(absent)}.")
    return [rows[cover] for cover in COVERS]
