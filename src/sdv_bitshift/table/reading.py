"""Read a table's columns into tallies, and count who holds each value."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Ints
from sdv_bitshift.table.codes import sorted_codes
from sdv_bitshift.table.counts import MIN_TABLE_IDENTITIES, Identities, RealRows, Tally
from sdv_bitshift.table.formats.format import Format
from sdv_bitshift.table.formats.reading import ColumnError, ColumnSpec, naming_column, read_column
from sdv_bitshift.table.withholding import Withheld, withhold


def read_table(
    table: pd.DataFrame,
    specs: Mapping[str, ColumnSpec],
    owners: list[Ints],
    public: Collection[str],
    rng: np.random.Generator,
) -> tuple[list[Format], RealRows, list[Withheld]]:
    """The formats know no value that is withheld."""
    formats, coded, is_number = [], [], []
    for name, column in table.items():
        with naming_column(name):
            format_, cells, is_quantity = read_column(column, specs[name], is_public=name in public)
        formats.append(format_)
        coded.append(sorted_codes(cells))
        is_number.append(is_quantity and not np.isnan(cells).all())
    identities = Identities.find(coded, is_number, owners, rng)
    if (total := identities.total()) < MIN_TABLE_IDENTITIES and not set(table) <= set(public):
        raise ColumnError(
            f"The table is too small to protect anyone: it has {total} distinct rows or people, "
            f"and needs {MIN_TABLE_IDENTITIES}. If it holds no secret, name its columns in "
            "'public_columns'."
        )
    tallies, withheld = [], []
    for index, name in enumerate(table):
        tally = Tally.of(*coded[index], identities, rng)
        if name in public:
            tally = replace(tally, storable=np.ones_like(tally.storable))
        elif formats[index].measure and tally.rows[~tally.storable].sum() > len(table) / 2:
            is_number[index] = True  # Codes that hardly repeat get new numbers in their range.
        elif not is_number[index]:
            formats[index], tally, lost = withhold(name, formats[index], tally)
            withheld += [lost] if lost else []
        tallies.append(tally)
    shown = frozenset(index for index, name in enumerate(table) if name in public)
    quantities = frozenset(np.flatnonzero(is_number).tolist())
    return formats, RealRows(tallies, identities, shown, quantities), withheld
