"""Words that the sections on visits share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from polliscape.report.section import Verdict

if TYPE_CHECKING:
    from polliscape.visitation.scores import Skill

RATES = {"minute": "visits a minute", "m2": "visits a square metre"}
FIELD_SCORE = (
    "the rank correlation between predicted and counted visits among the fields of one study;"
    " 0 is chance and 1 is perfect"
)


def with_interval(value: float | None, low: float | None, high: float | None) -> str:
    """'0.21 (0.10 to 0.31)', or a dash for a score that does not exist."""
    if value is None or low is None or high is None or value != value:
        return "-"
    return f"{value:z.2f} ({low:z.2f} to {high:z.2f})"


def field_score(skill: Skill) -> str:
    """The field score with its interval."""
    return with_interval(skill.field_score, skill.field_score_low, skill.field_score_high)


def error_ratio(skill: Skill) -> str:
    """The error over that of the mean, with its interval."""
    return with_interval(skill.rmse_ratio, skill.rmse_ratio_low, skill.rmse_ratio_high)


def skill_sentence(skill: Skill | None) -> str:
    """What a saved model scored when it was trained."""
    if skill is None:
        return "The model's file does not hold its skill. Train it again to have that."
    ranking = ""
    if skill.field_score is not None:
        ranking = f"a field score of {field_score(skill)}, which is {FIELD_SCORE}. It had "
    return (
        f"At the {skill.sites:,} sites that it learnt from, with {skill.held_out} held out, the"
        f" model had {ranking}an error {error_ratio(skill)} times that of guessing the mean. Ranges"
        " are 95% intervals."
    )


def skill_verdict(skill: Skill | None, *, is_calibrated: bool = False) -> Verdict:
    """How far to trust a model's predictions."""
    if skill is None:
        return Verdict("weak", "The model's skill at held-out sites is not known.")
    if is_calibrated:
        level = "The local counts set the level of visits."
    elif skill.beats_mean:
        level = "It predicts the level of visits better than the mean does."
    else:
        level = "For the level of visits it does not clearly beat guessing the mean."
    if not skill.ranks_fields:
        trust = skill.beats_mean or is_calibrated
        reason = f"The model has not been shown to rank fields better than chance. {level}"
        return Verdict("weak" if trust else "none", reason)
    low = round(skill.field_score_low or 0, 2)
    if low >= 0.5:
        return Verdict("strong", f"The model ranks held-out fields well. {level}")
    if low >= 0.25:
        return Verdict("moderate", f"The model ranks held-out fields fairly well. {level}")
    return Verdict("weak", f"The model ranks held-out fields only a little above chance. {level}")
