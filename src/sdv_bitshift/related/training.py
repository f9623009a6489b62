"""Train the default model on some columns of a table, given others."""

import time
import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.masked.fitting import fit_model
from sdv_bitshift.masked.model import MaskedModel
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.training import Budget
from sdv_bitshift.related.histories import Histories
from sdv_bitshift.related.inputs import memory_name, most_telling, remembered
from sdv_bitshift.related.values import Columns, Values
from sdv_bitshift.related.walk import MEMORIES
from sdv_bitshift.table.codes import sorted_codes
from sdv_bitshift.table.context import Context
from sdv_bitshift.table.counts import MIN_IDENTITIES, Identities, RealRows, Tally
from sdv_bitshift.table.learning import lay_out

_MAX_ROWS, _MAX_CELLS = 300_000, 15_000_000
"""With its context, a row is so wide that training holds no more of them anyway."""


@dataclass(frozen=True)
class Trainer:
    """How one table is trained."""

    budget: Budget
    ignored_rules: Collection[str] | None
    hardware: Hardware
    rng: np.random.Generator
    verbose: bool

    def briefly(self) -> Trainer:
        """For the few columns that only arrange a table's rows."""
        deadline = (now := time.monotonic()) + (self.budget.deadline - now) / 4
        budget = replace(self.budget, effort=0.5, width=self.budget.width or 64, deadline=deadline)
        return replace(self, budget=budget)

    def fit(
        self,
        targets: Columns,
        inputs: Columns,
        inherited: Columns,
        histories: Histories,
        owners: list[Ints],
        rows: Ints | None = None,
    ) -> MaskedModel:
        """The targets are the model's first columns. It learns from ``rows``, or from all.

        Every one of ``inputs`` that varies is context, as are the most telling ``inherited`` ones
        and the memories of earlier rows.
        """
        rows = np.arange(len(histories)) if rows is None else rows
        inputs = inputs | most_telling(inherited, targets, rows)
        has_memory = histories.counts.max() > 1
        if inputs or has_memory:
            limit = min(_MAX_ROWS, _MAX_CELLS // (len(inputs) + 4 * len(targets)))
            rows = np.sort(self.rng.permutation(rows)[:limit])
        if has_memory:
            inputs = inputs | remembered(targets, inputs, histories, rows)
        owners = [pd.factorize(owner[rows])[0] for owner in owners]
        coded = {name: _coded(values, values.at(rows), owners) for name, values in targets.items()}
        for name, values in inputs.items():
            if len((own := _coded(values, values.shown(rows), owners))[1]) > 1:
                coded[name] = own
        names, columns = list(coded), [(inputs | targets)[name] for name in coded]
        is_number = [
            values.is_number and not np.isnan(coded[name][1][0])
            for name, values in zip(names, columns, strict=True)
        ]
        identities = Identities.find(list(coded.values()), is_number, owners, self.rng)
        tallies = [Tally.of(*own, identities, self.rng) for own in coded.values()]
        for index, (values, tally) in enumerate(zip(columns, tallies, strict=True)):
            if values.is_public or (values.is_vetted and index < len(targets)):
                tallies[index] = replace(tally, storable=~np.isin(tally.values, values.withheld))
        public = frozenset(index for index, values in enumerate(columns) if values.is_public)
        real = RealRows(tallies, identities, public, frozenset(np.flatnonzero(is_number).tolist()))
        context = _context(names, columns, len(targets))
        formats = [values.format for values in columns]
        with warnings.catch_warnings():
            # Each stage finds only some of a table's rules.
            warnings.filterwarnings("ignore", "'ignore_rules' names rules")
            layout, real = lay_out(names, formats, real, context, self.ignored_rules, self.rng)
        return fit_model(
            layout,
            real,
            self.budget,
            self.hardware,
            self.rng,
            verbose=self.verbose,
            leading=context.leading,
        )


def _coded(values: Values, cells: Floats, owners: list[Ints]) -> tuple[Ints, Floats]:
    """A number that only a few identities have at all is missing in all."""
    if values.is_number and not values.is_public:
        rows = np.flatnonzero(~np.isnan(cells))
        if min([len(rows), *(len(pd.unique(owner[rows])) for owner in owners)]) < MIN_IDENTITIES:
            cells = cells * np.nan
    return sorted_codes(cells)


def _context(names: list[str], columns: list[Values], n_targets: int) -> Context:
    def memories(kinds: Collection[str]) -> list[tuple[int, int]]:
        return [
            (names.index(memory_name(kind, name)), index)
            for kind in kinds
            for index, name in enumerate(names[:n_targets])
            if memory_name(kind, name) in names
        ]

    given = list(range(n_targets, len(names)))
    return Context(
        given,
        sources=[index for index in given if columns[index].is_source],
        earlier=memories(["previous", "other"]),
        memories=dict(memories(MEMORIES)),
        leading=[index for index in range(n_targets) if columns[index].is_leading],
    )
