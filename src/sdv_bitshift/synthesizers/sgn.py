"""The similarity-based generative network as an SDV synthesizer."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sdv.errors import NotFittedError, SamplingError, SynthesizerInputError
from sdv.metadata import Metadata

from sdv_bitshift.adaptation.proposer import Proposer
from sdv_bitshift.adaptation.summary import summarise
from sdv_bitshift.nn.training import Budget
from sdv_bitshift.sampling.loop import Propose, Report
from sdv_bitshift.sampling.ranges import Ranges
from sdv_bitshift.sgn.core import SPECS, Loss
from sdv_bitshift.sgn.model import SGNModel, fit_model
from sdv_bitshift.sgn.summary import AdaptationSummary
from sdv_bitshift.synthesizers.base import BaseSynthesizer
from sdv_bitshift.synthesizers.checks import (
    RECIPES,
    Tables,
    check_argument,
    check_choice,
    only_table,
)
from sdv_bitshift.synthesizers.domains import Domain, learn_domain
from sdv_bitshift.synthesizers.host.view import Host
from sdv_bitshift.synthesizers.partitions import Loader
from sdv_bitshift.synthesizers.target import check_target, find_target
from sdv_bitshift.synthesizers.withheld import withheld_frame
from sdv_bitshift.table.counts import RealRows
from sdv_bitshift.table.layout import Layout

MAX_LABELS = 500
"""Each label takes a latent dimension, and an output of every tree."""


class SGNSynthesizer(BaseSynthesizer):
    """Fit once on a source domain, then make rows for a shifted one from a few of its rows.

    Args:
        metadata: SDV metadata of one table.
        target: The label: a column of up to 500 classes, or a number. Without one, all rows count
            as one class, and there is nothing to cross-validate.
        recipe: ``"default"`` blends source rows that are carried over with mixes of the
            representative rows. ``"paper"`` only mixes, as published, and is the recipe that
            ``spec``, ``eta``, ``length_jitter`` and ``latent_size`` affect.
        spec: What the similarity loss compares: unit latents (``"normspec"``) or the latents as
            they are (``"neurspec"``).
        eta: The weight of the similarity loss, from 0 to 1. Reconstruction has the rest.
        length_jitter: The most that training changes a latent's length (the paper's C).
        latent_size: By default, the number of labels plus the number of features.
        label_sharpness: After ``adapt``, the power to which each class's probability is raised.
            Above 1, labels are less noisy than real ones, which can train better classifiers, but
            makes their probabilities too bold. Conditions always use 1.
        mixed_share: The share of sampled rows that mix representative rows, from 0 to 1. By
            default, ``adapt`` cross-validates it.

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
        spec: str = "normspec",
        eta: float = 0.75,
        length_jitter: float = 0.1,
        latent_size: int | None = None,
        label_sharpness: float = 1.0,
        public_columns: Iterable[str] | None = None,
        mixed_share: float | None = None,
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
        check_target(target, self._host)
        check_choice("recipe", recipe, RECIPES)
        check_choice("spec", spec, SPECS)
        check_argument("eta", eta, Real, least=0, most=1, optional=False)
        check_argument("length_jitter", length_jitter, Real, least=0, optional=False)
        check_argument("latent_size", latent_size, Integral, least=1)
        check_argument("label_sharpness", label_sharpness, Real, least=1, most=10, optional=False)
        check_argument("mixed_share", mixed_share, Real, least=0, most=1)
        if mixed_share is not None and recipe == "paper":
            raise SynthesizerInputError("'mixed_share' needs recipe='default'.")
        self.target = target
        self.recipe = recipe
        self.spec = spec
        self.eta = eta
        self.length_jitter = length_jitter
        self.latent_size = latent_size
        self.label_sharpness = label_sharpness
        self.mixed_share = mixed_share
        self._domain: Domain | None = None
        self._label_shares: dict[Any, float] | None = None
        self._follows_rows = False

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
        table = None if data is None else only_table(data, self._host.table_name).copy()
        shares = None if label_shares is None else dict(label_shares)
        is_source = table is None and shares is None
        self._domain = None if is_source else self._learn_domain(table, shares)
        self._follows_rows, self._label_shares = table is not None, shares
        self.reset_sampling()

    def get_adaptation_summary(self) -> AdaptationSummary:
        """Which columns moved, and whether adapting helped, judged on the representative rows."""
        self._require_fit()
        if (domain := self._current_domain()) is None:
            raise NotFittedError("This synthesizer has not been adapted. Call 'adapt' first.")
        return summarise(domain.adaptation)

    def get_withheld(self) -> pd.DataFrame:
        """What the source lost, and then what the rows that it is adapted to lost."""
        frames = [
            super().get_withheld(),
            withheld_frame(self._domain.withheld if self._domain else []),
        ]
        return pd.concat([f for f in frames if len(f)] or frames[:1], ignore_index=True)

    def get_metadata(self, version: str = "original") -> Metadata:
        """The metadata, widened for the rows that it is adapted to."""
        return BaseSynthesizer.get_metadata(
            self._domain.host.synthesizer if self._domain else self, version
        )

    def validate_constraints(self, synthetic_data: Any) -> None:
        """Raise if the rows break a constraint, as widened for the rows that it is adapted to."""
        own = self._domain.host.synthesizer if self._domain else self
        BaseSynthesizer.validate_constraints(own, synthetic_data)

    def preprocess(self, data: Tables) -> dict[str, pd.DataFrame]:
        """Return to the source domain, and apply constraints and transformers."""
        self._return_to_source()
        return super().preprocess(data)

    def add_constraints(self, constraints: list[Any]) -> None:
        """Add SDV constraints. They take effect at the next ``fit``."""
        self._domain = None
        super().add_constraints(constraints)

    def update_transformers(self, *arguments: Any, **options: Any) -> None:
        """Change transformers, as in SDV. They take effect at the next ``fit``."""
        self._domain = None
        super().update_transformers(*arguments, **options)

    def _saved_attributes(self) -> dict[str, Any]:
        return vars(self) | {"_domain": None}

    @property
    def _layout(self) -> Layout:
        return self._domain.adaptation.layout if self._domain else self._model.layout

    @property
    def _sampling_host(self) -> Host:
        domain = self._current_domain()
        return domain.host if domain else self._host

    def _fit_model(
        self, layout: Layout, rows: RealRows, budget: Budget, rng: np.random.Generator
    ) -> SGNModel:
        self._return_to_source()
        label = find_target(self.target, layout, self._stand_ins.names)
        if label in layout.categories and len(layout.categories[label].values) > MAX_LABELS:
            raise SynthesizerInputError(
                f"The 'target' {self.target!r} has over {MAX_LABELS} classes. "
                "If it is a quantity, give it the sdtype 'numerical'."
            )
        loss = Loss(self.spec, self.eta, self.length_jitter) if self.recipe == "paper" else None
        return fit_model(
            layout,
            rows,
            label,
            loss,
            self.latent_size,
            budget,
            self._hardware(),
            rng,
            verbose=self.verbose,
        )

    def _proposer(self, n_rows: int, report: Report, ranges: Ranges) -> Propose:
        if domain := self._current_domain():
            return Proposer(
                domain.adaptation, n_rows, self.label_sharpness, ranges, self._rng, report
            )
        return self._model.source.proposer(self._hardware(), self._rng, report, ranges)

    def _loader(self) -> Loader:
        rows = self._domain.rows if self._domain else None
        return partial(_load_adapted, super()._loader(), rows, self._label_shares)

    def _current_domain(self) -> Domain | None:
        """A saved file has no domain. That of label shares alone is learned again on first use."""
        if self._domain is None and self._follows_rows:
            raise SamplingError(
                "This synthesizer was adapted to rows, which are never saved. Call 'adapt' with "
                "them again, or adapt(None) to sample the source domain."
            )
        if self._domain is None and self._label_shares is not None:
            self._domain = self._learn_domain(None, self._label_shares)
        return self._domain

    def _return_to_source(self) -> None:
        self._domain, self._follows_rows, self._label_shares = None, False, None

    def _learn_domain(self, table: pd.DataFrame | None, shares: dict[Any, float] | None) -> Domain:
        if not self._model:
            raise SynthesizerInputError("The table has only keys and PII, so nothing can adapt.")
        rng = np.random.default_rng([self._sampling_seed, 1])
        return learn_domain(self._host, self._model, table, shares, self._hardware(), rng)


def _load_adapted(
    load: Loader, table: pd.DataFrame | None, shares: Mapping[Any, float] | None
) -> SGNSynthesizer:
    synthesizer = load()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # ``adapt`` gave them.
        synthesizer.adapt(table, shares)
    return synthesizer
