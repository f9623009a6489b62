"""What the metadata says of each column, in the table layer's terms."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Ints
from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES, ColumnSpec

PLACE_SDTYPES = frozenset(
    {"city", "state", "state_abbr", "administrative_unit", "country", "country_code", "postcode"}
)
_MIN_OWNERS = 20
"""A handful of ids are branches or devices, not people."""
_OWNER_SUFFIX = "#owner"

Described = Mapping[str, dict[str, Any]]


def column_specs(
    processed: pd.DataFrame, columns: Described, transformers: Mapping[Any, Any], *, rounding: bool
) -> dict[str, ColumnSpec]:
    specs = {}
    for name, column in processed.items():
        if name in columns and transformers.get(name) is None:
            described = columns[name]
            sdtype = (
                described["sdtype"] if described["sdtype"] in MODELLED_SDTYPES else "categorical"
            )
            is_rounded = rounding or "decimal_places" in described
            specs[name] = ColumnSpec(sdtype, described.get("datetime_format"), is_rounded)
        else:  # A transformer made this column.
            specs[name] = ColumnSpec("numerical" if column.dtype.kind in "iuf" else "categorical")
    return specs


def find_owners(
    table: pd.DataFrame, columns: Described, entity_column: str | None
) -> dict[str, Ints]:
    """Who owns each row, by the entity column, or else by each id and PII column that repeats.

    The names are for columns beside the processed ones, which ``split_owners`` takes out again.
    """
    if entity_column is not None:
        return {entity_column + _OWNER_SUFFIX: _owners(table[entity_column])}
    naming = [
        name
        for name, described in columns.items()
        if described["sdtype"] not in {*MODELLED_SDTYPES, *PLACE_SDTYPES}
        and (described["sdtype"] == "id" or described.get("pii", True))
    ]
    owners = {name + _OWNER_SUFFIX: _owners(table[name]) for name in naming}
    sizes = {name: owner.max() + 1 for name, owner in owners.items()}
    repeating = [name for name, size in sizes.items() if _MIN_OWNERS <= size < len(table)]
    # One key is enough to show that equal rows are different people.
    keys = [name for name, size in sizes.items() if size == len(table)][: 0 if repeating else 1]
    return {name: owners[name] for name in repeating + keys}


def split_owners(processed: pd.DataFrame, columns: Described) -> tuple[pd.DataFrame, list[Ints]]:
    """The columns to model, and who owns each row."""
    names = [n + _OWNER_SUFFIX for n in columns if n + _OWNER_SUFFIX in processed]
    names = [name for name in names if name not in columns]
    return processed.drop(columns=names), [processed[name].to_numpy() for name in names]


def _owners(column: pd.Series) -> Ints:
    """A row that names nobody has an owner of its own."""
    codes, named = pd.factorize(column)
    return np.where(codes < 0, len(named) + (codes < 0).cumsum() - 1, codes)
