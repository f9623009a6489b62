"""Everything that is known of a table but for how its columns depend on each other."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.fields.category_codec import CategoryCodec
from sdv_bitshift.table.fields.codec import Codec
from sdv_bitshift.table.fields.field import Column, Combination, Derived, Field
from sdv_bitshift.table.fields.number_codec import NumberCodec
from sdv_bitshift.table.formats.reading import naming_column
from sdv_bitshift.table.rules.links import Determines, Link
from sdv_bitshift.table.rules.rule import Rule

Kind = TypeVar("Kind")


@dataclass(eq=False)
class Layout(Saved, kind="layout"):
    """Rows are *cells*, ``(n_fields, n_rows)``. The columns are the first fields, in order."""

    fields: list[Field]
    rules: list[Rule]
    """What is checked in each sampled row."""
    implied: list[Determines]
    """What the combinations keep without a check."""
    n_rows: int

    @cached_property
    def columns(self) -> list[Column]:
        return list(_of_kind(self.fields, Column).values())

    @cached_property
    def derived(self) -> dict[int, Derived]:
        return _of_kind(self.fields, Derived)

    @cached_property
    def combinations(self) -> dict[int, Combination]:
        return _of_kind(self.fields, Combination)

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def codecs(self) -> list[Codec]:
        return [field.codec for field in self.fields]

    @cached_property
    def numbers(self) -> dict[int, NumberCodec]:
        """The fields in which values between the real ones make sense."""
        return _of_kind(self.codecs, NumberCodec)

    @cached_property
    def categories(self) -> dict[int, CategoryCodec]:
        """All other fields."""
        return _of_kind(self.codecs, CategoryCodec)

    @cached_property
    def all_rules(self) -> list[Rule]:
        """The links that are drawn as combinations, and all that is checked."""
        return [*(field.link for field in self.combinations.values()), *self.rules]

    @cached_property
    def links(self) -> list[Link]:
        """Those that are drawn, and those that are only checked."""
        return list(_of_kind(self.all_rules, Link).values())

    @cached_property
    def equations(self) -> list[Rule]:
        """What solves for its last unknown field. Each total comes after those among its terms."""
        exact = [rule for rule in self.rules if rule.is_equation]
        return exact + [field.equation for field in self.derived.values()]

    def round(self, field: int, cells: Floats) -> Floats:
        return self.fields[field].round(cells)

    def repair(self, rule: Rule, field: int, cells: Floats) -> Floats:
        """The field's nearest cells that the rule allows. ``cells`` are the rule's own."""
        index = rule.columns.index(field)
        return self.round(field, cells[index].clip(*rule.allowed(cells, index)))

    def could_be_real(self, rules: list[Rule], broken: Flags) -> bool:
        """Whether the training rows broke these rules about as often, by a binomial test."""
        share = min(1.5 * sum(rule.exceptions for rule in rules) / self.n_rows, 1)
        return bool(broken.mean() < 0.5 and bdtrc(broken.sum() - 1, len(broken), share) > 1e-3)

    def read(self, table: pd.DataFrame) -> dict[int, Floats]:
        """The cells of any of the columns, by field."""
        cells = {}
        for name, column in table.items():
            field = self.names.index(name)
            with naming_column(name):
                cells[field] = self.columns[field].format.read(column)
                unseen = (self.codecs[field].classes(cells[field]) < 0) | np.isinf(cells[field])
                if unseen.any():
                    examples = column[unseen].drop_duplicates().head(5).tolist()
                    raise ValueError(f"the training data has no such values as {examples}")
        return cells

    def write(self, cells: Floats) -> pd.DataFrame:
        pairs = zip(self.columns, cells, strict=False)
        return pd.DataFrame({column.name: column.format.write(row) for column, row in pairs})

    def list_rules(self) -> list[tuple[str, str, tuple[str, ...], int]]:
        """Each link and rule: in words, its type, its columns and its exceptions."""
        drawn = self.all_rules[: len(self.combinations)]
        return [
            (
                rule.name(self.names),
                rule.title,
                tuple(self.names[c] for c in rule.columns),
                rule.exceptions,
            )
            for rule in [*drawn, *self.implied, *self.rules]
        ]


def _of_kind(items: Iterable[object], kind: type[Kind]) -> dict[int, Kind]:
    return {index: item for index, item in enumerate(items) if isinstance(item, kind)}
