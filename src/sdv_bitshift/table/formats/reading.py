"""Choose each column's format from its sdtype and what it holds."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats
from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.formats.categories import Categories
from sdv_bitshift.table.formats.dates import AmbiguousDatesError
from sdv_bitshift.table.formats.format import Format, LabelFormat, NumberFormat, fits_floats
from sdv_bitshift.table.formats.quantities import Quantities, find_quantities
from sdv_bitshift.table.formats.texts import distinct

MODELLED_SDTYPES = ("numerical", "datetime", "categorical", "ordinal", "boolean")
MAX_CATEGORIES = 2_000_000  # Bounds the memory of a model and the size of its file.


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


def read_column(
    column: pd.Series, spec: ColumnSpec, *, is_public: bool = False
) -> tuple[Format, Floats, bool]:
    """The column's format, its cells, and whether values between those cells make sense."""
    keeps_levels = is_public and spec.sdtype == "categorical" and column.dtype == "category"
    quantities = not keeps_levels and read_quantities(column, spec.sdtype, spec.datetime_format)
    if quantities:
        format_, cells = quantities.with_placeholders()
        return format_, _finite(cells), True
    if spec.sdtype == "numerical" or column.dtype.kind in "iuf":
        is_quantity = spec.sdtype == "numerical"
        numbers = NumberFormat.learn(column, rounding=spec.rounding and is_quantity)
        # Huge integers that repeat are codes, which a float would turn into other codes.
        is_huge = numbers.whole and not fits_floats(column.dropna())
        if not is_huge or (is_quantity and column.nunique() > column.count() / MIN_IDENTITIES):
            return numbers, _finite(numbers.read(column)), is_quantity
    if len(column) > MAX_CATEGORIES and column.nunique() > MAX_CATEGORIES:
        raise ValueError(
            f"it has more than {MAX_CATEGORIES:,} categories. Give it the sdtype 'id', or drop it"
        )
    labels = LabelFormat(Categories.learn(column))
    return labels, labels.read(column), False


def read_quantities(
    column: pd.Series, sdtype: str, pattern: str | None = None
) -> Quantities | None:
    """The column's quantities, unless it holds plain numbers or labels.

    SDV takes amounts as text only as categories, whose rare values could not be sampled. So
    categories that spell quantities and seldom repeat are read as quantities too.
    """
    if sdtype == "boolean" or (sdtype != "datetime" and _is_plain(column)):
        return None
    if sdtype not in ("numerical", "datetime"):
        with suppress(AmbiguousDatesError):
            found = find_quantities(column)
            return found if found and found.is_usable and not found.could_be_labels else None
        return None
    found = find_quantities(column, sdtype, pattern)
    if (
        found
        and found.is_usable
        and (column.dtype.kind not in "iuf" or found.zeros[found.misfits].all())
    ):
        return found
    others = (found.values[found.misfits] if found else distinct(column)[1])[:3].tolist()
    if sdtype == "numerical":
        raise ValueError(
            f"it is numerical in the metadata, but holds {others}, which are not spelled as "
            "numbers of one kind. Convert it with pandas.to_numeric, or make it categorical"
        )
    raise ValueError(
        f"no one spelling reads all of its dates, such as {others}. Convert it with "
        "pandas.to_datetime, or give its 'datetime_format' in the metadata"
    )


def _is_plain(column: pd.Series) -> bool:
    if column.dtype.kind in "iufb":
        return True
    stored_as = column.dtype == object and pd.api.types.infer_dtype(column)
    return stored_as in ("integer", "floating", "mixed-integer-float") or column.isna().all()


def _finite(cells: Floats) -> Floats:
    if np.isinf(cells).any():
        raise ValueError("it holds infinite values. Replace them, with NaN if unknown")
    return cells
