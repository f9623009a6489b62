"""Work on a column's distinct values and on their shapes, which are far fewer than its rows."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from babel import Locale
from numpy.typing import NDArray

from sdv_bitshift.arrays import Flags, Ints

Values = NDArray[Any]

_ZEROS = str.maketrans("123456789", "0" * 9)
# Whose separators, currency signs and month names are known. All of Babel's take seconds to load.
_LOCALES = (
    "en de fr es it pt nl pl sv da nb fi cs sk hu ro hr sl tr el ru uk bg id de_CH en_IN en_ZA"
)


@cache
def known_locales() -> list[Locale]:
    return [Locale.parse(name) for name in _LOCALES.split()]


def distinct(column: pd.Series) -> tuple[Ints, Values]:
    """Codes, -1 where missing, and the values: as objects, unless numpy has a dtype for them."""
    if column.dtype == object:  # As an Index, some objects would become pandas' own.
        return pd.factorize(column.to_numpy())
    codes, values = pd.factorize(column)
    is_plain = isinstance(values.dtype, np.dtype)
    return codes, values.to_numpy() if is_plain else np.fromiter(values.tolist(), dtype=object)


def spread(values: Values, size: int) -> Values:
    """At most ``size`` values, from all along the array."""
    return values[:: len(values) // size + 1]


def are_text(values: Values) -> Flags:
    if values.dtype != object or pd.api.types.infer_dtype(values) == "string":
        return np.full(len(values), values.dtype == object)
    return np.array([isinstance(value, str) for value in values], dtype=bool)


def translate(texts: Sequence[str] | Values, table: Any) -> Values:
    """``str.translate`` of each text. One long text takes a fifth of the time."""
    parts = "\x1f".join(texts).translate(table).split("\x1f")
    if len(parts) != len(texts):
        parts = [text.translate(table) for text in texts]
    return np.array(parts, dtype=object)


def by_shape(values: Values, table: Any = _ZEROS) -> Iterator[tuple[str, Ints]]:
    """Each shape of the texts, such as ``$00.00``, and the places of those that have it."""
    places = np.flatnonzero(are_text(values))
    codes, shapes = pd.factorize(translate(values[places], table))
    groups = np.split(places[np.argsort(codes, kind="stable")], np.bincount(codes).cumsum()[:-1])
    return zip(shapes, groups, strict=False)


def cut(texts: Values, positions: Sequence[int]) -> NDArray[np.str_]:
    """The characters at these positions of texts of one length."""
    characters = texts.astype(str).reshape(-1, 1).view("U1")[:, positions]
    return np.ascontiguousarray(characters).view(f"U{len(positions)}")[:, 0]
