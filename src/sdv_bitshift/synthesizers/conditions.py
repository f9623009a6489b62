"""The values that a user asks for, and how sampled rows come to have exactly those."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sdv.sampling import Condition, DataFrameCondition

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.sampling.ranges import Ranges
from sdv_bitshift.synthesizers.ranges import is_range
from sdv_bitshift.table.codes import join, join_all
from sdv_bitshift.table.formats.dtypes import with_levels
from sdv_bitshift.table.formats.reading import naming_column
from sdv_bitshift.table.layout import Layout

FILLER_ROWS = 200
"""Sampled rows that complete conditions for a black box. Enough for any column to vary."""
_MATCHED_BITS = 20
"""Of a float's 53: a transform and its reverse leave noise in the last ones."""
_NEARLY_EQUAL = 0.01
"""How near, relatively, a drawn float must be to stand in for a wanted one, as in SDV."""


@dataclass(frozen=True)
class Conditions:
    known: pd.DataFrame
    """A row for each wanted row."""
    within: dict[str, Any] = field(default_factory=dict)
    """The ranges that all the rows must lie in, as the user gave them."""
    given: dict[int, Floats] = field(default_factory=dict)
    """What the model is told, by field."""
    direct: list[str] = field(default_factory=list)
    """The known columns that the model is told as they are."""
    indirect: list[str] = field(default_factory=list)
    """The known columns that a constraint or transformer hides from it, wholly or in part."""
    ranges: Ranges = field(default_factory=dict)
    """Those of ``within`` that the model is told, by field."""

    def __len__(self) -> int:
        return len(self.known)

    def take(self, rows: Ints) -> Self:
        given = {field: cells[rows] for field, cells in self.given.items()}
        return replace(self, known=self.known.take(rows).reset_index(drop=True), given=given)

    def align(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Number rows that are in any order, each as a condition with its values if any is left."""
        rows, n_wanted = rows[: len(self)], len(self)
        codes = [_joint_codes(column, rows[name]) for name, column in self.known.items()]
        values = pd.Series(join_all([np.zeros(n_wanted + len(rows), dtype=np.int64), *codes]))
        turns = values.groupby([values, values.index < n_wanted]).cumcount()
        wanted, made = np.split(join(values.to_numpy(), turns.to_numpy()), [n_wanted])
        index = pd.Index(wanted).get_indexer(made)
        index[index < 0] = np.setdiff1d(np.arange(n_wanted), index)[: (index < 0).sum()]
        return rows.set_axis(index)

    def impose(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Give the rows exactly the known values, and drop those that were made for others."""
        if self.known.columns.empty:
            return rows
        known = self.known.loc[rows.index]
        matches = np.ones(len(rows), dtype=bool)
        for name in self.indirect:
            matches &= _is_near(rows[name], known[name])
        rows = rows.copy()
        for name, column in known.items():
            # Text from the model is already exact, and spelled as in the table.
            if name not in self.direct or column.dtype != object:
                rows[name] = column
            elif (is_withheld := rows[name].isna() & column.notna()).any():
                rows[name] = rows[name].mask(is_withheld, column)
        return rows[matches]


def group_conditions(conditions: list[Any], layout: Layout | None) -> list[Conditions]:
    """One for each set of known columns and of ranges. SDV's one per condition would be slow."""
    formats = {column.name: column.format for column in layout.columns} if layout else {}
    parts: dict[tuple[tuple[str, ...], str], list[Any]] = defaultdict(list)
    ranges_by_text: dict[str, dict[str, Any]] = {"{}": {}}
    for condition in conditions:
        if isinstance(condition, Condition):
            values = {str(name): value for name, value in condition.get_column_values().items()}
            ranged = [name for name in values if is_range(values[name], formats.get(name))]
            ranges = {name: values.pop(name) for name in ranged}
            ranges_by_text[text := repr(ranges)] = ranges
            parts[tuple(values), text] += [tuple(values.values())] * condition.get_num_rows()
        elif isinstance(condition, DataFrameCondition):
            frame = condition.get_dataframe()
            parts[tuple(map(str, frame)), "{}"] += frame.itertuples(index=False, name=None)
        else:
            raise ValueError("'conditions' must be a list of Condition or DataFrameCondition.")
    return [
        Conditions(pd.DataFrame(rows, range(len(rows)), list(names), object), ranges_by_text[text])
        for (names, text), rows in parts.items()
    ]


def determined_columns(
    process: Callable[[pd.DataFrame], pd.DataFrame], known: pd.DataFrame, fillers: pd.DataFrame
) -> pd.DataFrame:
    """The processed columns that come out the same whatever rows complete the known ones."""
    places = np.arange(max(len(known), len(fillers)))
    repeated = known.take(places % len(known)).reset_index(drop=True)
    try:
        with np.errstate(all="ignore"):
            first, *others = (
                process(
                    fillers.take(own[places % len(own)]).reset_index(drop=True).assign(**repeated)
                )
                for own in np.array_split(np.arange(len(fillers)), 3)
            )
    except Exception:  # It may refuse rows that break it. They are then drawn until they match.
        return known[[]]
    same = [name for name in first if all(first[name].equals(other[name]) for other in others)]
    # Where the rows come back in another order, a column may still be seen to pass unchanged.
    unchanged = [n for n in known if n in first and _have_same_values(first[n], repeated[n])]
    determined = first[same][: len(known)] if len(first) == len(places) else known[[]]
    return determined.assign(**known[unchanged])


def _have_same_values(first: pd.Series, second: pd.Series) -> bool:
    own, other = np.split(_joint_codes(first, second), [len(first)])
    return np.array_equal(np.sort(own), np.sort(other))


def cast_known(known: pd.DataFrame, dtypes: Mapping[str, Any]) -> pd.DataFrame:
    """The known values in the table's dtypes. Raises where that would change one."""
    cast = pd.DataFrame(index=known.index)
    for name, column in known.items():
        with naming_column(name):
            # Any kind of missing value becomes the one that every dtype accepts.
            column = column.mask(column.isna(), None) if column.dtype == object else column
            dtype = dtypes[name]
            if isinstance(dtype, pd.CategoricalDtype):  # It lacks the levels that were withheld.
                dtype = with_levels(dtype, column.dropna().unique())
            cast[name] = typed = column.astype(dtype)
            changed = (typed.isna() != column.isna()).to_numpy(copy=True)
            if typed.dtype.kind in "iub":
                present = (typed.notna() & column.notna()).to_numpy()
                changed[present] = typed[present].to_numpy(object) != column[present].to_numpy(
                    object
                )
            if changed.any():
                raise ValueError(
                    f"{column[changed].tolist()[0]!r} is no value of its {typed.dtype}"
                )
    return cast


def _is_near(sampled: pd.Series, known: pd.Series) -> Flags:
    if known.dtype.kind == "f":
        got, wanted = (column.to_numpy(float, na_value=np.nan) for column in (sampled, known))
        return np.isclose(got, wanted, rtol=_NEARLY_EQUAL, atol=0, equal_nan=True)
    if known.dtype.kind == sampled.dtype.kind == "M":  # SDV's transformers hold them as floats.
        sampled, known = (c.astype(known.dtype).dt.round("ms") for c in (sampled, known))
    both = _joint_codes(sampled, known)
    return both[: len(known)] == both[len(known) :]


def _joint_codes(first: pd.Series, second: pd.Series) -> Ints:
    """One numbering of both columns' values, 0 where missing."""
    if first.dtype.kind == second.dtype.kind == "f":
        parts = [column.to_numpy(float, na_value=np.nan) for column in (first, second)]
        fractions, exponents = np.frexp(np.concatenate(parts))
        return pd.factorize(np.ldexp((fractions * 2**_MATCHED_BITS).round(), exponents))[0] + 1
    return (
        pd.factorize(np.concatenate([c.astype(object).to_numpy() for c in (first, second)]))[0] + 1
    )
