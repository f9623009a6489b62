"""SGN (arXiv 2607.18072): an autoencoder whose latents are orthogonal between labels."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sdv_bitshift.arrays import Ints
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.module import Module
from sdv_bitshift.nn.training import Schedule, split_rows, train_on_rows
from sdv_bitshift.table.draws import GroupedChoice

SPECS = ("normspec", "neurspec")


class Autoencoder(Module):
    encode: Callable[[Tensor], Tensor]
    decode: Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Loss:
    spec: str
    eta: float
    """The weight of the similarity loss. Reconstruction has the rest."""
    length_jitter: float
    """The paper's C: the most that a latent's length changes on its way to the decoder."""

    def __call__(
        self, network: Autoencoder, rows: Tensor, labels: Tensor, uniforms: Tensor
    ) -> Tensor:
        """A loss for each of ``rows``. ``uniforms``, ``(n_rows, 1)``, set the jitter."""
        latents = network.encode(rows)
        directions = functional.normalize(latents)
        special = directions if self.spec == "normspec" else latents
        similarity = (
            (special @ special.T - (labels[:, None] == labels).float()).square().mean(dim=1)
        )
        jittered = latents + directions * self.length_jitter * (2 * uniforms - 1)
        errors = (network.decode(jittered) - rows).flatten(1)
        # The error's length, per feature, so that eta means the same at any width.
        reconstruction = errors.norm(dim=1) / math.sqrt(errors.shape[1])
        return self.eta * similarity + (1 - self.eta) * reconstruction


def train_autoencoder(
    network: Autoencoder,
    rows: np.ndarray,
    labels: Ints,
    loss: Loss,
    schedule: Schedule,
    batch_size: int,
    hardware: Hardware,
    rng: np.random.Generator,
    *,
    verbose: bool,
) -> None:
    generator, device = hardware.generator(rng), hardware.device
    all_rows, all_labels = hardware.tensor(rows, torch.float32), hardware.tensor(labels)

    def losses_of(network: Autoencoder, chosen: Tensor) -> Tensor:
        shape = len(chosen), 1
        uniforms = torch.rand(shape, generator=generator, dtype=torch.float32, device=device)
        return loss(network, all_rows[chosen], all_labels[chosen], uniforms)

    split = split_rows(np.arange(len(rows)), len(rows), rng)
    train_on_rows(network, losses_of, split, schedule, batch_size, hardware, rng, verbose=verbose)


def pick_by_label(labels: Ints, wanted: Ints, rng: np.random.Generator) -> Ints:
    """For each wanted label, a random row that has it."""
    return GroupedChoice(labels, np.ones(len(labels))).draw(wanted, rng.random(len(wanted)))


def pick_partners(labels: Ints, rows: Ints, rng: np.random.Generator) -> Ints:
    """For each of ``rows``, another with its label, or itself if there is none."""
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    start, size = (sizes.cumsum() - sizes)[labels[rows]], sizes[labels[rows]]
    steps = rng.integers(1, np.maximum(size, 2))
    return order[start + (np.argsort(order)[rows] - start + steps) % size]


def mixing_weights(n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """The partner's weight in each mix, ``(n_rows, 1)``. The first row always weighs more."""
    return rng.uniform(0.1, 0.5, (n_rows, 1))
