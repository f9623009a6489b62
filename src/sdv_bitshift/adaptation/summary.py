"""Measure what changed between the domains, and say what was done about it."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from sdv_bitshift.adaptation.domain import Adaptation
from sdv_bitshift.arrays import Floats
from sdv_bitshift.sgn.summary import AdaptationSummary

_FOLLOWING_LEVELS = 0.1
"""A move of under a tenth of a standard deviation is not worth naming."""


def summarise(adaptation: Adaptation) -> AdaptationSummary:
    layout, source = adaptation.layout, adaptation.source
    distances = [_distance(adaptation, column) for column in range(len(source))]
    columns = pd.DataFrame({"Distance": distances, "Change": _changes(adaptation)}, layout.names)
    kept = {name for name, *_ in layout.list_rules()}
    return AdaptationSummary(
        columns.rename_axis("Column").sort_values("Distance", ascending=False, kind="stable"),
        pd.Series(adaptation.validation.scores, dtype=float),
        pd.Series(adaptation.validation.standard_errors, dtype=float),
        adaptation.validation.mixed_share if adaptation.rows.size else 0.0,
        [name for name, *_ in adaptation.model.layout.list_rules() if name not in kept],
    )


def _distance(adaptation: Adaptation, column: int) -> float:
    """Kolmogorov-Smirnov for numbers, and total variation for states."""
    parts: list[Floats] = [adaptation.source[column], adaptation.rows[column]]
    if not len(parts[1]):
        return np.nan
    if column in adaptation.layout.numbers:
        return ks_2samp(*(np.nan_to_num(p, nan=-np.inf) for p in parts), method="asymp").statistic
    source, target = (
        pd.Series(adaptation.space.states(column, part)).value_counts(normalize=True)
        for part in parts
    )
    return source.sub(target, fill_value=0).abs().sum() / 2


def _changes(adaptation: Adaptation) -> list[str]:
    space, transfer, source = adaptation.space, adaptation.transfer, adaptation.source
    changes = transfer.movement.changes(space.levels(source))
    found: dict[str, set[Any]] = {
        "moved": {space.free[step.index] for step in transfer.movement.steps},
        "reweighted": {*transfer.reweighted, *[space.label] * space.has_classes},
        "new values": set(np.flatnonzero(transfer.is_new.any(axis=1))),
    }
    sizes = np.sqrt((changes**2).mean(axis=0))
    found["follows"] = set(np.array(space.free)[sizes > _FOLLOWING_LEVELS]) - found["moved"]
    return [
        ", ".join(change for change, columns in found.items() if column in columns)
        for column in range(len(source))
    ]
