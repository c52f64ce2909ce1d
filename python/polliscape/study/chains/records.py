"""From a study's records to presence cells and a background."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from polliscape.errors import InputError, did_you_mean
from polliscape.io.grid import Grid
from polliscape.io.layers import Layer
from polliscape.io.occurrences import is_record_of, read_records, sift
from polliscape.io.tiles import Destination
from polliscape.sdm.maxent import Maxent
from polliscape.sdm.samples import Sample, biased_cells, random_cells, some_of
from polliscape.sdm.stack import Stack
from polliscape.sdm.validation import cross_validate, exceeds_nulls, null_aucs
from polliscape.study import settings
from polliscape.study.report.section import Heading, Rows, Section, counts_table

_MAX_UNLISTED_SPECIES = 1000


@dataclass(frozen=True)
class GriddedRecords:
    table: pd.DataFrame  # species, cell, year, records: one row for each that occurs
    dropped: dict[str, int]

    def of(self, species: str) -> pd.DataFrame:
        return self.table[is_record_of(self.table.species, species)]

    def common_species(self, min_cells: int) -> list[str]:
        """Those to model when the study names none. Authors and subspecies fold into a species."""
        names = self.table.species.drop_duplicates().tolist()
        binomials = {name: " ".join(name.split()[:2]) for name in names}
        folded = {
            name: short if is_record_of(pd.Series([name]), short)[0] else name
            for name, short in binomials.items()
        }
        cells = self.table.cell.groupby(self.table.species.map(folded).str.capitalize()).nunique()
        if (cells >= min_cells).sum() > _MAX_UNLISTED_SPECIES:
            raise InputError(
                f"The records hold over {_MAX_UNLISTED_SPECIES} species. List those to model."
            )
        return cells.index.tolist()


@dataclass(frozen=True)
class Background:
    cells: np.ndarray
    null_pool: np.ndarray  # where a species with no preferences would have been recorded


def grid_records(to: Destination, wanted: settings.Records, grid: Grid) -> GriddedRecords:
    path = wanted.file.path
    records, points = read_records(path, wanted.columns, wanted.crs)
    if records.empty:
        raise InputError(f"{path} has no usable record. Left out: {records.attrs['dropped']}.")
    cells, years = (
        points.cells_on_map(grid, str(path)),
        records.year.to_numpy(float, na_value=np.nan),
    )
    kept, dropped = sift(
        {
            "no year": np.isnan(years) & bool(wanted.first_year or wanted.last_year),
            "outside the years chosen": (
                (years < (wanted.first_year or -np.inf)) | (years > (wanted.last_year or np.inf))
            ),
            "less precise than a cell": records.precision_m > max(grid.cell_size_m) * 1.001,
            "off the map": cells < 0,
        }
    )
    dropped = records.attrs["dropped"] | dropped
    if not kept.any():
        raise InputError(f"{path} has no usable record. Left out: {dropped}.")
    table = pd.DataFrame({"species": records.species, "cell": cells, "year": years})[kept]
    return GriddedRecords(
        table.value_counts(dropna=False, sort=False).rename("records").reset_index(), dropped
    )


def keep_on_land(to: Destination, records: GriddedRecords, stack: Stack) -> GriddedRecords:
    cells = np.unique(records.table.cell)
    usable = records.table.cell.isin(cells[stack.at_cells(cells).notna().all(axis=1)])
    lost = int(records.table.records[~usable].sum())
    dropped = records.dropped | ({"in a cell without predictors": lost} if lost else {})
    to.save_table(counts_table(dropped, "records"), "records_left_out")
    return GriddedRecords(records.table[usable], dropped)


def describe_species(records: GriddedRecords, names: list[str]) -> pd.DataFrame:
    """Each species' `records`, `cells` and `years` seen."""
    counts = [
        (rows.records.sum(), rows.cell.nunique(), rows.year.nunique())
        for rows in map(records.of, names)
    ]
    return pd.DataFrame(counts, pd.Index(names, name="species"), ["records", "cells", "years"])


def too_few(records: GriddedRecords, species: str, cells: int, needed: int) -> str:
    hint = "" if cells else did_you_mean(species, records.table.species.unique())
    return (
        f"{species} was skipped: it has records in {cells} cells, and a model needs {needed}.{hint}"
    )


def choose_background(
    to: Destination, records: GriddedRecords, stack: Stack, sdm: settings.Sdm, seed: int
) -> tuple[Background, Section]:
    section = Section("Records and background")
    recorded = np.unique(records.table.cell)
    section.add(
        f"{records.table.records.sum():,} records of {records.table.species.nunique():,} taxa lie"
        f" in {len(recorded):,} cells. A species counts once in a cell, however often it was seen"
        " there.",
        Rows(counts_table(records.dropped, "records"), "Records left out."),
    )
    target_group = some_of(recorded, sdm.background_cells, seed)
    anywhere = random_cells(stack, sdm.background_cells, seed)
    elsewhere = random_cells(stack, 2 * max(sdm.background_cells, len(recorded)), seed + 1)
    kind = sdm.background
    if sdm.null_sets:
        is_biased = _test_bias(
            to, stack, target_group, Background(anywhere, elsewhere), sdm, seed, section
        )
        if kind == "auto":  # a lone species' own preferences would pass for bias
            kind = "target-group" if is_biased and records.table.species.nunique() > 1 else "random"

    if sdm.bias_grid:
        drawn = biased_cells(stack, Layer.find(sdm.bias_grid.path), sdm.background_cells, seed, to)
        background, origin = (
            Background(drawn, np.unique(drawn)),
            "drawn in proportion to a grid of effort",
        )
    elif kind == "random":
        background, origin = Background(anywhere, elsewhere), "drawn at random"
    else:
        background, origin = (
            Background(target_group, recorded),
            "where any species of the target group was recorded",
        )
    sentence = f"The background was {len(background.cells):,} cells {origin}."
    section.add(sentence)
    section.methods += ["Records were reduced to one for each species and cell.", sentence]
    return background, section


def _test_bias(
    to: Destination,
    stack: Stack,
    target_group: np.ndarray,
    random: Background,
    sdm: settings.Sdm,
    seed: int,
    section: Section,
) -> bool:
    sample, maxent = Sample.at(stack, target_group, random.cells), Maxent("h")
    folds = min(sdm.folds, len(target_group))
    aucs = cross_validate(
        maxent, sample, sample.random_folds(folds, seed), to.workers
    ).scores.test_auc
    pool = Sample.at(stack, random.null_pool, random.cells)
    nulls = null_aucs(
        maxent,
        pool,
        len(target_group),
        sets=sdm.null_sets,
        folds=folds,
        seed=seed,
        workers=to.workers,
    )
    both = {"all recorded cells": aucs, "random cells": nulls.test_auc}
    table = pd.DataFrame(
        [(name, len(each), each.mean(), each.std()) for name, each in both.items()],
        columns=["presences", "models", "test_auc", "sd"],
    )
    to.save_table(table, "sampling_bias")
    is_biased = exceeds_nulls(aucs.mean(), nulls)
    verdict = (
        "Recording is biased: the predictors tell"
        if is_biased
        else "There is no sign of bias: the predictors do not tell"
    )
    section.add(
        Heading("Sampling bias"), Rows(table, f"{verdict} recorded cells from random ones.")
    )
    return is_biased
