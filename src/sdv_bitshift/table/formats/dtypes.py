"""A pandas dtype as plain values, for saved files."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

PlainDtype = str | dict[str, Any]


def describe_dtype(dtype: Any) -> PlainDtype:
    if isinstance(dtype, pd.CategoricalDtype):
        return {
            "levels": dtype.categories.to_numpy(),
            "level_dtype": describe_dtype(dtype.categories.dtype),
            "ordered": bool(dtype.ordered),
        }
    if isinstance(dtype, pd.StringDtype):
        return "str" if dtype.name == "str" else f"string[{dtype.storage}]"
    if isinstance(dtype, pd.DatetimeTZDtype):
        return {"unit": dtype.unit, "zone": dtype.tz}
    if isinstance(dtype, pd.ArrowDtype):
        # Arrow's names do not round-trip: "string[pyarrow]" parses as another dtype.
        return {"arrow_type": dtype.pyarrow_dtype}
    if isinstance(dtype, pd.SparseDtype):
        return {"dense": str(dtype.subtype), "fill_value": dtype.fill_value}
    return str(dtype)


def describe_open_dtype(dtype: Any) -> PlainDtype:
    """For a column that gets new values. A category's levels would be real ones, and too few."""
    return "category" if isinstance(dtype, pd.CategoricalDtype) else describe_dtype(dtype)


def build_dtype(plain: PlainDtype) -> Any:
    if isinstance(plain, str):
        return pd.api.types.pandas_dtype(plain)
    if "zone" in plain:
        return pd.DatetimeTZDtype(plain["unit"], plain["zone"])
    if "dense" in plain:
        return pd.SparseDtype(plain["dense"], plain["fill_value"])
    if "arrow_type" in plain:
        return pd.ArrowDtype(plain["arrow_type"])
    levels = pd.Index(plain["levels"], dtype=build_dtype(plain["level_dtype"]), tupleize_cols=False)
    return pd.CategoricalDtype(levels, plain["ordered"])


def with_levels(dtype: pd.CategoricalDtype, values: Iterable[Any]) -> pd.CategoricalDtype:
    """The dtype, with any of these values that it lacks as its last levels."""
    if dtype.categories is None:  # It takes any values.
        return dtype
    unlisted = [value for value in values if value not in dtype.categories]
    return pd.CategoricalDtype([*dtype.categories, *unlisted], dtype.ordered) if unlisted else dtype
