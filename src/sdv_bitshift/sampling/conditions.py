"""Judge given values against the links and rules.

Real rows break them now and then, with a typo or a combination of their own. So conditions may
too, about as often as the training rows did. Any more are a mistake.
"""

import warnings
from collections.abc import Iterable, Mapping

import numpy as np

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.rules.links import Link


def find_unlawful(layout: Layout, given: Mapping[int, Floats], n_rows: int) -> Flags:
    """The rows whose given values break a link or rule. Raises if there are too many."""
    unlawful = np.zeros(n_rows, dtype=bool)
    for rule in layout.all_rules:
        indices = [index for index, column in enumerate(rule.columns) if column in given]
        if not indices:
            continue
        columns = [rule.columns[index] for index in indices]
        cells = np.stack([given[column] for column in columns])
        if isinstance(rule, Link):
            broken = rule.match(cells, indices)[1] < 0
        elif columns == rule.columns:
            broken = ~rule.holds(cells)
        else:
            continue
        if broken.any() and not layout.could_be_real([rule], broken):
            name = rule.name(layout.names)
            why = (
                "fewer than two training rows have them"
                if isinstance(rule, Link)
                else "they break it"
            )
            raise ValueError(
                f"The values {_example(layout, given, columns, broken)} are impossible under the "
                f"learned rule {name!r}: {why}. To allow them, fit with ignore_rules=[{name!r}]."
            )
        unlawful |= broken
    return unlawful


def accept_unlawful(layout: Layout, given: Mapping[int, Floats], unlawful: Flags) -> None:
    """Warn of the rows that could not be completed lawfully, or raise if there are too many."""
    if not given:
        raise ValueError(
            "Some rows could not be made to keep all the learned rules at once. "
            "See get_learned_rules(), and drop some with 'ignore_rules'."
        )
    example = _example(layout, given, given, unlawful)
    if not layout.could_be_real(layout.all_rules, unlawful):
        raise ValueError(
            f"The values {example} are impossible together: no row with them keeps the learned "
            "rules. See get_learned_rules(), and drop some with 'ignore_rules'."
        )
    warnings.warn(
        f"{unlawful.sum()} of {len(unlawful)} conditions, such as {example}, break a learned link "
        "or rule, as a few real rows do. Those rows keep the given values.",
        stacklevel=2,
    )


def _example(
    layout: Layout, given: Mapping[int, Floats], columns: Iterable[int], rows: Flags
) -> dict[str, object]:
    first = [rows.argmax()]
    return {
        layout.names[c]: layout.columns[c].format.write(given[c][first]).tolist()[0]
        for c in columns
    }
