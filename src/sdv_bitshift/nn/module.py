"""The base of our networks: weights that come from NumPy arrays, and go back to them."""

from typing import ClassVar

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from sdv_bitshift.nn.device import Hardware

Weights = dict[str, np.ndarray]


class Module(nn.Module):
    """``activation`` names a function of ``torch.nn.functional``, and is saved with the weights."""

    muon_names: ClassVar[tuple[str, ...]] = ()
    """The stacks of hidden matrices, which Muon trains."""
    prior_names: ClassVar[tuple[str, ...]] = ("start", "_bias")
    """How the names of weights end that must not decay: zero is no better guess for them."""

    def __init__(self, weights: Weights, activation: str, hardware: Hardware) -> None:
        super().__init__()
        self.activation, self.dtype = activation, hardware.dtype
        tensors = {name: hardware.tensor(w.astype(np.float32)) for name, w in weights.items()}
        self.layers = nn.ParameterDict({name: nn.Parameter(t) for name, t in tensors.items()})

    def activate(self, inputs: Tensor) -> Tensor:
        return getattr(functional, self.activation)(inputs)

    def weights(self) -> Weights:
        return {name: weight.cpu().numpy() for name, weight in self.layers.state_dict().items()}
