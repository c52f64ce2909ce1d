"""The report on where each species lives today."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from polliscape.errors import in_words
from polliscape.io.tiles import Destination
from polliscape.report import distribution_figures as figures
from polliscape.report.distribution_methods import capitalised, methods, odmap, span
from polliscape.report.maps import MAX_PANELS, map_layers, map_panels
from polliscape.report.section import Heading, Picture, Rows, Section, Verdict

if TYPE_CHECKING:
    from polliscape.sdm.background import Background
    from polliscape.sdm.distributions import Distributions
    from polliscape.sdm.futures import Outlook
    from polliscape.sdm.gridded_records import GriddedRecords
    from polliscape.sdm.independent import IndependentTest
    from polliscape.sdm.recorded import RecordMap

_FAIR_AUC, _GOOD_AUC = 0.6, 0.7
_MOST_LAYERS = 8
_MOST_CURVES = 6
_NOTABLE_SHARE = 0.01
_CHECK_HEADERS = {
    "species": "Species",
    "records": "Records",
    "cells": "Cells",
    "test_auc": "AUC, random folds",
    "sd": "Its SD",
    "spatial_auc": "AUC, regions",
    "null_auc": "AUC, null models",
    "beats_nulls": "Beats the null models",
    "tss": "TSS",
    "boyce": "Boyce index",
    "omission_10": "Presences under the threshold",
    "omission_0": "Presences under the lowest seen",
    "share_kept": "Presences inside the map",
    "prevalence": "Prevalence",
}


def describe(
    destination: Destination,
    distributions: Distributions,
    record_map: RecordMap,
    records_used: GriddedRecords,
    background: Background,
    outlook: Outlook | None = None,
    independent_test: IndependentTest | None = None,
) -> Section:
    """The source maps beside the records, how far they hold, and what a reviewer asks for."""
    section = Section("Where does each species live?", 30, verdict=verdict_on(distributions))
    section.methods = [text for text in methods(distributions).values() if text]
    _show_maps(destination, distributions, record_map, section)
    if distributions.evidence:
        _describe_calibrated(destination, distributions, section)
    else:
        _describe_consensus(distributions, section)
    if independent_test:
        _describe_independent(destination, independent_test, section)
    _describe_extrapolation(destination, distributions, section)
    if distributions.method.importance:
        _describe_predictors(destination, distributions, section)
    _describe_checks(destination, distributions, section)

    tested = independent_test.cells if independent_test else None
    protocol = odmap(distributions, records_used, background, outlook, tested)
    destination.save_table(protocol, "odmap")
    section.fold(
        Heading("ODMAP protocol"),
        Rows(protocol.rename(columns=str.capitalize), "After Zurell et al. 2020, from this run."),
    )
    section.methods.append("The models are reported by the ODMAP protocol (Zurell et al. 2020).")
    return section


def verdict_on(result: Distributions) -> Verdict:
    """How far to trust the source maps, by their skill in held-out regions."""
    unexplained, count = len(result.without_skill), len(result.sources)
    if not result.evidence:
        summary = result.tables["summary"]
        auc = summary.get("spatial_auc", summary.test_auc).round(2)
        where = "in regions held out whole" if "spatial_auc" in summary else "at held-out cells"
        reason = f"AUC is {span(auc)} {where}, where 0.5 is chance."
        if unexplained:
            return Verdict("weak", reason)
        return Verdict("strong" if auc.min() >= _GOOD_AUC else "moderate", reason)
    if unexplained == count:
        return Verdict("none", "No species shows clear skill in held-out regions.")
    typical = round(result.evidence.scores.table.auc.median(), 2)
    reason = (
        f"Held-out regions bear out {count - unexplained} of {count} species, at a median AUC of"
        f" {typical:.2f} over all."
    )
    if not unexplained and typical >= _GOOD_AUC:
        return Verdict("strong", reason)
    is_fair = unexplained <= count / 2 and typical >= _FAIR_AUC
    return Verdict("moderate" if is_fair else "weak", reason)


def _show_maps(
    destination: Destination, result: Distributions, record_map: RecordMap, section: Section
) -> None:
    maps = {name: each.source for name, each in result.sources.items()}
    is_chance = result.evidence and result.evidence.basis != "background"
    legend = "Chance of a find" if is_chance else "Suitability"
    shown = dict(list(maps.items())[:_MOST_LAYERS])
    section.layers += map_layers(shown, legend=legend)
    caption = f"Source maps: {result.meaning}."
    if len(maps) > MAX_PANELS:
        caption += f" The first {MAX_PANELS} of {len(maps)} are drawn; each has its own file."
    records = map_panels(
        destination,
        "records",
        record_map.shares,
        "Share with a record",
        land=result.land,
        limits=(0, 1),
    )
    section.add(
        Picture(map_panels(destination, "sources", maps, legend), caption),
        Picture(
            records,
            f"The records used, on squares of {record_map.square_m / 1000:g} km: the share of the"
            " surveyed cells in which each species was ever found. Grey land has no survey.",
        ),
    )


def _describe_calibrated(destination: Destination, result: Distributions, section: Section) -> None:
    assert result.evidence
    scores = result.evidence.scores.table
    patterned, flat = scores[scores.has_pattern], scores[~scores.has_pattern]
    section.findings.append(f"Each species' map gives {result.meaning}.")
    if len(patterned):
        best = patterned.loc[patterned.auc.idxmax()]
        section.findings[0] += (
            f" Where {in_words(patterned.species.tolist(), 6)} can be found follows the predictors,"
            f" even in regions that the models did not see. The clearest is {best.species}, mapped"
            f" from {best.mapped_low:.2g} to {best.mapped_high:.2g} over most surveyed places, with"
            f" an AUC there of {_with_interval(best, 'auc')}, where 0.5 is chance."
        )
    if len(flat):
        section.findings.append(
            f"The predictors do not clearly explain where {in_words(flat.species.tolist(), 6)} can"
            " be found, so little or none of their pattern is mapped."
        )
    if len(limited := scores.species[scores.share_faded >= _NOTABLE_SHARE]):
        section.findings.append(
            f"The maps fade {in_words(limited.tolist(), 6)} far from any record, where surveys were"
            " many and found none."
        )
    table = _score_table(scores).assign(
        **{
            "Evidence (z)": scores.evidence.mul(10).floordiv(1).div(10).map("{:.1f}".format),
            "Clear pattern": scores.has_pattern,
        }
    )
    section.add(
        Rows(
            table,
            "Skill in held-out regions, with 90% intervals. AUC is 0.5 by chance and TSS is 0; both"
            " are 1 at best. A pattern is clear from an evidence of 2 standard errors.",
        )
    )
    if "held_out_calibration" in result.tables:
        bins = result.tables["held_out_calibration"]
        section.fold(
            Picture(
                figures.calibration_figure(destination, "held_out_calibration", bins),
                "Calibration in held-out regions: for each tenth of the surveys, the share that"
                " found the species against the chance predicted for their effort. Points on the"
                f" grey line are right. Up to {figures.MAX_SPECIES} species are drawn.",
            )
        )


def _describe_consensus(result: Distributions, section: Section) -> None:
    summary = result.tables["summary"]
    worst = summary.loc[summary.share_kept.idxmin()]
    section.findings.append(
        f"Each species' map gives {result.meaning}, by Polce's thresholds. They cut most from"
        f" {worst.species}, which is mapped as absent from {1 - worst.share_kept:.0%} of the cells"
        " where it was recorded."
    )
    if weak := result.without_skill:
        section.findings.append(
            f"The predictors say little about {in_words(weak, 6)}, so the"
            " edges of those maps are mostly noise. The default method maps such species as flat."
        )


def _describe_independent(
    destination: Destination, test: IndependentTest, section: Section
) -> None:
    scores = test.scores.table
    worst = scores.loc[scores.auc.idxmin()]
    section.findings.append(
        f"On the independent table, AUC is {span(scores.auc)}. It is lowest for {worst.species}:"
        f" {_with_interval(worst, 'auc')}."
    )
    notes = [f"Scores at the {test.cells:,} cells of the independent table, with 90% intervals."]
    if test.off_map:
        notes.append(f"{test.off_map:,} of them have no predictors, and were left out.")
    if test.also_trained_on:
        notes.append(f"{test.also_trained_on:,} were also trained on, which flatters the scores.")
    if test.untested:
        notes.append(f"It lacks presences or absences of {in_words(test.untested, 6)}.")
    if reasons := [f"{reason} ({count:,})" for reason, count in test.rows_left_out.items()]:
        notes.append(f"Rows that are not presences: {'; '.join(reasons)}.")
    section.add(Rows(_score_table(scores), " ".join(notes)))
    section.fold(
        Picture(
            figures.calibration_figure(destination, "independent", test.scores.calibration),
            "Calibration on the independent table. A curve that rises off the grey line ranks the"
            " sites rightly, but they were searched more or less hard than the map assumes.",
        )
    )
    section.methods.append(
        f"The maps were also scored on independent presences and absences at {test.cells:,} cells,"
        " by AUC and TSS (Allouche et al. 2006), with its threshold set on the training cells."
    )


def _describe_extrapolation(
    destination: Destination, result: Distributions, section: Section
) -> None:
    beyond = result.extrapolation
    share = "Under 1%" if 0 < beyond.share < _NOTABLE_SHARE else f"{beyond.share:.0%}"
    sentence = f"{share} of the map has conditions unlike any that were surveyed"
    if beyond.share:
        sentence += f", most often in {result.labels[beyond.by_predictor.idxmax()]}"
    if beyond.share >= _NOTABLE_SHARE:
        section.findings.append(f"{sentence}. The maps there are extrapolations.")
    mess = {"Similarity to the surveyed cells, today": beyond.similarity}
    section.layers += map_layers(mess, scale="diverging", legend="MESS")
    section.fold(
        Picture(
            map_panels(destination, "mess_today", mess, "Similarity (MESS)", scale="diverging"),
            f"Below 0 (brown), some predictor lies outside its surveyed range. {sentence}.",
        )
    )


def _describe_predictors(destination: Destination, result: Distributions, section: Section) -> None:
    importance, curves = result.tables["permutation_importance"], result.tables["response_curves"]
    if result.evidence:
        scores = result.evidence.scores.table
        importance = importance[importance.species.isin(scores.species[scores.has_pattern])]
        measure, band = "the change in the map", "90% intervals"
    else:
        curves = curves.assign(mean_lower=curves["mean"] - curves.sd)
        curves = curves.assign(mean_upper=curves["mean"] + curves.sd)
        measure, band = "the fall in AUC", "their SD over folds"
    if importance.empty:
        return
    shares = importance.pivot_table("percent", "species", "predictor", sort=False)
    leading = shares.mean().nlargest(_MOST_CURVES).index.tolist()
    most = in_words([result.labels[name] for name in leading[:2]])
    section.findings.append(f"The maps depend most on {most}.")
    axes = {name: result.axis_labels[name] for name in leading}
    section.fold(
        Heading("What the predictors do"),
        Picture(
            figures.importance_figure(destination, shares.rename(columns=result.labels)),
            f"Each predictor's percent of {measure} when it is shuffled, for up to"
            f" {figures.MAX_PREDICTORS} predictors. Correlated predictors share their credit.",
        ),
        Picture(
            figures.curves_figure(destination, curves, axes),
            f"Responses to the leading predictors, with {band}, when the others are at their mean."
            f" Up to {figures.MAX_SPECIES} species are drawn.",
        ),
    )


def _describe_checks(destination: Destination, result: Distributions, section: Section) -> None:
    tables, method = result.tables, result.method
    summary = tables["summary"].filter(list(_CHECK_HEADERS)).rename(columns=_CHECK_HEADERS)
    about = "" if method.is_paper else " These judge a model of presence cells alone, not the maps."
    section.fold(
        Heading("Polce's checks"),
        Rows(
            summary,
            "Each species' own model at held-out cells. Null models are false species placed at"
            " random. The threshold is the 10th-percentile training presence, and the shares are of"
            f" held-out presences.{about}",
        ),
    )
    if "tuning" in tables:
        ordered = tables["tuning"].sort_values("score", ascending=method.tune == "aicc")
        chosen = ordered.groupby("species").head(1).sort_index()
        headers = {
            "beta_multiplier": "multiplier",
            "score": "AICc" if method.tune == "aicc" else "AUC",
        }
        section.fold(
            Rows(
                chosen.rename(columns=headers).rename(columns=capitalised),
                "Maxent's settings as chosen on all cells; each fold chose its own. Features are"
                " linear (l), quadratic (q), product (p) and hinge (h).",
            )
        )
    if result.rank_agreement is not None:
        ranks = tables["predictor_ranks"]
        caption = (
            "Rank of each predictor by Maxent's gain with it alone, with 95% BCa intervals over"
            " species and folds."
        )
        if pd.notna(result.rank_agreement):
            caption += f" Training and test ranks have a Spearman of {result.rank_agreement:.2f}."
        named = ranks.assign(predictor=ranks.predictor.map(result.labels))
        section.fold(Picture(figures.ranks_figure(destination, named), caption))


def _with_interval(row: pd.Series, name: str) -> str:
    if pd.isna(row[f"{name}_lower"]):
        return f"{row[name]:.2f}"
    return f"{row[name]:.2f} ({row[f'{name}_lower']:.2f} to {row[f'{name}_upper']:.2f})"


def _score_table(scores: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Species": scores.species,
            "Found": scores.found,
            "Not found": scores.not_found,
            "AUC": scores.apply(_with_interval, axis=1, name="auc"),
            "TSS": scores.apply(_with_interval, axis=1, name="tss"),
        }
    )
