"""How much synthetic rows look like real ones, and whether they look too much like them."""

import numpy as np
import pandas as pd

from sdv_bitshift.evaluation.cells import Cells, row_numbers

_NEAREST_WORK = 3e9  # Cells to compare: a few seconds.


def coverage(cells: Cells, synthetic: pd.DataFrame) -> pd.Series:
    """For each column of categories, the share of the real ones that appear."""
    shares = {}
    for name, categories in cells.categories.items():
        real = np.setdiff1d(cells.real[name].unique(), [len(categories)])
        shares[name] = np.isin(real, synthetic[name].unique()).mean() if len(real) else np.nan
    return pd.Series(shares, dtype=float)


def closeness(cells: Cells, synthetic: pd.DataFrame) -> float:
    """How often a row's nearest real row is a training row: 0.5 by chance, and 1 if always.

    Every training row is searched, since a copy of one that was left out would pass as new. The
    share is then rescaled for the two tables' sizes. Distance is Gower's, on ranks.
    """
    n_real, n_known = len(cells.real), len(cells.real) + len(cells.holdout)
    n_probes = int(np.clip(_NEAREST_WORK / (n_known * synthetic.shape[1]), 300, 2_000))
    rows = pd.concat([cells.real, cells.holdout, synthetic[:n_probes]], ignore_index=True)
    places = [
        rows[name] if name in cells.categories else rows[name].rank(pct=True).fillna(-1)
        for name in rows
    ]
    known, probes = np.split(np.array(places, dtype=np.float32), [n_known], axis=1)
    gaps, votes = np.empty(n_known, dtype=np.float32), []
    for probe in probes.T:
        distances = np.zeros(n_known, dtype=np.float32)
        for column, place in zip(known, probe, strict=True):
            np.abs(np.subtract(column, place, out=gaps), out=gaps)
            distances += np.minimum(gaps, 1, out=gaps)
        votes.append((np.flatnonzero(distances == distances.min()) < n_real).mean())
    return float(np.interp(np.mean(votes), [0, n_real / n_known, 1], [0, 0.5, 1]))


def overlap_note(cells: Cells) -> str | None:
    """Says so if more held-out rows equal training rows than the table's own duplicates explain."""
    held_out, real = row_numbers(cells.holdout, cells.real)
    found = np.isin(held_out, real).mean()
    # A new row repeats a training row about as often as a training row repeats another.
    expected = (np.bincount(real)[real] > 1).mean()
    noise = np.sqrt(expected * (1 - expected) * (1 / len(held_out) + 2 / len(real)))
    if found <= expected + 4 * noise + 3 / min(len(held_out), len(real)):
        return None
    return (
        f"The held-out rows overlap the training rows: {found:.1%} equal one, where duplicates "
        f"explain {expected:.1%}. The scores are too good. Hold rows out before fitting."
    )
