"""Choose each column's format from its sdtype and what it holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats
from sdv_bitshift.table.fields.codec import MAX_CLASSES
from sdv_bitshift.table.formats.categories import Categories
from sdv_bitshift.table.formats.dates import DateFormat
from sdv_bitshift.table.formats.format import Format, LabelFormat, NumberFormat, fits_floats
from sdv_bitshift.table.formats.placeholders import FormatWithPlaceholders
from sdv_bitshift.table.formats.text_numbers import (
    TextNumberFormat,
    TimeOfDayFormat,
    find_placeholders,
)

MODELLED_SDTYPES = ("numerical", "datetime", "categorical", "ordinal", "boolean")
MAX_CATEGORIES = 2_000_000


@dataclass(frozen=True)
class ColumnSpec:
    """What the user says of a column."""

    sdtype: str
    datetime_format: str | None = None
    rounding: bool = True


class ColumnError(ValueError):
    """Something is wrong with one column's values."""


@contextmanager
def naming_column(name: str) -> Iterator[None]:
    """Say which column an error is about."""
    try:
        yield
    except (ValueError, TypeError, OverflowError) as error:
        raise ColumnError(f"Cannot use column {name!r}: {str(error).rstrip('.')}.") from error


def read_column(column: pd.Series, spec: ColumnSpec) -> tuple[Format, Floats, bool]:
    """The column's format, its cells, and whether values between those cells make sense."""
    if spec.sdtype == "datetime":
        dates = DateFormat.learn(column, spec.datetime_format)
        return dates, dates.read(column), True
    if spec.sdtype != "boolean" and (text := read_text_numbers(column, spec.sdtype)):
        return *text, True
    is_numeric = column.dtype.kind in "iuf"
    if spec.sdtype == "numerical" or is_numeric:
        is_quantity = spec.sdtype == "numerical"
        numbers = NumberFormat.learn(column, rounding=spec.rounding and is_quantity)
        # Huge integers that repeat are codes, which a float would turn into other codes.
        is_huge = numbers.whole and not fits_floats(column.dropna())
        if not is_huge or (is_quantity and column.nunique() > column.count() / 2):
            cells = numbers.read(column)
            if np.isinf(cells).any():
                raise ValueError("it holds infinite values. Replace them, with NaN if unknown")
            return numbers, cells, is_quantity
    if len(column) > MAX_CATEGORIES and column.nunique() > MAX_CATEGORIES:
        raise ValueError(
            f"it has more than {MAX_CATEGORIES:,} categories. Give it the sdtype 'id', or drop it"
        )
    labels = LabelFormat(Categories.learn(column))
    return labels, labels.read(column), False


def read_text_numbers(column: pd.Series, sdtype: str) -> tuple[Format, Floats] | None:
    """Text that spells quantities. As categories, its rare values would be copied into samples."""
    if column.dtype.kind not in "OU":
        return None
    placeholders = find_placeholders(column)
    numbers = column.mask(column.isin(placeholders)) if len(placeholders) else column
    text: Format | None = TextNumberFormat.learn(numbers) or TimeOfDayFormat.learn(numbers)
    if text is None:
        return None
    cells = text.read(numbers)
    is_code = isinstance(text, TextNumberFormat) and text.looks_like_code(cells)
    counts = pd.Series(cells).value_counts()
    # Whole numbers may be text only because of the placeholders. Codes would repeat.
    is_code = is_code and (not len(placeholders) or counts.median() >= 2)
    is_price_list = len(counts) <= MAX_CLASSES and counts.median() >= 2
    is_label = is_code or is_price_list or isinstance(column.dtype, pd.CategoricalDtype)
    if is_label and sdtype != "numerical":
        return None
    if len(placeholders):
        text = FormatWithPlaceholders.around(text, cells, placeholders)
        cells = text.read(column)
    return text, cells
