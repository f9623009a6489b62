"""One number or date is never below another."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import rankdata

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.rules.evidence import Evidence
from sdv_bitshift.table.rules.rule import Bounds, Rule, unless_missing

_SCREENING_ROWS = 1_000
"""Enough to rule out nearly every pair of columns before all rows are read."""
_SLACK = 1e-5
"""Of a margin, for the rounding of floats."""
_MARGIN_IDENTITIES = 2 * MIN_IDENTITIES
"""Where so many stop at one distance, and none is nearer, that is no tail but a limit."""


@dataclass(eq=False)
class Order(Rule, kind="order rule"):
    """``columns`` are the low one, then the high one."""

    title = "order"

    margin: float = 0.0
    """By at least this much."""

    def holds(self, cells: Floats) -> Flags:
        return ~(cells[0] + self.margin * (1 - _SLACK) > cells[1])

    def describe(self, names: list[str]) -> str:
        return names[0] + f" + {self.margin:.6g}" * bool(self.margin) + f" <= {names[1]}"

    def allowed(self, cells: Floats, index: int) -> Bounds:
        other = cells[1 - index] + (self.margin if index else -self.margin)
        return unless_missing((other, np.inf) if index else (-np.inf, other), other)


def find_orders(evidence: Evidence, columns: list[int]) -> list[Order]:
    """Orders among columns of one measure, without those that follow from others."""
    if len(columns) < 2:
        return []
    cells = evidence.cells(columns, slice(_SCREENING_ROWS))
    ranges = np.array([_range(evidence.tallies[column].values) for column in columns])
    suspects = np.array([(low > cells).sum(axis=1) <= evidence.handful for low in cells])
    suspects &= ranges[:, 1:] > ranges[:, 0]
    np.fill_diagonal(suspects, False)
    is_complete = ~np.isnan([evidence.tallies[column].values[-1] for column in columns])
    # Nearest pairs first, so that a chain is found before the orders that it implies.
    detours = suspects.astype(np.float32) @ suspects.astype(np.float32)
    implied = np.eye(len(columns), dtype=bool)
    orders = []
    for low, high in sorted(np.argwhere(suspects).tolist(), key=lambda pair: detours[*pair]):
        order = Order([columns[low], columns[high]], 0)
        if not implied[low, high] and evidence.supports(order) and _is_telling(cells[[low, high]]):
            orders.append(replace(order, margin=_find_margin(evidence, order.columns)))
            # A missing value in the middle of a chain breaks it.
            below = np.flatnonzero(implied[:, low]) if is_complete[low] else np.array([low])
            above = np.flatnonzero(implied[high]) if is_complete[high] else np.array([high])
            implied[below[:, None], above] = True
    return orders


def _find_margin(evidence: Evidence, columns: list[int]) -> float:
    """Such as the 18 years before anybody's first job."""
    distances = np.diff(evidence.cells(columns), axis=0)[0]
    least = float(np.nanmin(distances))
    n_holders = evidence.identities.count(np.isclose(distances, least, _SLACK, 0) * 1)[-1]
    return max(least, 0.0) if n_holders >= _MARGIN_IDENTITIES else 0.0


def _is_telling(cells: Floats) -> bool:
    """Whether the columns rise together or overlap widely. Else only their scales part them."""
    low, high = cells[:, ~np.isnan(cells).any(axis=0)]
    if len(low) < 3 or (low > np.roll(high, 1)).mean() > 0.05:
        return True
    return bool(np.cov(rankdata(low), rankdata(high))[0, 1] > 0)


def _range(values: Floats) -> tuple[float, float]:
    return values[0], np.nanmax(values)
