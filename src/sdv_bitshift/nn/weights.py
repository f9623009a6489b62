"""A network's weights as NumPy arrays, which is how they are seeded and saved."""

import numpy as np
from torch import nn

from sdv_bitshift.nn.device import Hardware

Weights = dict[str, np.ndarray]


def as_parameters(weights: Weights, hardware: Hardware) -> nn.ParameterDict:
    tensors = {name: hardware.tensor(array.astype(np.float32)) for name, array in weights.items()}
    return nn.ParameterDict({name: nn.Parameter(tensor) for name, tensor in tensors.items()})


def as_arrays(module: nn.Module) -> Weights:
    return {name: weight.cpu().numpy() for name, weight in module.state_dict().items()}
