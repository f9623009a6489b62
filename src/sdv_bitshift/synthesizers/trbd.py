"""Table Residual Bit Diffusion as an SDV synthesizer."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral, Real

import numpy as np
import pandas as pd
from sdv.errors import SynthesizerInputError
from sdv.metadata import Metadata

from sdv_bitshift.ddpm import model as ddpm
from sdv_bitshift.masked.fitting import fit_model
from sdv_bitshift.masked.model import MaskedModel
from sdv_bitshift.nn.training import Budget
from sdv_bitshift.synthesizers.checks import RECIPES, check_argument, check_choice
from sdv_bitshift.synthesizers.imputing import ImputingSynthesizer
from sdv_bitshift.synthesizers.target import check_target, find_target
from sdv_bitshift.table.counts import RealRows
from sdv_bitshift.table.layout import Layout


class TRBDSynthesizer(ImputingSynthesizer):
    """Synthesize a table one field after another, from ResBit codes, keeping its links and rules.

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
        recipe: ``"paper"`` is the published baseline: Gaussian diffusion over the bits, with no
            links or rules. It is slower and less faithful than ``"default"``.
        steps: The length of training, in place of ``epochs``.
        learning_rate: The peak learning rate.
        width: The width of the network's layers.
        depth: The number of residual blocks, or of layers in the paper's network.
        timesteps: The steps of the paper's diffusion.
        public_columns: Columns whose values are no secret, such as product codes. They keep even
            those that fewer than five identities hold.
        target: A column of classes that the paper's network is given and does not diffuse, as in
            TabDDPM. A numerical target is diffused like any other column.

    Examples:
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
        locales: Sequence[str] | None = ("en_US",),
        epochs: int | None = None,
        batch_size: int | None = None,
        verbose: bool = False,
        enable_gpu: bool = True,
        random_state: int | None = None,
        max_fit_seconds: float | None = None,
        learn_rules: bool = True,
        ignore_rules: Iterable[str] | pd.DataFrame | None = None,
        entity_column: str | None = None,
        recipe: str = "default",
        steps: int | None = None,
        learning_rate: float | None = None,
        width: int | None = None,
        depth: int | None = None,
        timesteps: int | None = None,
        public_columns: Iterable[str] | None = None,
        target: str | None = None,
    ) -> None:
        super().__init__(
            metadata,
            enforce_min_max_values=enforce_min_max_values,
            enforce_rounding=enforce_rounding,
            locales=locales,
            epochs=epochs,
            batch_size=batch_size,
            verbose=verbose,
            enable_gpu=enable_gpu,
            random_state=random_state,
            max_fit_seconds=max_fit_seconds,
            learn_rules=learn_rules,
            ignore_rules=ignore_rules,
            entity_column=entity_column,
            public_columns=public_columns,
        )
        check_choice("recipe", recipe, RECIPES)
        sizes = {"steps": steps, "width": width, "depth": depth, "timesteps": timesteps}
        for name, size in sizes.items():
            check_argument(name, size, Integral, least=1)
        check_argument("learning_rate", learning_rate, Real, least=1e-9)
        if steps and epochs:
            raise SynthesizerInputError("Give 'epochs' or 'steps', not both.")
        check_target(target, self._host)
        for name, value in {"timesteps": timesteps, "target": target}.items():
            if value is not None and recipe != "paper":
                raise SynthesizerInputError(f"'{name}' needs recipe='paper'.")
        self.learn_rules = learn_rules and recipe != "paper"
        self.recipe = recipe
        self.steps = steps
        self.learning_rate = learning_rate
        self.width = width
        self.depth = depth
        self.timesteps = timesteps
        self.target = target

    def _fit_model(
        self, layout: Layout, rows: RealRows, budget: Budget, rng: np.random.Generator
    ) -> MaskedModel | ddpm.DiffusionModel:
        budget = replace(
            budget, steps=self.steps, rate=self.learning_rate, width=self.width, depth=self.depth
        )
        hardware, verbose = self._hardware(), self.verbose
        if self.recipe == "paper":
            label = find_target(self.target, layout, self._stand_ins.names)
            return ddpm.fit_model(
                layout, rows, label, budget, self.timesteps, hardware, rng, verbose=verbose
            )
        return fit_model(layout, rows, budget, hardware, rng, verbose=verbose)
