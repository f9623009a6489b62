"""Made-up values stand in for ids, names and text. A model sees only where one is needed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.counts import may_store
from sdv_bitshift.table.formats.dtypes import build_dtype
from sdv_bitshift.table.formats.format import LabelFormat
from sdv_bitshift.table.formats.made_up.column import NAME_KINDS, MadeUpColumn
from sdv_bitshift.table.formats.made_up.kinds import find_kind
from sdv_bitshift.table.formats.made_up.maker import DEFAULT_LOCALE, Draw
from sdv_bitshift.table.formats.reading import naming_column
from sdv_bitshift.table.formats.texts import distinct
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.people import People
from sdv_bitshift.table.withholding import Withheld

MARK = "<made up>"
"""The category that a model has for all the values that are made up."""
_EXTRA_HOLDERS = 3
"""A value stays if it has this many holders to spare, so that it passes the model's threshold."""
_MAX_SOURCES = 20
"""Columns that an address or a full name is compared with. Bounds the work on wide tables."""

Locales = Sequence[str] | None


@dataclass(eq=False)
class StandIns(Saved, kind="stand-ins"):
    names: list[str]
    """In the order of making: a column comes after those that it is built from."""
    columns: list[MadeUpColumn]
    naming: list[str]
    """The columns that say whose each row is."""

    @classmethod
    def learn(
        cls,
        table: pd.DataFrame,
        kinds: Mapping[str, str],
        keys: Collection[str],
        people: People,
        rng: np.random.Generator,
    ) -> tuple[Self, pd.DataFrame, list[Withheld]]:
        """Also gives the table with marks in these columns, and what the categories lost."""
        names = sorted(kinds, key=lambda name: _rank(kinds[name]))
        columns, marked, withheld = [], {}, []
        sources = _name_like(table, kinds) if max(map(_rank, kinds.values()), default=0) > 1 else []
        for name in names:
            codes, values = distinct(table[name])
            is_kept = np.zeros(len(values), dtype=bool)
            if name in people.made_up and name not in people.personal:
                is_kept = may_store(people.holders(codes + 1)[1:] - _EXTRA_HOLDERS, rng)
            is_lost = np.append(~is_kept, False)[codes]
            if name in people.made_up and is_lost.any():
                counts = (~is_kept).sum(), is_kept.sum(), is_lost.sum()
                withheld.append(Withheld([name], *map(int, counts)))
            earlier = [
                n for n in sources if _rank(kinds.get(n, "")) < _rank(kinds[name]) or n not in kinds
            ]
            with naming_column(name):
                columns.append(
                    MadeUpColumn.learn(
                        table[name].where(is_lost) if is_kept.any() else table[name],
                        kinds[name],
                        list(people.owners.values()),
                        table[earlier if _rank(kinds[name]) > 1 else []],
                        is_key=name in keys,
                    )
                )
            marked[name] = _marked(table[name], is_lost)
        return cls(names, columns, [*people.naming]), table.assign(**marked), withheld

    def mark(self, table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
        """As the model knows these rows. It lacks the columns that have nothing but marks."""
        table = table.drop(columns=[n for n in self.names if n in table and n not in layout.names])
        for column in layout.columns:
            if column.name in table and column.name in self.names:
                assert isinstance(column.format, LabelFormat)
                own = table[column.name]
                is_kept = own.isna() | own.astype(object).isin(column.format.categories.values)
                table[column.name] = _marked(own, ~is_kept.to_numpy())
        return table

    def try_out(self, marked: pd.DataFrame, locales: Locales) -> None:
        """Raise now, and not after training, if a column cannot hold the values made for it."""
        rows = marked[:1].assign(**dict.fromkeys(self.names, MARK))
        self.fill(rows, rows[[]], range(1), 0, np.random.default_rng(0), locales)

    def fill(
        self,
        rows: pd.DataFrame,
        known: pd.DataFrame,
        serials: range,
        seed: int,
        rng: np.random.Generator,
        locales: Locales,
    ) -> pd.DataFrame:
        """With a new value for each mark, but for the columns that are ``known``."""
        if not self.names:
            return rows
        filled, numbers = dict(rows.items()), np.arange(serials.start, serials.stop, serials.step)
        locales = [locales] if isinstance(locales, str) else locales or [DEFAULT_LOCALE]
        for index, (name, column) in enumerate(zip(self.names, self.columns, strict=True)):
            if name in known:
                filled[name] = known[name]
                continue
            values = filled[name].to_numpy(object, copy=True) if name in filled else None
            values = np.full(len(rows), MARK, dtype=object) if values is None else values
            is_marked = pd.Series(values).eq(MARK).to_numpy()
            others = {source: filled[source][is_marked] for source in column.sources}
            with naming_column(name):
                draw = Draw(numbers[is_marked], seed + index, rng, locales, others)
                values[is_marked] = column.make(draw)
                filled[name] = pd.Series(values, rows.index, object).astype(
                    build_dtype(column.dtype)
                )
        return pd.DataFrame(filled, index=rows.index, copy=False)


def _marked(column: pd.Series, is_marked: Flags) -> pd.Series:
    values = np.where(is_marked, MARK, column.astype(object).where(column.notna(), np.nan))
    return pd.Series(values, column.index, dtype=object)


def _rank(kind: str) -> int:
    """First and last names are 1, and anything else may be built from those of a lower rank."""
    return {"first_name": 1, "last_name": 1, "name": 2, "email": 3, "code": 3}.get(kind, 0)


def _name_like(table: pd.DataFrame, kinds: Mapping[str, str]) -> list[str]:
    """The columns whose words an address may hold. Common names may be mere categories."""
    made_up = [name for name, kind in kinds.items() if kind in NAME_KINDS]
    texts = [name for name in table if name not in kinds and table[name].dtype.kind in "OU"]
    common = (
        n for n in texts[:_MAX_SOURCES] if find_kind(distinct(table[n][:1_000])[1]) in NAME_KINDS
    )
    return [*made_up, *common][:_MAX_SOURCES]
