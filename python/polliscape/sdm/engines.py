"""Models that can stand where Maxent does. Any scikit-learn classifier can too."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, ParameterGrid, StratifiedKFold
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import ExtraTreeClassifier
from sklearn.utils.validation import has_fit_parameter

from polliscape.errors import InputError
from polliscape.sdm.maxent import Maxent


class _Engine(ClassifierMixin, BaseEstimator):
    classes_ = np.array([0, 1])

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        raise NotImplementedError

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        value = self.predict(X)
        return np.column_stack([1 - value, value])


class TunedMaxent(_Engine):
    """Maxent with its feature classes and multiplier chosen from the training data alone.

    `criterion` is "aicc", or "cv" for the AUC over five inner folds. `results_` lists every try.
    """

    def __init__(
        self,
        maxent: Maxent | None = None,
        criterion: str = "aicc",
        features: Sequence[str] = ("l", "lq", "h", "lqh", "lqph"),
        multipliers: Sequence[float] = (0.5, 1.0, 2.0, 4.0),
    ) -> None:
        self.maxent = maxent
        self.criterion = criterion
        self.features = features
        self.multipliers = multipliers

    def fit(self, X: pd.DataFrame, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        base, y = self.maxent or Maxent(), np.asarray(y)
        choices = {"features": list(self.features), "beta_multiplier": list(self.multipliers)}
        tries = list(ParameterGrid(choices))
        if self.criterion == "aicc":
            models = [clone(base).set_params(**each).fit(X, y, sample_weight) for each in tries]
            scores = np.array([aicc(model, X[y == 1]) for model in models])
            self.best_ = models[scores.argmin()]
        elif self.criterion == "cv":
            folds = StratifiedKFold(min(5, y.sum()), shuffle=True, random_state=0)
            search = GridSearchCV(base, choices, cv=folds, refit=False, error_score="raise")
            scores = search.fit(X, y).cv_results_["mean_test_score"]
            self.best_ = clone(base).set_params(**tries[scores.argmax()]).fit(X, y, sample_weight)
        else:
            raise InputError(f"criterion must be 'aicc' or 'cv', found {self.criterion!r}.")
        self.results_ = pd.DataFrame(tries).assign(score=scores)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.best_.predict(X)


def aicc(model: Maxent, presences: pd.DataFrame) -> float:
    """AICc after Warren and Seifert 2011, counting each non-zero weight as a parameter."""
    count, parameters = len(presences), len(model.weights_)
    if parameters >= count - 1:
        return np.inf
    return (
        2 * parameters * count / (count - parameters - 1)
        - 2 * model.decision_function(presences).sum()
    )


class DownsampledForest(_Engine):
    """Extremely randomised trees, each of which sees as many background points as presences."""

    def __init__(self, trees: int = 200, random_state: int | None = 0) -> None:
        self.trees = trees
        self.random_state = random_state

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Self:
        generator, y = np.random.default_rng(self.random_state), np.asarray(y)
        X = pd.DataFrame(X)
        self.encoder_ = _one_hot(X).fit(X)
        values = self._values(X)
        by_label = [np.flatnonzero(y == label) for label in (0, 1)]
        self.trees_ = []
        for _ in range(self.trees):
            rows = np.concatenate([generator.choice(each, len(by_label[1])) for each in by_label])
            tree = ExtraTreeClassifier(max_features="sqrt", random_state=generator.integers(2**31))
            self.trees_.append(tree.fit(values[rows], y[rows]))
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        values = self._values(pd.DataFrame(X))
        return sum(tree.tree_.predict(values)[:, 1] for tree in self.trees_) / len(self.trees_)

    def _values(self, X: pd.DataFrame) -> np.ndarray:
        return np.ascontiguousarray(self.encoder_.transform(X), dtype=np.float32)


class MaxentForest(_Engine):
    """The mean of Maxent's suitability and a down-sampled forest's."""

    def __init__(
        self, maxent: Maxent | None = None, trees: int = 200, random_state: int | None = 0
    ) -> None:
        self.maxent = maxent
        self.trees = trees
        self.random_state = random_state

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Self:
        members = clone(self.maxent or Maxent()), DownsampledForest(self.trees, self.random_state)
        self.members_ = [member.fit(X, y) for member in members]
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return np.mean([member.predict(X) for member in self.members_], axis=0)


class _WithIndicators(_Engine):
    """Another library's classifier, given categories as indicator columns."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: pd.DataFrame, y: np.ndarray, **settings: Any) -> Self:
        self.encoder_ = _one_hot(X)
        self.model.fit(self.encoder_.fit_transform(X), y, **settings)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return suitability(self.model, self.encoder_.transform(X))


def fit_engine(engine: Any, X: pd.DataFrame, y: np.ndarray, weights: np.ndarray | None) -> Any:
    """A fitted copy of `engine`, which may be any classifier that has `predict_proba`."""
    if weights is not None and not has_fit_parameter(engine, "sample_weight"):
        raise InputError(f"{type(engine).__name__} cannot use distance weights.")
    model = copy.deepcopy(engine)
    if not isinstance(model, Maxent | _Engine):
        model = _WithIndicators(model)
    return model.fit(X, y, **({} if weights is None else {"sample_weight": weights}))


def suitability(model: Any, X: pd.DataFrame) -> np.ndarray:
    return model.predict_proba(X)[:, 1]


def _one_hot(X: pd.DataFrame) -> Any:
    categories = ~X.columns.isin(X.select_dtypes(["number", "bool"]).columns)
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer((encoder, categories), remainder="passthrough")
