"""Keep SDV's own part of a synthesizer from the caller's state, our columns and saved files."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import pandas as pd
from sdv.data_processing.data_processor import DataProcessor
from sdv.metadata._single_table import _SingleTableMetadata


@contextmanager
def lend_global_random_state(seed: int) -> Iterator[None]:
    """SDV's validation and constraints use numpy's global generator, which is the caller's."""
    callers = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(callers)  # noqa: NPY002


@contextmanager
def overriding(host_object: Any, method: str, replacement: Callable[..., Any]) -> Iterator[None]:
    """Replace a method for a while. Left in place, it would be saved with the object."""
    setattr(host_object, method, replacement)
    try:
        yield
    finally:
        delattr(host_object, method)


def sparing_raw_columns(processor: DataProcessor) -> AbstractContextManager[None]:
    """Have SDV fit formatters only for transformed columns. We spell the raw ones ourselves.

    Its formatters store the real extremes, round tiny numbers away, and parse dates one by one.
    """

    def fit_formatters(table: pd.DataFrame) -> None:
        transformers = processor._hyper_transformer.field_transformers
        DataProcessor._fit_formatters(processor, table[[n for n in table if transformers.get(n)]])

    return overriding(processor, "_fit_formatters", fit_formatters)


def without_real_extremes(attributes: dict[str, Any]) -> dict[str, Any]:
    """A copy whose ranges are rounded outward: a column's extremes are somebody's values."""
    copies: dict[int, Any] = {}
    attributes = copy.deepcopy(attributes, copies)
    columns = {}  # SDV shares these dicts between its several copies of the metadata.
    for part in copies.values():
        if isinstance(part, _SingleTableMetadata):
            columns.update({id(column): column for column in part.columns.values()})
    for column in columns.values():
        _blur_ranges(column)
    return attributes


def _blur_ranges(column: dict[str, Any]) -> None:
    if column["sdtype"] == "categorical" and "range_values" in column:
        # Detection lists values as they first occur, so the first of each column spell a real row.
        column["range_values"] = sorted(column["range_values"], key=str)
    if "range_min" not in column or "range_max" not in column:
        return
    low, high = column["range_min"], column["range_max"]
    if column["sdtype"] == "numerical":
        column["range_min"], column["range_max"] = _widen(low, high)
    else:
        del column["range_min"], column["range_max"]


def _widen(low: Any, high: Any) -> tuple[Any, Any]:
    """Round outward, in steps of at least a tenth of the range."""
    span = float(high) - float(low) or abs(float(high)) or 1.0
    step = 10 ** math.floor(math.log10(span))
    return min(low, math.floor(low / step) * step), max(high, math.ceil(high / step) * step)
