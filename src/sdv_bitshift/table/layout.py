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
from sdv_bitshift.table.withholding import Withheld

Kind = TypeVar("Kind")

_MAY_BE_WITHHELD = (
    ", or too few identities hold them. If they are no secret, fit with it in 'public_columns'"
)


@dataclass(eq=False)
class Layout(Saved, kind="layout"):
    """Rows are *cells*, ``(n_fields, n_rows)``. The columns are the first fields, in order."""

    fields: list[Field]
    rules: list[Rule]
    """What is checked in each sampled row."""
    implied: list[Determines]
    """What the combinations keep without a check."""
    n_rows: int
    withheld: list[Withheld]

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
        """Whether the training rows broke these rules about as often."""
        return self._is_as_rare(broken, sum(rule.exceptions for rule in rules))

    def read(self, table: pd.DataFrame) -> dict[int, Floats]:
        """The cells of any of the columns, by field.

        A value that the model lacks may be a withheld one, so some may come, about as often.
        """
        cells = {}
        for name, column in table.items():
            field = self.names.index(name)
            with naming_column(name):
                cells[field] = self.columns[field].format.read(column)
                unseen = (self.codecs[field].classes(cells[field]) < 0) | np.isinf(cells[field])
                n_withheld = sum(lost.n_rows for lost in self.withheld if lost.names == [name])
                if unseen.any() and not self._is_as_rare(unseen, n_withheld):
                    examples = column[unseen].drop_duplicates().head(5).tolist()
                    why = f"the training data has no such values as {examples}"
                    raise ValueError(why + _MAY_BE_WITHHELD * bool(n_withheld))
        return cells

    def write(self, cells: Floats) -> pd.DataFrame:
        pairs = zip(self.columns, cells, strict=False)
        return pd.DataFrame({column.name: column.format.write(row) for column, row in pairs})

    def count_categories(self) -> dict[str, int]:
        """For each column of categories, how many it has. A gap is none."""
        codecs = {name: self.categories.get(field) for field, name in enumerate(self.names)}
        return {name: int((~np.isnan(c.values)).sum()) for name, c in codecs.items() if c}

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

    def _is_as_rare(self, rows: Flags, n_real: int) -> bool:
        """A binomial test, with room for new rows being more unusual than the fitted ones."""
        share = min(1.5 * n_real / self.n_rows, 1)
        return bool(rows.mean() < 0.5 and bdtrc(rows.sum() - 1, len(rows), share) > 1e-3)


def _of_kind(items: Iterable[object], kind: type[Kind]) -> dict[int, Kind]:
    return {index: item for index, item in enumerate(items) if isinstance(item, kind)}
