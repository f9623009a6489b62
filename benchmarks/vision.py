"""Small image sets, and a classifier that two cores can train."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def load(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Images as uint8 and their labels, in random order."""
    with np.load(folder / f"{name}.npz") as file:
        order = np.random.default_rng(0).permutation(len(file["labels"]))
        return file["images"][order], file["labels"][order].ravel()


def as_tensor(images: np.ndarray) -> Tensor:
    return torch.tensor(images.reshape(*images.shape[:3], -1)).permute(0, 3, 1, 2) / 255


def convolutional(n_channels: int, n_outputs: int) -> nn.Module:
    layers = []
    for n_in, n_out in ((n_channels, 16), (16, 32), (32, 64)):
        layers += [nn.Conv2d(n_in, n_out, 3, 2, 1), nn.BatchNorm2d(n_out), nn.ReLU()]
    head = nn.Linear(64 * 4 * 4, 128), nn.ReLU(), nn.Linear(128, n_outputs)
    return nn.Sequential(*layers, nn.Flatten(), *head)


def train(
    model: nn.Module,
    inputs: Tensor,
    labels: Tensor,
    steps: int,
    loss: Callable[[Tensor, Tensor], Tensor] = nn.functional.cross_entropy,
    batch_size: int = 64,
) -> nn.Module:
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for batch in torch.randint(len(labels), (steps, batch_size)):
        optimizer.zero_grad()
        loss(model(inputs[batch]), labels[batch]).backward()
        optimizer.step()
        schedule.step()
    return model.eval().requires_grad_(False)
