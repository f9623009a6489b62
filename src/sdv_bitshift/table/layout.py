"""Everything that is known of a table but for how its columns depend on each other."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from dataclasses import field as attribute
from functools import cached_property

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
    context: list[int] = attribute(default_factory=list)
    """The columns that every row is given. They are never drawn."""

    @cached_property
    def columns(self) -> list[Column]:
        return list(_of_kind(self.fields, Column).values())

    @cached_property
    def derived(self) -> dict[int, Derived]:
        return {n: field for n, field in enumerate(self.fields) if isinstance(field, Derived)}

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
        """What gives a column from other fields. The first that applies to a row counts."""
        derived = dict.fromkeys(field.equation for field in self.derived.values())
        return [*derived, *(rule for rule in self.rules if rule.is_equation)]

    @cached_property
    def rules_of(self) -> list[list[Rule]]:
        """For each field, the checked rules that name it."""
        return self._by_field(self.rules)

    @cached_property
    def equations_of(self) -> list[list[Rule]]:
        return self._by_field(self.equations)

    @cached_property
    def derived_from(self) -> dict[int, list[int]]:
        """For each column, the derived fields whose equations name it."""
        found: dict[int, list[int]] = {}
        for number, field in self.derived.items():
            for column in field.inputs():
                found.setdefault(column, []).append(number)
        return found

    @cached_property
    def unlinked(self) -> set[int]:
        """The columns that are drawn, or solved, on their own."""
        linked = (field.link.columns for field in self.combinations.values())
        return set(range(len(self.columns))).difference(self.context, *linked)

    def leading_to(self, column: int) -> list[int]:
        """The derived fields that are drawn just before the column."""
        return [
            field
            for field in self.derived_from.get(column, ())
            if self.derived[field].column == column
        ]

    def round(self, field: int, cells: Floats) -> Floats:
        return self.fields[field].round(cells)

    def repair(self, rule: Rule, field: int, cells: Floats) -> Floats:
        """The field's nearest cells that the rule allows. ``cells`` are the rule's own."""
        index = rule.columns.index(field)
        low, high = rule.allowed(cells, index)
        return self.round(field, np.where(low == high, low, cells[index].clip(low, high)))

    def solves(self, equation: Rule, column: int) -> bool:
        """Whether the equation can stand in for a draw of this column.

        A rule cannot where the column has gaps, or where a residual says more than it does.
        """
        if equation.columns[0] in self.derived:
            return not equation.moves
        has_gaps = self.codecs[column].classes(np.array([np.nan]))[0] >= 0
        return not has_gaps and all(f.column != equation.columns[-1] for f in self.derived.values())

    def pins_down(self, residual: int, source: int) -> bool:
        """Whether the formula's other columns say more of this source than its own spread does."""
        equation, own = self.derived[residual].equation, self.numbers.get(source)
        if not own or source == equation.columns[-1] or not equation.can_solve(source):
            return False
        if residual not in self.numbers:  # A tie leaves no doubt.
            return True
        quartiles = np.array([0.25, 0.75])
        cells = np.array([np.full(2, self._middle(field)) for field in equation.columns])
        cells[-1] = equation.solve(cells, len(cells) - 1)
        cells[0] = self.numbers[residual].quantiles(quartiles)
        solved = equation.solve(cells, equation.columns.index(source))
        return bool(2 * np.ptp(solved) <= np.ptp(own.quantiles(quartiles)))

    def derive(self, field: int, cells: Floats) -> Floats:
        """A derived field, from the cells of all fields. Those before it must be there too."""
        derived = self.derived[field]
        own = derived.derive(cells[derived.equation.columns], field)
        for other, earlier in self.derived.items():
            if other < field and derived.yields_to(earlier):
                own = np.where(np.isnan(cells[other]), own, np.nan)
        return own

    def solved_rows(self, cells_of: Callable[[list[int]], Floats]) -> dict[int, Flags]:
        """The rows that need no draw: where an equation gives a column, or has no residual."""
        solved = {f: d.is_undefined(cells_of(d.equation.columns)) for f, d in self.derived.items()}
        for equation in self.equations:
            if self.solves(equation, column := equation.columns[-1]):
                cells = equation.solve(cells_of(equation.columns), len(equation.columns) - 1)
                solved[column] = solved.get(column, False) | ~np.isnan(cells)
        return solved

    def could_be_real(self, rules: list[Rule], broken: Flags) -> bool:
        """Whether the training rows broke these rules about as often."""
        return self.is_as_rare(broken, sum(rule.exceptions for rule in rules))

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
                if unseen.any() and not self.is_as_rare(unseen, n_withheld):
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

    def _middle(self, field: int) -> float:
        if field in self.numbers:
            return self.numbers[field].quantiles(np.array([0.5]))[0]
        return float(np.nanmedian(self.categories[field].values))

    def _by_field(self, rules: list[Rule]) -> list[list[Rule]]:
        found: list[list[Rule]] = [[] for _ in self.fields]
        for rule in rules:
            for field in rule.columns:
                found[field].append(rule)
        return found

    def is_as_rare(self, rows: Flags, n_real: int) -> bool:
        """A binomial test, with room for new rows being more unusual than the fitted ones."""
        share = min(1.5 * n_real / self.n_rows, 1)
        return bool(rows.mean() < 0.5 and bdtrc(rows.sum() - 1, len(rows), share) > 1e-3)


def _of_kind[Kind](items: Iterable[object], kind: type[Kind]) -> dict[int, Kind]:
    return {index: item for index, item in enumerate(items) if isinstance(item, kind)}
