"""The first half of our synthesizers' base class: SDV's fitting and saving, mended."""

import html
import math
import os
import time
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any, cast

import numpy as np
import pandas as pd
import plotly.express as px
from plotly.graph_objects import Figure
from sdv.errors import NotFittedError, SynthesizerInputError
from sdv.metadata import Metadata

from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.training import Budget
from sdv_bitshift.saving.files import replacing
from sdv_bitshift.saving.plain import from_plain, to_plain
from sdv_bitshift.saving.versions import FORMAT_VERSION, migrate
from sdv_bitshift.synthesizers import thinning
from sdv_bitshift.synthesizers.checks import (
    Tables,
    as_invalid_data,
    check_argument,
    check_locales,
    check_table,
    numbered_columns,
    only_table,
    only_table_of,
)
from sdv_bitshift.synthesizers.columns import column_specs, split_owners
from sdv_bitshift.synthesizers.entities import warn_of_entities
from sdv_bitshift.synthesizers.host.hooks import HostSynthesizer
from sdv_bitshift.synthesizers.host.protection import Protection
from sdv_bitshift.synthesizers.host.saving import pack, unpack
from sdv_bitshift.synthesizers.host.state import HOST_LOCK
from sdv_bitshift.synthesizers.host.view import Host
from sdv_bitshift.synthesizers.processing import process
from sdv_bitshift.synthesizers.withheld import warn_of, withheld_frame
from sdv_bitshift.table.counts import RealRows
from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.learning import learn_layout
from sdv_bitshift.table.people import Described
from sdv_bitshift.table.stand_ins import StandIns
from sdv_bitshift.table.withholding import Withheld


class FittingSynthesizer(HostSynthesizer):
    """Validates, fits and saves. A subclass supplies ``_fit_model``."""

    def __init__(
        self,
        metadata: Metadata,
        *,
        enforce_min_max_values: bool,
        enforce_rounding: bool,
        locales: Sequence[str] | None,
        epochs: int | None,
        batch_size: int | None,
        verbose: bool,
        enable_gpu: bool,
        random_state: int | None,
        max_fit_seconds: float | None,
        learn_rules: bool,
        ignore_rules: Iterable[str] | pd.DataFrame | None,
        entity_column: str | None,
        public_columns: Iterable[str] | None,
    ) -> None:
        only_table_of(metadata)
        check_argument("epochs", epochs, Integral, least=1)
        check_argument("batch_size", batch_size, Integral, least=1)
        check_argument("verbose", verbose, bool)
        check_argument("enable_gpu", enable_gpu, bool)
        check_argument("max_fit_seconds", max_fit_seconds, Real, least=0.001)
        check_argument("random_state", random_state, Integral, least=0)
        check_argument("learn_rules", learn_rules, bool)
        check_argument("entity_column", entity_column, str)
        locales = list(locales) if isinstance(locales, tuple) else locales
        check_locales(locales)
        super().__init__(metadata, enforce_min_max_values, enforce_rounding, locales)
        if entity_column is not None and entity_column not in self._host.columns:
            raise SynthesizerInputError(
                f"'entity_column' {entity_column!r} is not in the metadata."
            )
        self.epochs = epochs
        self.batch_size = batch_size
        self.verbose = verbose
        self.enable_gpu = enable_gpu
        self.random_state = random_state
        self.max_fit_seconds = max_fit_seconds
        self.learn_rules = learn_rules
        self.ignore_rules = _rule_names(ignore_rules)
        self.entity_column = entity_column
        self.public_columns = _public_names(public_columns, self._host.columns)
        self._model: Any = None
        self._withheld_from_host: list[Withheld] = []
        self._stand_ins = StandIns([], [], [])
        self._column_names: dict[str, Any] = {}
        self._column_dtypes: dict[str, Any] = {}
        self._sampling_seed = 0
        self._n_keys = 0
        self._rng = np.random.default_rng(0)

    def _fit_model(
        self, layout: Layout, rows: RealRows, budget: Budget, rng: np.random.Generator
    ) -> Any:
        """A ``Saved`` model with ``layout`` and ``losses``."""
        raise NotImplementedError

    @property
    def _host(self) -> Host:
        return Host(self)

    @property
    def _layout(self) -> Layout:
        """How sampled rows are spelled, and what they keep."""
        return self._model.layout

    def _hardware(self) -> Hardware:
        return Hardware.choose(enable_gpu=self.enable_gpu)

    def fit(self, data: Tables) -> None:
        """Learn from a DataFrame, or from SDV's dict of one. If this fails, nothing changes."""
        table = only_table(data, self._host.table_name)
        check_table(table)
        with self._host.all_or_nothing():
            if len(table) > thinning.ENOUGH_ROWS:
                extremes = self._host.check_table(table)
                table = thinning.thin(table, self._host.columns, extremes, self.random_state)
            super().fit({self._host.table_name: table})
            self._column_names = numbered_columns(data, self._host.table_name)

    def preprocess(self, data: Tables) -> dict[str, pd.DataFrame]:
        """Apply constraints and transformers. A column ``...#owner`` numbers each row's owner."""
        # Constraints align on the index, which goes wrong where it repeats.
        table = only_table(data, self._host.table_name).reset_index(drop=True)
        host, protection = self._host, self._protection()
        with host.fitting(afresh=True), as_invalid_data():
            table, withheld = protection.withhold(table)
            constrained = super().preprocess({host.table_name: table})[host.table_name]
            processed, self._stand_ins, made_up = process(host, table, constrained)
            protection.draw_in_bounds(table)
        self._withheld_from_host = withheld + made_up
        self._column_dtypes = table.dtypes.to_dict()
        self._column_names = numbered_columns(data, host.table_name)
        host.retype_categories(None)
        return {host.table_name: processed}

    def fit_processed_data(self, processed_data: Tables) -> None:
        """Learn from what ``preprocess`` returned."""
        name, rng = self._host.table_name, np.random.default_rng(self.random_state)
        self._model, self._rng = None, rng  # ``_learn`` draws, if there is anything to model.
        super().fit_processed_data({name: only_table(processed_data, name)})
        if not self._model:
            warn_of(self._withheld_from_host)
        self._sampling_seed = int(rng.integers(2**63))
        self._host.restart(lambda: int(rng.integers(2**31)))
        self._restart_stream()

    def auto_assign_transformers(self, data: Tables) -> None:
        """Choose each column's transformer, so that ``update_transformers`` can change it."""
        with self._host.fitting():
            super().auto_assign_transformers(
                {self._host.table_name: only_table(data, self._host.table_name)}
            )

    def validate(self, data: Tables) -> None:
        """Raise if the table does not match the metadata or the constraints."""
        table = only_table(data, self._host.table_name)
        check_table(table)
        # Checking fits the constraints, which would then hold these rows' rare values.
        (self._host.copy() if self._host.is_fitted else self._host).check_table(table)

    def get_learned_rules(self) -> pd.DataFrame:
        """The links and rules that every sampled row keeps.

        Returns:
            ``Rule`` in words, as ``ignore_rules`` takes it; its ``Type`` and ``Columns``; and
            ``Exceptions``, the number of training rows that break it.
        """
        self._require_fit()
        rules = self._layout.list_rules() if self._model else []
        return pd.DataFrame(rules, columns=["Rule", "Type", "Columns", "Exceptions"])

    def get_withheld(self) -> pd.DataFrame:
        """What no sample or saved file has, because too few identities hold it.

        Returns:
            A row for each column, or group of linked ``Columns``, that lost any: the number of
            ``Values Withheld`` and of ``Values Kept``, and how many training ``Rows`` lost theirs.
        """
        self._require_fit()
        of_model = self._model.layout.withheld if self._model else []
        return withheld_frame([*self._withheld_from_host, *of_model])

    def get_loss_values(self) -> pd.DataFrame:
        """``Epoch``, ``Loss`` and ``Validation Loss`` at each check during training."""
        self._require_fit()
        losses = self._model.losses.copy() if self._model else np.empty((0, 3))
        return pd.DataFrame(losses, columns=["Epoch", "Loss", "Validation Loss"])

    def get_loss_values_plot(self, title: str = "Training loss") -> Figure:
        """A Plotly figure of ``get_loss_values``."""
        losses = self.get_loss_values()
        figure = px.line(losses, x="Epoch", y=["Loss", "Validation Loss"], template="plotly_white")
        return figure.update_layout(title=html.escape(title), yaxis_title="Loss", legend_title="")

    def save(self, filepath: str | os.PathLike[str]) -> None:
        """Save for ``sdv.utils.load_synthesizer``. An earlier file is replaced only when done."""
        with replacing(filepath) as path:
            super().save(path)

    def _saved_attributes(self) -> dict[str, Any]:
        return dict(vars(self))

    def __getstate__(self) -> dict[str, Any]:
        with HOST_LOCK:  # Another thread may be sampling.
            attributes = self._saved_attributes()
            for name in ("_withheld_from_host", "_stand_ins"):
                attributes[name] = to_plain(attributes[name])
            n_kept = self._model.layout.count_categories() if self._model else {}
            return {
                "format_version": FORMAT_VERSION,
                "model": to_plain(attributes.pop("_model")),
                "stream": attributes.pop("_rng").bit_generator.state,
                **pack(attributes, n_kept | dict.fromkeys(self._stand_ins.names, 0)),
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrate(state, "synthesizer")
        self.__dict__.update(unpack(state))
        self._model = from_plain(state["model"])
        self._withheld_from_host, self._stand_ins = from_plain(
            [self._withheld_from_host, self._stand_ins]
        )
        self._rng = np.random.default_rng(0)
        self._rng.bit_generator.state = state["stream"]

    def _learn(self, processed: pd.DataFrame) -> None:
        budget = Budget(
            self.epochs, self.batch_size, time.monotonic() + (self.max_fit_seconds or math.inf)
        )
        table, owners = split_owners(processed.reset_index(drop=True), self._host.columns)
        if table.empty:
            return
        described, transformers = self._host.processed_columns, self.get_transformers()
        specs = column_specs(table, described, transformers, rounding=self.enforce_rounding)
        ignored = (self.ignore_rules or []) if self.learn_rules else None
        public = self._protection().public_processed()
        with as_invalid_data():
            layout, rows = learn_layout(table, specs, owners, ignored, public, self._rng)
        warn_of([*self._withheld_from_host, *layout.withheld])
        warn_of_entities(processed, self._stand_ins.naming, self._host.columns)
        self._host.retype_categories(layout)
        self._model = self._fit_model(layout, rows, budget, self._rng)

    def _protection(self) -> Protection:
        return Protection(self._host, self.public_columns or [], self.entity_column)

    def _restart_stream(self) -> None:
        self._rng, self._n_keys = np.random.default_rng(self._sampling_seed), 0

    def _require_fit(self) -> None:
        if not self._host.is_fitted:
            raise NotFittedError("This synthesizer has not been fitted. Call 'fit' first.")


def _public_names(names: Iterable[str] | None, columns: Described) -> list[str] | None:
    if names is None:
        return None
    names = list(names) if pd.api.types.is_list_like(names) else [cast(str, names)]
    if wrong := [n for n in names if columns.get(n, {}).get("sdtype") not in MODELLED_SDTYPES]:
        raise SynthesizerInputError(
            f"'public_columns' names {wrong}, which are keys, PII or not in the metadata. "
            "To keep the values of an id, give it the sdtype 'categorical'."
        )
    return names


def _rule_names(rules: Iterable[str] | pd.DataFrame | None) -> list[str] | None:
    if rules is None:
        return None
    if isinstance(rules, pd.DataFrame) and "Rule" in rules:
        rules = rules["Rule"]
    names: list[Any] = list(rules) if pd.api.types.is_list_like(rules) else [rules]
    if not all(isinstance(name, str) for name in names):
        raise SynthesizerInputError(
            f"Invalid value {rules!r} for parameter 'ignore_rules'. Please provide rows of "
            "get_learned_rules(), or texts from its 'Rule' column."
        )
    return names
