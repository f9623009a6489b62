"""Choose the maker of a column's values, and give them the column's type."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Ints
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.formats.dtypes import PlainDtype, build_dtype, describe_open_dtype
from sdv_bitshift.table.formats.made_up.codes import PatternMaker, SerialMaker
from sdv_bitshift.table.formats.made_up.kinds import as_text
from sdv_bitshift.table.formats.made_up.maker import Draw, FakerMaker, Maker, numbered
from sdv_bitshift.table.formats.made_up.phrases import NameMaker, TextMaker, find_sources
from sdv_bitshift.table.formats.texts import Values, distinct, spread

NAME_KINDS = ("first_name", "last_name", "name", "email")
"""Each may be built from those before it."""

_MAX_EXAMPLES = 2_000  # Shows every form that one value in a hundred has.
_BY_FORM = ("code", "phone_number")
_TYPES: dict[str, Callable[[str], object]] = {
    "uuid": uuid.UUID,
    "bytes": lambda text: bytes.fromhex(text.zfill(len(text) + len(text) % 2)),
    "int": int,
}


@dataclass(eq=False)
class MadeUpColumn(Saved, kind="made-up column"):
    """Holds nothing that fewer than ``MIN_IDENTITIES`` identities have in common."""

    maker: Maker
    dtype: PlainDtype
    type: str | None
    """What the values are, if not text."""
    is_key: bool
    is_distinct: bool
    """Whether no real value occurs twice."""

    @classmethod
    def learn(
        cls,
        column: pd.Series,
        kind: str,
        owners: Sequence[Ints],
        sources: pd.DataFrame,
        *,
        is_key: bool,
    ) -> Self:
        """``kind`` is one of ``find_kind``, or a Faker function. Names may use ``sources``."""
        codes, values = distinct(column)
        rows = np.flatnonzero(codes >= 0)
        for identity in (codes, *owners):
            rows = rows[~pd.Index(identity[rows]).duplicated()]
        rows, type_ = spread(rows, _MAX_EXAMPLES), _type_of(values)
        examples = as_text(values[codes[rows]]) if len(rows) >= MIN_IDENTITIES else values[:0]
        others = {
            name: other.iloc[rows[: len(examples)]].to_numpy(object)
            for name, other in sources.items()
        }
        maker: Maker
        if type_ is None and kind in _BY_FORM and column.dtype.kind in "fM":
            kind = "pyfloat" if column.dtype.kind == "f" else "date_time"
        if kind in _BY_FORM or type_:
            is_user_name = not type_ and len(examples) and find_sources(list(examples), others)[0]
            limit = _limit(column.dtype, type_)
            maker = (
                NameMaker.learn(examples, kind, others)
                if is_user_name
                else SerialMaker.learn(examples, as_text(values), limit)
                or PatternMaker.learn(examples, type_, limit)
            )
        elif kind in NAME_KINDS:
            maker = NameMaker.learn(examples, kind, others if len(examples) else {})
        elif kind == "text":
            maker = TextMaker.learn(examples)
        else:
            maker = FakerMaker(kind, 2 * sum("\n" in text for text in examples) < len(examples))
        is_distinct = len(values) == (codes >= 0).sum()
        return cls(maker, describe_open_dtype(column.dtype), type_, is_key, is_distinct)

    @property
    def sources(self) -> list[str]:
        """The columns that its values are built from."""
        return [name for name, _ in getattr(self.maker, "sources", [])]

    def make(self, draw: Draw) -> Values:
        """The values as objects."""
        is_code = isinstance(self.maker, SerialMaker)  # A pattern that ran out would lose its form.
        values = self.maker.make(
            replace(draw, unique=self.is_key or (is_code and self.is_distinct))
        )
        if self.is_distinct and getattr(self.maker, "is_email", False):
            # As at a real provider, the second Ann Lee gets a number.
            again = pd.Index(values).duplicated()
            values[again] = numbered(values[again], replace(draw, serials=draw.serials[again]), "")
        if self.type:
            values = np.fromiter(map(_TYPES[self.type], values), dtype=object)
        if self.type == "int" and max(values, default=0) > _limit(build_dtype(self.dtype), "int"):
            raise ValueError(f"its {self.dtype} has no room for more ids. Give it a wider dtype")
        return values


def _type_of(values: Values) -> str | None:
    stored_as = pd.api.types.infer_dtype(values)
    if stored_as == "integer" or (
        stored_as in ("floating", "mixed-integer-float") and not (values % 1).any()
    ):
        return "int"
    if len(values) and all(isinstance(value, uuid.UUID) for value in values):
        return "uuid"
    return "bytes" if stored_as == "bytes" else None


def _limit(dtype: object, type_: str | None) -> float:
    plain: Any = np.dtype(
        getattr(dtype, "numpy_dtype", dtype if isinstance(dtype, np.dtype) else object)
    )
    if type_ != "int" or plain.kind not in "iuf":
        return np.inf
    return 2 ** (np.finfo(plain).nmant + 1) if plain.kind == "f" else np.iinfo(plain).max
