"""The residual bit code (ResBit, arXiv 2309.17196): an index as blocks of bits that sum to it."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def block_widths(n_categories: int) -> list[int]:
    """Bits in each block. All bits set spell the last index, so no pattern is out of range.

    >>> block_widths(50)
    [5, 4, 2]
    """
    if n_categories < 1:
        raise ValueError(f"A code needs at least one category, got {n_categories}.")
    widths = []
    remainder = int(n_categories) - 1
    while remainder:
        widths.append((remainder + 1).bit_length() - 1)
        remainder -= 2 ** widths[-1] - 1
    return widths


def code_width(n_categories: int) -> int:
    """Bits in a code. A single category gets one bit, always 0."""
    return max(sum(block_widths(n_categories)), 1)


def encode(indices: ArrayLike, n_categories: int) -> NDArray[np.uint8]:
    """Indices ``(n_rows,)`` to bits ``(n_rows, n_bits)``, filling the blocks from the left.

    >>> encode([38], 50)
    array([[1, 1, 1, 1, 1, 0, 1, 1, 1, 0, 0]], dtype=uint8)
    """
    remainder = np.array(indices, dtype=np.int64)
    if ((remainder < 0) | (remainder >= n_categories)).any():
        raise ValueError(f"Indices must lie between 0 and {n_categories - 1}.")
    bits = np.zeros((code_width(n_categories), len(remainder)), dtype=np.uint8)
    planes = iter(bits)
    for width in block_widths(n_categories):
        block = np.minimum(remainder, 2**width - 1)
        remainder -= block
        for shift in reversed(range(width)):
            next(planes)[:] = (block >> shift) & 1
    return bits.T


def decode(bits: ArrayLike, n_categories: int) -> NDArray[np.int64]:
    """Bits ``(n_rows, n_bits)`` to indices. Above 0.5 counts as 1; all else, NaN too, as 0.

    >>> decode([[0.9, 1.2, 1, 1, 1, -0.3, 1, 1, 0.6, 0, 0.1]], 50)
    array([38])
    """
    is_set = np.asarray(bits) > 0.5
    n_bits = code_width(n_categories)
    if is_set.ndim != 2 or is_set.shape[1] != n_bits:
        raise ValueError(f"Expected bits of shape (n_rows, {n_bits}), got {is_set.shape}.")
    worth = [2**shift for width in block_widths(n_categories) for shift in reversed(range(width))]
    return np.einsum("rb,b->r", is_set, np.array(worth or [0], dtype=np.int64))
