"""One evaluation for every visitation model: predictions at localities that it has not seen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from polliscape.io.sites import Sites
from polliscape.visitation.cnn import VisitationCNN
from polliscape.visitation.ensemble import ENSEMBLE, OnEpoch, VisitationModel
from polliscape.visitation.localities import studies_of

MEAN = "Training mean"
_RESAMPLES = 500


@dataclass(frozen=True)
class HeldOut:
    """What one fold's model says of the sites that it did not see."""

    rows: np.ndarray
    log_visits: pd.DataFrame  # one column a model, indexed by row
    covered: np.ndarray  # whether the ensemble's 90% interval holds what was observed
    cnn: VisitationCNN


def hold_out(
    sites: Sites,
    groups: np.ndarray,
    held: np.ndarray,
    cnn: VisitationCNN,
    baselines: pd.DataFrame | None = None,
    *,
    seed: int = 0,
    on_epoch: OnEpoch = None,
) -> HeldOut:
    """Train everything without the `held` sites, and predict those.

    `baselines` are scores that need no training, such as Lonsdorf's. A line fitted to the training
    sites puts each on the response's scale.
    """
    y = sites.table.log_visits.to_numpy()
    model = VisitationModel.fit(sites[~held], groups[~held], cnn, seed=seed, on_epoch=on_epoch)
    predicted = model.predict_log(sites.patches[held], sites.covariates[held])
    _, low, high = np.log(model.with_interval(predicted[ENSEMBLE].to_numpy(), ENSEMBLE))
    for name, scores in (baselines if baselines is not None else pd.DataFrame()).items():
        x = scores.fillna(scores[~held].median()).to_numpy()
        predicted[name] = np.polyval(np.polyfit(x[~held], y[~held], 1), x[held])
    predicted[MEAN] = y[~held].mean()
    rows = np.flatnonzero(held)
    return HeldOut(rows, predicted.set_axis(rows), (low <= y[held]) & (y[held] <= high), model.cnn)


def pooled(folds: Iterable[HeldOut]) -> pd.DataFrame:
    """One shuffle's predictions, in the sites' order."""
    return pd.concat([fold.log_visits for fold in folds]).sort_index()


def score(
    sites: pd.DataFrame,
    groups: np.ndarray,
    shuffles: Sequence[pd.DataFrame],
    baselines: pd.DataFrame | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Each model's scores, averaged over shuffles, with 95% intervals from resampling localities.

    `rmse_ratio` is the RMSE over the training mean's, and `within_study` is the rank correlation
    among the sites of one study. `baselines` are ranked as they are, without the fitted line.
    """
    rows = shuffles[0].index
    y, models = sites.log_visits.to_numpy()[rows], shuffles[0].columns
    predicted = np.array([each[models].to_numpy().T for each in shuffles])  # shuffle, model, site
    ranked = np.array([_for_ranking(each, baselines)[models].to_numpy().T for each in shuffles])
    study = studies_of(sites, groups)[rows]
    within = _centred_ranks(np.vstack([y, *ranked]), study)
    within_y, within_predicted = within[0], within[1:].reshape(predicted.shape)

    def measures(at: np.ndarray) -> np.ndarray:
        errors = predicted[..., at] - y[at]
        rmse = np.sqrt((errors**2).mean(axis=-1))
        ranks = rankdata(ranked[..., at], axis=-1)
        values = [
            _correlation(ranks, rankdata(y[at])),
            np.abs(errors).mean(axis=-1),
            rmse,
            rmse / rmse[:, [models.get_loc(MEAN)]],
            _correlation(within_predicted[..., at], within_y[at]),
        ]
        return np.mean(values, axis=1)

    members = list(pd.Series(rows).groupby(groups[rows]).indices.values())
    draws = np.random.default_rng(seed).integers(len(members), size=(_RESAMPLES, len(members)))
    resampled = [measures(np.concatenate([members[each] for each in draw])) for draw in draws]
    estimates, (low, high) = (
        measures(np.arange(len(y))),
        np.percentile(resampled, [2.5, 97.5], axis=0),
    )
    table = pd.DataFrame({"model": models, "sites": len(y)})
    for at, name in enumerate(("spearman", "mae", "rmse", "rmse_ratio", "within_study")):
        table[name], table[f"{name}_low"], table[f"{name}_high"] = estimates[at], low[at], high[at]
    return table


def score_subsets(
    sites: pd.DataFrame, shuffles: Sequence[pd.DataFrame], baselines: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Each model's Spearman within each biome, and against each bee group's own visits."""
    sites, shuffles = (
        sites.iloc[shuffles[0].index],
        [_for_ranking(each, baselines) for each in shuffles],
    )
    subsets = {("biome", name): part.log_visits for name, part in sites.groupby("biome")}
    for column in sites.filter(regex="^log_visits_"):
        subsets["bee group", column.removeprefix("log_visits_").replace("_", " ")] = sites[
            column
        ].dropna()
    rows = []
    for (by, name), observed in subsets.items():
        if observed.empty:
            continue
        ranks = rankdata([each.loc[observed.index].to_numpy().T for each in shuffles], axis=-1)
        is_constant = (np.ptp(ranks, axis=-1) == 0).all(axis=0) | (observed.nunique() < 2)
        values = np.where(is_constant, np.nan, _correlation(ranks, rankdata(observed)).mean(axis=0))
        spearman = dict(zip(shuffles[0], values, strict=True))
        rows.append({"by": by, "subset": name, "sites": len(observed), **spearman})
    return pd.DataFrame(rows).drop(columns=MEAN, errors="ignore")


def _for_ranking(predicted: pd.DataFrame, baselines: pd.DataFrame | None) -> pd.DataFrame:
    return (
        predicted if baselines is None else predicted.assign(**baselines.fillna(baselines.median()))
    )


def _correlation(many: np.ndarray, one: np.ndarray) -> np.ndarray:
    """Pearson's correlation along the last axis; 0 where either side is constant."""
    many, one = many - many.mean(axis=-1, keepdims=True), one - one.mean()
    return many @ one / np.maximum(np.sqrt((many**2).sum(axis=-1) * (one @ one)), 1e-12)


def _centred_ranks(values: np.ndarray, study: np.ndarray) -> np.ndarray:
    ranks = pd.DataFrame(values.T).groupby(study).rank(pct=True)
    return (ranks - ranks.groupby(study).transform("mean")).to_numpy().T
