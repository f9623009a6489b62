"""Refuse bad input at once, naming the cause."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from faker import Faker
from sdv.errors import InvalidDataError, InvalidDataTypeError, SynthesizerInputError
from sdv.metadata import Metadata

from sdv_bitshift.table.formats.reading import ColumnError, naming_column, read_quantities

MAX_COLUMNS = 2_000
"""The search for rules compares all pairs of columns."""
RECIPES = ("default", "paper")
_WITNESSES_PER_FAULT = 5  # SDV's messages show three.
_HEADER_ROWS = 20  # How far down a sheet its header is looked for.
_NOUNS: dict[type, str] = {Integral: "an integer", Real: "a number", str: "a column name"}

type Tables = pd.DataFrame | Mapping[str, pd.DataFrame]


def check_argument(
    name: str,
    value: Any,
    kind: type,
    *,
    least: float | None = None,
    most: float = math.inf,
    optional: bool = True,
) -> None:
    """A flag is True or False. Anything else may be None, if it is ``optional``."""
    if kind is bool:
        is_valid, wanted = isinstance(value, bool), "True or False"
    else:
        is_valid = isinstance(value, kind) and not isinstance(value, bool)
        is_valid = is_valid and (least is None or least <= value <= most)
        is_valid, wanted = is_valid or (optional and value is None), _NOUNS[kind]
        wanted += "" if least is None else f" of at least {least}"
        wanted += f" and at most {most}" * (most < math.inf) + ", or None" * optional
    if not is_valid:
        raise _invalid(name, value, wanted)


def check_locales(locales: Any) -> None:
    """As in SDV: a list, one locale, or None for the default."""
    try:
        if locales:
            Faker(locales, providers=["faker.providers.lorem"])
    except (AttributeError, TypeError) as error:
        raise _invalid("locales", locales, "locales of Faker, such as ['ja_JP']") from error


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise _invalid(name, value, " or ".join(map(repr, choices)))


def _invalid(name: str, value: Any, wanted: str) -> Exception:
    return SynthesizerInputError(
        f"Invalid value {value!r} for parameter {name!r}. Please provide {wanted}."
    )


@contextmanager
def as_invalid_data() -> Iterator[None]:
    try:
        yield
    except ColumnError as error:
        raise InvalidDataError([str(error)]) from error


def only_table_of(metadata: Metadata) -> tuple[str, dict[str, dict[str, Any]]]:
    """The table's name, and each column's description."""
    if not isinstance(metadata, Metadata) or len(metadata.tables) != 1:
        raise SynthesizerInputError("'metadata' must be an sdv.metadata.Metadata of one table.")
    [(name, described)] = metadata.tables.items()
    return name, described.columns


def only_table(data: Tables, name: str) -> pd.DataFrame:
    """The table, whether bare or in SDV's dict, with its columns named as in the metadata."""
    table = _unwrapped(data, name)
    names = {number: text for text, number in numbered_columns(table, name).items()}
    return table.rename(columns=names, copy=False) if names else table


def numbered_columns(data: Tables, name: str) -> dict[str, Any]:
    """The column names that are whole numbers, by the text that SDV's metadata has for each."""
    return {str(title): title for title in _unwrapped(data, name) if isinstance(title, Integral)}


def _unwrapped(data: Tables, name: str) -> pd.DataFrame:
    table = data.get(name) if isinstance(data, Mapping) and len(data) == 1 else data
    if not isinstance(table, pd.DataFrame):
        if hasattr(table, "to_pandas"):
            library = type(table).__module__.partition(".")[0]
            raise InvalidDataTypeError(
                f"Expected a pandas DataFrame, but got one of {library}. Call its to_pandas()."
            )
        found = list(data) if isinstance(data, Mapping) else type(data).__name__
        raise InvalidDataTypeError(
            f"Expected a DataFrame, or {{{name!r}: DataFrame}} as in the metadata, but got {found}."
        )
    return table


def check_table(table: pd.DataFrame) -> None:
    problems = []
    if table.empty:
        problems.append(
            f"The table is empty: it has {len(table)} rows and {table.shape[1]} columns."
        )
    if table.shape[1] > MAX_COLUMNS:
        problems.append(
            f"The table has {table.shape[1]:,} columns, over the limit of {MAX_COLUMNS:,}. "
            "Drop some, or split it."
        )
    if unnamed := [name for name in table.columns if not isinstance(name, str)]:
        problems.append(
            f"Column names must be text or whole numbers, but {unnamed[:5]} are not. "
            "Use table.rename(columns=str)."
        )
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()].unique().tolist()
        problems.append(f"The column names {repeated} occur more than once. Rename or drop them.")
    if not problems and (misread := _misread_file(table)):
        problems.append(misread)
    problems = problems or [p for name, column in table.items() if (p := _problem(name, column))]
    if problems:
        raise InvalidDataError(problems)


def _problem(name: str, column: pd.Series) -> str | None:
    if column.dtype.kind == "f" and np.isinf(column.to_numpy(float, na_value=np.nan)).any():
        return f"Column {name!r} holds infinite values. Replace them, with NaN if they are unknown."
    is_mixed = column.dtype.kind == "O" and pd.api.types.infer_dtype(column).startswith(
        ("mixed", "unknown")
    )
    if is_mixed and not all(map(pd.api.types.is_hashable, column)):
        return f"Column {name!r} holds lists, dicts or buffers. Expand them, or make them text."
    return None


def _misread_file(table: pd.DataFrame) -> str | None:
    """pandas' defaults read some files without an error, but not as the table that they hold."""
    first_rows, first_title = table.head(_HEADER_ROWS), str(table.columns[0])
    for separator in ";\t|" if table.shape[1] < 3 else "":
        # Commas in the lines make pandas split them, and take the first parts for an index.
        lines = (" ".join(map(str, line)) for line in first_rows.itertuples())
        if separator in first_title and all(separator in line for line in lines):
            return (
                f"The column {first_title!r} holds whole lines of a file. "
                f"Read it with pandas.read_csv(path, sep={separator!r})."
            )
    # Under a line with fewer cells, pandas makes the first columns an index without a name.
    label = table.index[0] if table.index.nlevels > 1 else (table.index[0],)
    is_short = len(label) > table.shape[1] or str(table.columns[-1]).startswith("Unnamed: ")
    is_text = all(isinstance(cell, str) for cell in (*label, *table.iloc[0, :_HEADER_ROWS]))
    if is_short and is_text and not any(table.index.names):
        return (
            f"The columns are in the index, so {first_title!r} may be a title above the file's "
            "header. Read it with skiprows=1, or call reset_index()."
        )
    filled = first_rows.dropna(axis="columns", how="all")
    n_unnamed = sum(str(name).startswith("Unnamed: ") for name in filled)
    if n_unnamed >= max(2, filled.shape[1] / 2):
        is_header = filled.map(lambda cell: isinstance(cell, str)).sum(axis=1) >= n_unnamed
        if is_header.any():
            return (
                f"{n_unnamed} of {table.shape[1]} columns have no name, so the file may have a "
                f"title above its header. Read it with header={is_header.to_numpy().argmax() + 1}, "
                "or name the columns."
            )
    return None


def witnesses(
    table: pd.DataFrame, columns: Mapping[str, dict[str, Any]], keys: set[str]
) -> pd.DataFrame:
    """A few rows that agree with the metadata exactly if the whole table does.

    SDV validates cell by cell in Python, which for dates takes longer than our whole fit. It knows
    few spellings, so it is shown the numbers and dates that we read.
    """
    table = table.set_axis(range(len(table)), copy=False)
    rows, plain = {0}, {}
    for name, described in columns.items():
        column, sdtype = table[name], described["sdtype"]
        suspects = []
        if sdtype in ("numerical", "datetime"):
            with naming_column(name):
                column, numbers = _plainly(column, described)
            plain[name] = column
            suspects += [numbers == numbers.min(), numbers == numbers.max()]
            if "decimal_places" in described:
                suspects.append(numbers.round(described["decimal_places"]).sub(numbers).abs() > 0)
        elif sdtype == "boolean" or "range_values" in described:
            rows.update(np.flatnonzero(~column.duplicated())[:1_000].tolist())
        if name in keys:
            suspects.append(column.isin(column[column.duplicated()].head(1)))
        for suspect in [*suspects, missing := column.isna(), ~missing]:
            rows.update(np.flatnonzero(suspect)[:_WITNESSES_PER_FAULT].tolist())
    places = sorted(rows)
    return pd.DataFrame({name: plain.get(name, table[name]).loc[places] for name in columns})


def _plainly(column: pd.Series, described: dict[str, Any]) -> tuple[pd.Series, pd.Series]:
    """The column as SDV can check it, and as floats."""
    found = read_quantities(column, described["sdtype"], described.get("datetime_format"))
    if found is None:
        numbers = pd.Series(pd.to_numeric(column).to_numpy(float, na_value=np.nan))
        return numbers if isinstance(column.dtype, pd.SparseDtype) else column, numbers
    if found.misfits.any() and described.get("range_is_nullable") is False:
        raise ValueError(
            f"it is {described['sdtype']} and not nullable in the metadata, but holds "
            f"{found.values[found.misfits][:3].tolist()}. Replace those, or describe it anew"
        )
    numbers = pd.Series(found.column)
    if described["sdtype"] == "numerical":
        return numbers, numbers
    if "range_min" in described or "range_max" in described:
        # SDV wrote these bounds after reading the column itself, to the nanosecond.
        return column.mask(numbers.isna()), numbers
    return pd.to_datetime(numbers * 0), numbers
