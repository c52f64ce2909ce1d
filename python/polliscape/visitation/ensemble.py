"""The whole visitation model: a CNN, models of the covariates, and the network that joins them."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from polliscape.errors import InputError
from polliscape.io.sites import Sites
from polliscape.visitation.cnn import VisitationCNN, checked_patches
from polliscape.visitation.covariates import Encoder, cover_summary
from polliscape.visitation.localities import group_folds, group_weights, studies_of
from polliscape.visitation.regressors import Ridge, Trees
from polliscape.visitation.stacker import Stacker
from polliscape.visitation.storage import State, read_state, write_state

CNN, RIDGE, TREES, ENSEMBLE = "CNN", "Bayesian ridge", "Extra trees", "Ensemble"
INNER_FOLDS = 3
COVERAGE = 0.9
_COVER_MARGIN_PERCENT = 5.0

type OnEpoch = Callable[[int, int], None] | None


@dataclass(frozen=True)
class _Members:
    cnn: VisitationCNN
    encoder: Encoder
    ridge: Ridge
    trees: Trees | None

    @classmethod
    def fit(
        cls, cnn: VisitationCNN, sites: Sites, groups: np.ndarray, seed: int, on_epoch: OnEpoch
    ) -> Self:
        paper, y = cnn.preset == "paper", sites.table.log_visits.to_numpy()
        covariates = _covariates_of(sites.patches, sites.covariates)
        encoder = Encoder.learn(covariates, ranks=not paper)
        x = encoder(covariates)
        return cls(
            clone(cnn).fit(sites.patches, y, groups, on_epoch),
            encoder,
            (
                Ridge.plain(x, y)
                if paper
                else Ridge.bounded(x, y, studies_of(sites.table, groups), groups, seed)
            ),
            None if paper else Trees.fit(x, y, groups, seed),
        )

    def predict(
        self, patches: np.ndarray, covariates: pd.DataFrame
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """Each member's prediction, and what the stacker is given."""
        x = self.encoder(_covariates_of(patches, covariates))
        each = pd.DataFrame({CNN: self.cnn.predict(patches), RIDGE: self.ridge.predict(x)})
        if self.trees is None:  # the authors' run also fed the covariates to the ensemble
            return each, np.hstack([each, x])
        each[TREES] = self.trees.predict(x)
        return each, each.to_numpy()


@dataclass(frozen=True)
class VisitationModel:
    """Predicts wild-bee visits from the cover round a site, and from its covariates."""

    members: _Members
    stacker: Stacker
    margins: dict[str, list[float]]  # from a prediction to its interval's ends, on the log scale
    cover_ranges: np.ndarray  # (2, cover): the least and most mean percent in a training patch
    pixel_size_m: float
    covariates: dict[str, str]  # name: "number" or "category"
    simulated: bool = False
    no_skill: list[str] = field(default_factory=list)  # members known not to beat the mean

    @classmethod
    def fit(
        cls,
        sites: Sites,
        groups: np.ndarray,
        cnn: VisitationCNN | None = None,
        *,
        seed: int = 0,
        on_epoch: OnEpoch = None,
    ) -> Self:
        """Train on `sites`, whose localities are `groups`. The CNN's preset governs every part.

        The stacker and the intervals learn only from predictions at localities held out in turn.
        """
        if len(set(groups)) < INNER_FOLDS:
            raise InputError(f"Training needs at least {INNER_FOLDS} localities.")
        cnn = cnn or VisitationCNN(random_state=seed)
        paper, y = cnn.preset == "paper", sites.table.log_visits.to_numpy()
        members = _Members.fit(cnn, sites, groups, seed, on_epoch)
        each, inputs = members.predict(sites.patches, sites.covariates)
        inputs, fold_of_site = inputs.copy(), group_folds(groups, INNER_FOLDS, seed)
        for fold in range(INNER_FOLDS):
            held = fold_of_site == fold
            inner = _Members.fit(cnn, sites[~held], groups[~held], seed, on_epoch)
            inputs[held, : each.shape[1]] = inner.predict(
                sites.patches[held], sites.covariates[held]
            )[0]

        stacker = Stacker.fit(inputs, y, group_weights(groups), paper=paper, seed=seed)
        errors = {ENSEMBLE: y - stacker.predict(inputs), CNN: y - inputs[:, 0]}
        ends = [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2]
        margins = {
            name: np.quantile(error, ends, method="weibull").tolist()
            for name, error in errors.items()
        }
        means = sites.patches.mean(axis=(2, 3))
        numeric = sites.covariates.select_dtypes(["number", "bool"])
        kinds = {name: "number" if name in numeric else "category" for name in sites.covariates}
        ranges = np.array([means.min(axis=0), means.max(axis=0)])
        return cls(members, stacker, margins, ranges, sites.pixel_size_m, kinds, sites.simulated)

    @property
    def cnn(self) -> VisitationCNN:
        return self.members.cnn

    def predict_log(
        self, patches: np.ndarray, covariates: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """The log of visits a minute by each member, and by their ensemble."""
        each, inputs = self.members.predict(
            checked_patches(patches), self._own(covariates, len(patches))
        )
        return each.assign(**{ENSEMBLE: self.stacker.predict(inputs)})

    def predict(self, patches: np.ndarray, covariates: pd.DataFrame | None = None) -> pd.DataFrame:
        """The median `visits_per_minute`, its 90% interval, and whether a site is `unfamiliar`."""
        patches = checked_patches(patches)
        log_visits = self.predict_log(patches, covariates)[ENSEMBLE].to_numpy()
        rate, low, high = self.with_interval(log_visits, ENSEMBLE)
        unfamiliar = self.unfamiliar_cover(patches.mean(axis=(2, 3)))
        if self.covariates:
            unfamiliar |= self.members.encoder.unfamiliar(self._own(covariates, len(patches)))
        return pd.DataFrame(
            {"visits_per_minute": rate, "low_90": low, "high_90": high, "unfamiliar": unfamiliar}
        )

    def with_interval(self, log_visits: np.ndarray, member: str) -> np.ndarray:
        return np.exp([log_visits + margin for margin in (0, *self.margins[member])])

    def unfamiliar_cover(self, mean_percent: np.ndarray) -> np.ndarray:
        """Whether any cover (the last axis) has a share well outside those seen in training."""
        low, high = self.cover_ranges
        beyond = np.maximum(low - mean_percent, mean_percent - high)
        return (beyond > _COVER_MARGIN_PERCENT).any(axis=-1)

    def save(self, path: str | Path) -> None:
        """Write the model as safetensors."""
        members = self.members
        state = {
            **vars(self),
            "stacker": asdict(self.stacker),
            "members": {
                "cnn": members.cnn.state(),
                "encoder": asdict(members.encoder),
                "ridge": asdict(members.ridge),
                "trees": members.trees and asdict(members.trees),
            },
        }
        write_state(Path(path), "visitation", state)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        def restore(state: State) -> Any:
            parts = state["members"]
            members = _Members(
                VisitationCNN.from_state(parts["cnn"]),
                Encoder(**parts["encoder"]),
                Ridge(**parts["ridge"]),
                parts["trees"] and Trees(**parts["trees"]),
            )
            state.update(members=members, stacker=Stacker(**state["stacker"]))
            return cls(**state)

        return read_state(Path(path), "visitation", restore)

    def _own(self, covariates: pd.DataFrame | None, count: int) -> pd.DataFrame:
        covariates = pd.DataFrame(index=range(count)) if covariates is None else covariates
        if absent := [name for name in self.covariates if name not in covariates]:
            raise InputError(f"The model needs the covariates {absent}.")
        return covariates[list(self.covariates)]


def _covariates_of(patches: np.ndarray, covariates: pd.DataFrame) -> pd.DataFrame:
    """With no covariates, the ridge and the trees learn from summaries of the cover."""
    return covariates if len(covariates.columns) else cover_summary(patches)
