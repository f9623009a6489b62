"""Judge given values against the links and rules.

Real rows break them now and then, with a typo or a combination of their own. So conditions may
too, about as often as the training rows did. Any more are a mistake.
"""

import warnings
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.rules.links import Link
from sdv_bitshift.table.rules.rule import Rule

_RANGE_MARGIN = 0.2
"""Of a range's width. The model's range ends short of the real extremes, which it blurs."""


def find_unlawful(layout: Layout, given: Mapping[int, Floats], n_rows: int) -> Flags:
    """The rows whose given values break a link or rule."""
    return np.any(
        [np.zeros(n_rows, dtype=bool), *(rows for _, rows in _breaches(layout, given))], 0
    )


def check_given(layout: Layout, given: Mapping[int, Floats], index: pd.Index) -> None:
    """Warn of the rows that break a link or rule, or raise if there are too many.

    The rows may be real records, so they are named by their ``index``, and not by their values.
    """
    for rule, broken in _breaches(layout, given):
        name, first = rule.name(layout.names), index[broken].tolist()[0]
        which = f"{broken.sum()} of {len(broken)} conditions, the first at index {first!r},"
        if not layout.could_be_real([rule], broken):
            why = ": too few training rows have those values together" * isinstance(rule, Link)
            raise ValueError(
                f"{which} are impossible under the learned rule {name!r}{why}. "
                f"To allow them, fit with ignore_rules=[{name!r}]."
            )
        warnings.warn(
            f"{which} break the learned rule {name!r}, as a few real rows do. "
            "Those rows keep the given values.",
            stacklevel=2,
        )


def accept_incomplete(layout: Layout, given: list[int], failed: Flags) -> None:
    """Warn of the rows that could not be completed lawfully, or raise if there are too many."""
    advice = "See get_learned_rules(), and drop some with 'ignore_rules'."
    if not given:
        raise ValueError(f"Some rows could not be made to keep all the learned rules. {advice}")
    names = [layout.names[column] for column in given]
    which = f"The values of {names} in {failed.sum()} of {len(failed)} conditions"
    if not layout.could_be_real(layout.all_rules, failed):
        raise ValueError(f"{which} are impossible: no row with them keeps the rules. {advice}")
    warnings.warn(
        f"{which} fit no row that keeps all the learned rules, as those of a few real rows do. "
        "Those rows keep the given values.",
        stacklevel=2,
    )


def warn_of_extrapolation(layout: Layout, cells: Floats) -> None:
    """Name the columns that conditions have taken well beyond what the model has seen."""
    beyond = []
    for column, own in enumerate(cells):
        if codec := layout.numbers.get(column):
            low, high = codec.lows[0], codec.highs[-1]
            is_far = np.maximum(low - own, own - high) > _RANGE_MARGIN * (high - low)
            if is_far.any() and not layout.is_as_rare(is_far, 4 * MIN_IDENTITIES):
                beyond.append(layout.names[column])
    if beyond:
        warnings.warn(
            f"The conditions take {beyond} far beyond the range of the training rows. The other "
            "columns of those rows are a guess.",
            stacklevel=2,
        )


def _breaches(layout: Layout, given: Mapping[int, Floats]) -> Iterator[tuple[Rule, Flags]]:
    for rule in layout.all_rules:
        indices = [index for index, column in enumerate(rule.columns) if column in given]
        cells = np.array([given[rule.columns[index]] for index in indices])
        if isinstance(rule, Link) and indices:
            broken = rule.match(cells, indices)[1] < 0
        elif len(indices) == len(rule.columns):
            broken = ~rule.holds(cells)
        else:
            continue
        if broken.any():
            yield rule, broken
