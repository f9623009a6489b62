"""A column is a sum or difference of others."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.table.rules.evidence import Evidence
from sdv_bitshift.table.rules.rule import Bounds, Rule, unless_missing

_SEARCH_ROWS = 20_000
_MAX_GAPPY_COLUMNS = 30
_MAX_FACTOR = 10_000


@dataclass(eq=False)
class Sum(Rule, kind="sum rule"):
    """``factors @ cells == constant`` wherever no cell is missing. The total is the last column."""

    title = "sum"
    is_equation = True

    factors: Floats
    constant: float
    tolerance: float

    def holds(self, cells: Floats) -> Flags:
        return ~(np.abs(self.factors @ cells - self.constant) > self.tolerance)

    def describe(self, names: list[str]) -> str:
        terms = [
            (factor, name if abs(factor) == 1 else f"{abs(factor):g} * {name}")
            for factor, name in zip(-self.factors[:-1], names, strict=False)
        ]
        terms += [(self.constant, f"{abs(self.constant):g}")] if self.constant else []
        terms.sort(key=lambda term: term[0] < 0)
        right = " ".join(f"{'+' if sign > 0 else '-'} {text}" for sign, text in terms)
        return f"{names[-1]} = {right.removeprefix('+ ')}"

    def allowed(self, cells: Floats, index: int) -> Bounds:
        others = np.delete(self.factors, index) @ np.delete(cells, index, axis=0)
        solved = (self.constant - others) / self.factors[index]
        return unless_missing((solved, solved), solved)


def find_sums(evidence: Evidence, columns: list[int], linked: set[int]) -> list[Sum]:
    """Sums with whole factors. A total never comes before its terms, nor has two sums."""
    cells = evidence.cells(columns, slice(_SEARCH_ROWS))
    seen = np.flatnonzero(~np.isnan(cells).all(axis=1))
    if len(seen) < 2:
        return []
    # Links are sampled first, so they can only be terms.
    order = sorted(seen, key=lambda index: (columns[index] not in linked, *_fineness(cells[index])))
    columns, cells = [columns[index] for index in order], cells[order]
    sums: dict[int, Sum] = {}
    for indices, block in _complete_blocks(cells):
        for total, factors in _dependencies(block):
            used = [*np.flatnonzero(factors), total]
            members = [columns[index] for index in indices[used]]
            if members[-1] in sums:
                continue
            rule = _exact_sum(members, np.append(-factors[used[:-1]], 1.0), block[used])
            if evidence.supports(rule):
                sums[members[-1]] = rule
    return [sums[column] for column in columns if column in sums]


def _fineness(cells: Floats) -> tuple[int, int, float]:
    """Ranks columns as totals. One with few decimals or few values cannot take up any sum."""
    values = np.unique(cells[~np.isnan(cells)])
    decimals = next((d for d in range(6) if (values.round(d) == values).all()), 6)
    return decimals, int(np.log10(len(values)) * 2), float(np.nanstd(cells))


def _complete_blocks(cells: Floats) -> Iterator[tuple[np.ndarray, Floats]]:
    """Blocks of columns and rows with no gaps. Most are short, so that some have no typo."""
    present = ~np.isnan(cells)
    fullest_first = np.argsort(-present.sum(axis=1), kind="stable")
    gappy = [index for index in fullest_first if not present[index].all()]
    tried = set()
    for anchor in [fullest_first[0], *gappy[:_MAX_GAPPY_COLUMNS]]:
        rows = present[anchor]
        indices: list[int] = []
        for index in fullest_first:
            remaining = rows & present[index]
            if remaining.sum() >= max(len(indices) + 20, present[anchor].sum() / 10):
                rows = remaining
                indices.append(index)
        if len(indices) < 2 or frozenset(indices) in tried:
            continue
        tried.add(frozenset(indices))
        block = cells[np.ix_(sorted(indices), rows)]
        short = len(indices) + 40
        for start, stop in ((0, short), (short, 2 * short), (2 * short, 5 * short), (0, 2_000)):
            if block[:, start:stop].shape[1] >= len(indices) + 20:
                yield np.sort(indices), block[:, start:stop]


def _dependencies(block: Floats) -> Iterator[tuple[int, Floats]]:
    """Each column that earlier ones spell with whole factors, and those factors."""
    centred = block - block.mean(axis=1, keepdims=True)
    sizes = np.linalg.norm(centred, axis=1)
    varying = np.flatnonzero(np.ptp(block, axis=1) > 0)
    units = (centred[varying] / sizes[varying, None]).T
    is_dependent = np.abs(np.diagonal(np.linalg.qr(units, mode="r"))) < 1e-6
    if not is_dependent.any():
        return
    basis, triangle = np.linalg.qr(units[:, ~is_dependent])
    solutions = solve_triangular(triangle, basis.T @ units[:, is_dependent])
    terms = varying[~is_dependent]
    for total, solution in zip(varying[is_dependent], solutions.T, strict=True):
        factors = np.zeros(len(block))
        factors[terms] = solution * sizes[total] / sizes[terms]
        whole = factors.round()
        if 0 < np.abs(whole).max() <= _MAX_FACTOR and np.abs(factors - whole).max() < 0.01:
            yield int(total), whole


def _exact_sum(columns: list[int], factors: Floats, cells: Floats) -> Sum:
    residuals = factors @ cells
    size = np.abs(factors) @ np.abs(cells).max(axis=1)
    # Room for the rounding of floats, in whichever precision the total was computed.
    tolerance = float(max(20 * np.ptp(residuals), 1e-11 * size))
    constant = float(np.median(residuals))
    return Sum(columns, 0, factors, constant if abs(constant) > tolerance else 0.0, tolerance)
