"""Training and held-out rows as one table, with whose each row is.

An attack never learns which rows were trained on. If the synthetic rows tell nothing of that,
training and held-out identities are exchangeable, and every attack does equally well on both.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.evaluation.cells import Cells
from sdv_bitshift.table.codes import join, join_all, sorted_codes
from sdv_bitshift.table.counts import Identities
from sdv_bitshift.table.formats.made_up.kinds import PERSONAL_KINDS
from sdv_bitshift.table.people import People, number_owners

_ONE_PERSONS = PERSONAL_KINDS | {"id", "ssn", "iban", "credit_card_number", "license_plate"}
"""The sdtypes whose values, unlike a surname or a job, are each one person's."""
_FEW_SHARED = 0.05
"""Up to this share of held-out rows can be set aside without skewing the rest."""


@dataclass(frozen=True)
class Population:
    cells: pd.DataFrame
    """Training and held-out rows, shuffled together."""
    raw: pd.DataFrame
    """The same rows in the columns that have no cells: keys, PII and text."""
    categorical: frozenset[str]
    is_training: Flags
    positions: Ints
    """Of each row, in the table that it came from."""
    owners: Ints
    entity: str | None
    """The column that names the identities, if one does."""
    is_split: bool
    """Whether the entity's values are in both tables, so that rows stand in for identities."""

    @classmethod
    def pool(
        cls,
        cells: Cells,
        tables: tuple[pd.DataFrame, pd.DataFrame],
        columns: Mapping[str, dict[str, Any]],
        entity_column: str | None,
        rng: np.random.Generator,
    ) -> Self:
        positions = np.concatenate(cells.positions[:2])
        is_training = np.arange(len(positions)) < len(cells.real)
        rows, order = positions + len(cells.real) * ~is_training, rng.permutation(len(positions))

        def pooled(name: str) -> pd.Series:
            both = np.concatenate([table[name].to_numpy(object) for table in tables])
            return pd.Series(both[rows[order]], dtype=object)

        shared = [name for name in columns if all(name in table for table in tables)]
        if entity_column is not None and entity_column not in shared:
            raise ValueError(f"The real or held-out data lacks the column {entity_column!r}.")
        raw = pd.DataFrame({name: pooled(name) for name in shared if name not in cells.real})
        table = pd.concat([cells.real, cells.holdout]).take(order).reset_index(drop=True)
        is_training, entity = is_training[order], entity_column
        entity = entity or find_entity(cells.people, {name: columns[name] for name in shared})
        owners, is_split = None if entity is None else number_owners(pooled(entity)), False
        if owners is not None:
            is_shared = np.isin(owners[~is_training], owners[is_training])
            is_split = bool(is_shared.mean() > _FEW_SHARED)
        if owners is None or is_split:
            owners = _owners_by_value(table, cells, rng)
        categorical = frozenset(cells.categories)
        return cls(table, raw, categorical, is_training, positions[order], owners, entity, is_split)

    @cached_property
    def sides(self) -> tuple[Flags, Flags]:
        """The identities with only training rows, and those with only held-out rows."""
        trained, held_out = (self.total(side) > 0 for side in (self.is_training, ~self.is_training))
        return trained & ~held_out, held_out & ~trained

    @cached_property
    def first_rows(self) -> Ints:
        """A random row of each identity."""
        return np.unique(self.owners, return_index=True)[1]

    def total(self, values: Floats | Flags) -> Floats:
        """The sum over each identity's rows."""
        return np.bincount(self.owners, values).astype(float)

    def first_holdings(self, codes: Ints) -> Flags:
        """One row for each identity and code that it holds."""
        if len(self.first_rows) == len(codes):
            return np.ones(len(codes), dtype=bool)
        return ~pd.Index(join(self.owners, codes)).duplicated()

    def own_values(self, codes: Ints) -> Flags:
        """One row for each code that a single identity holds."""
        is_first = self.first_holdings(codes)
        return is_first & (np.bincount(codes, is_first) == 1)[codes]


def _owners_by_value(table: pd.DataFrame, cells: Cells, rng: np.random.Generator) -> Ints:
    """Equal rows are one identity, unless they are so coarse that different people have them."""
    coded = [sorted_codes(column.to_numpy()) for _, column in table.items()]
    is_quantity = [name not in cells.categories for name in table]
    rows = join_all([codes for codes, _ in coded])
    is_coarse = np.bincount(rows, Identities.find(coded, is_quantity, [], rng).originals) > 1
    return join(rows, np.arange(len(rows)) * is_coarse[rows])


def find_entity(people: People, columns: Mapping[str, dict[str, Any]]) -> str | None:
    """Of the columns that name people and repeat, the one that names the most."""
    sizes = {
        name: int(owners.max()) + 1
        for name, owners in people.naming.items()
        if name in columns and owners.max() + 1 < len(owners)
        if columns[name]["sdtype"] in _ONE_PERSONS
        or name in people.personal
        or people.stays_with_rows(name)
    }
    return max(sizes, key=sizes.__getitem__, default=None)
