"""Samples as a lazy Dask DataFrame, whose partitions can be made anywhere and in any order."""

import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any

import pandas as pd
import torch
from rdt.transformers import AnonymizedFaker

from sdv_bitshift.synthesizers.host.keys import key_maker
from sdv_bitshift.synthesizers.host.view import Host

# SDV seeds numpy's global generator, which the threads of a process share.
_ONE_AT_A_TIME = threading.Lock()

Loader = Callable[[], Any]


def lazy_frame(host: Host, load: Loader, n_rows: int, partition_rows: int) -> Any:
    """``load`` gives a worker its own copy of the synthesizer."""
    try:
        dask, frames = import_module("dask"), import_module("dask.dataframe")
    except ImportError as error:
        raise ModuleNotFoundError(
            "This needs the 'dask' extra, or: pip install dask[dataframe]"
        ) from error
    dtypes = host.dtypes
    serial = [name for name, t in host.generators.items() if _is_serial(t)]
    shared = dask.delayed(load, traverse=False)
    columns = dask.delayed(_serial_columns)(shared, serial, n_rows) if serial else None
    starts = range(0, n_rows, partition_rows)
    parts = []
    for start in starts:
        rows = range(start, min(start + partition_rows, n_rows))
        own = None if columns is None else columns[rows.start : rows.stop]
        parts.append(dask.delayed(_partition)(shared, rows, own))
    empty = pd.DataFrame(columns=list(dtypes), index=range(0)).astype(dtypes)
    # Dask would turn every object column into text.
    with dask.config.set({"dataframe.convert-string": False}):
        return frames.from_delayed(parts, empty, divisions=(*starts, n_rows - 1))


def _is_serial(transformer: Any) -> bool:
    """Whether each value depends on the earlier ones, as those of a regex or unique e-mails do."""
    is_independent = isinstance(transformer, AnonymizedFaker) and not transformer.cardinality_rule
    return not is_independent and key_maker(transformer) is None


def _serial_columns(load: Loader, names: list[str], n_rows: int) -> pd.DataFrame:
    with _ONE_AT_A_TIME:
        host = Host(load())
        host.restart()
        return host.make_up(n_rows, names)


def _partition(load: Loader, rows: range, serial: pd.DataFrame | None) -> pd.DataFrame:
    with _ONE_AT_A_TIME:
        n_threads = torch.get_num_threads()
        torch.set_num_threads(1)  # Sums round differently when they are split between threads.
        try:
            table = load()._partition(rows)
        finally:
            torch.set_num_threads(n_threads)
    table.index = pd.RangeIndex(rows.start, rows.stop)
    return table if serial is None else table.assign(**serial.astype(table.dtypes[serial.columns]))
