"""Polce's calibration experiment, with its mixed models fitted in R."""

import warnings

import numpy as np
import pandas as pd

from polliscape.errors import PolliscapeWarning, StatisticsError
from polliscape.io.tiles import Destination
from polliscape.sdm.calibration import calibration_experiment, cluster_species
from polliscape.sdm.samples import Sample
from polliscape.sdm.stack import Stack
from polliscape.stats import glmm
from polliscape.study.report.section import Rows, Section

_LEAST_SPECIES = 3
_MODELS = {
    "auc": "auc ~ features + prevalence + (1|species)",
    "auc_sd": "auc_sd ~ features + prevalence + (1|species)",
    "importance_sd": "importance_sd ~ features + prevalence",
}


def calibrate(
    to: Destination,
    cells: dict[str, np.ndarray],
    background_cells: np.ndarray,
    stack: Stack,
    prevalence: dict[str, float],
    folds: int,
    seed: int,
    r_record: dict | None,
) -> Section:
    """`r_record` identifies the R that will fit the mixed models; None skips them."""
    samples = {name: Sample.at(stack, each, background_cells) for name, each in cells.items()}
    clusters = cluster_species(samples)
    chosen = clusters.sort_values("chosen", ascending=False, kind="stable").species[
        : max(_LEAST_SPECIES, clusters.chosen.sum())
    ]
    clusters["chosen"] = clusters.species.isin(chosen)
    runs = calibration_experiment(
        {name: samples[name] for name in chosen},
        prevalence,
        folds=folds,
        seed=seed,
        workers=to.workers,
    )
    to.save_table(clusters, "species_clusters")
    to.save_table(runs, "calibration_runs")
    section = Section("Calibration")
    section.add(
        "This experiment compares settings on some of the species. It does not change the models"
        " above.",
        Rows(clusters, "Species clustered by their range, and those chosen.", folded=True),
        Rows(
            runs.groupby(["features", "prevalence"], as_index=False).mean(numeric_only=True),
            "Means over the chosen species. Prevalence cannot change a rank, so its apparent effect"
            " shows how much the folds alone matter.",
        ),
    )
    if r_record and len(chosen) >= _LEAST_SPECIES:
        try:
            effects = pd.concat(
                _effects(runs, response, formula) for response, formula in _MODELS.items()
            )
        except StatisticsError as error:
            warnings.warn(
                f"The calibration's mixed models failed. {error}", PolliscapeWarning, stacklevel=1
            )
            return section
        to.save_table(effects, "calibration_effects")
        section.add(
            Rows(
                effects,
                "Effects of hinge features alone, and of the default prevalence. Species is a"
                " random factor for AUC and its SD.",
            )
        )
    return section


def _effects(runs: pd.DataFrame, response: str, formula: str) -> pd.DataFrame:
    fit = glmm(formula, runs)
    table = fit.coefficients.loc[1:, ["term", "estimate", "conf_low", "conf_high", "p_value"]]
    table.insert(0, "response", response)
    return table.assign(converged=fit.converged)
