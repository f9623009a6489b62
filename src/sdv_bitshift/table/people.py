"""Which columns name people or hold their own words, and whose each row is."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Ints
from sdv_bitshift.table.codes import find_twins, join_all
from sdv_bitshift.table.counts import MIN_IDENTITIES, Identities
from sdv_bitshift.table.formats.made_up.kinds import (
    MIN_OWNERS,
    PERSONAL_KINDS,
    are_names,
    find_kind,
    recognise,
)
from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES
from sdv_bitshift.table.formats.texts import distinct

PLACE_SDTYPES = frozenset(
    {"city", "state", "state_abbr", "administrative_unit", "country", "country_code", "postcode"}
)
_NAME_PARTS = ("first_name", "last_name")
_COMPARED_PAIRS = 500
"""Pairs of rows with one value: enough to see whether another column agrees in nine of ten."""

Described = Mapping[str, dict[str, Any]]


def is_anonymised(described: Mapping[str, Any]) -> bool:
    """Whether the metadata calls a column an id or personal data."""
    return described["sdtype"] not in MODELLED_SDTYPES and described.get("pii", True)


class People:
    """Found from the metadata, and from the values of the columns that it calls categories."""

    def __init__(
        self,
        table: pd.DataFrame,
        columns: Described,
        entity_column: str | None = None,
        public: Collection[str] = (),
    ) -> None:
        self._table, self._entity_column = table, entity_column
        self._declared = {
            name: described["sdtype"]
            for name, described in columns.items()
            if name in table and is_anonymised(described)
            if described["sdtype"] not in PLACE_SDTYPES
        }
        self._labels = [
            name
            for name, described in columns.items()
            if name in table and name not in public and not is_anonymised(described)
            if described["sdtype"] not in ("numerical", "datetime", "boolean")
        ]

    @cached_property
    def personal(self) -> dict[str, str]:
        """The kind of each column of categories in which every value is one person's."""
        kinds = {}
        for name in self._labels:
            if self._by_rows[name] in PERSONAL_KINDS:
                kinds[name] = self._by_rows[name] or ""
            elif self._is_many(name) and are_names(values := distinct(self._table[name])[1]):
                kinds |= {name: find_kind(values)} if self.stays_with_rows(name) else {}
        return kinds

    @cached_property
    def made_up(self) -> dict[str, str]:
        """The kind of each column of categories that holds names, contacts, ids or free text."""
        kinds: dict[str, str] = {}
        for name in self._labels:
            kind = self.personal.get(name) or self._by_rows[name]
            if not kind and self._is_many(name):
                kind = recognise(self._table[name], self._by_names.count)
            kinds |= {name: kind} if kind else {}
        return kinds

    @cached_property
    def owners(self) -> dict[str, Ints]:
        """Who owns each row, by each column that says."""
        if self._entity_column is not None:
            return self.naming
        rare = {}
        for name in (name for name in self.made_up if name not in self.personal):
            codes = self._codes[name]  # A common job title is many people's.
            is_rare = (np.bincount(codes)[codes] < MIN_IDENTITIES) & (codes > 0)
            rare[name] = number_owners(pd.Series(codes).where(is_rare))
        return self._telling(self.naming | rare)

    def holders(self, codes: Ints) -> Ints:
        """How many identities hold each code."""
        return self._by_names.count(codes)

    def stays_with_rows(self, name: str) -> bool:
        """Whether rows with one value also share a value that few others have, as a salary."""
        codes = self._codes[name]
        rows = np.flatnonzero(codes)
        first, second = (rows[own] for own in find_twins(codes[rows], _COMPARED_PAIRS))
        return len(first) > 0 and any(
            (other[first] == other[second]).mean()
            > 0.9
            > 2 * (other[first] == other[second[::-1]]).mean()
            for title, other in self._codes.items()
            if title != name and other.max() > codes.max() / 2
        )

    @cached_property
    def _by_rows(self) -> dict[str, str | None]:
        return {name: recognise(self._table[name]) for name in self._labels}

    @cached_property
    def _codes(self) -> dict[str, Ints]:
        """0 where missing."""
        return {name: pd.factorize(column)[0] + 1 for name, column in self._table.items()}

    @cached_property
    def naming(self) -> dict[str, Ints]:
        """The owners by those columns in which every value is one person's."""
        if self._entity_column is not None:
            return {self._entity_column: number_owners(self._table[self._entity_column])}
        kinds = self._declared | self.personal
        owners = {name: number_owners(self._table[name]) for name in kinds}
        # Many people share a first name, and far fewer the whole name.
        if len(parts := [name for name, kind in kinds.items() if kind in _NAME_PARTS]) > 1:
            owners[parts[0]] = join_all([owners.pop(name) for name in parts])
        return self._telling(owners)

    @cached_property
    def _by_names(self) -> Identities:
        coded = [(c, np.append(np.nan, np.arange(c.max()) + 1.0)) for c in self._codes.values()]
        is_number = [dtype.kind in "iuf" for dtype in self._table.dtypes]
        return Identities.find(coded, is_number, [*self.naming.values()], np.random.default_rng(0))

    def _is_many(self, name: str) -> bool:
        return self._table[name].dtype.kind in "OU" and self._table[name].nunique() >= MIN_OWNERS

    def _telling(self, owners: dict[str, Ints]) -> dict[str, Ints]:
        sizes = {name: owner.max() + 1 for name, owner in owners.items()}
        repeating = [name for name, size in sizes.items() if MIN_OWNERS <= size < len(self._table)]
        # One key is enough to show that equal rows are different people.
        keys = [name for name, size in sizes.items() if size == len(self._table)]
        return {name: owners[name] for name in repeating or keys[:1]}


def number_owners(column: pd.Series) -> Ints:
    """A row that names nobody has an owner of its own."""
    codes, named = pd.factorize(column)
    return np.where(codes < 0, len(named) + (codes < 0).cumsum() - 1, codes)
