"""The similarity-based generative network as an SDV synthesizer."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sdv.errors import InvalidDataError, NotFittedError, SamplingError, SynthesizerInputError
from sdv.metadata import Metadata

from sdv_bitshift.adaptation.domain import Adaptation
from sdv_bitshift.adaptation.sampler import Sampler
from sdv_bitshift.adaptation.summary import summarise
from sdv_bitshift.arrays import Floats
from sdv_bitshift.nn.training import Budget
from sdv_bitshift.sgn.core import SPECS, Loss
from sdv_bitshift.sgn.model import Model, fit_model
from sdv_bitshift.sgn.summary import AdaptationSummary
from sdv_bitshift.synthesizers.base import BaseSynthesizer, Report
from sdv_bitshift.synthesizers.checks import (
    RECIPES,
    Tables,
    as_invalid_data,
    check_argument,
    check_choice,
    check_table,
    only_table,
)
from sdv_bitshift.synthesizers.host_bounds import BOUNDED_PARTS, retype_host, widen_host
from sdv_bitshift.synthesizers.host_state import lend_global_random_state
from sdv_bitshift.synthesizers.partitions import Loader
from sdv_bitshift.table.fields.category_codec import CategoryCodec
from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES
from sdv_bitshift.table.layout import Layout, TrainingRows
from sdv_bitshift.table.widening import widen

MAX_LABELS = 500


class SGNSynthesizer(BaseSynthesizer):
    """Fit once on a source domain, then make rows for a shifted one from a few of its rows.

    Args:
        metadata: SDV metadata of one table.
        target: The label: a column of up to 500 classes, or a number. Without one, all rows count
            as one class, and there is nothing to cross-validate.
        recipe: ``"default"`` blends source rows that are carried over with mixes of the
            representative rows. ``"paper"`` only mixes, as published.
        spec: What the similarity loss compares: unit latents (``"normspec"``) or the latents as
            they are (``"neurspec"``).
        eta: The weight of the similarity loss, from 0 to 1. Reconstruction has the rest.
        length_jitter: The most that training changes a latent's length (the paper's C).
        latent_size: By default, the number of labels plus the number of features.
        label_sharpness: After ``adapt``, the power to which the chance of each class is raised.
            Above 1, labels are less noisy than real ones, which trains better classifiers. Use 1
            where their probabilities matter. Conditions on other columns always use 1.

    The other arguments are those of ``TRBDSynthesizer``.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> source = pd.DataFrame({"kind": ["a", "b"] * 200, "size": rng.normal(10, 1, 400)})
        >>> metadata = Metadata.detect_from_dataframes({"beans": source})
        >>> synthesizer = SGNSynthesizer(metadata, target="kind", random_state=0)
        >>> synthesizer.fit(source)
        >>> synthesizer.adapt(source[:50].assign(size=rng.normal(30, 1, 50)))
        >>> round(synthesizer.sample(1_000)["beans"]["size"].mean())
        30
    """

    def __init__(
        self,
        metadata: Metadata,
        target: str | None = None,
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
        recipe: str = "default",
        spec: str = "normspec",
        eta: float = 0.75,
        length_jitter: float = 0.1,
        latent_size: int | None = None,
        label_sharpness: float = 1.5,
    ) -> None:
        super().__init__(
            metadata,
            enforce_min_max_values,
            enforce_rounding,
            locales,
            epochs,
            batch_size,
            verbose,
            enable_gpu,
            random_state,
            max_fit_seconds,
            learn_rules,
            ignore_rules,
            entity_column,
        )
        check_argument("target", target, str)
        described = self._described_columns().get(target or "", {})
        if target is not None and described.get("sdtype") not in MODELLED_SDTYPES:
            raise SynthesizerInputError(
                f"The 'target' {target!r} must be a column of the metadata, and no key or PII."
            )
        check_choice("recipe", recipe, RECIPES)
        check_choice("spec", spec, SPECS)
        check_argument("eta", eta, Real, least=0, most=1, optional=False)
        check_argument("length_jitter", length_jitter, Real, least=0, optional=False)
        check_argument("latent_size", latent_size, Integral, least=1)
        check_argument("label_sharpness", label_sharpness, Real, least=1, most=10, optional=False)
        self.target = target
        self.recipe = recipe
        self.spec = spec
        self.eta = eta
        self.length_jitter = length_jitter
        self.latent_size = latent_size
        self.label_sharpness = label_sharpness
        self._adaptation: Adaptation | None = None
        self._source_parts: dict[str, Any] = {}
        self._label_shares: dict[Any, float] | None = None
        self._follows_rows = False
        self._representative: pd.DataFrame | None = None

    def adapt(
        self, data: Tables | None = None, label_shares: Mapping[Any, float] | None = None
    ) -> None:
        """Sample for another domain from now on. No weight changes, and sampling starts afresh.

        The rows are never saved: after loading, call ``adapt`` again.

        Args:
            data: Representative rows of the domain. None returns to the source.
            label_shares: Each label's share of the sampled rows, in any unit. By default they
                follow the representative rows.
        """
        self._require_fit()
        table = None if data is None else only_table(data, self._table_name)
        shares = None if label_shares is None else dict(label_shares)
        with self._all_or_nothing():
            self._return_to_source()
            if table is not None or shares is not None:
                self._adaptation = self._learn_domain(table, shares)
            self._follows_rows, self._label_shares = table is not None, shares
            self._representative = None if table is None else table.copy()
        self.reset_sampling()

    def get_adaptation_summary(self) -> AdaptationSummary:
        """Which columns moved, and whether adapting helped, judged on the representative rows."""
        self._require_fit()
        self._validate_fit_before_sample()
        if self._adaptation is None:
            raise NotFittedError("This synthesizer has not been adapted. Call 'adapt' first.")
        return summarise(self._adaptation)

    def preprocess(self, data: Tables) -> dict[str, pd.DataFrame]:
        """Return to the source domain, and apply constraints and transformers."""
        self._return_to_source()
        return super().preprocess(data)

    def add_constraints(self, constraints: list[Any]) -> None:
        """Add SDV constraints. They take effect at the next ``fit``."""
        self._set_domain_aside()
        super().add_constraints(constraints)

    def update_transformers(self, *arguments: Any, **options: Any) -> None:
        """Change transformers, as in SDV. They take effect at the next ``fit``."""
        self._set_domain_aside()
        super().update_transformers(*arguments, **options)

    def __getstate__(self) -> dict[str, Any]:
        saved = object.__new__(type(self))
        saved.__dict__.update(self.__dict__)
        saved._set_domain_aside()
        return BaseSynthesizer.__getstate__(saved)

    @property
    def _layout(self) -> Layout:
        return self._adaptation.layout if self._adaptation else self._model.layout

    def _fit_model(
        self, layout: Layout, rows: TrainingRows, budget: Budget, rng: np.random.Generator
    ) -> Model:
        self._return_to_source()
        label = None
        if self.target is not None:
            if self.target not in layout.names:
                raise SynthesizerInputError(
                    f"A constraint or transformer replaces the 'target' {self.target!r}. "
                    "Remove that, or choose another target."
                )
            label = layout.names.index(self.target)
            codec = layout.codecs[label]
            if isinstance(codec, CategoryCodec) and len(codec.values) > MAX_LABELS:
                raise SynthesizerInputError(
                    f"The 'target' {self.target!r} has over {MAX_LABELS} classes. "
                    "If it is a quantity, give it the sdtype 'numerical'."
                )
        loss = Loss(self.spec, self.eta, self.length_jitter)
        options = loss, self.latent_size, budget, self._hardware(), rng
        return fit_model(layout, rows, label, *options, verbose=self.verbose)

    def _sample_cells(self, n_rows: int, given: Mapping[int, Floats], report: Report) -> Floats:
        if self._adaptation:
            sampler = Sampler(self._adaptation, self.label_sharpness, self._rng)
            return sampler.run(n_rows, given, report)
        return self._model.source.sample(n_rows, given, self._hardware(), self._rng, report)

    def _loader(self) -> Loader:
        return partial(_load_adapted, super()._loader(), self._representative, self._label_shares)

    def _validate_fit_before_sample(self) -> None:
        super()._validate_fit_before_sample()
        if self._adaptation is None and self._follows_rows:
            raise SamplingError(
                "This synthesizer was adapted to rows, which are never saved. Call 'adapt' with "
                "them again, or adapt(None) to sample the source domain."
            )
        if self._adaptation is None and self._label_shares is not None:
            self._adaptation = self._learn_domain(None, self._label_shares)

    def _set_domain_aside(self) -> None:
        """Drop all that came from the new rows, but remember not to sample without them."""
        self.__dict__.update(self._source_parts)
        self._adaptation, self._representative, self._source_parts = None, None, {}

    def _return_to_source(self) -> None:
        self._set_domain_aside()
        self._follows_rows, self._label_shares = False, None

    def _learn_domain(
        self, table: pd.DataFrame | None, shares: dict[Any, float] | None
    ) -> Adaptation:
        if not self._model:
            raise SynthesizerInputError("The table has only keys and PII, so nothing can adapt.")
        layout = self._model.layout
        cells = np.empty((len(layout.names), 0))
        if table is not None:
            layout, cells = self._read_domain(table)
        by_cell = None if shares is None else self._read_shares(layout, shares)
        rng = np.random.default_rng([self._sampling_seed, 1])
        options = by_cell, self._hardware(), rng
        return Adaptation(self._model, layout, cells, *options, as_published=self.recipe == "paper")

    def _read_domain(self, table: pd.DataFrame) -> tuple[Layout, Floats]:
        """Swap SDV's parts for wider ones, and read the rows. Keys and PII may be left out."""
        check_table(table)
        described = self._described_columns()
        modelled = [name for name in described if described[name]["sdtype"] in MODELLED_SDTYPES]
        if lacking := [name for name in modelled if name not in table]:
            raise InvalidDataError([f"The representative rows lack the columns {lacking}."])
        if extra := [name for name in table if name not in described]:
            raise InvalidDataError([f"The columns {extra} are not in the metadata."])
        table = table.reset_index(drop=True).reindex(columns=list(self._column_dtypes))
        self._source_parts = {name: getattr(self, name) for name in BOUNDED_PARTS}
        self.__dict__.update(copy.deepcopy(self._source_parts))
        widen_host(self.__dict__, table)
        names = self._model.layout.names
        with as_invalid_data(), lend_global_random_state(0):
            self.validate_constraints(table)
            processed = self._validate_transform_constraints(table)
            processed = self._data_processor.transform(processed, is_condition=True)
            layout, cells = widen(self._model.layout, processed)
        written = layout.write(cells).dtypes
        raw = [name for name in names if not self.get_transformers().get(name)]
        retype_host(self.__dict__, {name: written[name] for name in raw})
        return layout, cells

    def _read_shares(self, layout: Layout, shares: dict[Any, float]) -> dict[float, float]:
        label = self._model.label
        if label is None or not isinstance(layout.codecs[label], CategoryCodec):
            raise SynthesizerInputError("'label_shares' needs a 'target' that has classes.")
        sizes = list(shares.values())
        if not all(isinstance(s, Real) and 0 <= float(s) < np.inf for s in sizes) or not any(sizes):
            raise SynthesizerInputError(
                f"'label_shares' must be numbers of at least 0, and not all 0, but is {shares}."
            )
        with as_invalid_data():
            cells = layout.read(pd.DataFrame({self.target: pd.Series(list(shares), dtype=object)}))
        return dict(zip(cells[label].tolist(), sizes, strict=True))


def _load_adapted(
    load: Loader, table: pd.DataFrame | None, shares: Mapping[Any, float] | None
) -> SGNSynthesizer:
    synthesizer = load()
    synthesizer.adapt(table, shares)
    return synthesizer
