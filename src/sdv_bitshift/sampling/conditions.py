"""Judge given values against the links and rules.

Real rows break them now and then, with a typo or a combination of their own. So conditions may
too, about as often as the training rows did. Any more are a mistake.
"""

import warnings
from collections.abc import Iterable, Mapping

import numpy as np
from scipy.special import bdtrc

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.rules.links import Link
from sdv_bitshift.table.rules.rule import Rule


def find_odd_rows(layout: Layout, given: Mapping[int, Floats], n_rows: int) -> Flags:
    """The rows whose given values break a link or rule. Raises if there are too many."""
    odd = np.zeros(n_rows, dtype=bool)
    for rule in [*layout.links, *layout.rules]:
        places = [place for place, column in enumerate(rule.columns) if column in given]
        if not places:
            continue
        columns = [rule.columns[place] for place in places]
        cells = np.stack([given[column] for column in columns])
        if isinstance(rule, Link):
            broken = rule.match(cells, places)[1] < 0
        elif columns == rule.columns:
            broken = ~rule.holds(cells)
        else:
            continue
        if broken.any() and not could_be_real(layout, [rule], broken):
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
        odd |= broken
    return odd


def accept_odd_rows(layout: Layout, given: Mapping[int, Floats], odd: Flags) -> None:
    """Warn of the rows that could not be completed lawfully, or raise if there are too many."""
    if not given:
        raise ValueError(
            "Some rows could not be made to keep all the learned rules at once. "
            "See get_learned_rules(), and drop some with 'ignore_rules'."
        )
    example = _example(layout, given, given, odd)
    if not could_be_real(layout, [*layout.links, *layout.rules], odd):
        raise ValueError(
            f"The values {example} are impossible together: no row with them keeps the learned "
            "rules. See get_learned_rules(), and drop some with 'ignore_rules'."
        )
    warnings.warn(
        f"{odd.sum()} of {len(odd)} conditions, such as {example}, break a learned link or rule, "
        "as a few real rows do. Those rows keep the given values.",
        stacklevel=2,
    )


def could_be_real(layout: Layout, rules: list[Rule], odd: Flags) -> bool:
    """Whether the training rows broke these rules about as often."""
    share = min(1.5 * sum(rule.exceptions for rule in rules) / layout.n_rows, 1)
    return bool(odd.mean() < 0.5 and bdtrc(odd.sum() - 1, len(odd), share) > 1e-3)


def _example(
    layout: Layout, given: Mapping[int, Floats], columns: Iterable[int], rows: Flags
) -> dict[str, object]:
    first = [rows.argmax()]
    return {layout.names[c]: layout.formats[c].write(given[c][first]).tolist()[0] for c in columns}
