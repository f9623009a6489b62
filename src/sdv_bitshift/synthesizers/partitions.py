"""Samples as a lazy Dask DataFrame, whose partitions can be made anywhere and in any order."""

from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

import pandas as pd
import torch
from rdt.transformers import AnonymizedFaker

from sdv_bitshift.synthesizers.host.keys import key_maker
from sdv_bitshift.synthesizers.host.state import HOST_LOCK
from sdv_bitshift.synthesizers.host.view import Host

_TRIAL_ROWS = 1_000
"""Enough to see what a column of objects holds, unless it is nearly always missing."""
_MAX_DECIMAL_DIGITS = 38  # Arrow's limit. A trial need not show the longest number.

Loader = Callable[[], Any]


def lazy_frame(
    host: Host, load: Loader, n_rows: int, partition_rows: int, names: dict[str, Any]
) -> Any:
    """``load`` gives a worker its own copy of the synthesizer. ``names`` renames the columns."""
    try:
        dask, frames = import_module("dask"), import_module("dask.dataframe")
    except ImportError as error:
        raise ModuleNotFoundError(
            "This needs the 'dask' extra, or: pip install dask[dataframe]"
        ) from error
    dtypes = _fixed_dtypes({names.get(name, name): own for name, own in host.dtypes.items()}, load)
    serial = [name for name, t in host.generators.items() if _is_serial(t)]
    shared = dask.delayed(load, traverse=False)
    columns = dask.delayed(_serial_columns)(shared, serial, n_rows, names) if serial else None
    starts, shared_dtypes = range(0, n_rows, partition_rows), dask.delayed(dtypes, traverse=False)
    parts = []
    for index, start in enumerate(starts):
        rows = range(start, min(start + partition_rows, n_rows))
        own = None if columns is None else columns[rows.start : rows.stop]
        parts.append(
            dask.delayed(_partition)(shared, (index, len(starts)), rows, own, shared_dtypes)
        )
    empty = pd.DataFrame(columns=list(dtypes), index=range(0)).astype(dtypes)
    # Dask would turn every object column into text.
    with dask.config.set({"dataframe.convert-string": False}):
        return frames.from_delayed(parts, empty, divisions=(*starts, n_rows - 1))


def _fixed_dtypes(dtypes: dict[Any, Any], load: Loader) -> dict[Any, Any]:
    """Dask takes objects for text when it writes a file, and needs a category's levels at once."""
    arrow = import_module("pyarrow")
    dtypes = {n: object if getattr(d, "categories", ()) is None else d for n, d in dtypes.items()}
    objects = [name for name, dtype in dtypes.items() if pd.api.types.is_object_dtype(dtype)]
    trial = _partition(load, (0, 1), range(_TRIAL_ROWS), None, dtypes) if objects else {}
    for name in objects:
        with suppress(arrow.ArrowException, OverflowError):  # Mixed values stay objects.
            kind = arrow.array(trial[name], from_pandas=True).type
            if arrow.types.is_decimal(kind):
                kind = arrow.decimal128(_MAX_DECIMAL_DIGITS, kind.scale)
            if kind not in (arrow.string(), arrow.null()):
                dtypes[name] = pd.ArrowDtype(kind)
    return dtypes


def _is_serial(transformer: Any) -> bool:
    """Whether each value depends on the earlier ones, as those of a regex or unique e-mails do."""
    is_independent = isinstance(transformer, AnonymizedFaker) and not transformer.cardinality_rule
    return not is_independent and key_maker(transformer) is None


def _serial_columns(
    load: Loader, serial: list[str], n_rows: int, names: dict[str, Any]
) -> pd.DataFrame:
    with HOST_LOCK:
        host = Host(load())
        host.restart()
        return host.make_up(n_rows, serial).rename(columns=names)


def _partition(
    load: Loader,
    lane: tuple[int, int],
    rows: range,
    serial: pd.DataFrame | None,
    dtypes: dict[Any, Any],
) -> pd.DataFrame:
    with HOST_LOCK:
        n_threads = torch.get_num_threads()
        torch.set_num_threads(1)  # Sums round differently when they are split between threads.
        try:
            table = load()._partition(*lane, len(rows))
        finally:
            torch.set_num_threads(n_threads)
    table.index = pd.RangeIndex(rows.start, rows.stop)
    for name, column in () if serial is None else serial.items():
        table[name] = column
    return table.astype(dtypes)
