"""What the network's outputs mean. Rows run along the last axis of every tensor here.

Each field has a softmax over its classes. A number's softmax is mixed with a few Gaussian *bumps*
over its score, which can be far narrower than a class.
"""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

N_BUMPS = 2
BUMP_OUTPUTS = 3 * N_BUMPS

# Exponents stay within this, so sums need no shift and never reach slow denormal numbers.
_EXPONENT_LIMIT = 25.0
_ERF_LIMIT = 4.0


def odds(logits: Tensor) -> Tensor:
    return logits.clamp(-_EXPONENT_LIMIT, _EXPONENT_LIMIT).exp()


def prior_bump_outputs() -> np.ndarray:
    """Broad bumps that add up to about a standard normal."""
    return np.concatenate([[0.5] * N_BUMPS, np.linspace(-0.5, 0.5, N_BUMPS), [-0.2] * N_BUMPS])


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
        # Weights learn at thrice the pace, or a few rows would keep falling to the broad softmax.
        return cls(odds(3 * weights), centres, sharpness.clamp(-4, 6).exp())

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
