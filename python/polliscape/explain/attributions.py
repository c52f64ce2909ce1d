"""Grad-CAM, integrated gradients, and a check that an importance map means something."""

from typing import Protocol

import numpy as np
import pandas as pd
import torch
from torch import Tensor

_CHUNK_SITES = 64
DELETED_SHARES = (0.05, 0.1, 0.2, 0.4)


class Network(Protocol):
    def __call__(self, patches: Tensor) -> Tensor: ...
    def prepare(self, patches: Tensor) -> Tensor: ...
    def maps(self, prepared: Tensor) -> Tensor: ...
    def head(self, maps: Tensor) -> Tensor: ...


def grad_cam(network: Network, patches: Tensor) -> np.ndarray:
    """Importance from 0 to 1, as (site, row, column).

    The last convolution's maps are weighted by their mean gradient and averaged. What is above 0
    is then divided by its maximum.
    """
    heat = []
    for chunk in patches.split(_CHUNK_SITES):
        with torch.no_grad():
            maps = network.maps(network.prepare(chunk))
        # A site's output depends on its own maps alone, so one backward pass serves the batch.
        (gradient,) = torch.autograd.grad(network.head(maps.requires_grad_()).sum(), maps)
        heat.append(torch.relu((gradient.mean((2, 3), keepdim=True) * maps.detach()).mean(1)))
    values = torch.cat(heat).cpu().numpy().astype(float)
    return values / np.maximum(values.max(axis=(1, 2), keepdims=True), 1e-30)


def integrated_gradients(
    network: Network, patches: Tensor, baseline: Tensor, steps: int = 32
) -> np.ndarray:
    """Each input's signed share of the difference between its patch's output and `baseline`'s."""
    shares = []
    for chunk in patches.split(_CHUNK_SITES):
        total = torch.zeros_like(chunk)
        # Gauss-Legendre points crowd at the ends, where a cover near 0 changes the output fastest.
        for point, weight in zip(*np.polynomial.legendre.leggauss(steps), strict=True):
            between = (baseline + (point + 1) / 2 * (chunk - baseline)).requires_grad_()
            total += weight / 2 * torch.autograd.grad(network(between).sum(), between)[0]
        shares.append(total * (chunk - baseline))
    return torch.cat(shares).cpu().numpy()


@torch.no_grad()
def deletion_check(
    network: Network, patches: Tensor, importance: np.ndarray, baseline: Tensor, seed: int = 0
) -> pd.DataFrame:
    """How far each prediction falls when a `share` of its pixels is replaced by `baseline`.

    `by_importance` takes the most important pixels first, and `at_random` any.
    """
    chance = np.random.default_rng(seed).random(importance.shape)

    def predict(inputs: Tensor) -> np.ndarray:
        return torch.cat([network(chunk) for chunk in inputs.split(_CHUNK_SITES)]).cpu().numpy()

    def fall(order: np.ndarray, share: float) -> np.ndarray:
        deleted = order > np.quantile(order, 1 - share, axis=(1, 2), keepdims=True)
        return whole - predict(
            torch.where(torch.as_tensor(deleted[:, None], device=patches.device), baseline, patches)
        )

    whole = predict(patches)
    return pd.concat(
        pd.DataFrame(
            {
                "patch": range(len(patches)),
                "share": share,
                "by_importance": fall(importance + 1e-9 * chance, share),
                "at_random": fall(chance, share),
            }
        )
        for share in DELETED_SHARES
    )
