"""How each network is trained."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from polliscape.visitation.localities import group_weights
from polliscape.visitation.networks import Network, PaperNetwork, RingNetwork

CHECKPOINT_EVERY_S = 5.0
_PAPER_CHUNK_SITES = 32
_RING_CHUNK_SITES = 256
# The variance between groups that cover does not explain, relative to that within them.
_GROUP_VARIANCE = 0.05
_RING_DECAY = 0.02


@dataclass(frozen=True)
class Schedule:
    epochs: int
    checkpoint: Path | None = None
    on_epoch: Callable[[int, int], None] | None = None


def train_paper(network: PaperNetwork, patches: Tensor, y: Tensor, schedule: Schedule) -> None:
    """Full-batch MSE over four rotations, with an added L2 penalty, by AdamW."""

    def backward() -> None:
        for turns in range(4):
            for x, target in zip(*(t.split(_PAPER_CHUNK_SITES) for t in (patches, y)), strict=True):
                errors = network(torch.rot90(x, turns, (2, 3))) - target
                (errors.square().sum() / (4 * len(y))).backward()
        (0.01 * torch.stack([p.square().sum() for p in network.parameters()]).sum()).backward()

    optimizer = torch.optim.AdamW(network.parameters(), lr=0.001, weight_decay=0.0001)
    _run(network, optimizer, backward, schedule)


def train_rings(
    network: RingNetwork, patches: Tensor, y: Tensor, groups: np.ndarray, schedule: Schedule
) -> None:
    """Least squares with a random intercept for each group.

    A group's sites then count in full for their contrasts, but only a few times for their level.
    """
    group = torch.as_tensor(pd.factorize(groups)[0], device=y.device)
    sizes = torch.bincount(group)
    absorbed = (1 - 1 / (1 + sizes * _GROUP_VARIANCE)) / sizes
    weights = torch.as_tensor(group_weights(groups, 1.0), dtype=y.dtype, device=y.device)
    level = (weights * y).mean()
    network.spread.fill_(y.std(correction=0).clamp(min=1e-6))
    target = (y - level) / network.spread
    chunks = [network.prepare(chunk) for chunk in patches.split(_RING_CHUNK_SITES)]
    network.centre.copy_(torch.cat([chunk.mean((2, 3)) for chunk in chunks]).mean(0)[:, None, None])
    for chunk in chunks:
        chunk -= network.centre

    def signal() -> Tensor:
        return torch.cat([network.signal(network.maps(chunk)) for chunk in chunks])

    def backward() -> None:
        raw = signal()
        errors = target - raw + (weights * raw).mean()
        totals = torch.zeros_like(absorbed).index_add(0, group, errors)
        misfit = (errors.square().sum() - absorbed @ totals.square()) / len(y)
        size = (
            network.ring_weights.square().sum()
            + 0.1 * network.last_convolution.weight.square().sum()
        )
        (misfit + _RING_DECAY * size).backward()

    _run(network, torch.optim.Adam(network.parameters(), lr=0.02), backward, schedule)
    with torch.no_grad():
        network.offset.fill_(level - network.spread * (weights * signal()).mean())


def _run(
    network: Network,
    optimizer: torch.optim.Optimizer,
    backward: Callable[[], None],
    schedule: Schedule,
) -> None:
    path = schedule.checkpoint
    done = _resume(path, network, optimizer) if path and path.exists() else 0
    saved_at = time.monotonic()
    for epoch in range(done + 1, schedule.epochs + 1):
        optimizer.zero_grad()
        backward()
        optimizer.step()
        is_due = time.monotonic() - saved_at >= CHECKPOINT_EVERY_S
        if path and (is_due or (epoch == schedule.epochs and path.exists())):
            _save(path, network, optimizer, epoch)
            saved_at = time.monotonic()
        if schedule.on_epoch:
            schedule.on_epoch(epoch, schedule.epochs)


def _save(path: Path, network: Network, optimizer: torch.optim.Optimizer, epoch: int) -> None:
    tensors = {"epoch": torch.tensor(epoch)}
    tensors |= {f"network/{name}": value for name, value in network.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": value for name, value in state.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    save_file({name: value.contiguous() for name, value in tensors.items()}, draft)
    draft.replace(path)


def _resume(path: Path, network: Network, optimizer: torch.optim.Optimizer) -> int:
    tensors = load_file(path)
    network.load_state_dict({name: tensors[f"network/{name}"] for name in network.state_dict()})
    saved = optimizer.state_dict()
    for key, value in tensors.items():
        if key.startswith("optimizer/"):
            _, index, name = key.split("/")
            saved["state"].setdefault(int(index), {})[name] = value
    optimizer.load_state_dict(saved)
    return int(tensors["epoch"])
