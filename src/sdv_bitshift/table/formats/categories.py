"""The distinct values of a column, numbered."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.formats.dtypes import PlainDtype, build_dtype, describe_dtype, with_levels


@dataclass(eq=False)
class Categories(Saved, kind="categories"):
    """Values are numbered from 0. The number after the last stands for a missing value."""

    values: NDArray[np.object_]
    dtype: PlainDtype

    @classmethod
    def learn(cls, column: pd.Series, order: Sequence[Any] | None = None) -> Self:
        """Number the values as in ``order``, or else sorted: their order of arrival spells rows."""
        if order is None:
            values = _factorize(column)[1]
            values = values[_sorting_order(values)]
        else:
            values = _factorize(pd.Series(list(order), dtype=object))[1]
        return cls(values, describe_dtype(column.dtype))

    def __len__(self) -> int:
        return len(self.values)

    def number(self, column: pd.Series) -> NDArray[np.int64]:
        """Each cell's number, or -1 for a value that was not learned."""
        codes, distinct = _factorize(column)
        numbers = self._index.get_indexer(pd.Index(_keys(distinct), dtype=object))
        return np.append(numbers, len(self))[codes]

    def extend(self, column: pd.Series) -> Categories:
        """With the column's new values numbered last, in a dtype that holds them."""
        values = _factorize(column[self.number(column) < 0])[1]
        values, dtype = values[_sorting_order(values)], build_dtype(self.dtype)
        if isinstance(dtype, pd.CategoricalDtype):
            dtype = with_levels(dtype, values)
        elif not _holds(dtype, [*values, *[None] * bool(column.isna().any())]):
            dtype = np.dtype(object)
        return Categories(np.append(self.values, values), describe_dtype(dtype))

    def take(self, numbers: NDArray[np.int64]) -> pd.Series:
        """The values of these numbers, in the learned dtype."""
        missing = numbers == len(self)
        values = self._typed.array.take(np.where(missing, -1, numbers), allow_fill=True)
        return pd.Series(values, dtype=object if self.dtype == "object" else None)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(_keys(self.values), dtype=object)

    @cached_property
    def _typed(self) -> pd.Series:
        return pd.Series(self.values, dtype=object).astype(build_dtype(self.dtype))


def _holds(dtype: Any, values: list[Any]) -> bool:
    column = pd.Series(values, dtype=object)
    try:
        typed = column.astype(dtype)
    except ValueError, TypeError, OverflowError:
        return False
    return (
        typed.isna().equals(column.isna()) and typed.dropna().tolist() == column.dropna().tolist()
    )


def _factorize(column: pd.Series) -> tuple[NDArray[np.int64], NDArray[np.object_]]:
    """Codes, -1 where missing, and the distinct values as Python objects."""
    if column.dtype != object:
        codes, distinct = pd.factorize(column)
        return codes, np.asarray(distinct.astype(object))
    cells = column.to_numpy()
    codes, distinct = pd.factorize(_keys(cells))
    values = np.empty(len(distinct), dtype=object)
    values[codes[codes >= 0]] = cells[codes >= 0]
    return codes, values


def _keys(values: NDArray[np.object_]) -> NDArray[np.object_]:
    """Stand-ins that keep True apart from 1, which Python holds equal."""
    if pd.api.types.infer_dtype(values) == "string":
        return values
    keys = ((bool, bool(v)) if isinstance(v, bool | np.bool_) else v for v in values)
    return np.fromiter(keys, dtype=object, count=len(values))


def _sorting_order(values: NDArray[np.object_]) -> list[int]:
    keys = values.tolist()
    if pd.api.types.infer_dtype(values) in (
        "mixed",
        "mixed-integer",
        "datetime",
        "date",
        "complex",
    ):
        keys = [(type(value).__name__, str(value)) for value in keys]
    return sorted(range(len(keys)), key=keys.__getitem__)
