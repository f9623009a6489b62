"""The terms in which source rows and representative rows are compared."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.table.codes import find_indices, sorted_codes
from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.fields.scales import Scale
from sdv_bitshift.table.formats.placeholders import FormatWithPlaceholders
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.rules.rule import Rule

_FEW_VALUES = 12
"""So few numbers, such as months or grades, shift in their shares and not in their size."""
_SPIKE_SHARE = 0.15
"""A value this common, such as zero, stays where it is when the others move."""
_MAX_PREDICTORS = 120
"""About as many as there are representative rows."""


class Space:
    """A *free* column holds numbers that can move and mix, and each has a *level*.

    All other cells are *states*, of which only the shares can change: categories, codes, the
    numbers of links and calendars, spikes such as zero, and missing values.
    All cells are ``(n_columns, n_rows)``, and all levels ``(n_rows, n_free)``.
    """

    def __init__(
        self,
        layout: Layout,
        label: int | None,
        pool: Floats,
        rows: Floats,
        loose: Collection[Rule] = (),
    ) -> None:
        """``pool`` are rows that the source model made, and ``rows`` the representative ones.

        The ``loose`` links tie nothing together here.
        """
        self.layout, self.label, self.pool = layout, label, pool
        self.rules = [rule for rule in layout.all_rules if rule not in loose]
        self.links = [link for link in layout.links if link not in loose]
        tied = {column for rule in self.rules if rule.makes_codes for column in rule.columns}
        both = np.hstack([pool, rows])
        self._scales: dict[int, Scale] = {}
        self._spikes: dict[int, Floats] = {}
        for column in range(len(both)):
            if column in layout.numbers and column not in tied:
                spikes = _common(pool[column])
                if len(np.setdiff1d(_common(rows[column]), spikes)):  # A spike may have moved.
                    spikes = np.intersect1d(spikes, rows[column])
                if isinstance(format_ := layout.columns[column].format, FormatWithPlaceholders):
                    spikes = np.union1d(spikes, format_.placeholder_cells)
                values = both[column][~np.isin(both[column], spikes) & ~np.isnan(both[column])]
                if len(np.unique(values)) > _FEW_VALUES:
                    self._scales[column], self._spikes[column] = Scale.learn(values), spikes
        self.free = list(self._scales)
        self.has_classes = label is not None and label not in self.free
        self.class_column = label if self.has_classes else None
        self.classes = np.zeros(1) if self.class_column is None else np.unique(both[label])
        self._repeated = [_common(column, least=MIN_IDENTITIES) for column in rows]
        others = [c for c in range(len(pool)) if c != self.class_column]
        self.pool_states = {column: self.states(column, pool[column]) for column in others}
        self.bundles = connected_columns(self.links, len(both))
        """Columns that must come from one row, since links tie them together."""
        self._numbers = [p for p, column in enumerate(self.free) if column != label][
            :_MAX_PREDICTORS
        ]
        counted = [
            (count, column, state)
            for column in set(range(len(rows))) - {label}
            for state, count in enumerate(np.bincount(self.states(column, rows[column])))
            if 2 <= count <= rows.shape[1] - 2
        ]
        self._flags = [
            (c, state) for _, c, state in sorted(counted, reverse=True)[:_MAX_PREDICTORS]
        ]
        self.predictor_columns = [self.free[p] for p in self._numbers] + [c for c, _ in self._flags]
        own = self._raw_predictors(rows if rows.size else pool)
        self._centre, self._spread = own.mean(axis=0), own.std(axis=0) + 1e-9
        self._spread[len(self._numbers) :] = 1

    def labels(self, cells: Floats) -> Ints:
        """Each row's index among ``classes``. Without classes, all rows share one."""
        if not self.has_classes:
            return np.zeros(cells.shape[1], dtype=np.int64)
        return find_indices(self.classes, cells[self.label])

    def level(self, column: int, cells: Floats) -> Floats:
        """NaN where the cell is a state."""
        levels = self._scales[column].levels(cells)
        return np.where(np.isin(cells, self._spikes[column]), np.nan, levels)

    def levels(self, cells: Floats) -> Floats:
        levels = [self.level(column, cells[column]) for column in self.free]
        return np.array(levels).reshape(len(self.free), cells.shape[1]).T

    def value(self, column: int, levels: Floats) -> Floats:
        return self._scales[column].cells(levels)

    def shifted(self, cells: Floats, changes: Floats) -> Floats:
        """The cells, with ``changes`` added to their levels. States stay."""
        cells = cells.copy()
        for column, change in zip(self.free, changes.T, strict=True):
            if change.any():
                moved = self.value(column, self.level(column, cells[column]) + change)
                cells[column] = np.where(np.isnan(moved), cells[column], moved)
        return cells

    def states(self, column: int, cells: Floats) -> Ints:
        """A value that the representative rows repeat is a state, and others go by their class."""
        if column in self._scales:
            named, others = self._spikes[column], np.isnan(cells).astype(np.int64)
        else:
            named, others = self._repeated[column], self.layout.codecs[column].classes(cells) + 1
        indices = find_indices(np.append(named, np.inf), cells)
        return np.where(indices >= 0, indices, len(named) + others)

    def predictors(self, cells: Floats) -> Floats:
        """``(n_rows, n_predictors)`` for the label, standardised on the representative rows."""
        return ((self._raw_predictors(cells) - self._centre) / self._spread).clip(-6, 6)

    def _raw_predictors(self, cells: Floats) -> Floats:
        states = {column: self.states(column, cells[column]) for column in dict(self._flags)}
        flags = [states[column] == state for column, state in self._flags]
        return np.column_stack([np.nan_to_num(self.levels(cells)[:, self._numbers]), *flags])


def connected_columns(rules: Collection[Rule], n_columns: int) -> list[list[int]]:
    """All the columns, in the groups that the rules tie together."""
    pairs = [(rule.columns[0], column) for rule in rules for column in rule.columns]
    ends = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    graph = coo_array((np.ones(len(pairs)), tuple(ends)), shape=(n_columns, n_columns))
    n_groups, group_of = connected_components(graph, directed=False)
    return [np.flatnonzero(group_of == group).tolist() for group in range(n_groups)]


def label_means(levels: Floats, labels: Ints, n_labels: int) -> Floats:
    """``(n_labels, n_free)``. A label with no levels gets the mean of all."""
    table = pd.DataFrame(levels)
    means = table.groupby(labels).mean().reindex(range(n_labels))
    return means.fillna(table.mean()).fillna(0).to_numpy(np.float64)


def _common(cells: Floats, least: float | None = None) -> Floats:
    """The values that are held at least this often, or else by a spike's share of the rows."""
    codes, values = sorted_codes(cells)
    least = least or max(_SPIKE_SHARE * len(cells), MIN_IDENTITIES)
    return values[(np.bincount(codes, minlength=len(values)) >= least) & ~np.isnan(values)]
