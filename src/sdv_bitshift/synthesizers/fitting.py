"""The first half of our synthesizers' base class: SDV's fitting and saving, mended."""

import copy
import html
import math
import os
import shutil
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import plotly.express as px
from plotly.graph_objects import Figure
from sdv.errors import NotFittedError, SynthesizerInputError
from sdv.metadata import Metadata
from sdv.single_table.base import BaseSingleTableSynthesizer

from sdv_bitshift.arrays import Ints
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.training import Budget
from sdv_bitshift.saving.plain import from_plain, to_plain
from sdv_bitshift.saving.versions import FORMAT_VERSION, migrate
from sdv_bitshift.synthesizers import thinning
from sdv_bitshift.synthesizers.checks import (
    Tables,
    as_invalid_data,
    check_argument,
    check_table,
    only_table,
    only_table_of,
    witnesses,
)
from sdv_bitshift.synthesizers.columns import column_specs, find_owners
from sdv_bitshift.synthesizers.host_state import (
    lend_global_random_state,
    sparing_raw_columns,
    without_real_extremes,
)
from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES
from sdv_bitshift.table.layout import Layout, TrainingRows, learn_layout

_OWNER_LEVEL = "sdv_bitshift.owner"


class FittingSynthesizer(BaseSingleTableSynthesizer):
    """Validates, fits and saves. A subclass supplies ``_fit_model``."""

    # Raw columns reach us: RDT's transformers would fill in missing values and hide categories.
    _model_sdtype_transformers: ClassVar = dict.fromkeys(MODELLED_SDTYPES)

    def __init__(
        self,
        metadata: Metadata,
        enforce_min_max_values: bool,
        enforce_rounding: bool,
        locales: Sequence[str],
        epochs: int | None,
        batch_size: int | None,
        verbose: bool,
        enable_gpu: bool,
        random_state: int | None,
        max_fit_seconds: float | None,
        learn_rules: bool,
        ignore_rules: Iterable[str] | pd.DataFrame | None,
        entity_column: str | None,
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
        super().__init__(metadata, enforce_min_max_values, enforce_rounding, list(locales))
        if entity_column is not None and entity_column not in self._described_columns():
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
        self._model: Any = None
        self._column_dtypes: dict[str, Any] = {}
        self._sampling_seed = 0
        self._n_keys = 0
        self._rng = np.random.default_rng(0)

    def _fit_model(
        self, layout: Layout, rows: TrainingRows, budget: Budget, rng: np.random.Generator
    ) -> Any:
        """A ``Saved`` model with ``layout`` and ``losses``."""
        raise NotImplementedError

    @property
    def _layout(self) -> Layout:
        """How sampled rows are spelled, and what they keep."""
        return self._model.layout

    def _hardware(self) -> Hardware:
        return Hardware.choose(enable_gpu=self.enable_gpu)

    def fit(self, data: Tables) -> None:
        """Learn from a DataFrame, or from SDV's dict of one. If this fails, nothing changes."""
        table = only_table(data, self._table_name)
        check_table(table)
        with self._all_or_nothing():
            if len(table) > thinning.ENOUGH_ROWS:
                extremes = self._check_against_metadata(table)
                table = thinning.thin(table, self._described_columns(), extremes, self.random_state)
            super().fit({self._table_name: table})

    def preprocess(self, data: Tables) -> dict[str, pd.DataFrame]:
        """Apply constraints and transformers. The index says who owns each row, in numbers."""
        table = only_table(data, self._table_name)
        with lend_global_random_state(0), sparing_raw_columns(self._data_processor):
            # Constraints align on the index, which goes wrong where it repeats.
            processed = super().preprocess({self._table_name: table.reset_index(drop=True)})
        self._column_dtypes = table.dtypes.to_dict()
        if owners := find_owners(table, self._described_columns(), self.entity_column):
            index = pd.MultiIndex.from_arrays(owners, names=[_OWNER_LEVEL] * len(owners))
            processed[self._table_name].index = index
        return processed

    def fit_processed_data(self, processed_data: Tables) -> None:
        """Learn from what ``preprocess`` returned."""
        self._random_state_set = False
        super().fit_processed_data({self._table_name: only_table(processed_data, self._table_name)})

    def auto_assign_transformers(self, data: Tables) -> None:
        """Choose each column's transformer, so that ``update_transformers`` can change it."""
        with lend_global_random_state(0), sparing_raw_columns(self._data_processor):
            super().auto_assign_transformers({self._table_name: only_table(data, self._table_name)})

    def validate(self, data: Tables) -> None:
        """Raise if the table does not match the metadata or the constraints."""
        table = only_table(data, self._table_name)
        check_table(table)
        self._check_against_metadata(table)

    def add_constraints(self, constraints: list[Any]) -> None:
        """Add SDV constraints. Do this before ``update_transformers``, whose choices it resets."""
        super().add_constraints(constraints)
        self._update_default_transformers()

    def get_learned_rules(self) -> pd.DataFrame:
        """The links and rules that every sampled row keeps.

        Returns:
            ``Rule`` in words, as ``ignore_rules`` takes it; its ``Type`` and ``Columns``; and
            ``Exceptions``, the number of training rows that break it.
        """
        self._require_fit()
        rules = self._layout.list_rules() if self._model else []
        return pd.DataFrame(rules, columns=["Rule", "Type", "Columns", "Exceptions"])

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
        target = Path(filepath).resolve()
        with TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
            draft = Path(folder, target.name)
            super().save(draft)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(self.__dict__)
        return {
            "format_version": FORMAT_VERSION,
            "model": to_plain(attributes.pop("_model")),
            "stream": attributes.pop("_rng").bit_generator.state,
            "host": without_real_extremes(attributes),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrate(state, "synthesizer")
        self.__dict__.update(state["host"])
        self._model = from_plain(state["model"])
        self._rng = np.random.default_rng(0)
        self._rng.bit_generator.state = state["stream"]

    def _update_default_transformers(self) -> None:
        super()._update_default_transformers()
        processor = self._data_processor
        # SDV would pass ids that are not keys through as categories, and so into the samples.
        processor._id_columns_use_old_behavior = processor.metadata.get_column_names(sdtype="id")

    def _preprocess(self, table_data: pd.DataFrame) -> pd.DataFrame:
        processor = self._data_processor
        processor.fit(table_data)
        # As a condition, the table is not indexed by its real keys, which may not even exist.
        return processor.transform(table_data, is_condition=True)

    def _fit(self, processed_data: pd.DataFrame) -> None:
        deadline = time.monotonic() + (self.max_fit_seconds or math.inf)
        rng = np.random.default_rng(self.random_state)
        index = processed_data.index
        levels = range(index.nlevels) if index.names[0] == _OWNER_LEVEL else []
        owners = [index.get_level_values(level).to_numpy() for level in levels]
        described, transformers = self._data_processor.metadata.columns, self.get_transformers()
        specs = column_specs(
            processed_data, described, transformers, rounding=self.enforce_rounding
        )
        ignored = (self.ignore_rules or []) if self.learn_rules else None
        with as_invalid_data():
            table = processed_data.reset_index(drop=True)
            layout, rows = learn_layout(table, specs, owners, ignored, rng)
        budget = Budget(self.epochs, self.batch_size, deadline)
        self._model = self._fit_model(layout, rows, budget, rng)
        self._sampling_seed = int(rng.integers(2**63))

    def _check_against_metadata(self, table: pd.DataFrame) -> Ints:
        """Returns the places of the rows that show each column's range and its missing values."""
        described = self._original_metadata.tables[self._table_name]
        described._validate_metadata_matches_data(table.columns)
        keys = described._get_primary_and_alternate_keys()
        with as_invalid_data(), lend_global_random_state(0), warnings.catch_warnings():
            # We work out a missing format from all the values, and refuse if that is ambiguous.
            warnings.filterwarnings(
                "ignore", "No 'datetime_format'|The datetime format|Parsing dates"
            )
            few = {self._table_name: witnesses(table, described.columns, keys)}
            self._original_metadata.validate_data(few)
            self._validate_transform_constraints(table, enforce_constraint_fitting=True)
            self._check_ranges(few)
        return few[self._table_name].index.to_numpy()

    def _described_columns(self) -> dict[str, dict[str, Any]]:
        return self._original_metadata.tables[self._table_name].columns

    def _require_fit(self) -> None:
        if not self._fitted:
            raise NotFittedError("This synthesizer has not been fitted. Call 'fit' first.")

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        refitted = ("_data_processor", "_chained_constraints", "_reject_sampling_constraints")
        before = self.__dict__ | {name: copy.deepcopy(getattr(self, name)) for name in refitted}
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise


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
