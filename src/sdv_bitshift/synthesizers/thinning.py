"""Fit a vast table on a part of it, which is all that the network would see anyway."""

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Ints
from sdv_bitshift.table.formats.reading import read_quantities
from sdv_bitshift.table.people import Described

ENOUGH_ROWS = 1_000_000
"""A third of the examples that default training takes, so each is seen a few times."""
_MAX_ADDED_SHARE = 0.005
"""The most that rows added for their category may bend any share."""
_SCREENING_ROWS = 100_000  # Enough to tell amounts from categories.


def thin(table: pd.DataFrame, columns: Described, needed: Ints, seed: int | None) -> pd.DataFrame:
    """Random rows, the ``needed`` ones, and one for each category that those would lack.

    Where a long tail of categories needs so many that shares would bend, more rows are kept.
    """
    ranks = np.random.default_rng(seed).permutation(len(table))
    firsts = [np.empty(0, dtype=np.int64)]
    for name, column in table.items():
        sdtype = columns[name]["sdtype"]
        if sdtype in ("categorical", "ordinal") and not read_quantities(
            column.head(_SCREENING_ROWS), sdtype
        ):
            codes, values = pd.factorize(column, use_na_sentinel=False)
            firsts.append(np.full(len(values), len(table)))
            np.minimum.at(firsts[-1], codes, ranks)
    first_ranks, n_rows = np.unique(np.concatenate(firsts)), ENOUGH_ROWS
    while (first_ranks >= n_rows).sum() > _MAX_ADDED_SHARE * n_rows:
        n_rows += n_rows // 4
    is_kept = (ranks < n_rows) | np.isin(ranks, first_ranks)
    is_kept[needed] = True
    return table if is_kept.all() else table[is_kept]
