"""What the network's outputs mean. Rows run along the last axis of every tensor here.

Each field has a softmax over its classes. A number's softmax is one component of a mixture, whose
others are Gaussians over its score, as in a mixture density network (Bishop, 1994). They can be
far narrower than a class.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sdv_bitshift.saving.plain import Saved

# Exponents stay within this, so sums need no shift and never reach slow denormal numbers.
_EXPONENT_LIMIT = 25.0
_ERF_LIMIT = 4.0


def odds(logits: Tensor) -> Tensor:
    return logits.clamp(-_EXPONENT_LIMIT, _EXPONENT_LIMIT).exp_()


class TargetProbabilities(torch.autograd.Function):
    """Every head's softmax, at its target. Autograd's own way back takes five more passes."""

    @staticmethod
    def forward(
        context: Any, logits: Tensor, head_of_class: Tensor, starts: Tensor, targets: Tensor
    ) -> Tensor:
        """Each head's ``starts`` and ``targets``, ``(n_heads, n_rows)``, are indices of classes."""
        class_odds, classes = odds(logits), torch.arange(len(logits), device=logits.device)
        # Unlike index_add_, this sums in a fixed order on a GPU too.
        totals = functional.embedding_bag(classes, class_odds, starts, mode="sum")
        probabilities = class_odds.gather(0, targets) / totals
        context.save_for_backward(class_odds, totals, probabilities, head_of_class, targets)
        return probabilities

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        class_odds, totals, probabilities, head_of_class, targets = context.saved_tensors
        pull = gradient * probabilities
        push = (-pull / totals).index_select(0, head_of_class).mul_(class_odds)
        return push.scatter_add_(0, targets, pull), None, None, None


@dataclass(frozen=True)
class Gaussians:
    """Each part is ``(..., n_components, n_rows)``."""

    weights: Tensor
    """Relative to the softmax, which weighs 1."""
    centres: Tensor
    sharpness: Tensor
    """``1 / (sqrt(2) * sigma)``."""

    def below(self, scores: Tensor) -> Tensor:
        """Each component's share below these scores."""
        steps = (scores - self.centres) * self.sharpness
        return steps.clamp(-_ERF_LIMIT, _ERF_LIMIT).erf() * 0.5 + 0.5

    def mix(self, of_softmax: Tensor, of_components: Tensor) -> Tensor:
        """The mixture's probability of an event, from those of its parts."""
        return (of_softmax + (self.weights * of_components).sum(-2)) / (1 + self.weights.sum(-2))

    def score_at(self, shares: Tensor) -> Tensor:
        """The inverse of ``below``."""
        return self.centres + (2 * shares.clamp(1e-7, 1 - 1e-7) - 1).erfinv() / self.sharpness


@dataclass(eq=False)
class MixtureHead(Saved, kind="mixture head"):
    """How a number's last outputs become its Gaussians."""

    n_components: int = 2
    centre_scale: float = 2.0
    """Outputs of unit size then reach the tails."""
    weight_scale: float = 3.0
    """Weights rise fast, or a few rows would keep falling to the broad softmax."""
    weight_leak: float = 1 / 3
    """They fall slowly, or a component would be dropped before it has found its place."""
    least_log_sharpness: float = -4.0
    most_log_sharpness: float = 6.0
    """From flat to as narrow as the finest window of scores."""

    @property
    def n_outputs(self) -> int:
        return 3 * self.n_components

    def prior_outputs(self) -> np.ndarray:
        """Broad components that add up to about a standard normal."""
        centres = np.linspace(-0.5, 0.5, n := self.n_components) / self.centre_scale
        return np.concatenate([[1 / self.weight_scale] * n, centres, [-0.2] * n])

    def read(self, outputs: Tensor) -> Gaussians:
        """From ``(..., n_outputs, n_rows)``."""
        weights, centres, sharpness = outputs.chunk(3, dim=-2)
        sharpness = sharpness.clamp(self.least_log_sharpness, self.most_log_sharpness).exp()
        centres = self.centre_scale * centres
        if centres.requires_grad:
            # The gradients of narrow components would drown those of every other field.
            centres = centres.detach().lerp(centres, (sharpness.detach() / 2).clamp(min=1).rsqrt())
        weights = odds(functional.leaky_relu(self.weight_scale * weights, self.weight_leak))
        return Gaussians(weights, centres, sharpness)
