"""Find the numbers, dates, times or durations that a column's values spell."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.fields.codec import MAX_CLASSES
from sdv_bitshift.table.formats.date_texts import DIGITS_ONLY
from sdv_bitshift.table.formats.dates import DateFormat
from sdv_bitshift.table.formats.dtypes import describe_open_dtype
from sdv_bitshift.table.formats.format import Format, NumberFormat
from sdv_bitshift.table.formats.placeholders import FormatWithPlaceholders
from sdv_bitshift.table.formats.spelled import SAMPLE_SIZE, SpelledFormat
from sdv_bitshift.table.formats.text_numbers import TextNumberFormat
from sdv_bitshift.table.formats.texts import Values, are_text, distinct, spread
from sdv_bitshift.table.formats.times import DurationFormat, TimeOfDayFormat

_SCREENED_VALUES = 40  # Enough to tell that most of a column is no quantity.
_MAX_PLACEHOLDERS = 0.1  # Of the distinct values. Beyond it, the column is one of labels.
_MAX_MISSPELLED = 0.02  # Texts with digits are quantities that were not read, so few may be lost.


@dataclass(frozen=True)
class Quantities:
    """A column as read by the spelling that fits the most of its values."""

    format: Format
    values: Values
    """The distinct values."""
    cells: Floats
    """Of each distinct value. NaN where it does not fit."""
    codes: Ints
    """Each row's place among the values, or -1."""

    @property
    def misfits(self) -> Flags:
        return np.isnan(self.cells)

    @property
    def zeros(self) -> Flags:
        """Where dates are numbers, zero stands for none."""
        return np.array([_is_number(value) and value == 0 for value in self.values], dtype=bool)

    @property
    def counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    @property
    def column(self) -> Floats:
        """Each row's cell. NaN for a placeholder too."""
        return np.append(self.cells, np.nan)[self.codes]

    @property
    def is_usable(self) -> bool:
        """Whether the values that do not fit are few enough to be placeholders."""
        others, n_values = self.values[self.misfits], len(self.values)
        if len(others) > _MAX_PLACEHOLDERS * n_values:
            return False
        n_misspelled = sum(any(map(str.isdigit, str(value))) for value in others)
        return n_misspelled <= max(1, _MAX_MISSPELLED * n_values)

    @property
    def is_bare(self) -> bool:
        """Whether the values are digits with at most a point, as codes are too."""
        is_text = isinstance(self.format, TextNumberFormat) and self.format.is_bare
        return is_text or bool(DIGITS_ONLY.fullmatch(getattr(self.format, "pattern", None) or ""))

    @property
    def is_ambiguous(self) -> bool:
        """Whether texts differ where their numbers do not, as the codes 250.0 and 250.00 do."""
        fitting = self.cells[~self.misfits]
        return self.is_bare and len(np.unique(fitting)) < (1 - _MAX_MISSPELLED) * len(fitting)

    @property
    def could_be_labels(self) -> bool:
        """Whether the column makes sense as categories, if the metadata calls it that."""
        counts = self.counts
        rare_share = counts[counts < MIN_IDENTITIES].sum() / counts.sum()
        if not self.is_bare:
            return len(counts) <= MAX_CLASSES and bool(rare_share < _MAX_PLACEHOLDERS)
        is_digits = not self.misfits.any() and not (self.cells % 1).any()
        return bool(self.is_ambiguous or is_digits or np.median(counts) >= 2 or rare_share < 0.5)

    def with_placeholders(self) -> tuple[Format, Floats]:
        """The format and each row's cell. A rare placeholder is somebody's text: it is missing."""
        if not self.misfits.any():
            return self.format, self.column
        is_kept = self.misfits & ((self.counts >= MIN_IDENTITIES) | self.zeros)
        format_ = FormatWithPlaceholders.around(self.format, self.cells, self.values[is_kept])
        cells = np.append(self.cells, np.nan)
        cells[:-1][is_kept] = format_.read(pd.Series(self.values[is_kept], dtype=object))
        return format_, cells[self.codes]


def find_quantities(
    column: pd.Series, sdtype: str | None = None, pattern: str | None = None
) -> Quantities | None:
    """The best reading, if it fits most values. ``"datetime"`` and ``"numerical"`` narrow it."""
    dtype = describe_open_dtype(column.dtype)
    if sdtype != "datetime":
        some = distinct(column.iloc[:: len(column) // (5 * SAMPLE_SIZE) + 1])[1]
        if len(some) and not _has_digits(spread(some, _SCREENED_VALUES)):
            return None
    codes, values = distinct(column)
    if not len(values):
        return (
            Quantities(
                DateFormat(dtype, zone=getattr(column.dtype, "tz", None)),
                values,
                np.empty(0),
                codes,
            )
            if sdtype == "datetime"
            else None
        )
    best = None
    for format_, cells in _readings(values, column.dtype, sdtype, pattern):
        if best is None or np.isnan(cells).sum() < best.misfits.sum():
            best = Quantities(format_, values, cells, codes)
        if not best.misfits.any():
            break
    return best if best and (sdtype or best.misfits.mean() < 0.5) else None


def _has_digits(values: Values) -> bool:
    return 2 * sum(any(map(str.isdigit, str(value)[:60])) for value in values) >= len(values)


def _readings(
    values: Values, dtype: object, sdtype: str | None, pattern: str | None
) -> Iterator[tuple[Format, Floats]]:
    plain = describe_open_dtype(dtype)
    if sdtype == "datetime":
        if dates := DateFormat.learn(values, plain, pattern):
            yield dates, dates.parse(values)
        return
    sample = spread(values, _SCREENED_VALUES)
    if 2 * sum(map(_is_number, sample)) > len(sample):
        yield _plain_numbers(values, dtype)
    kinds: list[type[TextNumberFormat | TimeOfDayFormat | DurationFormat | DateFormat]] = [
        TextNumberFormat,
        TimeOfDayFormat,
        DurationFormat,
        *[DateFormat] * (sdtype != "numerical"),
    ]
    for kind in kinds:
        # Few dates may read either way round where all of them do not, so those screen themselves.
        is_likely = kind is DateFormat or _fits_some(kind.learn(sample, plain), sample)
        if is_likely and (format_ := kind.learn(values, plain)):
            yield format_, format_.parse(values)


def _fits_some(format_: SpelledFormat | None, sample: Values) -> bool:
    return format_ is not None and bool(np.isnan(format_.parse(sample)).mean() <= 0.75)


def _is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool | np.timedelta64)


def _plain_numbers(values: Values, dtype: object) -> tuple[Format, Floats]:
    """Numbers as objects, as a sheet or a database gives them, perhaps with some typed as text."""
    numbers = pd.Series(values, dtype=object).where([*map(_is_number, values)])
    is_text = are_text(values)
    numbers[is_text] = pd.to_numeric(pd.Series(values[is_text]), errors="coerce").to_numpy()
    format_ = NumberFormat.learn(numbers)
    format_.dtype = describe_open_dtype(dtype)
    return format_, format_.read(numbers)
