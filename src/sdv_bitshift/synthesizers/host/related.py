"""SDV's base classes for several tables and for sequences, with their private hooks passed on."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
from sdv.errors import NotFittedError, RefitWarning, SamplingError
from sdv.multi_table.base import BaseMultiTableSynthesizer
from sdv.single_table.base import BaseSynthesizer

from sdv_bitshift.synthesizers.host.parts import ENTITY, ROW, Part
from sdv_bitshift.synthesizers.host.state import HOST_LOCK

Frames = dict[str, pd.DataFrame]


class _Scale(float):
    """SDV hands on only the scale, but one table is to have exactly the rows that were asked."""

    sizes: dict[str, int]


class HostMultiTableSynthesizer(BaseMultiTableSynthesizer):
    """A subclass supplies ``_make_part``, ``_learn`` and ``_sample_tables``."""

    _table_sizes: dict[str, int]

    def _make_part(self, name: str, options: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _learn(self, processed: Frames) -> None:
        raise NotImplementedError

    def _sample_tables(self, scale: float, sizes: dict[str, int]) -> Frames:
        raise NotImplementedError

    @property
    def _parts(self) -> dict[str, Part]:
        return {name: Part(own) for name, own in self._table_synthesizers.items()}

    @property
    def _described(self) -> dict[str, Any]:
        """The metadata as the constraints over several tables left it."""
        return self._modified_multi_table_metadata.to_dict()

    def set_table_parameters(self, table_name: str, table_parameters: dict[str, Any]) -> None:
        """Give one table arguments of ``TRBDSynthesizer``. This resets its transformers."""
        self._validate_table_name(table_name)
        options = self._table_parameters[table_name] | copy.deepcopy(table_parameters)
        part = self._make_part(table_name, options)
        part.add_constraints(self._table_synthesizers[table_name].get_constraints())
        self._table_parameters[table_name], self._table_synthesizers[table_name] = options, part
        self._need_refit()

    def add_constraints(self, constraints: list[Any]) -> None:
        """Add SDV constraints. Do this before ``update_transformers``, whose choices it resets."""
        with self._all_or_nothing():
            super().add_constraints(constraints)
        self._fitted = False

    def get_transformers(self, table_name: str) -> dict[str, Any]:
        """The transformer of each of a table's own columns. None leaves it to the model."""
        transformers = super().get_transformers(table_name)
        return {name: own for name, own in transformers.items() if name not in (ROW, ENTITY)}

    def _need_refit(self) -> None:
        if self._fitted:
            message = "For this change to take effect, please refit the synthesizer using `fit`."
            warnings.warn(message, RefitWarning, stacklevel=3)
        self._fitted = False

    def _require_fit(self) -> None:
        if not self._fitted:
            raise NotFittedError("This synthesizer has not been fitted. Call 'fit' first.")

    def _constrain(self, tables: Frames) -> Frames:
        """With text for column names, and through the constraints over several tables."""
        self._store_and_convert_original_cols(tables := dict(tables))
        return self._validate_transform_constraints(tables, enforce_constraint_fitting=True)

    def _start_afresh(self) -> None:
        self._fitted = False
        self._table_synthesizers = {n: p.unfitted().synthesizer for n, p in self._parts.items()}

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Undo all changes to the synthesizer if anything is raised."""
        changed = "constraints", "_single_table_constraints", "_original_table_columns"
        before = vars(self) | {name: copy.deepcopy(vars(self)[name]) for name in changed}
        before["_table_synthesizers"] = dict(self._table_synthesizers)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _handle_composite_keys(self) -> None:
        """They need no special handling."""

    def _initialize_models(self) -> None:
        self._table_synthesizers = {
            name: self._make_part(name, self._table_parameters[name])
            for name in self._described["tables"]
        }

    def _augment_tables(self, processed_data: Frames) -> Frames:
        return processed_data

    def _model_tables(self, augmented_data: Frames) -> None:
        self._learn(augmented_data)

    def _resolve_scale(self, table_name: str, num_rows: int) -> float:
        scale = _Scale(num_rows / self._table_sizes[table_name])
        scale.sizes = {table_name: num_rows}
        return scale

    def _sample_from_scale(self, *arguments: Any) -> Any:
        with HOST_LOCK:  # SDV seeds numpy's global generator here.
            return super()._sample_from_scale(*arguments)

    def _sample(
        self, scale: float, batch_size: int | None = None, max_tries_per_batch: int = 100
    ) -> Frames:
        tables = self._sample_tables(float(scale), getattr(scale, "sizes", {}))
        return self._reverse_transform_constraints(tables) if self.constraints else tables


class HostSequentialSynthesizer(BaseSynthesizer):
    """It hands its work to a synthesizer of two tables: the sequences, and their rows."""

    _related: Any

    @property
    def _name(self) -> str:
        return self._table_name

    def add_constraints(self, constraints: list[Any]) -> None:
        """Add SDV constraints on single rows. They cannot name the sequence key."""
        self._related._table_synthesizers[self._name].add_constraints(constraints)

    def _handle_composite_keys(self) -> None:
        """They need no special handling."""

    def _get_all_constraints_list(self) -> list[Any]:
        return self._related.get_constraints()

    def _mark_fitted(self) -> None:
        for name in ("", "_date", "_sdv_version", "_sdv_enterprise_version"):
            setattr(self, f"_fitted{name}", getattr(self._related, f"_fitted{name}"))

    def _check_can_sample(self) -> None:
        if not self._fitted:
            raise SamplingError("This synthesizer has not been fitted. Call 'fit' first.")
