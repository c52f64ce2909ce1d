"""The visitation CNN as a scikit-learn estimator."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import joblib
import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from polliscape.errors import InputError
from polliscape.io.cover import COVERS, PATCH_PIXELS, as_percent
from polliscape.visitation.networks import Network, PaperNetwork, RingNetwork
from polliscape.visitation.storage import State, read_state, write_state
from polliscape.visitation.training import Schedule, train_paper, train_rings

DEFAULT_EPOCHS = {"default": 40, "paper": 1000}
_PREDICTION_CHUNK_SITES = 128
_GLOBAL_GENERATOR = threading.Lock()


class VisitationCNN(RegressorMixin, BaseEstimator):
    """Predicts the log of visits a minute from patches of (site, 9, 19, 19) percent cover.

    Parameters
    ----------
    preset
        "default" for the small network that pools by distance, or "paper" for the six-layer
        network of Allen-Perkins et al. 2024.
    epochs
        Full-batch steps; by default 40, or 1,000 for "paper".
    device
        A torch device; by default a GPU where there is one.
    checkpoint_dir
        Where to save progress. A fit of the same data and settings resumes from it.
    """

    def __init__(
        self,
        preset: str = "default",
        *,
        epochs: int | None = None,
        random_state: int | None = None,
        device: str | None = None,
        checkpoint_dir: str | Path | None = None,
    ) -> None:
        self.preset = preset
        self.epochs = epochs
        self.random_state = random_state
        self.device = device
        self.checkpoint_dir = checkpoint_dir

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        on_epoch: Callable[[int, int], None] | None = None,
    ) -> Self:
        """Train. `groups` names each site's locality; `on_epoch(done, total)` reports progress."""
        patches, response = checked_patches(X), np.asarray(y, dtype=np.float32)
        groups = np.arange(len(patches)) if groups is None else np.asarray(groups)
        if not response.shape == groups.shape == (len(patches),) or not np.isfinite(response).all():
            raise InputError("Expected one finite response, and one group, for each patch.")
        self.network_ = self._new_network()
        self.mean_cover_ = patches.mean(axis=(0, 2, 3))
        schedule = Schedule(
            self.epochs or DEFAULT_EPOCHS[self.preset],
            self._checkpoint(patches, response, groups),
            on_epoch,
        )
        inputs, targets = self.tensor(patches), self.tensor(response)
        if isinstance(self.network_, RingNetwork):
            train_rings(self.network_, inputs, targets, groups, schedule)
        elif isinstance(self.network_, PaperNetwork):
            train_paper(self.network_, inputs, targets, schedule)
        return self

    @torch.no_grad()
    def predict(self, X: ArrayLike) -> np.ndarray:
        """The log of visits a minute."""
        check_is_fitted(self, "network_")
        return self._predict_percent(checked_patches(X))

    @torch.no_grad()
    def predict_windows(self, cover: np.ndarray) -> np.ndarray:
        """The prediction for every whole patch in (cover, row, column) of percent cover."""
        if isinstance(self.network_, RingNetwork):
            return self.network_.slide(self.tensor(cover)).cpu().numpy()
        windows = np.lib.stride_tricks.sliding_window_view(cover, (PATCH_PIXELS,) * 2, (1, 2))
        return np.array([self._predict_percent(row) for row in windows.transpose(1, 2, 0, 3, 4)])

    def tensor(self, values: np.ndarray) -> torch.Tensor:
        """`values` on the network's device."""
        device = next(self.network_.parameters()).device
        return torch.as_tensor(np.array(values, dtype=np.float32), device=device)

    def save(self, path: str | Path) -> None:
        """Write the model as safetensors."""
        write_state(Path(path), "cnn", self.state())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return read_state(Path(path), "cnn", cls.from_state)

    def state(self) -> State:
        check_is_fitted(self, "network_")
        weights = {name: value.cpu().numpy() for name, value in self.network_.state_dict().items()}
        return {
            "settings": {
                "preset": self.preset,
                "epochs": self.epochs,
                "random_state": self.random_state,
            },
            "predictors": dict.fromkeys(COVERS, "percent"),
            "mean_cover": self.mean_cover_,
            "weights": weights,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = cls(**state["settings"])
        model.network_, model.mean_cover_ = model._new_network(), state["mean_cover"]
        model.network_.load_state_dict({k: torch.tensor(v) for k, v in state["weights"].items()})
        return model

    def _predict_percent(self, patches: np.ndarray) -> np.ndarray:
        chunks = self.tensor(patches).split(_PREDICTION_CHUNK_SITES)
        return torch.cat([self.network_(chunk) for chunk in chunks]).cpu().numpy().astype(float)

    def _new_network(self) -> Network:
        if self.preset not in DEFAULT_EPOCHS:
            raise InputError(f"preset must be 'default' or 'paper', found {self.preset!r}.")
        with seeded(self.random_state):
            network = PaperNetwork() if self.preset == "paper" else RingNetwork()
        return network.to(self.device or ("cuda" if torch.cuda.is_available() else "cpu"))

    def _checkpoint(self, *data: np.ndarray) -> Path | None:
        if self.checkpoint_dir is None:
            return None
        key = joblib.hash((self.preset, self.epochs, self.random_state, data))
        return Path(self.checkpoint_dir) / f"{key}.safetensors"


def checked_patches(X: ArrayLike) -> np.ndarray:
    """Patches in percent, with unknown cover as 0."""
    patches = np.asarray(X, dtype=np.float32)
    expected = (len(COVERS), PATCH_PIXELS, PATCH_PIXELS)
    if patches.shape[1:] != expected or not len(patches):
        raise InputError(f"Expected patches of shape (sites, *{expected}), found {patches.shape}.")
    percent = as_percent(patches)
    return np.nan_to_num(percent) if np.isnan(percent).any() else percent


@contextmanager
def seeded(seed: int | None) -> Iterator[None]:
    """Seed torch's global generator for a while, and leave the caller's as it was."""
    with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(np.random.default_rng(seed).integers(2**62)))
        yield
