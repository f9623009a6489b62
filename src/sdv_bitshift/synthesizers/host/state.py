"""Keep SDV's own part of a synthesizer from the caller's state, and from our columns."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import pandas as pd
from sdv.data_processing.data_processor import DataProcessor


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
