"""What the network's outputs mean. Rows run along the last axis of every tensor here.

Each field has a softmax over its classes. A number's softmax is mixed with a few Gaussian *bumps*
over its score, which can be far narrower than a class.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

N_BUMPS = 2
BUMP_OUTPUTS = 3 * N_BUMPS

# Exponents stay within this, so sums need no shift and never reach slow denormal numbers.
_EXPONENT_LIMIT = 25.0
_ERF_LIMIT = 4.0


def odds(logits: Tensor) -> Tensor:
    return logits.clamp(-_EXPONENT_LIMIT, _EXPONENT_LIMIT).exp_()


class TargetChances(torch.autograd.Function):
    """Every head's softmax, at its target. Autograd's own way back takes five more passes."""

    @staticmethod
    def forward(context: Any, logits: Tensor, head_of_class: Tensor, targets: Tensor) -> Tensor:
        """``targets``, ``(n_heads, n_rows)``, are places among all the classes."""
        class_odds = odds(logits)
        totals = logits.new_zeros(targets.shape).index_add_(0, head_of_class, class_odds)
        chances = class_odds.gather(0, targets) / totals
        context.save_for_backward(class_odds, totals, chances, head_of_class, targets)
        return chances

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        class_odds, totals, chances, head_of_class, targets = context.saved_tensors
        pull = gradient * chances
        push = (-pull / totals).index_select(0, head_of_class).mul_(class_odds)
        return push.scatter_add_(0, targets, pull), None, None


def prior_bump_outputs() -> np.ndarray:
    """Broad bumps that add up to about a standard normal."""
    return np.concatenate([[1 / 3] * N_BUMPS, np.linspace(-0.25, 0.25, N_BUMPS), [-0.2] * N_BUMPS])


@dataclass(frozen=True)
class Bumps:
    weights: Tensor
    """Relative to the softmax, which weighs 1."""
    centres: Tensor
    sharpness: Tensor

    @classmethod
    def read(cls, outputs: Tensor) -> "Bumps":
        """From ``(..., BUMP_OUTPUTS, n_rows)``. Each part is ``(..., N_BUMPS, n_rows)``."""
        weights, centres, sharpness = outputs.chunk(3, dim=-2)
        sharpness, centres = sharpness.clamp(-4, 6).exp(), 2 * centres
        if centres.requires_grad:
            # The gradients of sharp bumps would drown those of every other field.
            centres = centres.detach().lerp(centres, (sharpness.detach() / 2).clamp(min=1).rsqrt())
        # Weights rise fast, or a few rows would keep falling to the broad softmax. They fall
        # slowly, or a bump would be dropped for good before it has found its place.
        return cls(odds(functional.leaky_relu(3 * weights, 1 / 3)), centres, sharpness)

    def below(self, scores: Tensor) -> Tensor:
        """Each bump's share below these scores."""
        steps = (scores - self.centres) * self.sharpness
        return steps.clamp(-_ERF_LIMIT, _ERF_LIMIT).erf() * 0.5 + 0.5

    def mix(self, softmax_chances: Tensor, bump_chances: Tensor) -> Tensor:
        return (softmax_chances + (self.weights * bump_chances).sum(-2)) / (
            1 + self.weights.sum(-2)
        )

    def score_at(self, shares: Tensor) -> Tensor:
        """The inverse of ``below``."""
        return self.centres + (2 * shares.clamp(1e-7, 1 - 1e-7) - 1).erfinv() / self.sharpness
