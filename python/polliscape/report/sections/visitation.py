"""The report on how well the visitation models predict."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from polliscape.errors import in_words
from polliscape.io.tiles import Destination
from polliscape.report import visits
from polliscape.report.canvas import INK, canvas
from polliscape.report.section import Picture, Rows, Section, counts_table

if TYPE_CHECKING:
    import pandas as pd

    from polliscape.io.sites import Sites
    from polliscape.visitation.assessment import Assessment
    from polliscape.visitation.ensemble import VisitationModel

_FIRST = {"field_score": "Field score", "rmse_ratio": "Error over the mean's"}
_OTHERS = {
    "spearman": "Spearman, all sites",
    "within_study": "Spearman, pooled within studies",
    "mae": "Mean absolute error",
    "rmse": "Root mean square error",
}


def describe(
    destination: Destination,
    assessment: Assessment,
    trained_model: VisitationModel,
    field_sites: Sites,
    visitation: Any,
) -> list[Section]:
    """How well fields are ranked, beside the rule of less cropland; and which covers matter."""
    from polliscape.report.cover_effects import effects_section

    return [
        _scores(destination, assessment, field_sites, visitation),
        effects_section(destination, trained_model, with_skill=False),
    ]


def _scores(
    destination: Destination, assessment: Assessment, sites: Sites, visitation: Any
) -> Section:
    import pandas as pd

    from polliscape.visitation.evaluation import RULE
    from polliscape.visitation.members import CNN, ENSEMBLE

    scores, skill = assessment.scores, assessment.skill
    design, ensemble = _design(assessment, visitation), skill[ENSEMBLE]
    section = Section("How well can visits be predicted at a new field?", 43)
    if ensemble.field_score is not None:
        section.findings.append(
            f"At held-out fields the model's field score is {visits.field_score(ensemble)}. That is"
            f" {visits.FIELD_SCORE}. From land cover alone it is {visits.field_score(skill[CNN])},"
            f' and by one rule, "less cropland nearby", {visits.field_score(skill[RULE])}.'
        )
    else:
        section.findings.append("No study has five fields, so the model's ranking is not scored.")
    section.findings.append(
        f"The model's error is {visits.error_ratio(ensemble)} times that of guessing the mean, and"
        f" its 90% intervals held {assessment.coverage:.0%} of the held-out rates. Ranges are 95%"
        " intervals."
    )
    section.verdict = visits.skill_verdict(ensemble)
    section.methods += _methods(sites, assessment, visitation, design)

    def shown(measures: dict[str, str]) -> pd.DataFrame:
        columns = {
            label: list(
                map(visits.with_interval, *scores.filter(regex=f"^{name}(_low|_high)?$").T.values)
            )
            for name, label in measures.items()
        }
        return pd.DataFrame({"Model": scores.model} | columns)

    section.add(
        Rows(
            shown(_FIRST),
            f"Scores on {design}, with 95% intervals. The CNN sees land cover alone, and the"
            " ensemble is the model that is saved. An error ratio under 1 beats guessing the mean.",
        ),
        Picture(
            _observed_figure(destination, assessment.predictions, [ENSEMBLE, CNN]),
            f"Counted against held-out predictions, in {visits.RATES[sites.unit]}. On the line they"
            " agree.",
        ),
    )
    section.fold(
        Rows(
            shown(_OTHERS),
            "Other scores, of the log rate. Where localities are held out, pooling the folds pushes"
            " Spearman over all sites down, which is why the mean's is below 0.",
        )
    )
    if len(assessment.subsets):
        subsets = assessment.subsets.rename(columns={"subset": "Subset", "sites": "Sites"})
        caption = "Spearman within each biome, and against each bee group's own visits."
        section.fold(Rows(subsets.drop(columns="by"), caption))
    if sites.dropped:
        section.fold(Rows(counts_table(sites.dropped, "sites"), "Sites left out."))
    if sites.headers:
        read = [f"'{header}' as {role.replace('_', ' ')}" for role, header in sites.headers.items()]
        section.fold(f"The table of sites was read with {in_words(read, len(read))}.")
    return section


def _design(assessment: Assessment, visitation: Any) -> str:
    first = assessment.scores.iloc[0]
    if visitation.split == "published":
        return (
            f"the published split, at the {first.sites} test sites that have every covariate (test"
            " and training sites can share a locality there, which flatters)"
        )
    design = f"{assessment.folds} folds of whole {first.held_out}"
    if assessment.shuffles > 1:
        design += f", averaged over {assessment.shuffles} ways of dealing them"
    return design


def _methods(sites: Sites, assessment: Assessment, visitation: Any, design: str) -> list[str]:
    from polliscape.io.cover import COVERS, PATCH_PIXELS
    from polliscape.visitation.fitted_cnn import PAPER_EPOCHS

    covers = in_words([cover.lower() for cover in COVERS], len(COVERS))
    source = ""
    if "published_fold" in sites.table:
        source = " of CropPol (Allen-Perkins et al. 2022; cover from Buchhorn et al. 2020)"
    text = [
        f"After Allen-Perkins et al. 2024, the log of wild-bee {visits.RATES[sites.unit]} at"
        f" {len(sites):,} sites{source} was modelled from the percent of nine covers ({covers}) in"
        f" {PATCH_PIXELS} x {PATCH_PIXELS} pixels of {sites.pixel_size_m:.0f} m."
    ]
    if "visits" in sites.headers:
        text.append(
            f"{int(sites.table.repeats.sum()):,} counts were pooled by field. A field's rate was"
            " (count + 1/2) / (effort + 1/2 over its study's mean rate), which gives a logarithm to"
            f" the {sites.zero_visits:,} with no visit."
        )
    elif sites.zero_visits:
        text.append(f"{sites.zero_visits:,} rates of 0 were set to half the lowest rate seen.")
    named = [sites.covariate_units.get(name, "") for name in sites.covariates]
    named = [
        f"{name} ({unit})" if unit else name
        for name, unit in zip(sites.covariates, named, strict=True)
    ]
    learnt = (
        in_words(named, len(named)) if named else "each cover's mean, overall and near the site"
    )
    if visitation.preset == "paper":
        text.append(
            f"Their six-layer convolutional network (CNN; {visitation.epochs or PAPER_EPOCHS:,}"
            f" epochs) and a Bayesian ridge on {learnt} were joined by two dense layers, trained on"
            " predictions from three inner folds."
        )
    else:
        text.append(
            "A one-layer convolutional network (CNN), with a weight for each cover in each of 12"
            " rings and a normal prior, learnt from the differences between the sites of each"
            f" study. A Bayesian ridge on a radial basis and extra trees learnt from {learnt}; one"
            " forest learnt the differences within studies, and another their levels. The ensemble"
            " added these with non-negative weights, fitted to predictions from three"
            " inner folds."
        )
    baselines = "The baseline rule was the share of crops, weighted by exp(-distance / 450 m)."
    if "Lonsdorf" in assessment.skill:
        baselines += " Lonsdorf's model (Lonsdorf et al. 2009) was run on the same patches."
    return [
        *text,
        f"Sites of one study, or within {visitation.locality_m / 1000:g} km, formed a locality"
        f" ({assessment.localities:,} in all). Models were scored on {design}. The field score is"
        " Spearman's correlation within each study of five or more sites, averaged. Intervals came"
        " from 500 resamples of the held-out units; for a trained model's correlations their"
        f" variance was doubled, as cross-validation uses each pair of sites twice. {baselines}",
    ]


def _observed_figure(
    destination: Destination, predictions: pd.DataFrame, models: list[str]
) -> Path:
    import numpy as np

    first = predictions[predictions.shuffle == 1]
    rates = np.exp(first.log_visits)
    limits = rates.min() / 1.3, rates.max() * 1.3
    with canvas(destination, "observed_against_predicted", 2, aspect=1, width_in=6.5) as page:
        for panel, name in zip(page.panels, models, strict=True):
            panel.plot(limits, limits, color="#999999", linewidth=1)
            predicted = np.exp(first[name].clip(*np.log(limits)))
            size, alpha = (7, 0.4) if len(first) > 100 else (20, 0.8)
            panel.scatter(predicted, rates, size, INK, alpha=alpha, linewidths=0, rasterized=True)
            panel.set(xscale="log", yscale="log", xlim=limits, ylim=limits)
            panel.set(title=name, xlabel="Predicted", ylabel="Counted")
            for axis in (panel.xaxis, panel.yaxis):
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter("{x:g}" if limits[1] < 8 * limits[0] else "")
    return page.path
