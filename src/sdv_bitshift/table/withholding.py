"""Keep the categories that few identities hold out of a model, and give their rows to others."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.codes import join_all
from sdv_bitshift.table.counts import MIN_IDENTITIES, RealRows, Tally
from sdv_bitshift.table.draws import repeat_by
from sdv_bitshift.table.formats.categories import Categories
from sdv_bitshift.table.formats.dtypes import build_dtype, describe_dtype
from sdv_bitshift.table.formats.format import Format, LabelFormat
from sdv_bitshift.table.rules.links import Link

_RECIPIENT_MULTIPLE = 4
"""The rarest kept categories take the withheld rows, and on average grow by a quarter."""
_CANDIDATES, _COMPARED_COLUMNS = 16, 30
"""These bound the search for a similar row. More candidates would pile up on a few categories."""
_COMPARED_ROWS, _LEAST_WEIGHT = 20_000, 0.02
"""So many rows fix a column's weight. One that seems to tell nothing still breaks ties."""


@dataclass(eq=False)
class Withheld(Saved, kind="withheld"):
    """How many values of a column, or combinations of several, are left out, and of how many."""

    names: list[str]
    n_values: int
    n_kept: int
    n_rows: int


def withhold(name: str, format_: Format, tally: Tally) -> tuple[Format, Tally, Withheld | None]:
    """A format that knows only the storable categories, and a tally in its numbering.

    The others stay in the tally, as cells that no format can write, until ``reassign`` drops them.
    """
    is_value = ~np.isnan(tally.values)
    storable = tally.storable.copy()
    if not storable[is_value].any():  # Some value must be left, if any has enough holders.
        storable[np.argmax(tally.identities * is_value)] |= tally.identities.max() >= MIN_IDENTITIES
    n_lost, n_kept = int((~storable).sum()), int((storable & is_value).sum())
    lost = Withheld([name], n_lost, n_kept, int(tally.rows[~storable].sum())) if n_lost else None
    if not isinstance(format_, LabelFormat):
        return format_, replace(tally, storable=storable), lost
    categories = format_.categories
    kept = categories.values[tally.values[storable & is_value].astype(np.int64)]
    dtype = build_dtype(categories.dtype)
    # A dtype lists its levels, and unused ones may be those of rows that were filtered out.
    if isinstance(dtype, pd.CategoricalDtype) and (lost or len(dtype.categories) > 2 * n_kept):
        dtype = pd.CategoricalDtype(dtype.categories[dtype.categories.isin(kept)], dtype.ordered)
    order = np.argsort(storable, kind="stable")
    values = np.where(is_value[order], np.arange(len(order)) - n_lost, np.nan)
    tally = Tally(np.argsort(order)[tally.codes], values, tally.holders, storable[order])
    return LabelFormat(Categories(kept, describe_dtype(dtype))), tally, lost


def withheld_by_links(
    links: list[tuple[Link, Ints]], names: list[str], real: RealRows
) -> list[Withheld]:
    """The combinations of the rows at index -1, and the categories that only those have."""
    withheld, of_columns = [], {}
    for link, indices in links:
        if not (is_lost := indices < 0).any():
            continue
        n_lost = int(join_all([real.tallies[c].codes[is_lost] for c in link.columns]).max()) + 1
        linked, n_kept = [names[c] for c in link.columns], link.combinations.shape[1]
        withheld.append(Withheld(linked, n_lost, n_kept, int(is_lost.sum())))
        for column in set(link.columns) - real.quantities:
            tally = real.tallies[column]
            is_value = tally.storable & ~np.isnan(tally.values)
            is_kept = np.bincount(tally.codes[~is_lost], minlength=len(tally.values)) > 0
            if (is_erased := is_value & ~is_kept).any():
                counts = is_erased.sum(), (is_value & is_kept).sum(), tally.rows[is_erased].sum()
                of_columns[column] = Withheld([names[column]], *map(int, counts))
    return [*of_columns.values(), *withheld]


def merged(withheld: list[Withheld]) -> list[Withheld]:
    """One entry for each column that lost values in several steps."""
    entries: dict[tuple[str, ...], Withheld] = {}
    for lost in withheld:
        before = entries.get(tuple(lost.names), Withheld(lost.names, 0, 0, 0))
        entries[tuple(lost.names)] = replace(
            lost, n_values=before.n_values + lost.n_values, n_rows=before.n_rows + lost.n_rows
        )
    return list(entries.values())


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

    This is hot-deck imputation. The rarest kept values are the most like the withheld ones, and
    the common ones keep their shares.
    """
    lost = np.flatnonzero(~tally.storable[tally.codes])
    chances = _recipient_chances(tally, len(lost))[tally.codes]
    pool = np.flatnonzero(chances)
    drawn = repeat_by(chances[pool], _CANDIDATES * len(lost), rng)
    candidates = pool[drawn].reshape(_CANDIDATES, -1)
    distances = np.zeros(candidates.shape, dtype=np.float32)
    kept = rng.permutation(np.flatnonzero(tally.storable[tally.codes]))[:_COMPARED_ROWS]
    ordered = kept[np.argsort(tally.codes[kept], kind="stable")]
    is_twin = np.diff(tally.codes[ordered]) == 0
    for other, is_number in others[:_COMPARED_COLUMNS]:
        apart = partial(_distances, other, is_number=is_number)
        # A column counts as far as rows with one value are nearer in it than any two rows are.
        of_twins = apart(ordered[:-1][is_twin], ordered[1:][is_twin]).sum() + 1
        of_any = apart(kept[:-1][is_twin], kept[1:][is_twin]).sum() + 1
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
