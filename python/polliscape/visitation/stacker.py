"""The neural network that combines the members' out-of-fold predictions."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from polliscape.visitation.cnn import seeded

_PAPER_BATCH = 32


class _Network(nn.Module):
    """The paper's two dense layers. By default they only correct a weighted mean of the members."""

    def __init__(self, inputs: int, paper: bool) -> None:
        super().__init__()
        layers = [
            part
            for width in (inputs, 32)
            for part in (nn.Linear(width, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.685))
        ]
        self.dense = nn.Sequential(*layers, nn.Linear(32, 1))
        self.shares = None if paper else nn.Parameter(torch.zeros(inputs))

    def forward(self, x: Tensor) -> Tensor:
        dense = self.dense(x).squeeze(1)
        if self.shares is None:
            return dense
        return x @ torch.softmax(self.shares, 0) + 0.1 * torch.tanh(dense)


@dataclass(frozen=True)
class Stacker:
    weights: dict[str, np.ndarray]
    inputs: int
    paper: bool
    level: float
    spread: float

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, site_weights: np.ndarray, *, paper: bool, seed: int
    ) -> Self:
        level, spread = (0.0, 1.0) if paper else (float(y.mean()), float(y.std()) or 1.0)
        inputs, targets = (
            torch.tensor((each - level) / spread, dtype=torch.float32) for each in (x, y)
        )
        importance = torch.tensor(np.ones(len(y)) if paper else site_weights, dtype=torch.float32)
        with seeded(seed):
            network = _Network(x.shape[1], paper)
            optimizer = torch.optim.Adam(
                network.parameters(), lr=0.1, weight_decay=0 if paper else 0.01
            )
            for _ in range(50):
                for rows in torch.randperm(len(y)).tensor_split(
                    max(1, len(y) // _PAPER_BATCH) if paper else 1
                ):
                    optimizer.zero_grad()
                    (
                        importance[rows] * (network(inputs[rows]) - targets[rows]).square()
                    ).mean().backward()
                    optimizer.step()
        weights = {name: value.numpy() for name, value in network.state_dict().items()}
        return cls(weights, x.shape[1], paper, level, spread)

    @torch.no_grad()
    def predict(self, x: np.ndarray) -> np.ndarray:
        with seeded(0):
            network = _Network(self.inputs, self.paper).eval()
        network.load_state_dict({name: torch.tensor(value) for name, value in self.weights.items()})
        inputs = torch.tensor((x - self.level) / self.spread, dtype=torch.float32)
        return self.level + self.spread * network(inputs).numpy().astype(float)
