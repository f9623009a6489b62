"""Give written rows their keys, and the made-up values that they share with earlier rows."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Ints
from sdv_bitshift.related.context import Rows
from sdv_bitshift.related.model import TableModel, repeat_name
from sdv_bitshift.related.schema import Reference


def key_columns(
    references: Iterable[Reference], rows: Rows, frames: Mapping[str, pd.DataFrame]
) -> dict[str, pd.Series]:
    """The columns of these foreign keys. Where keys overlap, the first that a row has counts."""
    columns: dict[str, pd.Series] = {}
    for reference in references:
        for name, theirs in zip(reference.columns, reference.parent_columns, strict=True):
            own = _take(frames[reference.parent][theirs], rows.parents[reference])
            columns[name] = (
                columns[name].where(columns[name].notna(), own) if name in columns else own
            )
    return columns


def finish(
    model: TableModel, frame: pd.DataFrame, rows: Rows, frames: Mapping[str, pd.DataFrame]
) -> pd.DataFrame:
    """``frame`` is indexed by its rows' numbers. Those whose key is taken are left out."""
    schema, kept = model.schema, frame.index.to_numpy()
    keys = key_columns(schema.all_references, rows, frames)
    frame = fresh = frame.assign(**{name: column.take(kept) for name, column in keys.items()})
    is_later = np.diff(rows.histories.of_row[kept], prepend=-1) == 0
    repeats = dict.fromkeys(model.lasting, is_later)
    for name in schema.made_up:
        if flags := rows.offered.get(repeat_name(name)):
            is_there = frame[name].notna().to_numpy()
            repeats[name] = is_later & (flags.at(kept) == 1) & is_there & np.roll(is_there, 1)
    frame = frame.assign(**{name: _repeat(frame[name], own) for name, own in repeats.items()})
    if model.counter:
        others = [name for name in schema.key if name != model.counter]
        numbers = frame.groupby(others, dropna=False, observed=True, sort=False).cumcount()
        frame[model.counter] = (numbers + model.counter_start).astype(frame[model.counter].dtype)
    if len(schema.key) < 2:
        return frame
    for name in repeats.keys() & set(schema.key):
        frame[name] = frame[name].mask(frame.duplicated(schema.key), fresh[name])
    return frame[~frame.duplicated(schema.key)]


def _take(column: pd.Series, rows: Ints) -> pd.Series:
    """With a gap for -1. Floats would spoil large integers."""
    if (rows < 0).any() and column.dtype.kind in "iu":
        column = column.convert_dtypes()
    return pd.Series(column.array.take(rows, allow_fill=True))


def _repeat(column: pd.Series, is_repeat: Flags) -> pd.Series:
    sources = np.maximum.accumulate(np.where(is_repeat, 0, np.arange(len(column))))
    return column.take(sources).set_axis(column.index)
