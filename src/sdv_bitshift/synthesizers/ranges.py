"""Conditions that allow several values: an interval, a slice, a set, or ``pd.notna``."""

import operator
from typing import Any

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.sampling.ranges import PRESENT, Range
from sdv_bitshift.table.formats.format import Format, LabelFormat
from sdv_bitshift.table.formats.reading import ColumnSpec, naming_column, read_column

_SETS = set, frozenset, list, range


def is_range(value: Any, format_: Format | None) -> bool:
    if isinstance(value, pd.Interval) and isinstance(format_, LabelFormat):
        return value not in list(format_.categories.values)  # It may be a band's own label.
    return isinstance(value, (pd.Interval, slice, *_SETS)) or value is pd.notna


def read_range(format_: Format, wanted: Any) -> Range:
    """Bounds and members are spelled as the column's values are, or are numbers or dates."""
    if wanted is pd.notna:
        return PRESENT
    if isinstance(wanted, _SETS):
        return _of_values(format_.read(pd.Series(list(wanted), dtype=object)))
    if isinstance(wanted, pd.Interval):
        bounds, is_open = (wanted.left, wanted.right), (wanted.open_left, wanted.open_right)
    elif wanted.step is None:
        bounds, is_open = (wanted.start, wanted.stop), (False, False)
    else:
        raise ValueError(f"{wanted} has a step. Give a set of the values")
    ends = [None if bound in (-np.inf, np.inf) else bound for bound in bounds]
    if isinstance(format_, LabelFormat):
        return _of_values(np.flatnonzero(_labels_between(format_, ends, is_open)).astype(float))
    cells = format_.read(pd.Series(ends, dtype=object))
    if (np.isnan(cells) != pd.isna(ends)).any():
        raise ValueError(f"the bounds of {wanted} are not spelled as its values are")
    low, high = np.where(is_open, np.nextafter(cells, [np.inf, -np.inf]), cells)
    low, high = np.fmax(low, format_.lowest_quantity()), np.fmin(high, np.inf)
    return Range(np.array([low][: int(low <= high)]), np.array([high][: int(low <= high)]))


def are_within(column: pd.Series, spec: ColumnSpec, wanted: Any) -> Flags:
    """For a column of sampled rows that the model has no format for."""
    with naming_column(column.name):
        if wanted is pd.notna or column.isna().all():
            return (column.notna() if wanted is pd.notna else column.isin([])).to_numpy()
        format_, cells, _ = read_column(column, spec)
        return read_range(format_, wanted).contains(cells)


def _of_values(cells: Floats) -> Range:
    values = np.unique(cells[~np.isnan(cells)])
    return Range(values, values, bool(np.isnan(cells).any()))


def _labels_between(format_: LabelFormat, ends: list[Any], is_open: tuple[bool, bool]) -> Flags:
    """By value, or in their own order where the labels have one. A band must lie wholly inside."""
    labels = format_.categories.take(np.arange(len(format_.categories)))
    is_ordered = isinstance(labels.dtype, pd.CategoricalDtype) and labels.dtype.ordered
    sides = [labels if is_ordered else labels.astype(object)] * 2
    if len(labels) and all(isinstance(label, pd.Interval) for label in labels):
        bands = pd.IntervalIndex(list(labels))
        sides = [pd.Series(bands.left), pd.Series(bands.right)]
        is_open = is_open[0] and bands.closed_left, is_open[1] and bands.closed_right
    tests = operator.gt if is_open[0] else operator.ge, operator.lt if is_open[1] else operator.le
    inside = [
        t(side, end) for t, side, end in zip(tests, sides, ends, strict=True) if end is not None
    ]
    return np.all([np.ones(len(labels), dtype=bool), *inside], axis=0)
