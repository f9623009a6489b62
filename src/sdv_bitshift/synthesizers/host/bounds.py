"""The ranges that SDV's formatters and transformers clip to. An extreme is somebody's value."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import pandas as pd


def clippers(synthesizer: Any) -> Iterator[tuple[str, Any]]:
    """All that holds a ``_min_value`` and a ``_max_value``, with the name of its column."""
    processor = synthesizer._data_processor
    found = list(processor.formatters.items())
    for transformer in processor._hyper_transformer._transformers_sequence:
        parts = transformer, getattr(transformer, "null_transformer", None)
        found += [(transformer.columns[0], part) for part in parts]
    for constraint in constraints(synthesizer):
        found += [pair for of_table in constraint._formatters.values() for pair in of_table.items()]
    return ((name, part) for name, part in found if pd.notna(getattr(part, "_min_value", None)))


def constraints(synthesizer: Any) -> list[Any]:
    return [*synthesizer._chained_constraints, *synthesizer._reject_sampling_constraints]


def date_ranges(synthesizer: Any) -> list[dict[str, Any]]:
    ranges = [getattr(c, "_datetime_min_max_value", {}) for c in constraints(synthesizer)]
    return [of_table for by_table in ranges for of_table in by_table.values()]


def draw_in(synthesizer: Any, name: str, shares: tuple[float, float]) -> None:
    """Move a column's bounds to these shares of the way from its low one to its high one."""
    for column, part in clippers(synthesizer):
        if column == name:
            part._min_value, part._max_value = _between(part._min_value, part._max_value, shares)
    for ranges in date_ranges(synthesizer):
        if name in ranges:
            low, high = ranges[name]
            ranges[name] = _between(low, high, shares)


@contextmanager
def unbounded(synthesizer: Any, names: Collection[str]) -> Iterator[None]:
    """Let these columns through unclipped: a user may ask for a value beyond the bounds."""
    parts = [p for name, p in clippers(synthesizer) if name.removesuffix(".fillna") in names]
    parts = [part for part in parts if getattr(part, "enforce_min_max_values", False)]
    ranges = [(own, dict(own)) for own in date_ranges(synthesizer)]
    for part in parts:
        part.enforce_min_max_values = False
    for own, before in ranges:
        own.update(dict.fromkeys(before.keys() & set(names)))
    try:
        yield
    finally:
        for part in parts:
            part.enforce_min_max_values = True
        for own, before in ranges:
            own.update(before)


def _between(low: Any, high: Any, shares: tuple[float, ...]) -> Any:
    """In the bounds' own type and unit, without the noise of this arithmetic."""
    if isinstance(low, pd.Timestamp):
        return tuple((low + (high - low) * share).round("ms") for share in shares)
    ends = [float(low) + (float(high) - float(low)) * share for share in shares]
    return tuple(round(end) if isinstance(low, Integral) else float(f"{end:.12g}") for end in ends)
