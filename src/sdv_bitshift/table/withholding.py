"""Keep the categories that few identities hold out of a model, and list what that leaves out."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Ints
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.codes import join_all
from sdv_bitshift.table.counts import MIN_IDENTITIES, RealRows, Tally
from sdv_bitshift.table.formats.categories import Categories
from sdv_bitshift.table.formats.dtypes import build_dtype, describe_dtype
from sdv_bitshift.table.formats.format import Format, LabelFormat
from sdv_bitshift.table.rules.links import Link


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
            if (is_erased := is_value & tally.held_only_by(is_lost)).any():
                counts = is_erased.sum(), (is_value & ~is_erased).sum(), tally.rows[is_erased].sum()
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
