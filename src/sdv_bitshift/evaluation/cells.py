"""Real and synthetic tables on one footing: floats, with one numbering of the categories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.table.codes import join_all
from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.formats.categories import Categories
from sdv_bitshift.table.formats.format import Format
from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES, naming_column, read_quantities
from sdv_bitshift.table.people import People


@dataclass(frozen=True)
class Cells:
    """Tables without keys and PII. Rows are in an order that their values alone decide."""

    real: pd.DataFrame
    holdout: pd.DataFrame
    synthetic: list[pd.DataFrame]
    categories: dict[str, Categories]
    """For each column of categories, what its numbers mean. Missing has a number too."""
    formats: dict[str, Format]
    """For each column of dates, times or numbers in text, how its cells are spelled."""
    people: People
    """Of the real rows, in the order that they were given in."""
    given: pd.DataFrame
    """The real rows' cells in that order."""
    positions: list[Ints]
    """For the real, the held-out and each synthetic table, where its rows stood when given."""

    @classmethod
    def read(
        cls,
        real: pd.DataFrame,
        holdout: pd.DataFrame,
        synthetic: Sequence[pd.DataFrame],
        columns: Mapping[str, dict[str, Any]],
    ) -> Cells:
        people = People(real.reset_index(drop=True), columns)
        # Names and text are made up, whatever the metadata calls them. Codes may be public.
        worded = {name for name, kind in people.made_up.items() if kind != "code"}
        judged = {
            n: c for n, c in columns.items() if c["sdtype"] in MODELLED_SDTYPES and n not in worded
        }
        if not judged:
            raise ValueError("There is nothing to judge: every column is a key or PII.")
        tables = [real, holdout, *synthetic]
        for role, table in zip(
            ["real", "held-out"] + ["synthetic"] * len(synthetic), tables, strict=True
        ):
            if absent := [name for name in judged if name not in table]:
                raise ValueError(f"The {role} data lacks the columns {absent}.")
            if table.empty:
                raise ValueError(f"The {role} data has no rows.")
        cells, categories, formats = {}, {}, {}
        for name, described in judged.items():
            with naming_column(name):
                cells[name], spelling = _read([table[name] for table in tables], described)
            if isinstance(spelling, Categories):
                categories[name] = spelling
            elif spelling is not None:
                formats[name] = spelling
        given = [pd.DataFrame({n: cells[n][i] for n in cells}) for i in range(len(tables))]
        positions = list(map(_order_by_value, given))
        frames = [t.take(p).reset_index(drop=True) for t, p in zip(given, positions, strict=True)]
        real, holdout, *made = frames
        return cls(real, holdout, made, categories, formats, people, given[0], positions)

    def label(self, column: str, number: float) -> Any:
        """A category's value, or a stand-in if too few identities hold it."""
        if number not in self.common(column):
            return f"(rare class {int(number)})"
        return self.categories[column].take(np.array([int(number)])).tolist()[0]

    def common(self, column: str) -> Ints:
        """The numbers of the categories that may be shown, the commonest first."""
        codes = self.given[column].to_numpy(np.int64)
        order = np.argsort(-np.bincount(codes), kind="stable")
        return order[self.people.holders(codes)[order] >= MIN_IDENTITIES]

    def inner_range(self, column: str) -> tuple[float, float]:
        """A range that may be shown: enough identities lie beyond each end, which is nobody's."""
        cells = self.given[column].dropna()
        ends = []
        for ascending in (True, False):
            tail = cells.sort_values(ascending=ascending)
            for owner in self.people.owners.values():
                tail = tail[~pd.Index(owner[tail.index]).duplicated()]
            ends.append(tail.iloc[MIN_IDENTITIES - 1 : 2 * MIN_IDENTITIES - 1].mean())
        low, high = np.sort(np.nan_to_num(ends))
        return low, high


def row_numbers(*tables: pd.DataFrame) -> list[Ints]:
    """Number the distinct rows of these tables together."""
    both = pd.concat(tables)
    numbers = join_all([pd.factorize(both[name])[0] + 1 for name in both])
    return np.split(numbers, np.cumsum([len(table) for table in tables[:-1]]))


def are_found(rows: pd.DataFrame, known: pd.DataFrame) -> Flags:
    asked, present = row_numbers(rows, known)
    return np.isin(asked, present)


def _read(
    columns: list[pd.Series], described: dict[str, Any]
) -> tuple[list[Floats], Categories | Format | None]:
    sdtype = described["sdtype"]
    real = pd.concat([c for c in columns[:2] if c.notna().any()] or columns[:1], ignore_index=True)
    if quantities := read_quantities(real, sdtype, described.get("datetime_format")):
        placeholders = quantities.values[quantities.misfits]
        masked = (
            c.astype(object).mask(c.isin(placeholders)) if len(placeholders) else c for c in columns
        )
        return [quantities.format.read(column) for column in masked], quantities.format
    if sdtype == "numerical":
        numbers = [pd.to_numeric(column).to_numpy(float, na_value=np.nan) for column in columns]
        if any(np.isinf(part).any() for part in numbers):
            raise ValueError("it holds infinite values")
        return numbers, None
    categories = Categories.learn(pd.concat([c.drop_duplicates().astype(object) for c in columns]))
    return [categories.number(column).astype(np.float64) for column in columns], categories


def _order_by_value(table: pd.DataFrame) -> Ints:
    """A random order that does not depend on the given one."""
    return np.random.default_rng(0).permutation(np.lexsort(table.to_numpy().T))
