"""What the metadata says of each column, in the table layer's terms."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from rdt.transformers.pii.anonymization import SDTYPE_ANONYMIZERS

from sdv_bitshift.arrays import Ints
from sdv_bitshift.table.formats.made_up.kinds import find_kind
from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES, ColumnSpec
from sdv_bitshift.table.formats.texts import distinct
from sdv_bitshift.table.people import Described, People

OWNER_SUFFIX = "#owner"
"""Of the columns beside the processed ones that number each row's owner."""
_BY_FORM = ("id", "phone_number", "postcode", "ssn", "license_plate")
"""The sdtypes whose values Faker would spell as another country or firm does."""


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


def kind_of(column: pd.Series, sdtype: str) -> str:
    """What to make up for a column that the metadata calls an id or personal data."""
    if sdtype in _BY_FORM:
        is_address = sdtype == "id" and find_kind(distinct(column)[1]) == "email"
        return "email" if is_address else "code"
    if sdtype == "unknown":
        return find_kind(distinct(column)[1])
    return SDTYPE_ANONYMIZERS.get(sdtype, {}).get("function_name", sdtype)


def find_owners(
    table: pd.DataFrame, columns: Described, entity_column: str | None
) -> dict[str, Ints]:
    """Who owns each row, by the entity column, or else by each column that names people."""
    return People(table, columns, entity_column).owners


def split_owners(processed: pd.DataFrame, columns: Described) -> tuple[pd.DataFrame, list[Ints]]:
    """The columns to model, and who owns each row."""
    names = [n + OWNER_SUFFIX for n in columns if n + OWNER_SUFFIX in processed]
    names = [name for name in names if name not in columns]
    return processed.drop(columns=names), [processed[name].to_numpy() for name in names]
