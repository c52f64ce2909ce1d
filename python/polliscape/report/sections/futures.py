"""The report on each species under the futures."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from polliscape.errors import in_words
from polliscape.io.tiles import Destination
from polliscape.report.distribution_figures import change_figure
from polliscape.report.distribution_methods import capitalised
from polliscape.report.maps import map_layers, map_panels
from polliscape.report.section import Picture, Rows, Section, Verdict
from polliscape.report.sections.distributions import verdict_on

if TYPE_CHECKING:
    from polliscape.sdm.distributions import Distributions
    from polliscape.sdm.future_stacks import Future
    from polliscape.sdm.futures import Outlook, Projection

_MOST_FUTURES_DRAWN = 4
_MOST_LAYERS = 6
_MUCH_EXTRAPOLATION = 0.25
_LEAST_SCALE = (-0.1, 0.1)
_DISPERSAL = {
    "free": "if the bees can move freely within their recorded range",
    "none": "if the bees cannot spread, so that no place gains",
}


def describe(
    destination: Destination,
    outlook: Outlook,
    distributions: Distributions,
    future_stacks: dict[str, Future],
) -> Section:
    """Which species lose and gain under each future, where, and how far the futures agree."""
    futures, changes = outlook.projections, outlook.changes
    dispersal = _DISPERSAL[futures[0].dispersal]
    section = Section("Which species lose most in the future?", 32)
    explained = changes[~changes.species.isin(distributions.without_skill)]
    for future in futures[:_MOST_FUTURES_DRAWN] if len(explained) else ():
        own = explained[explained.future == future.name]
        section.findings.append(_finding(future, own, dispersal))
    with_intervals = ", with 90% intervals" if _has_intervals(changes) else ""
    if unexplained := distributions.without_skill:
        section.findings.append(
            f"The predictors do not explain {in_words(unexplained, 6)} today, so these models"
            " cannot tell how they will fare."
        )
    section.verdict = _verdict(outlook, distributions)
    section.methods.append(
        f"The models were projected to {in_words([each.label for each in futures], len(futures))},"
        f" {dispersal}. A species' change is that in the area-weighted mean of its map."
    )
    labelled = changes.assign(future=changes.future.map({x.name: x.label for x in futures}))
    section.add(
        Picture(
            change_figure(destination, labelled),
            f"Change in the mean of each species' map{with_intervals}, {dispersal}.",
        )
    )
    # A scale fitted to flat maps would make their rounding look like change.
    limits = None if (changes.share_losing + changes.share_gaining).any() else _LEAST_SCALE
    for number, future in enumerate(futures[:_MOST_FUTURES_DRAWN], start=1):
        maps = {species: each[future.name] for species, each in outlook.change_maps.items()}
        picture = Picture(
            map_panels(
                destination, f"change_{number}", maps, "Change", scale="diverging", limits=limits
            ),
            f"Gain (green) and loss (brown) in {distributions.meaning}, under {future.label}.",
        )
        if number == 1:
            section.add(picture)
            shown = {f"{x}: change, {future.label}": maps[x] for x in list(maps)[:_MOST_LAYERS]}
            section.layers += map_layers(
                shown,
                scale="diverging",
                legend="Change",
                limits=limits,
            )
        else:
            section.fold(picture)
    if len(futures) > 1:
        _describe_agreement(destination, outlook, distributions.without_skill, section)
    mess = {each.label: each.extrapolation.similarity for each in futures}
    section.fold(
        Rows(
            _change_table(labelled),
            f"The mean of each species' map today and in each future{with_intervals}; and the"
            " shares of the map on which it falls or rises by over 0.01.",
        ),
        Picture(
            map_panels(destination, "mess", mess, "Similarity (MESS)", scale="diverging"),
            "Below 0 (brown), some predictor lies outside its surveyed range.",
        ),
        Rows(
            pd.DataFrame(_beyond_range(each, distributions.labels) for each in futures),
            "How much of each future lies outside the surveyed range.",
        ),
    )
    _describe_predictors(list(future_stacks.values()), distributions, section)
    return section


def _describe_predictors(futures: list[Future], today: Distributions, section: Section) -> None:
    def change(future: Future, name: str) -> str:
        if name not in future.mean_change:
            return "held as today"
        if pd.isna(value := future.mean_change[name]):
            return "other classes"
        return f"{value:+,.0f}" if abs(value) >= 100 else f"{value:+z.3g}"

    table = {"Predictor": list(map(capitalised, today.axis_labels.values()))}
    for future in futures:
        table[capitalised(future.label)] = [change(future, name) for name in today.labels]
        if held := [text for name, text in today.labels.items() if name not in future.mean_change]:
            section.methods.append(
                f"Projections for {future.label} held {in_words(held, len(held))} as today."
            )
    section.fold(Rows(pd.DataFrame(table), "How each future changes the mean of each predictor."))


def _percent(share: float) -> str:
    return f"{round(100 * share):+d}%" if round(100 * share) else "0%"


def _relative(row: pd.Series) -> str:
    if pd.isna(row.relative_change_lower):
        return _percent(row.relative_change)
    ends = " to ".join(map(_percent, (row.relative_change_lower, row.relative_change_upper)))
    return f"{_percent(row.relative_change)} ({ends})"


def _has_intervals(changes: pd.DataFrame) -> bool:
    return bool(changes.change_lower.notna().any())


def _finding(future: Projection, changes: pd.DataFrame, dispersal: str) -> str:
    clearly, clear = ("clearly ", "clear ") if _has_intervals(changes) else ("", "")
    losing = changes[changes.direction < 0].sort_values("relative_change")
    gaining = changes[changes.direction > 0].sort_values("relative_change", ascending=False)
    sentences = [] if len(losing) else [f"no species {clearly}loses."]
    for rows, verb, doing in ((losing, "loses", "losing"), (gaining, "gains", "gaining")):
        if len(rows):
            first = rows.iloc[0]
            sentences.append(f"{first.species} {verb} most: {_relative(first)}.")
        if len(rows) > 1:
            sentences.append(f"Also {clearly}{doing}: {in_words(rows.species.tolist()[1:], 4)}.")
    if steady := changes.species[changes.direction == 0].tolist():
        sentences.append(f"There is no {clear}change for {in_words(steady, 6)}.")
    return f"Under {future.label}, {dispersal}, {' '.join(sentences)}"


def _verdict(outlook: Outlook, today: Distributions) -> Verdict:
    if len(today.without_skill) == len(today.sources):
        return Verdict("none", "The predictors explain no species, so no change can be foreseen.")
    if not _has_intervals(outlook.changes):
        return Verdict("weak", "There are no replicates, so the error of these changes is unknown.")
    beyond = round(max(each.extrapolation.share for each in outlook.projections), 2)
    reason = (
        f"{'Up to ' if len(outlook.projections) > 1 else ''}{beyond:.0%} of the future map lies"
        " beyond the conditions surveyed. The intervals allow for the records, but not for that,"
        " nor for error in the climate models."
    )
    if not today.evidence:
        return Verdict("weak", f"Thresholds can turn a slight change into a large one. {reason}")
    is_weak = beyond > _MUCH_EXTRAPOLATION or verdict_on(today).trust == "weak"
    return Verdict("weak" if is_weak else "moderate", reason)


def _describe_agreement(
    destination: Destination, outlook: Outlook, unexplained: list[str], section: Section
) -> None:
    table, count = outlook.agreement, len(outlook.projections)
    clear = "clear " if _has_intervals(outlook.changes) else ""
    agreed = [
        f"a {clear}{what} for {in_words(names.tolist(), 6)}"
        for what, column in (("loss", table.futures_losing), ("gain", table.futures_gaining))
        if len(names := table.species[(column == count) & ~table.species.isin(unexplained)])
    ]
    section.findings.append(
        f"All {count} futures show {', and '.join(agreed)}."
        if agreed
        else f"No species shows a {clear}loss, or a {clear}gain, in all {count} futures."
    )
    shares = {
        "Map where all lose": table.share_all_lose,
        "Map where all gain": table.share_all_gain,
        "Map where they conflict": table.share_disputed,
    }
    counts = {"Futures with a loss": table.futures_losing, "With a gain": table.futures_gaining}
    shown = {"Species": table.species, **counts}
    shown |= {name: share.map("{:.0%}".format) for name, share in shares.items()}
    picture = map_panels(
        destination,
        "future_agreement",
        outlook.agreement_maps,
        "Futures gaining, less futures losing",
        scale="diverging",
        limits=(-count, count),
    )
    judged = "all of its 90% interval" if clear else "it"
    section.add(
        Rows(pd.DataFrame(shown), f"A loss or gain counts if {judged} is at least 1%."),
        Picture(picture, f"The darkest cells are where all {count} futures agree."),
    )


def _change_table(changes: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Species": changes.species,
            "Future": changes.future,
            "Today": changes.now,
            "Then": changes.later,
            "Change": changes.apply(_relative, axis=1),
            "Map losing": changes.share_losing.map("{:.0%}".format),
            "Map gaining": changes.share_gaining.map("{:.0%}".format),
        }
    )


def _beyond_range(future: Projection, labels: dict[str, str]) -> dict[str, str]:
    shares = future.extrapolation.by_predictor
    leading = [
        f"{labels[name]} ({share:.0%})" for name, share in shares.nlargest(3).items() if share
    ]
    return {
        "Future": future.label,
        "Share of the map": f"{future.extrapolation.share:.0%}",
        "Mostly in": ", ".join(leading) or "nothing",
    }
