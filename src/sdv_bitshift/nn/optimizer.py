"""Muon (Jordan et al., 2024) for stacks of hidden matrices, and AdamW for all other weights.

``torch.optim``'s classes are not used: creating one imports the compiler, which takes longer than
fitting a small table, and its Muon handles one matrix at a time, anew in every step.
"""

from functools import reduce

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from sdv_bitshift.nn.module import Module

_MOMENTUM = 0.9
_MUON_PACE = 2.5
"""Muon's rate over AdamW's. Whitened updates bear a higher one."""
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
"""The published coefficients, which bring singular values near 1 in five steps."""
_NEWTON_SCHULZ_STEPS = 5
_STEPS_PER_WHITENING = 8
"""Whitening in every step would take longer than the step itself."""


class Muon:
    """Updates with equal singular values, for a stack of tall matrices.

    The matrix that evens them out changes slowly, so it serves for several steps.
    """

    def __init__(self, stack: Tensor) -> None:
        self._momentum = torch.zeros_like(stack)
        self._gram = stack.new_zeros(len(stack), stack.shape[2], stack.shape[2])
        self._whitening = self._gram
        self._n_steps = 0

    def update(self, gradient: Tensor) -> Tensor:
        """Of the size of an update by AdamW."""
        direction = gradient.lerp(self._momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
        if self._n_steps < _STEPS_PER_WHITENING or self._n_steps % _STEPS_PER_WHITENING == 0:
            self._whitening = _inverse_root(self._gram.lerp_(direction.mT @ direction, 0.5))
        self._n_steps += 1
        update = direction @ self._whitening
        sizes = update.square().mean(dim=(1, 2), keepdim=True).sqrt()
        return update.mul_(0.2 / (sizes + 1e-20))


def _inverse_root(gram: Tensor) -> Tensor:
    """Roughly, and up to a factor. Unlike ``eigh``, Newton-Schulz never waits for the device."""
    linear, cubic, quintic = _NEWTON_SCHULZ
    # In float64, since a caller may have made float32 products coarse, and errors here compound.
    gram = gram.double() / (gram.diagonal(dim1=1, dim2=2).sum(dim=1)[:, None, None] + 1e-30)
    factors: list[Tensor] = []
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = factors[-1] @ gram @ factors[-1] if factors else gram
        factors.append(torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic))
        factors[-1].diagonal(dim1=1, dim2=2).add_(linear)
    return reduce(torch.matmul, factors).float()


class Optimizer:
    """The module names the weights that get Muon, and those that do not decay."""

    def __init__(self, module: Module, weight_decay: float) -> None:
        self._weights: dict[str, Tensor] = dict(module.layers)
        self._muons = {name: Muon(self._weights[name]) for name in module.muon_names}
        self._others = {n: w for n, w in self._weights.items() if n not in self._muons}
        self._decaying = [w for n, w in self._weights.items() if not n.endswith(module.prior_names)]
        self._means = [torch.zeros_like(w) for w in self._others.values()]
        self._squares = [torch.zeros_like(w) for w in self._others.values()]
        self._steps = [w.new_zeros(()) for w in self._others.values()]
        self._weight_decay = weight_decay

    def step(self, gradients: dict[str, Tensor], rate: float) -> None:
        with torch.no_grad():
            for name, muon in self._muons.items():
                self._weights[name].add_(muon.update(gradients[name]), alpha=-rate * _MUON_PACE)
            for weight in self._decaying:
                weight.mul_(1 - rate * _MUON_PACE * self._weight_decay)
            adamw(
                list(self._others.values()),
                [gradients[name].contiguous() for name in self._others],
                self._means,
                self._squares,
                [],
                self._steps,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.99,
                lr=rate,
                weight_decay=0.0,
                eps=1e-8,
                maximize=False,
            )
