"""SDV's metadata detection, corrected where it would spoil a synthetic table."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sdv.metadata import Metadata

from sdv_bitshift.synthesizers.checks import Tables, check_table, only_table
from sdv_bitshift.synthesizers.columns import PLACE_SDTYPES
from sdv_bitshift.synthesizers.host.state import lend_global_random_state
from sdv_bitshift.table.formats.dates import DateFormat
from sdv_bitshift.table.formats.format import fits_floats
from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES, read_text_numbers

_MAX_LONELY_PLACES = 0.25
_MAX_LONELY_CODES = 0.1
_MIN_CODES = 32
_CODE_NAME = re.compile(r"(^|[\W_])(zip|code|postal|sku)($|[\W_])", re.IGNORECASE)
_SAMPLE_ROWS = 100_000
_ANSWERS = {"yes", "no", "y", "n", "true", "false", "0", "1"}


def detect_metadata(data: Tables, *, verbose: bool = True) -> Metadata:
    """Detect a table's metadata as SDV does, then correct it.

    Cities, states and postcodes that repeat become categories, where SDV would make them up and
    combine them at random. So do codes that are stored as numbers. Dates that are stored as
    text are recognised. Names, e-mail addresses and the like always stay anonymised.

    Args:
        data: A DataFrame, which gets the name ``"table"``, or SDV's dict of one.
        verbose: Print what was changed, and what stays anonymised.

    Examples:
        >>> table = pd.DataFrame({"city": ["Oslo", "Rome"] * 10, "email": ["a@example.org"] * 20})
        >>> metadata = detect_metadata(table)
        Changed 'city' from city to categorical: its places repeat.
        Anonymised: 'email' (email).
    """
    name = next(iter(data), "table") if isinstance(data, dict) else "table"
    table = only_table(data, name)
    check_table(table)
    with lend_global_random_state(0):
        metadata = Metadata.detect_from_dataframes({name: table.reset_index(drop=True)})
    described = metadata.to_dict()
    columns = described["tables"][name]["columns"]
    lines = []
    for column, detected in columns.items():
        # SDV takes any column of unique values for the key, amounts and dates too.
        is_guessed_key = column == metadata.tables[name].primary_key and not _says_id(column)
        if correction := _correction(table, column, detected["sdtype"], is_guessed_key):
            columns[column], reason = correction
            change = f"from {detected['sdtype']} to {columns[column]['sdtype']}"
            lines.append(f"Changed {column!r} {change}: {reason}.")
            if column == metadata.tables[name].primary_key:
                del described["tables"][name]["primary_key"]
    hidden = [
        f"{c!r} ({d['sdtype']})" for c, d in columns.items() if d["sdtype"] not in MODELLED_SDTYPES
    ]
    lines.append(f"Anonymised: {', '.join(hidden) or 'nothing'}.")
    if verbose:
        print("\n".join(lines))
    return Metadata.load_from_dict(described)


def _says_id(name: str) -> bool:
    return re.search(r"(^|[\W_])(?i:id)($|[\W_])|[a-z]I[dD]$", name) is not None


def _correction(
    table: pd.DataFrame, name: str, sdtype: str, is_guessed_key: bool
) -> tuple[dict[str, Any], str] | None:
    """The column's right description and the reason, if SDV's is wrong."""
    column = table[name].dropna()
    if column.empty:
        return None
    is_anonymised = sdtype not in MODELLED_SDTYPES and sdtype != "id"
    if is_anonymised and {str(value).lower() for value in column.unique()} <= _ANSWERS:
        return {"sdtype": "categorical"}, "it only says yes or no"
    if sdtype in PLACE_SDTYPES and _lonely_share(column) <= _MAX_LONELY_PLACES:
        return {"sdtype": "categorical"}, "its places repeat"
    if sdtype == "numerical" and _is_code(table, name):
        return {"sdtype": "categorical"}, "its numbers are codes"
    if sdtype != "categorical" and not is_guessed_key:
        return None
    if read_text_numbers(column, "categorical"):
        # Ours model such text as numbers, and SDV's own synthesizers take it only as categories.
        return ({"sdtype": "categorical"}, "it holds amounts, not keys") if is_guessed_key else None
    if column.dtype == object and re.search(r"\d\D+\d", str(column.iloc[0])):
        with suppress(ValueError, TypeError):
            pattern = DateFormat.learn(column).pattern
            spelling = {"datetime_format": pattern} if pattern else {}
            return {"sdtype": "datetime", **spelling}, "it holds dates"
    return None


def _lonely_share(column: pd.Series) -> float:
    return float((~column.duplicated(keep=False)).mean())


def _is_code(table: pd.DataFrame, name: str) -> bool:
    """Whole numbers that repeat, and that their name, their size or their company gives away."""
    column = pd.to_numeric(table[name].dropna())
    if (column != column.round()).any() or _lonely_share(column) > _MAX_LONELY_CODES:
        return False
    if _CODE_NAME.search(name) or not fits_floats(column):
        return True
    rows = table.dropna(subset=name).reset_index(drop=True)
    rows = rows.sample(min(len(rows), _SAMPLE_ROWS), random_state=0).sort_values(
        name, kind="stable"
    )
    return _names_things(rows, name) and not _measures(rows, name)


def _names_things(rows: pd.DataFrame, name: str) -> bool:
    """Whether rows with one value agree in some column far more than those with the next value."""
    values = pd.factorize(rows[name])[0]
    # The last two rows of each value that repeats, and the first row of the next.
    last = np.flatnonzero((values[:-2] == values[1:-1]) & (values[1:-1] != values[2:])) + 1
    if len(last) < _MIN_CODES or np.bincount(values).max() > len(values) / 2:
        return False
    others = (pd.factorize(column)[0] for _, column in rows.drop(columns=name).items())
    gains = ((o[last] == o[last - 1]).mean() - (o[last] == o[last + 1]).mean() for o in others)
    return any(gain > 0.15 + 2 / np.sqrt(len(last)) for gain in gains)


def _measures(rows: pd.DataFrame, name: str) -> bool:
    """Whether another number rises or falls with it, which a code's would not."""
    numbers = rows.select_dtypes("number").astype(float)
    ranks = numbers.loc[:, numbers.nunique() > 1].drop(columns=name, errors="ignore").rank()
    return bool((ranks.corrwith(rows[name].rank()).abs() > 0.7).any())
