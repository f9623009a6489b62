"""Keep SDV's own part of a synthesizer from the caller's state, and from our columns."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from sdv.data_processing.data_processor import DataProcessor

from sdv_bitshift.table.people import is_anonymised

HOST_LOCK = threading.RLock()
"""Held while SDV's objects are changed for a while, or numpy's global generator is in use."""


@contextmanager
def lend_global_random_state(seed: int) -> Iterator[None]:
    """SDV's validation and constraints use numpy's global generator, which is the caller's."""
    with HOST_LOCK:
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


@contextmanager
def sparing_raw_columns(processor: DataProcessor) -> Iterator[None]:
    """Have SDV leave to us the columns that the user gave no transformer or regex.

    Its formatters store the real extremes, round tiny numbers away, and parse dates one by one.
    Its ids have no form, and its personal data ignores the seed and the rest of the row.
    """

    def fit_formatters(table: pd.DataFrame) -> None:
        transformers = processor._hyper_transformer.field_transformers
        DataProcessor._fit_formatters(processor, table[[n for n in table if transformers.get(n)]])

    def configure(name: str, table: pd.DataFrame) -> tuple[str, Any]:
        described = processor.metadata.columns[name]
        if is_anonymised(described) and not described.get("regex_format"):
            return "id" if described["sdtype"] == "id" else "pii", None
        return DataProcessor._get_column_config(processor, name, table)

    with (
        overriding(processor, "_fit_formatters", fit_formatters),
        overriding(processor, "_get_column_config", configure),
    ):
        yield
