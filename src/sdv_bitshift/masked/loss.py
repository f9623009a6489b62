"""The loss: each row's negative log likelihood of its masked fields, given its known ones."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sdv_bitshift.masked.heads import TargetProbabilities
from sdv_bitshift.masked.network import Network
from sdv_bitshift.masked.plan import Plan
from sdv_bitshift.nn.device import Hardware

_ROUNDING = 3e-7
"""Of a Gaussian's share in float32. Where that rounds to 0 its slope does not, and the gradient
of the logarithm would be huge."""


class Batch(NamedTuple):
    """Masked rows, and all of their loss that does not depend on the network."""

    features: Tensor
    """``(n_rows, n_features)``, zero where masked."""
    targets: Tensor
    """``(n_heads, n_rows)``, indices among all the classes."""
    weights: Tensor
    """``(n_heads, n_rows)``, each prediction's part in the row's loss."""
    windows: Tensor
    """``(3, n_numbers, 1, n_rows)``, as ``NumberCodec.windows`` gives them."""
    link_logits: Tensor
    """``(n_link_classes, n_rows)``, the priors of the last classes."""
    log_rates: Tensor
    """``(n_classes, 1)``, of how much each class was oversampled."""


class Loss:
    def __init__(self, plan: Plan, hardware: Hardware) -> None:
        sizes = np.diff(plan.class_starts)
        self._head_of_class = hardware.tensor(np.repeat(range(len(sizes)), sizes))
        self._starts = hardware.tensor(plan.class_starts[:-1])
        self._mixture, self._n_numbers = plan.mixture, len(plan.numbers)

    def __call__(self, network: Network, batch: Batch) -> Tensor:
        """``(n_rows,)``, in nats."""
        outputs, n_numbers = network(batch.features), self._n_numbers
        n_classes, n_rows = len(self._head_of_class), len(batch.features)
        with torch.no_grad():  # A constant shift leaves the gradient as it is.
            outputs[n_classes - len(batch.link_logits) : n_classes] += batch.link_logits
            outputs[:n_classes] += batch.log_rates
        logits, of_mixtures = outputs.split([n_classes, len(outputs) - n_classes])
        heads = self._head_of_class, self._starts
        probabilities = TargetProbabilities.apply(logits, *heads, batch.targets)
        of_numbers, of_categories = probabilities.split([n_numbers, len(batch.targets) - n_numbers])
        gaussians = self._mixture.read(of_mixtures.view(n_numbers, self._mixture.n_outputs, n_rows))
        low, high = gaussians.below(batch.windows[:2])
        of_numbers = gaussians.mix(of_numbers, (high - low + _ROUNDING) * batch.windows[2])
        logs = torch.cat([of_numbers, of_categories]).add(1e-20).log()
        return -(logs * batch.weights).sum(dim=0)
