"""The ensemble's members that learn from covariates. Each is plain arrays once fitted."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import BayesianRidge
from sklearn.metrics.pairwise import rbf_kernel

from polliscape.visitation.localities import group_weights

_GROUP_VARIANCE = 0.5  # of a random intercept, relative to the variance within a study
_LANDMARKS = 300
_MAX_LEAVES = 2000


@dataclass(frozen=True)
class Ridge:
    """A Bayesian ridge, on the covariates themselves or on their similarity to `landmarks`."""

    weights: np.ndarray
    intercept: float
    landmarks: np.ndarray | None = None
    gamma: float = 0.0

    @classmethod
    def plain(cls, x: np.ndarray, y: np.ndarray) -> Self:
        """The paper's model, which extrapolates without limit."""
        model = BayesianRidge().fit(x, y)
        return cls(model.coef_, float(model.intercept_))

    @classmethod
    def bounded(
        cls, x: np.ndarray, y: np.ndarray, studies: np.ndarray, groups: np.ndarray, seed: int
    ) -> Self:
        """Far from every training site, this one returns to the mean."""
        gamma = 1 / max(x.var(axis=0).sum(), 1e-9)
        basis = Nystroem(gamma=gamma, n_components=min(_LANDMARKS, len(x)), random_state=seed).fit(
            x
        )
        level = np.average(y, weights=group_weights(groups))
        whitened = _whiten(np.column_stack([y - level, basis.transform(x)]), studies, groups)
        model = BayesianRidge(fit_intercept=False).fit(whitened[:, 1:], whitened[:, 0])
        return cls(basis.normalization_.T @ model.coef_, float(level), basis.components_, gamma)

    def predict(self, x: np.ndarray) -> np.ndarray:
        features = x if self.landmarks is None else rbf_kernel(x, self.landmarks, gamma=self.gamma)
        return self.intercept + features @ self.weights


@dataclass(frozen=True)
class Trees:
    """Extremely randomised trees, with all their nodes in one table."""

    roots: np.ndarray
    children: np.ndarray  # (node, 2); a leaf is its own child
    feature: np.ndarray
    threshold: np.ndarray
    value: np.ndarray
    depth: int

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, groups: np.ndarray, seed: int) -> Self:
        leaf_size = max(5, len(y) // _MAX_LEAVES)
        forest = ExtraTreesRegressor(
            200, min_samples_leaf=leaf_size, max_features=1 / 3, random_state=seed
        )
        return cls.from_forest(forest.fit(x, y, group_weights(groups)))

    @classmethod
    def from_forest(cls, forest: ExtraTreesRegressor) -> Self:
        trees = [estimator.tree_ for estimator in forest.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = []
        for root, tree in zip(roots, trees, strict=True):
            pair = np.column_stack([tree.children_left, tree.children_right])
            children.append(root + np.where(pair < 0, np.arange(len(pair))[:, None], pair))
        return cls(
            roots,
            np.concatenate(children),
            np.concatenate([tree.feature.clip(0) for tree in trees]),
            np.concatenate([tree.threshold for tree in trees]),
            np.concatenate([tree.value.ravel() for tree in trees]),
            max(tree.max_depth for tree in trees),
        )

    def predict(self, x: np.ndarray) -> np.ndarray:
        x, rows = x.astype(np.float32), np.arange(len(x))[:, None]
        nodes = np.tile(self.roots, (len(x), 1))
        for _ in range(self.depth):
            goes_right = x[rows, self.feature[nodes]] > self.threshold[nodes]
            nodes = self.children[nodes, goes_right.astype(int)]
        return self.value[nodes].mean(axis=1)


def _whiten(table: np.ndarray, *nested_groups: np.ndarray) -> np.ndarray:
    """Rows with independent errors, given a random intercept for each group, innermost first."""
    rows = np.column_stack([np.ones(len(table)), table])  # the first column follows an intercept
    for groups in nested_groups:
        loading = rows[:, :1]
        sums = pd.DataFrame(rows * loading).groupby(groups).transform("sum").to_numpy()
        size = sums[:, :1]
        rows = rows - (1 - 1 / np.sqrt(1 + _GROUP_VARIANCE * size)) * loading * sums / size
    return rows[:, 1:]
