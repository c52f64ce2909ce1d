"""One species' models and maps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from polliscape.errors import InputError
from polliscape.io.tiles import Destination
from polliscape.sdm import importance
from polliscape.sdm.engines import MaxentForest, TunedMaxent
from polliscape.sdm.maps import SourceMap, map_source, share_kept
from polliscape.sdm.maxent import Maxent
from polliscape.sdm.samples import Sample
from polliscape.sdm.stack import Stack
from polliscape.sdm.validation import cross_validate, exceeds_nulls, fit_without, null_aucs
from polliscape.study import settings
from polliscape.study.chains.records import Background


@dataclass(frozen=True)
class Modelled:
    source: SourceMap
    future: SourceMap | None
    tables: dict[str, pd.DataFrame]  # summary, folds, and whichever others were asked for


def make_maxent(sdm: settings.Sdm, prevalence: float = 0.5) -> Maxent:
    return Maxent(
        sdm.features, output="logistic", prevalence=prevalence, beta_multiplier=sdm.beta_multiplier
    )


def make_engine(sdm: settings.Sdm, prevalence: float, seed: int) -> Any:
    maxent = make_maxent(sdm, prevalence)
    if sdm.engine == "maxent":
        engine = TunedMaxent(maxent, sdm.tune) if sdm.tune else maxent
    elif sdm.engine == "ensemble":
        engine = MaxentForest(maxent, random_state=seed)
    elif sdm.engine == "elapid":
        from elapid import MaxentModel

        engine = MaxentModel(transform="logistic", tau=prevalence, random_state=seed)
    else:
        engine = _classifier_named(sdm.engine)
        if "random_state" in engine.get_params():
            engine.set_params(random_state=seed)
    try:
        return engine.set_params(**sdm.engine_settings)
    except ValueError as error:
        raise InputError(f"sdm.engine_settings: {error}") from error


def _classifier_named(name: str) -> Any:
    from sklearn.utils import all_estimators

    # Looked up among scikit-learn's own, so that a study file cannot import anything else.
    kind = dict(all_estimators("classifier")).get(name.rsplit(".", 1)[-1])
    if kind is None or not hasattr(kind, "predict_proba"):
        raise InputError(
            "sdm.engine: expected 'maxent', 'ensemble', 'elapid' or a scikit-learn classifier that "
            f"gives probabilities, such as 'RandomForestClassifier'; found '{name}'."
        )
    try:
        return kind()
    except TypeError as error:
        raise InputError(f"sdm.engine: {name} wraps other models. Pass it from Python.") from error


def model_species(
    to: Destination,
    stem: str,
    cells: np.ndarray,
    background: Background,
    stacks: tuple[Stack, Stack | None],
    engine: Any,
    sdm: settings.Sdm,
    seed: int,
) -> Modelled:
    stack, future = stacks
    sample = Sample.at(stack, cells, background.cells)
    if sdm.distance_weights:
        sample = replace(sample, weights=sample.distance_weights())
    validation = cross_validate(engine, sample, sample.random_folds(sdm.folds, seed), to.workers)
    scores, agreeing = validation.scores, sdm.folds_agreeing or sdm.folds
    tables = {"folds": scores.assign(split="random")}
    summary = {"test_auc": scores.test_auc.mean(), "sd": scores.test_auc.std()}
    if sdm.spatial_folds:
        folds = sample.spatial_folds(min(sdm.spatial_folds, len(cells)), seed)
        spatial = cross_validate(engine, sample, folds, to.workers).scores
        tables["folds"] = pd.concat([tables["folds"], spatial.assign(split="spatial")])
        summary |= {"spatial_auc": spatial.test_auc.mean(), "spatial_sd": spatial.test_auc.std()}
    if sdm.null_sets:
        pool = Sample.at(stack, background.null_pool, background.cells)
        nulls = null_aucs(
            engine,
            pool,
            len(cells),
            sets=sdm.null_sets,
            folds=sdm.folds,
            seed=seed,
            workers=to.workers,
        )
        tables["null_models"] = nulls
        summary |= {
            "null_auc": nulls.test_auc.mean(),
            "beats_nulls": exceeds_nulls(scores.test_auc.mean(), nulls),
        }
    summary |= scores[["boyce", "omission_10", "omission_0"]].mean().to_dict()
    summary["share_kept"] = share_kept(validation, agreeing)
    tables["summary"] = pd.DataFrame([summary])
    if sdm.importance:
        tables["permutation_importance"] = importance.permutation_importance(validation, seed)
        tables["predictor_gains"] = importance.predictor_gains(
            make_maxent(sdm), validation, to.workers
        )
        tables["response_curves"] = importance.response_curves(validation)
    if isinstance(engine, Maxent | TunedMaxent):
        whole = fit_without(engine, sample, np.zeros(len(sample.xy), dtype=bool))
        getattr(whole, "best_", whole).save(to.file(f"models/{stem}.json"))
        if isinstance(whole, TunedMaxent):
            tables["tuning"] = whole.results_
    source = map_source(validation, stack, agreeing, stem, to / "source")
    return Modelled(
        source,
        map_source(validation, future, agreeing, stem, to / "future_source") if future else None,
        tables,
    )
