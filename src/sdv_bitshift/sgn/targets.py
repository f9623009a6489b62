"""What a label is learned as: the indicators of its classes, or one column of numbers."""

import numpy as np
from scipy.special import softmax

from sdv_bitshift.arrays import Floats


def is_number(outputs: np.ndarray) -> bool:
    """``outputs`` are targets or predictions, with the outputs along their last axis."""
    return outputs.shape[-1] == 1


def slopes(outputs: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """What is left to explain, and how sharply the squared error or log loss bends there."""
    if is_number(targets):
        return targets - outputs, np.ones_like(outputs)
    probabilities = softmax(outputs, axis=1)
    return targets - probabilities, probabilities * (1 - probabilities)
