"""Records and predictors to source maps."""

from dataclasses import dataclass
from uuid import uuid4

import numpy as np
import pandas as pd

from polliscape.errors import Faults, InputError
from polliscape.io.layers import Layer
from polliscape.io.names import file_stems
from polliscape.io.occurrences import read_records
from polliscape.sdm.calibration import prevalence_from_commonness
from polliscape.study.chains import records as record_steps
from polliscape.study.chains.calibration import calibrate
from polliscape.study.chains.predictors import plan_predictors, prepare_predictors
from polliscape.study.chains.species import make_engine, model_species
from polliscape.study.context import Context
from polliscape.study.report.distribution import describe_extrapolation, describe_models
from polliscape.study.report.section import in_words

FOLDER = "distribution"
# Past this share of the target group's cells, a species has too little to be contrasted with.
_LARGEST_SHARE_OF_TARGET_GROUP = 0.95


@dataclass
class DistributionChain:
    context: Context

    def check(self) -> None:
        study, faults = self.context.study, Faults()
        assert study.records
        with faults.noted():
            make_engine(study.sdm, 0.5, study.seed)
        grid = None
        with faults.noted():
            self.plan = plan_predictors(study)
            grid = self.context.grid = self.plan.grid
        with faults.noted("records: "):
            if grid is None:  # the file's own faults can still be told
                read_records(study.records.file.path, study.records.columns, study.records.crs)
            else:
                self.records = self.context.workspace.run(
                    "Records", FOLDER, record_steps.grid_records, study.records, grid
                )
                self._choose_species(self.records)
        if study.sdm.bias_grid and grid:
            with faults.noted("sdm.bias_grid: "):
                Layer.find(study.sdm.bias_grid.path).check(grid, lowest=0)
        faults.raise_any()

    def run(self) -> None:
        context, study, workspace = self.context, self.context.study, self.context.workspace
        sdm, seed = study.sdm, study.seed
        stack, future, about_predictors = workspace.run(
            "Predictors", FOLDER, prepare_predictors, self.plan, seed
        )
        records = workspace.run(
            "Presence cells", FOLDER, record_steps.keep_on_land, self.records, stack
        )
        species, skipped = self._choose_species(records)
        for message in skipped:
            workspace.caution(message)
        background, about_records = workspace.run(
            "Background", FOLDER, record_steps.choose_background, records, stack, sdm, seed
        )

        by_commonness = prevalence_from_commonness(species)
        given = {each.name: each.prevalence for each in study.species if each.prevalence}
        species["prevalence"] = by_commonness if sdm.prevalence == "commonness" else 0.5
        species["prevalence"] = [
            given.get(name, level) for name, level in species.prevalence.items()
        ]
        cells = {name: np.unique(records.of(name).cell) for name in species.index}
        if context.engine is not None:  # we cannot tell whether its code has changed
            workspace.salt = uuid4().hex
        modelled = {}
        for name, stem in file_stems(species.index).items():
            engine = (
                make_engine(sdm, species.prevalence[name], seed)
                if context.engine is None
                else context.engine
            )
            modelled[name] = workspace.run(
                f"Model of {name}",
                FOLDER,
                model_species,
                stem,
                cells[name],
                background,
                (stack, future),
                engine,
                sdm,
                seed,
            )
        context.land = stack.land
        context.sources = {name: each.source for name, each in modelled.items()}
        context.future_sources = {
            name: each.future for name, each in modelled.items() if each.future
        }

        tables = {name: each.tables for name, each in modelled.items()}
        engine_name = sdm.engine if context.engine is None else type(context.engine).__name__
        about_models = workspace.run(
            "Distribution figures",
            FOLDER,
            describe_models,
            species,
            tables,
            context.sources,
            sdm,
            engine_name,
            seed,
        )
        context.sections += [about_records, about_predictors, about_models]
        if future:
            trained_on = np.union1d(background.cells, np.concatenate(list(cells.values())))
            context.sections.append(
                workspace.run(
                    "Future climate",
                    FOLDER,
                    describe_extrapolation,
                    stack,
                    future,
                    trained_on,
                    context.future_sources,
                )
            )
        if sdm.calibrate:
            r_record = context.r_record if context.has_r() else None
            context.sections.append(
                workspace.run(
                    "Calibration",
                    FOLDER,
                    calibrate,
                    cells,
                    background.cells,
                    stack,
                    by_commonness.to_dict(),
                    sdm.folds,
                    seed,
                    r_record,
                )
            )

    def _choose_species(
        self, records: record_steps.GriddedRecords
    ) -> tuple[pd.DataFrame, list[str]]:
        """The species that can be modelled, and a message for each that cannot."""
        study = self.context.study
        needed = max(study.sdm.min_cells, study.sdm.folds)
        listed = [each.name for each in study.species if not each.source]
        species = record_steps.describe_species(records, listed or records.common_species(needed))
        rare = species.cells[species.cells < needed]
        skipped = [
            record_steps.too_few(records, name, cells, needed) for name, cells in rare.items()
        ]
        if len(rare) == len(species):
            raise InputError("No species has enough records. " + " ".join(skipped[:5]))
        if not listed and len(rare) > 3:
            skipped = [
                f"{len(rare)} taxa have records in fewer than {needed} cells and were skipped:"
                f" {in_words(list(rare.index), 20)}."
            ]
        if (
            study.sdm.background == "target-group"
            and species.cells.drop(rare.index).min()
            > _LARGEST_SHARE_OF_TARGET_GROUP * records.table.cell.nunique()
        ):
            raise InputError(
                "A target-group background needs records of other species too, to show where people"
                " looked. Add those to the file, or set sdm.background = 'random'."
            )
        return species.drop(rare.index), skipped


build = DistributionChain
