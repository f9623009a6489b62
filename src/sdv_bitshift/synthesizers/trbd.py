"""Table Residual Bit Diffusion as an SDV synthesizer."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real

import numpy as np
import pandas as pd
from sdv.metadata import Metadata

from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.synthesizers.base import BaseSynthesizer, Report
from sdv_bitshift.synthesizers.checks import check_argument
from sdv_bitshift.table.formats import Floats
from sdv_bitshift.table.layout import Layout, TrainingRows
from sdv_bitshift.trbd.fitting import Budget, fit_model
from sdv_bitshift.trbd.model import Model


class TRBDSynthesizer(BaseSynthesizer):
    """Synthesize a table by masked diffusion over ResBit codes, keeping its links and rules.

    Args:
        metadata: SDV metadata of one table.
        enforce_min_max_values: Passed to SDV's transformers. The model itself always samples
            within each column's range.
        enforce_rounding: Give floats as many decimals as the real ones have.
        locales: The locales of anonymised values.
        epochs: Passes over the table. By default, training ends when held-out rows stop gaining
            or at a length that suits the table. Either way, the best weights are kept.
        batch_size: Rows in a training step. By default it suits the table.
        verbose: Show progress while fitting and sampling.
        enable_gpu: Use a CUDA device if there is one.
        random_state: The seed of fitting and sampling. None gives a new one at each fit.
        max_fit_seconds: Shorten training so that ``fit`` ends after about this time.
        learn_rules: Find links and rules in the table, and keep them in every row.
        ignore_rules: Rows of ``get_learned_rules()``, or texts from its ``Rule`` column, to drop.
        entity_column: The column that says whose row each is. By default, every id or PII column
            that repeats.

    >>> table = pd.DataFrame({"plan": ["free", "paid"] * 50, "visits": range(100)})
    >>> metadata = Metadata.detect_from_dataframes({"users": table}, infer_keys=None)
    >>> synthesizer = TRBDSynthesizer(metadata, random_state=0)
    >>> synthesizer.fit(table)
    >>> synthesizer.sample(1_000)["users"].shape
    (1000, 2)
    """

    def __init__(
        self,
        metadata: Metadata,
        enforce_min_max_values: bool = True,
        enforce_rounding: bool = True,
        locales: Sequence[str] = ("en_US",),
        epochs: int | None = None,
        batch_size: int | None = None,
        verbose: bool = False,
        enable_gpu: bool = True,
        random_state: int | None = None,
        max_fit_seconds: float | None = None,
        learn_rules: bool = True,
        ignore_rules: Iterable[str] | pd.DataFrame | None = None,
        entity_column: str | None = None,
    ) -> None:
        check_argument("epochs", epochs, Integral, least=1)
        check_argument("batch_size", batch_size, Integral, least=1)
        check_argument("verbose", verbose, bool)
        check_argument("enable_gpu", enable_gpu, bool)
        check_argument("max_fit_seconds", max_fit_seconds, Real, least=0.001)
        super().__init__(
            metadata,
            enforce_min_max_values,
            enforce_rounding,
            locales,
            random_state,
            learn_rules,
            ignore_rules,
            entity_column,
        )
        self.epochs = epochs
        self.batch_size = batch_size
        self.verbose = verbose
        self.enable_gpu = enable_gpu
        self.max_fit_seconds = max_fit_seconds

    def _fit_model(
        self, layout: Layout, rows: TrainingRows, rng: np.random.Generator, started: float
    ) -> Model:
        budget = Budget(self.epochs, self.batch_size, started + (self.max_fit_seconds or math.inf))
        hardware = Hardware.choose(enable_gpu=self.enable_gpu)
        return fit_model(layout, rows, budget, hardware, rng, verbose=self.verbose)

    def _sample_cells(self, n_rows: int, given: Mapping[int, Floats], report: Report) -> Floats:
        hardware = Hardware.choose(enable_gpu=self.enable_gpu)
        return self._model.sample(n_rows, given, hardware, self._rng, report)
