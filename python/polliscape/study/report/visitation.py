"""The report on visitation models."""

from pathlib import Path

import numpy as np
import pandas as pd

from polliscape.io.cover import CoverMap
from polliscape.io.layers import Layer
from polliscape.io.sites import Sites
from polliscape.io.tiles import Destination
from polliscape.study import settings
from polliscape.study.inputs import InputFile
from polliscape.study.report.canvas import INK, canvas
from polliscape.study.report.maps import map_layers, map_panels
from polliscape.study.report.section import Picture, Rows, Section, counts_table, in_words
from polliscape.visitation.cnn import DEFAULT_EPOCHS
from polliscape.visitation.ensemble import CNN, ENSEMBLE, VisitationModel
from polliscape.visitation.evaluation import MEAN, score, score_subsets
from polliscape.visitation.maps import map_visitation

_MEASURES = {
    "spearman": "Spearman",
    "within_study": "Spearman within studies",
    "mae": "MAE",
    "rmse": "RMSE",
    "rmse_ratio": "RMSE over the mean's",
}


def describe_scores(
    to: Destination,
    sites: Sites,
    groups: np.ndarray,
    shuffles: list[pd.DataFrame],
    baselines: pd.DataFrame | None,
    coverage: float,
    wanted: settings.Visitation,
    seed: int,
) -> tuple[Section, list[str]]:
    """The section, and the models that do not clearly beat the training mean."""
    if wanted.split == "published":  # the paper's ridge had no prediction at the other sites
        complete = np.flatnonzero(sites.covariates.notna().all(axis=1))
        shuffles = [each[each.index.isin(complete)] for each in shuffles]
        design = (
            f"the published split, at the {len(shuffles[0])} test sites that have every covariate."
            " Test and training sites can share a locality there, which flatters"
        )
    else:
        design = f"{wanted.folds} folds of whole localities, " + (
            f"averaged over {len(shuffles)} shuffles" if len(shuffles) > 1 else "in one shuffle"
        )
    scores, subsets = (
        score(sites.table, groups, shuffles, baselines, seed),
        score_subsets(sites.table, shuffles, baselines),
    )
    scores["coverage_of_90"] = np.where(scores.model == ENSEMBLE, coverage, np.nan)
    observed = sites.table.assign(locality=groups + 1)[["site", "study", "locality", "log_visits"]]
    held_out = pd.concat(
        observed.join(each, how="inner").assign(shuffle=at)
        for at, each in enumerate(shuffles, start=1)
    )
    for name, table in (
        ("scores", scores),
        ("scores_by_subset", subsets),
        ("held_out_predictions", held_out),
    ):
        if len(table):
            to.save_table(table, name)

    by_model = scores.set_index("model")
    ensemble, models = by_model.loc[ENSEMBLE], by_model.drop(MEAN)
    no_skill = models.index[models.rmse_ratio_high >= 1].tolist()
    section = Section("Visitation models", methods=[_methods(sites, groups, wanted, design)])
    if no_skill:
        section.alerts.append(
            "At held-out sites, these models do not clearly beat always guessing the mean:"
            f" {in_words(no_skill, 8)}."
            + " So the pixel importance below describes the CNN, and is weak evidence about bees."
            * (CNN in no_skill)
        )
    section.findings.append(
        "At held-out sites the ensemble ranks visit rates with a Spearman of"
        f" {_with_interval(ensemble, 'spearman')}, and ranks the fields of one study with"
        f" {_with_interval(ensemble, 'within_study')}. Its error is"
        f" {_with_interval(ensemble, 'rmse_ratio')} times that of guessing the mean. Ranges are 95%"
        " intervals."
    )
    shown = pd.DataFrame(
        {"model": scores.model}
        | {
            label: [_with_interval(row, name) for _, row in scores.iterrows()]
            for name, label in _MEASURES.items()
        }
    )
    section.add(
        f"{len(sites):,} sites form {groups.max() + 1} localities. Scores are for the log of visits"
        f" a minute, on {design}. The ensemble's 90% intervals held {coverage:.0%} of the held-out"
        " rates.",
        Rows(
            shown,
            "95% intervals come from resampling localities. Pooling folds pushes Spearman down,"
            " which is why the mean's is below 0.",
        ),
        Picture(
            _observed_figure(to, sites.table.log_visits, shuffles[0].drop(columns=MEAN)),
            "Observed against held-out predictions, in visits a minute. On the line they agree.",
        ),
        Rows(
            subsets,
            "Spearman within each biome, and between the same predictions and each bee group's"
            " visits.",
        ),
        Rows(counts_table(sites.dropped, "sites"), "Sites left out."),
    )
    if "Lonsdorf" in by_model.index:
        section.add(
            "The Lonsdorf baselines see only the 2.1 km patch, though large bees fly further. They"
            " are ranked as they are; for MAE, RMSE and the figure, a line fitted in each training"
            " fold puts them on the response's scale."
        )
    if sites.zero_visits:
        section.add(
            f"{sites.zero_visits:,} sites had no visits. They were set to half the lowest rate"
            " seen, as 0 has no logarithm."
        )
    return section, no_skill


def describe_predictions(to: Destination, model_file: InputFile, sites: Sites) -> Section:
    model = VisitationModel.load(model_file.path)
    table = sites.table[["site", "longitude", "latitude"]].join(
        model.predict(sites.patches, sites.covariates)
    )
    to.save_table(table, "predictions")
    section = Section("Predicted visits", alerts=_skill_alert(model, ENSEMBLE))
    section.findings.append(
        f"The median prediction over {len(table):,} sites is {table.visits_per_minute.median():.2g}"
        " visits a minute. A 90% interval spans a factor of"
        f" {(table.high_90 / table.low_90).median():.0f}, and {table.unfamiliar.sum():,} sites are"
        " unlike the training data."
    )
    section.methods.append(
        "Visit rates were predicted by a saved ensemble after Allen-Perkins et al. 2024, with"
        " intervals from its errors at held-out localities."
    )
    section.add(
        Rows(table, "Predictions.", folded=len(table) > 30),
        Rows(counts_table(sites.dropped, "sites"), "Sites left out."),
    )
    if sites.dropped:
        section.alerts.append(
            f"{sum(sites.dropped.values()):,} sites have no prediction, as the land cover round"
            " them is unknown."
        )
    return section


def describe_map(to: Destination, model: VisitationModel, cover: CoverMap) -> Section:
    path = map_visitation(model, cover, to)
    layers = {"Visits a minute": Layer(path), "Unlike the training data (1)": Layer(path, 4)}
    section = Section(
        "Visitation map",
        alerts=_skill_alert(model, CNN),
        layers=map_layers(to, "visits", {"Visits a minute": Layer(path)}),
    )
    low, high = np.exp(model.margins[CNN])
    section.findings.append(
        "The map of visits uses land cover alone. Nine in ten true rates should lie between"
        f" {low:.2g} and {high:.2g} times what it shows."
    )
    section.methods.append("The CNN was slid over the land cover to map visits for every cell.")
    section.add(
        Picture(
            map_panels(to, "visitation", layers, None),
            "The CNN's prediction, and where the cover is unlike any that it was trained on.",
        )
    )
    return section


def _skill_alert(model: VisitationModel, member: str) -> list[str]:
    return [
        f"When it was trained, this model ({member}) did not clearly beat always guessing the mean."
    ] * (member in model.no_skill)


def _with_interval(row: pd.Series, name: str) -> str:
    return f"{row[name]:.2f} ({row[f'{name}_low']:.2f} to {row[f'{name}_high']:.2f})"


def _methods(sites: Sites, groups: np.ndarray, wanted: settings.Visitation, design: str) -> str:
    epochs = wanted.epochs or DEFAULT_EPOCHS[wanted.preset]
    covariates = (
        f" and from {in_words(list(sites.covariates), 6)}" if len(sites.covariates.columns) else ""
    )
    members = (
        "the six-layer CNN and Bayesian ridge"
        if wanted.preset == "paper"
        else "a small CNN, a Bayesian ridge and extra trees"
    )
    return (
        "After Allen-Perkins et al. 2024, the log of wild-bee visits a minute was modelled from 19"
        f" x 19 pixels of nine cover fractions{covariates}, with {members} ({epochs} epochs for the"
        " CNN), joined by a neural network trained on their out-of-fold predictions. Sites of one"
        f" study, or within {wanted.locality_m / 1000:g} km, formed a locality. Models were scored"
        f" on {design}."
    )


def _observed_figure(to: Destination, observed: pd.Series, predicted: pd.DataFrame) -> Path:
    rates = np.exp(observed[predicted.index])
    limits = rates.min() / 1.3, rates.max() * 1.3
    with canvas(
        to,
        "observed_against_predicted",
        predicted.shape[1],
        4 if predicted.shape[1] == 4 else 3,
        aspect=1,
    ) as page:
        for panel, (name, values) in zip(page.panels, predicted.items(), strict=True):
            panel.plot(limits, limits, color="#999999", linewidth=1)
            panel.scatter(
                np.exp(values.clip(*np.log(limits))),
                rates,
                s=7,
                alpha=0.4,
                color=INK,
                linewidths=0,
                clip_on=False,
            )
            panel.set(
                xscale="log",
                yscale="log",
                xlim=limits,
                ylim=limits,
                title=name,
                xlabel="Predicted",
                ylabel="Observed",
            )
            for axis in (panel.xaxis, panel.yaxis):
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter("")
    return page.path
