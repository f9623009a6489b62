"""What an analyst would look at to tell synthetic rows from real ones.

Trees see thresholds on single columns, and so miss last digits, weekdays and arithmetic. The clues
come from plain statistics of the training rows, and share nothing with any synthesizer's rules.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats
from sdv_bitshift.evaluation.cells import Cells
from sdv_bitshift.table.codes import find_indices

_MAX_ROWS = 50_000
"""Of the training rows: enough for a regression, and to count a value of one in 10,000."""
_FEW_VALUES = 12
"""Trees can split a column of no more values into all of them."""
_COMMON = 5
"""Fewer holders count as none, or a sample of the training rows would stand out from new rows."""
_MAX_LEVELS = 100
_MAX_RELATED = 60
"""Columns among which relations are sought, since the work is quadratic in them."""
_ROWS_PER_TERM = 20
"""With fewer, a regression's residuals are smaller in the training rows than in new ones."""
_ROUND_UNITS = np.array([1, 5, 10, 25, 50, 100, 500, 1_000, 5_000, 10_000, 100_000])
_DIGITS = 9
"""Those beyond are the noise of floating-point arithmetic."""

type Reader = Callable[[pd.DataFrame], Floats]


class Clue(NamedTuple):
    kind: str
    """Such as ``"last digits"``."""
    columns: tuple[str, ...]
    is_category: bool = False


def find_clues(cells: Cells) -> dict[Clue, Reader]:
    """Each clue, and the function that reads it off a table's cells."""
    real, clues = cells.real[:_MAX_ROWS], dict[Clue, Reader]()
    varied = [name for name in real if real[name].nunique() > _FEW_VALUES]
    for name in real:
        clues |= dict(_of_column(real[name], cells, is_varied=name in varied))
    numbers = real[[name for name in varied if name not in cells.categories]]
    clues |= dict(_of_numbers(numbers, np.asarray, "difference", "relation"))
    clues |= dict(_of_numbers(numbers, _log, "ratio", "relation in logarithms"))
    labels = real[[name for name in cells.categories if real[name].nunique() > 1][:_MAX_RELATED]]
    return clues | dict(_of_labels(labels, [name for name in labels if name in varied]))


def _of_column(real: pd.Series, cells: Cells, *, is_varied: bool) -> Iterator[tuple[Clue, Reader]]:
    name, counts = real.name, real.value_counts()

    def clue(kind: str, read: Callable[[Floats], Floats]) -> tuple[Clue, Reader]:
        is_category = kind == "values" and name in cells.categories
        return Clue(kind, (name,), is_category), lambda rows: read(rows[name].to_numpy())

    if name in cells.categories:
        levels = pd.Index(counts.index[:_MAX_LEVELS])
        yield clue("values", lambda values: levels.get_indexer(values) + 1.0)
    else:
        yield clue("values", np.asarray)
    if name not in cells.categories or len(counts) > _MAX_LEVELS:
        # Spikes, lattices and gaps between a few values all show in how often a value repeats.
        common = counts[counts >= _COMMON].sort_index()
        known, holders = common.index.to_numpy(float), np.append(common, 0.0)
        if len(common):
            yield clue("common values", lambda values: holders[find_indices(known, values)])
    if name in cells.formats and cells.formats[name].measure == "date":
        yield from (clue(kind, read) for kind, read in _CALENDAR.items())
    elif name not in cells.categories and is_varied:
        step = _step(counts.index.to_numpy())
        yield clue("round values", lambda values: _roundness(values / step))
        yield clue("last digits", lambda values: np.round(values / step) % 10)


def _step(values: Floats) -> float:
    """The largest power of ten of which nearly all values are multiples."""
    top = int(np.log10(np.abs(values).max()))
    steps = 10.0 ** np.arange(top, top - _DIGITS, -1)
    return next((s for s in steps if (_roundness(values / s) > 0).mean() > 0.95), steps[-1])


def _roundness(steps: Floats) -> Floats:
    """0 off the grid, and otherwise the rank of the largest round unit that divides a value."""
    whole = np.round(steps)
    ranks = (whole[:, None] % _ROUND_UNITS == 0) * np.arange(1.0, len(_ROUND_UNITS) + 1)
    return ranks.max(axis=1) * (np.abs(steps - whole) < 1e-4)


def _since_start(days: Floats, unit: str, counted: str) -> Floats:
    """How many days or months have passed of each date's month or year."""
    dates = np.floor(np.nan_to_num(days)).astype(np.int64).astype("M8[D]")
    return (dates.astype(f"M8[{counted}]") - dates.astype(f"M8[{unit}]")).astype(
        np.int64
    ) + 0 * days


_CALENDAR: dict[str, Callable[[Floats], Floats]] = {
    "time of day": lambda days: np.round(days % 1 * 86_400),
    "round times": lambda days: np.gcd(np.nan_to_num(days % 1 * 86_400).round().astype(int), 3_600),
    "weekday": lambda days: (np.floor(days) + 3) % 7,
    "day of the month": partial(_since_start, unit="M", counted="D"),
    "season": partial(_since_start, unit="Y", counted="M"),
}


def _log(values: pd.DataFrame) -> Floats:
    return np.log(values.where(values > 0).to_numpy())


def _of_numbers(
    real: pd.DataFrame, scale: Reader, of_pair: str, of_all: str
) -> Iterator[tuple[Clue, Reader]]:
    """Each number's gap from its closest partner, and from a regression on all the others."""
    scaled = pd.DataFrame(scale(real), columns=real.columns)
    scaled = scaled[scaled.count().sort_values(ascending=False, kind="stable").index[:_MAX_RELATED]]
    strengths = scaled.corr(min_periods=_ROWS_PER_TERM).abs().fillna(0) - np.eye(scaled.shape[1])

    def combination(weights: pd.Series, unit: float) -> Reader:
        names = list(weights.index)
        return lambda rows: np.round(scale(rows[names]) @ weights.to_numpy() / unit, _DIGITS - 3)

    for name, row in strengths.iterrows():
        if row.max() > 0:
            pair = tuple(sorted([name, row.idxmax()]))
            gap = combination(pd.Series([1.0, -1.0], pair), scaled[pair[0]].std())
            yield Clue(of_pair, pair), gap

    # The fullest columns, as long as half of the rows have them all.
    is_whole = scaled.notna().cummin(axis=1)
    names = scaled.columns[is_whole.mean() >= 0.5][: len(real) // 2 // _ROWS_PER_TERM]
    whole = scaled[names].dropna()
    whole = whole.loc[:, whole.nunique() > 1]
    if whole.shape[1] < 2:
        return
    # A row of the inverse correlations holds the regression of one column on the rest.
    slopes = np.linalg.inv(whole.corr().to_numpy() + 1e-10 * np.eye(whole.shape[1]))
    for name, row in pd.DataFrame(slopes, whole.columns, whole.columns).iterrows():
        weights = row / row[name]
        partners = weights.drop(name).abs().nlargest(2)
        named = (name, *partners.index[partners >= partners.max() / 4])
        yield Clue(of_all, named), combination(weights / whole.std(), 1)


def _of_labels(real: pd.DataFrame, varied: list[str]) -> Iterator[tuple[Clue, Reader]]:
    """Whether a category of many comes with its usual partner, as a town with its country."""

    def usual_partners(name: str, other: str) -> pd.Series:
        pairs = real[[name, other]].value_counts()
        pairs = pairs[pairs >= _COMMON].index.to_frame(index=False)
        return pairs.drop_duplicates(name).set_index(name)[other]

    def agreement(rows: pd.DataFrame, name: str, usual: pd.Series) -> Floats:
        expected = rows[name].map(usual)
        return (rows[usual.name] == expected).astype(float).where(expected.notna()).to_numpy()

    for name in varied:
        readers, gains = {}, {}
        for other in real.columns.drop(name):
            readers[other] = partial(agreement, name=name, usual=usual_partners(name, other))
            by_chance = real[other].value_counts(normalize=True).max()
            gains[other] = pd.Series(readers[other](real)).mean() - by_chance
        for other in pd.Series(gains, dtype=float).loc[lambda gain: gain > 0].nlargest(2).index:
            yield Clue("combinations", (name, other)), readers[other]
