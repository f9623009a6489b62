"""Cluster whole histories, such as pitchers and stars. A parent draws its history's cluster.

Drawn row by row alone, a history would forget what kind it is, and small errors would add up.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from sdv_bitshift.arrays import Floats
from sdv_bitshift.related.histories import Histories
from sdv_bitshift.related.values import Columns
from sdv_bitshift.table.counts import Identities, Tally
from sdv_bitshift.table.fields.category_codec import group_alike
from sdv_bitshift.table.fields.profiles import summary

CLUSTER = "cluster()"
_IDENTITIES_PER_CLUSTER, _MAX_CLUSTERS = 40, 16
"""Enough for both models to learn a cluster, and not its single members."""
_LEAST_MEAN_ROWS = 2
"""Shorter histories have no time to drift."""
_MAX_COLUMNS = 24
"""Bounds the memory for a hundred thousand histories."""
_HIDDEN_SHARE = 0.1
"""Of the histories. They teach the model to continue one whose cluster is unknown."""


def find_clusters(
    columns: Columns, histories: Histories, identities: Identities, rng: np.random.Generator
) -> Floats | None:
    """By the mean of each column. An empty history has none."""
    used = np.flatnonzero(histories.counts)
    n_clusters = min(identities.total() // _IDENTITIES_PER_CLUSTER, _MAX_CLUSTERS)
    if n_clusters < 2 or not columns or len(histories) < _LEAST_MEAN_ROWS * len(used):
        return None
    nobody, parts = replace(identities, owners=[]), []  # Summaries need only counts of rows.
    for values in list(columns.values())[:_MAX_COLUMNS]:
        tally = Tally.of_cells(values.shown(), nobody, rng)
        shape = len(histories.counts), len(tally.values)
        counts = csr_array((np.ones(len(histories)), (histories.of_row, tally.codes)), shape)[used]
        totals = (counts @ summary(tally, is_number=values.is_number)).toarray()
        n_rows = histories.counts[used, None]
        # One row more, at the table's mean, keeps the noise of short histories out.
        parts.append((totals + totals.sum(axis=0) / len(histories)) / (n_rows + 1))
    clusters = np.full(len(histories.counts), np.nan)
    points = np.hstack(parts).astype(np.float32)
    clusters[used] = group_alike(points, np.sqrt(histories.counts[used]), n_clusters)
    return clusters


def partly_hidden(outline: Columns, n_histories: int, rng: np.random.Generator) -> Columns:
    shown = np.where(rng.random(n_histories) < _HIDDEN_SHARE, np.nan, 1)
    return {name: replace(values, cells=values.cells * shown) for name, values in outline.items()}
