"""One table of histories as two related ones: the sequences, and their rows."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
from sdv.errors import InvalidDataError, SynthesizerInputError
from sdv.metadata import Metadata

SEQUENCES = "#sequences"
"""The inner table that has a row for each history."""


def two_tables(name: str, described: dict[str, Any]) -> Metadata:
    key, columns = described["sequence_key"], described["columns"]
    rows = described | {"columns": columns | {key: {"sdtype": columns[key]["sdtype"]}}}
    sequences = {"columns": {key: columns[key]}, "primary_key": key}
    link = {
        "parent_table_name": SEQUENCES,
        "parent_primary_key": key,
        "child_table_name": name,
        "child_foreign_key": key,
    }
    return Metadata.load_from_dict(
        {"tables": {SEQUENCES: sequences, name: rows}, "relationships": [link]}
    )


def context_of(described: dict[str, Any], names: Iterable[str] | None) -> list[str]:
    """Raises unless the table has a sequence key, and these can be its context columns."""
    if not (key := described.get("sequence_key")):
        raise SynthesizerInputError(
            "The metadata must say whose history each row is: call its set_sequence_key."
        )
    names = [names] if isinstance(names, str) else list(() if names is None else names)
    allowed = described["columns"].keys() - {key, described.get("sequence_index")}
    if wrong := [name for name in names if name not in allowed]:
        raise SynthesizerInputError(
            f"'context_columns' names {wrong}, which are the sequence key, its index, or not in "
            "the metadata."
        )
    return names


def check_histories(table: pd.DataFrame, key: str, fixed: list[str]) -> None:
    if key not in table or table[key].hasnans:
        raise InvalidDataError([f"Every row needs its sequence key, {key!r}."])
    groups = table[[name for name in fixed if name in table]].groupby(pd.factorize(table[key])[0])
    changing = (groups.nunique(dropna=False) > 1).sum()
    if changing.any():
        raise InvalidDataError(
            [
                f"Context column {name!r} changes within {count:,} sequences."
                for name, count in changing[changing > 0].items()
            ]
        )
