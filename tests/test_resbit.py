from itertools import product

import numpy as np
import pytest

from sdv_bitshift import resbit


def test_the_papers_example():
    assert resbit.block_widths(50) == [5, 4, 2]
    assert "".join(map(str, resbit.encode([38], 50)[0])) == "11111" + "0111" + "00"


@pytest.mark.parametrize("size", [1, 2, 3, 7, 8, 9, 255, 256, 257, 1_000_000])
def test_every_index_round_trips(size):
    indices = np.arange(size)
    np.testing.assert_array_equal(resbit.decode(resbit.encode(indices, size), size), indices)


@pytest.mark.parametrize("size", range(1, 70))
def test_the_bit_patterns_decode_to_exactly_the_indices(size):
    patterns = list(product([0, 1], repeat=resbit.code_width(size)))
    assert set(resbit.decode(patterns, size)) == set(range(size))


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="between 0 and 49"):
        resbit.encode([50], 50)
    with pytest.raises(ValueError, match=r"\(n_rows, 11\)"):
        resbit.decode(np.zeros((3, 10)), 50)
    with pytest.raises(ValueError, match="at least one"):
        resbit.block_widths(0)
