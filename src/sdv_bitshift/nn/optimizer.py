"""Muon for stacks of hidden matrices, and AdamW for all other weights.

``torch.optim``'s classes are not used: creating one imports the compiler, which takes longer than
fitting a small table, and its Muon handles one matrix at a time, always in bfloat16.
"""

import torch
from torch import Tensor
from torch.optim.adamw import adamw

_MOMENTUM = 0.9
_MUON_PACE = 2.5
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_STEPS = 4


class Optimizer:
    """A parameter with three dimensions is a stack of tall matrices, and gets Muon."""

    def __init__(self, parameters: list[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        self._stacks = [(p, torch.zeros_like(p)) for p in parameters if p.ndim == 3]
        self._others = [p for p in parameters if p.ndim != 3]
        self._means = [torch.zeros_like(p) for p in self._others]
        self._squares = [torch.zeros_like(p) for p in self._others]
        self._steps = [p.new_zeros(()) for p in self._others]
        self._weight_decay = weight_decay
        self._dtype = dtype

    def step(self, loss: Tensor, rate: float) -> None:
        stacks = [stack for stack, _ in self._stacks]
        gradients = torch.autograd.grad(loss, stacks + self._others, materialize_grads=True)
        with torch.no_grad():
            for (stack, momentum), gradient in zip(self._stacks, gradients, strict=False):
                momentum.lerp_(gradient, 1 - _MOMENTUM)
                update = self._orthogonalise(gradient.lerp(momentum, _MOMENTUM))
                # This factor gives the update the size of one by AdamW at the same rate.
                size = 0.2 * stack.shape[1] ** 0.5
                stack.add_(update, alpha=-rate * _MUON_PACE * size)
            for weight in stacks + self._others:
                if weight.ndim > 1:  # A bias holds a prior, and zero is no better guess.
                    weight.mul_(1 - rate * _MUON_PACE * self._weight_decay)
            adamw(
                self._others,
                [gradient.contiguous() for gradient in gradients[len(stacks) :]],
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

    def _orthogonalise(self, stack: Tensor) -> Tensor:
        """Push every singular value towards 1 (Muon's Newton-Schulz iteration)."""
        linear, cubic, quintic = _NEWTON_SCHULZ
        stack = (stack / (stack.norm(dim=(1, 2), keepdim=True) + 1e-9)).to(self._dtype)
        for _ in range(_NEWTON_SCHULZ_STEPS):
            gram = stack.mT @ stack
            polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
            stack = torch.baddbmm(stack, stack, polynomial, beta=linear)
        return stack
