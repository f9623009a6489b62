"""Give each row whose value is withheld the value of a similar row: hot-deck imputation."""

from functools import partial

import numpy as np

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.table.codes import find_twins
from sdv_bitshift.table.counts import Tally
from sdv_bitshift.table.draws import repeat_by

_RECIPIENT_MULTIPLE = 4
"""The rarest kept categories take the withheld rows, and on average grow by a quarter."""
_CANDIDATES, _COMPARED_COLUMNS = 16, 30
"""These bound the search for a similar row. More candidates would pile up on a few categories."""
_COMPARED_ROWS, _LEAST_WEIGHT = 20_000, 0.02
"""So many rows fix a column's weight. One that seems to tell nothing still breaks ties."""


def reassign(tally: Tally, others: list[tuple[Tally, bool]], rng: np.random.Generator) -> Tally:
    """A tally of only the storable values. ``others`` say of each column whether it is a number."""
    if tally.storable.all():
        return tally
    values = tally.values[tally.storable]
    codes = np.where(tally.storable, tally.storable.cumsum() - 1, -1)[tally.codes]
    if np.isnan(values).all():
        return Tally(np.zeros_like(codes), np.array([np.nan]), tally.holders, np.array([True]))
    codes[codes < 0] = codes[find_donors(tally, others, rng)]
    return Tally(codes, values, tally.holders, np.ones(len(values), dtype=bool))


def find_donors(tally: Tally, others: list[tuple[Tally, bool]], rng: np.random.Generator) -> Ints:
    """For each row with a withheld value, a similar row with a rare one that is kept.

    The rarest kept values are the most like the withheld ones, and the common ones keep their
    shares.
    """
    lost = np.flatnonzero(~tally.storable[tally.codes])
    chances = _recipient_chances(tally, len(lost))[tally.codes]
    pool = np.flatnonzero(chances)
    drawn = repeat_by(chances[pool], _CANDIDATES * len(lost), rng)
    candidates = pool[drawn].reshape(_CANDIDATES, -1)
    distances = np.zeros(candidates.shape, dtype=np.float32)
    kept = rng.permutation(np.flatnonzero(tally.storable[tally.codes]))[:_COMPARED_ROWS]
    first, second = find_twins(tally.codes[kept], _COMPARED_ROWS)
    for other, is_number in others[:_COMPARED_COLUMNS]:
        apart = partial(_distances, other, is_number=is_number)
        # A column counts as far as rows with one value are nearer in it than any two rows are.
        of_twins = apart(kept[first], kept[second]).sum() + 1
        of_any = apart(kept[first], kept[first + 1]).sum() + 1
        distances += max(np.log(of_any / of_twins), _LEAST_WEIGHT) * apart(candidates, lost)
    return candidates[distances.argmin(axis=0), np.arange(len(lost))]


def _distances(tally: Tally, first: Ints, second: Ints, *, is_number: bool) -> Floats:
    """Between rows, from 0 to 1."""
    first, second = tally.codes[first], tally.codes[second]
    if is_number:
        return np.abs(_ranks(tally)[first] - _ranks(tally)[second])
    return (first != second).astype(np.float64)


def _recipient_chances(tally: Tally, n_lost: int) -> Floats:
    """For a row of each value. A default such as "none" counts no more than a rare value."""
    rows = np.where(tally.storable & ~np.isnan(tally.values), tally.rows, 0)
    sizes, needed = np.sort(rows), [n_lost, _RECIPIENT_MULTIPLE * n_lost]
    rare, largest = sizes[np.searchsorted(sizes.cumsum()[:-1], needed)]
    return ((rows > 0) & (rows <= largest)) * np.minimum(rare / rows.clip(min=1), 1)


def _ranks(tally: Tally) -> Floats:
    return (tally.rows.cumsum() - tally.rows / 2) / len(tally.codes)
