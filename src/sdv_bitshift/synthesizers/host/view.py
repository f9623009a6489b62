"""What we ask of SDV's part of a synthesizer: its metadata, constraints and transformers."""

import copy
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sdv.cag.programmable_constraint import ProgrammableConstraintHarness
from sdv.metadata import Metadata
from sdv.single_table.base import BaseSingleTableSynthesizer

from sdv_bitshift.arrays import Ints
from sdv_bitshift.synthesizers.checks import as_invalid_data, witnesses
from sdv_bitshift.synthesizers.host import constraints as constraining
from sdv_bitshift.synthesizers.host.bounds import constraints, unbounded
from sdv_bitshift.synthesizers.host.keys import make_keys
from sdv_bitshift.synthesizers.host.state import (
    lend_global_random_state,
    overriding,
    sparing_raw_columns,
)
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.people import Described
from sdv_bitshift.table.stand_ins import MARK

FITTED_PARTS = ("_data_processor", "_chained_constraints", "_reject_sampling_constraints")
"""The attributes that SDV changes in place as it fits."""


@dataclass(frozen=True)
class Host:
    synthesizer: Any

    @property
    def table_name(self) -> str:
        return self.synthesizer._table_name

    @property
    def columns(self) -> Described:
        """As the user described them."""
        return self.synthesizer._original_metadata.tables[self.table_name].columns

    @property
    def processed_columns(self) -> Described:
        """As the constraints left them."""
        return self.synthesizer._data_processor.metadata.columns

    @property
    def dtypes(self) -> dict[str, Any]:
        """Of the user's columns, in their order."""
        return self.synthesizer._column_dtypes

    @property
    def generators(self) -> dict[str, Any]:
        """The transformers that make their columns up."""
        transformers = self.synthesizer.get_transformers()
        return {name: t for name, t in transformers.items() if t is not None and t.is_generator()}

    @property
    def keys(self) -> list[str]:
        return self.synthesizer._data_processor._keys

    @property
    def naming_columns(self) -> list[str]:
        """Those that said whose each fitted row is."""
        return self.synthesizer._stand_ins.naming

    @property
    def has_constraints(self) -> bool:
        return bool(constraints(self.synthesizer))

    @property
    def has_black_box(self) -> bool:
        return constraining.has_black_box(self.synthesizer)

    @property
    def is_fitted(self) -> bool:
        return self.synthesizer._fitted

    def plain_columns(self, names: list[str]) -> list[str]:
        """Of the model's columns, those that are the user's own, unchanged."""
        synthesizer, chain = self.synthesizer, self.synthesizer._chained_constraints
        if any(isinstance(constraint, ProgrammableConstraintHarness) for constraint in chain):
            return []
        transformers = synthesizer.get_transformers()
        own = (name for name in names if name in self.columns and not transformers.get(name))
        return [name for name in own if name not in synthesizer._stand_ins.names]

    def retype(self, dtypes: Mapping[str, Any]) -> None:
        """Have SDV cast these columns to other dtypes, such as a category's with other levels."""
        synthesizer = self.synthesizer
        casts = [synthesizer._column_dtypes, synthesizer._data_processor._dtypes]
        for constraint in constraints(synthesizer):
            casts += constraint._dtypes.values()
        for cast in casts:
            for name in dtypes.keys() & set(cast.keys()):
                cast[name] = dtypes[name]

    def retype_categories(self, layout: Layout | None) -> None:
        """Give each category the model's levels, or any levels where its values are new."""
        written = layout.write(np.empty((len(layout.columns), 0))).dtypes if layout else {}
        dtypes = {name: own for name, own in written.items() if own == "category"}
        dtypes |= {name: pd.CategoricalDtype() for name in dtypes if dtypes[name].categories.empty}
        for name, dtype in self.dtypes.items():
            is_new = name in self.synthesizer._stand_ins.names or name in self.generators
            if dtype == "category" and is_new:
                dtypes[name] = pd.CategoricalDtype()
        self.retype(dtypes)

    def check_can_sample(self) -> None:
        self.synthesizer._validate_fit_before_sample()

    def check_conditions(self, frames: list[pd.DataFrame]) -> None:
        self.synthesizer._validate_conditions(frames)

    def check_table(self, table: pd.DataFrame) -> Ints:
        """Returns the indices of the rows that show each column's range and its missing values."""
        synthesizer = self.synthesizer
        described = synthesizer._original_metadata.tables[self.table_name]
        check_columns(synthesizer._original_metadata, table)
        keys = described._get_primary_and_alternate_keys()
        with as_invalid_data(), lend_global_random_state(0), warnings.catch_warnings():
            # We work out a missing format from all the values, and refuse if that is ambiguous.
            warnings.filterwarnings(
                "ignore", "No 'datetime_format'|The datetime format|Parsing dates"
            )
            few = {self.table_name: witnesses(table, described.columns, keys)}
            synthesizer._original_metadata.validate_data(few)
            synthesizer._validate_transform_constraints(table, enforce_constraint_fitting=True)
            synthesizer._check_ranges(few)
        return few[self.table_name].index.to_numpy()

    def copy(self) -> Host:
        """One whose constraints can be fitted without changing these."""
        attributes = vars(self.synthesizer)
        other = object.__new__(type(self.synthesizer))
        vars(other).update(
            attributes, **{name: copy.deepcopy(attributes[name]) for name in FITTED_PARTS}
        )
        return Host(other)

    def choose_transformers(self, constrained: pd.DataFrame) -> dict[str, Any]:
        self.synthesizer._data_processor.prepare_for_fitting(constrained)
        return self.synthesizer.get_transformers()

    def fit_transformers(self, constrained: pd.DataFrame) -> pd.DataFrame:
        self.synthesizer._data_processor.fit(constrained)
        return self._transform(constrained)

    def process(self, table: pd.DataFrame) -> pd.DataFrame:
        """Whole rows, through the fitted constraints and transformers."""
        with lend_global_random_state(0):
            self.synthesizer.validate_constraints(table)
            constrained = self.synthesizer._validate_transform_constraints(table)
            left_out = [n for n in self.synthesizer._stand_ins.names if constrained[n].isna().all()]
            return self._mark(self._transform(constrained.assign(**dict.fromkeys(left_out, MARK))))

    def process_unchecked(self, table: pd.DataFrame) -> pd.DataFrame:
        constrained = constraining.transform_unchecked(self.synthesizer, table)
        return self._mark(self._transform(constrained.reset_index(drop=True)))

    def process_known(self, known: pd.DataFrame) -> pd.DataFrame:
        """Some of the columns, through the constraints that can take them."""
        constraining.check_known(self.synthesizer, known)
        return self._mark(self.synthesizer._transform_conditions_chained_constraints(known))

    def restore(
        self,
        rows: pd.DataFrame,
        serials: range,
        fill: Callable[[pd.DataFrame], pd.DataFrame],
        known: list[str],
    ) -> pd.DataFrame:
        """The model's rows in the user's terms, without those that break a constraint."""
        processor = self.synthesizer._data_processor
        with (
            overriding(processor, "generate_keys", lambda *_: make_keys(processor, serials)),
            unbounded(self.synthesizer, known),
        ):
            rows = fill(processor.reverse_transform(rows))
            rows = rows[[name for name in self.processed_columns if name in rows]]
            return constraining.reverse_transform(self.synthesizer, rows)

    def keep_lawful(self, rows: pd.DataFrame) -> pd.DataFrame:
        return constraining.keep_lawful(self.synthesizer, rows)

    def _transform(self, constrained: pd.DataFrame) -> pd.DataFrame:
        # As a condition, the table is not indexed by its real keys, which may not even exist.
        return self.synthesizer._data_processor.transform(constrained, is_condition=True)

    def _mark(self, processed: pd.DataFrame) -> pd.DataFrame:
        return self.synthesizer._stand_ins.mark(processed, self.synthesizer._model.layout)

    def make_up(self, n_rows: int, names: list[str]) -> pd.DataFrame:
        hyper = self.synthesizer._data_processor._hyper_transformer
        return hyper.create_anonymized_columns(n_rows, names)

    def restart(self, seed: Callable[[], int] | None = None, keep: Collection[str] = ()) -> None:
        """Take the transformers back to their first random numbers, or give them new seeds."""
        for name, transformer in self.synthesizer.get_transformers().items() if seed else ():
            if seed and transformer and name not in keep:
                transformer.random_seed = transformer._faker_random_seed = seed()
        BaseSingleTableSynthesizer.reset_sampling(self.synthesizer)

    @contextmanager
    def fitting(self, *, afresh: bool = False) -> Iterator[None]:
        """``afresh`` has the constraints fitted again."""
        self.synthesizer._constraints_fitted &= not afresh
        with lend_global_random_state(0), sparing_raw_columns(self.synthesizer._data_processor):
            yield

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Undo all changes to the synthesizer if anything is raised."""
        attributes = vars(self.synthesizer)
        before = attributes | {name: copy.deepcopy(attributes[name]) for name in FITTED_PARTS}
        try:
            yield
        except BaseException:
            self.synthesizer.__dict__ = before
            raise


def check_columns(metadata: Metadata, table: pd.DataFrame) -> None:
    [described] = metadata.tables.values()
    described._validate_metadata_matches_data(table.columns)
