"""Columns that are always given and never drawn, such as a row's parent or the row before it."""

from dataclasses import dataclass, field

import numpy as np

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.table.fields.grids import finest_step, round_units
from sdv_bitshift.table.formats.format import Format
from sdv_bitshift.table.formulas.code_length import lengths, smooth_lengths
from sdv_bitshift.table.formulas.relations import Relation
from sdv_bitshift.table.formulas.search import FEW_VALUES
from sdv_bitshift.table.rules.evidence import Evidence
from sdv_bitshift.table.rules.formula import Formula
from sdv_bitshift.table.rules.order import Order
from sdv_bitshift.table.rules.terms import Term

_LEAST_TIES = 0.03
"""Of the rows, beyond chance. Fewer are not worth a field."""
_LEAST_GAIN = 0.3
"""Nats a row. Less than for other formulas: only a difference keeps a history's typical steps."""
_COARSE_STEP = 0.02
"""Of a column's spread. Under a finer step, one spike would outweigh all other values."""
_SPIKE_SHARE = 0.1
"""Of the rows. A value this common, such as 40 hours a week, would be lost among the changes."""
_LEAST_CHANGES = 20
"""Chance puts so many changes all in one direction once in half a million columns."""


@dataclass(frozen=True)
class Context:
    columns: list[int] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)
    """Those that formulas and rules may name. The others only inform the network."""
    earlier: list[tuple[int, int]] = field(default_factory=list)
    """Pairs of a context column and a drawn one, of which it holds an earlier value."""
    memories: dict[int, int] = field(default_factory=dict)
    """For each context column that sums up earlier rows, the drawn column that it is about."""
    leading: list[int] = field(default_factory=list)
    """Drawn columns that no formula may give, since their own distribution must be exact."""

    def foreign_to(self, column: int) -> set[int]:
        """Other columns' memories. A near formula in them drifts away from the row's own bounds."""
        return {memory for memory, about in self.memories.items() if about != column}


def find_trends(evidence: Evidence, context: Context) -> list[Order]:
    """The numbers that never fall, or never rise. Each change is fresh evidence of that."""
    orders = []
    for before, column in context.earlier:
        changes = np.diff(evidence.cells([before, column]), axis=0)
        rises, falls = int((changes > 0).sum()), int((changes < 0).sum())
        tolerated = min(evidence.handful, max(rises, falls) // 100)
        is_one_way = min(rises, falls) <= tolerated and max(rises, falls) >= _LEAST_CHANGES
        if column in evidence.quantities and is_one_way:
            orders.append(Order([before, column][:: 1 if rises > falls else -1], 0))
    return orders


def find_persistence(
    evidence: Evidence, formats: list[Format], context: Context, columns: set[int]
) -> list[Relation]:
    """Which of the ``columns`` often keep an earlier value, and which stay near it.

    The search for formulas skips categories, and cannot trust a table of few identities.
    """
    relations, tied = [], dict[int, Flags]()
    for before, column in (pair for pair in context.earlier if pair[1] in columns):
        old, new = evidence.cells([before, column])
        is_number, values = column in evidence.quantities, evidence.tallies[column].values
        rows = ~np.isnan(old + new) & ~tied.get(column, np.False_)
        if len(values) <= FEW_VALUES or rows.sum() < _LEAST_CHANGES:
            continue
        values = values[~np.isnan(values)]
        step = finest_step(values, round_units(formats[column].measure)) if is_number else 1.0
        step = min(step, 1.0) or 1e-6 * float(values.std())
        terms = Term([column]), [Term([before])]
        formula = Formula.of(*terms, np.ones(1), 0)
        formula.tolerance = step / 2
        if is_number and _gain(old[rows], new[rows], step) > _LEAST_GAIN:
            restart = _restart(old[rows], new[rows], step)
            relations.append(Relation(formula, False, _LEAST_GAIN, restart=restart))
        elif _ties(old[rows], new[rows]) > _LEAST_TIES:
            relations.append(Relation(formula, True, _LEAST_TIES))
            tied[column] = tied.get(column, np.False_) | (old == new)
    return relations


def find_walks(evidence: Evidence, formats: list[Format], context: Context) -> dict[int, int]:
    """The numbers that stay near their earlier value, each with the sign of its restarts."""
    relations = find_persistence(evidence, formats, context, set(evidence.quantities))
    return {own.formula.columns[-1]: own.restart for own in relations if not own.is_tie}


def _gain(old: Floats, new: Floats, step: float) -> float:
    """Many values that repeat a little can hide how narrow the changes are."""
    gain = float((lengths(new, step) - lengths((new - old).round(9), step)).mean())
    has_spike = np.unique(new, return_counts=True)[1].max() > _SPIKE_SHARE * len(new)
    return gain if has_spike else max(gain, _smooth_gain(old, new, step))


def _smooth_gain(old: Floats, new: Floats, step: float) -> float:
    step = max(step, _COARSE_STEP * float(new.std()))
    return float((smooth_lengths(new, step) - smooth_lengths(new - old, step)).mean())


def _restart(old: Floats, new: Floats, step: float) -> int:
    """The sign of the changes after which a number begins anew, as years in a job do, or 0."""
    for sign in (-1, 1):
        rows = (new - old) * sign > 0
        is_rarer = _LEAST_CHANGES <= rows.sum() < len(rows) / 2
        if is_rarer and _smooth_gain(old[rows], new[rows], step) < -_LEAST_GAIN:
            return sign
    return 0


def _ties(old: Floats, new: Floats) -> float:
    """The share of the rows that keep their value, less what thrice the chance of it explains."""
    chance = (old == np.roll(new, 1)).mean()
    return float((old == new).mean() - min(3 * chance, (1 + chance) / 2))
