"""Choose what a stage is told: of earlier rows, and of the many columns of its ancestors."""

from dataclasses import replace

import numpy as np

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.related.goals import headings
from sdv_bitshift.related.histories import Histories
from sdv_bitshift.related.values import REAL, Columns, Values, labels
from sdv_bitshift.related.walk import MEMORIES, walk

GAP_RATIO = "gap_ratio()"
"""The input that has a row's gap in time over that of the row before."""
_MAX_INHERITED = 24
"""Columns of other tables. More would slow training, and let it tell single parents apart."""
_NARROW_TABLE = 16
"""With more columns, each gets only its most telling memories."""
_SCREENING_ROWS, _N_BINS = 5_000, 8
"""Enough to rank columns by their dependence in milliseconds."""


def memory_name(kind: str, column: str) -> str:
    return f"{kind}({column})"


def at_own_pace(memory: Floats, inputs: Columns, rows: Ints) -> Floats:
    """With each change scaled from the gap in time that it took, to that of the row."""
    if GAP_RATIO in inputs:
        memory = memory.copy()
        memory[MEMORIES.index("change")] *= inputs[GAP_RATIO].at(rows)
    return memory


def remembered(targets: Columns, inputs: Columns, histories: Histories, rows: Ints) -> Columns:
    """The memories that these real rows would have had, as further inputs."""
    cells = np.array([values.shown() for values in targets.values()])
    slots = np.full(len(histories), -1)
    slots[rows] = np.arange(len(rows))
    memories = np.empty((len(MEMORIES), len(cells), len(rows) + 1))

    def replay(own: Ints, memory: Floats) -> Floats:
        memories[:, :, slots[own]] = at_own_pace(memory, inputs, own)
        return cells[:, own]

    walk(histories, len(cells), replay)
    further = {}
    for column, (name, values) in enumerate(targets.items()):
        found = dict(zip(MEMORIES, memories[:, column, :-1], strict=True))
        for kind, told in _memories_of(values, found, len(targets) <= _NARROW_TABLE).items():
            further[memory_name(kind, name)] = replace(told, index=slots)
    previous = dict(zip(targets, memories[0, :, :-1], strict=True))
    return further | {
        name: Values(own, index=slots) for name, own in headings(previous, inputs, rows).items()
    }


def _memories_of(values: Values, found: dict[str, Floats], is_narrow: bool) -> Columns:
    told = {"previous": replace(values, cells=found["previous"], is_source=values.is_number)}
    if np.isnan(values.at()).any():
        told["was_missing"] = labels(found["was_missing"])
    is_binary = len(np.unique(found["previous"])) <= 3  # With the gap of first rows.
    if values.is_number or is_binary:
        told["mean"] = Values(found["mean"])
    if values.is_number and is_narrow:
        told["change"] = Values(found["change"].round(9), REAL, is_source=True)
        told["volatility"] = Values(found["volatility"])
    if not values.is_number and not is_binary and is_narrow:
        told["other"] = replace(values, cells=found["other"], is_source=False)
        told["stability"] = Values(found["stability"])
    return told


def most_telling(inherited: Columns, targets: Columns, rows: Ints) -> Columns:
    """The columns on which some target depends the most, by Pearson's statistic."""
    if len(inherited) <= _MAX_INHERITED:
        return inherited
    rows = rows[:: len(rows) // _SCREENING_ROWS + 1]
    theirs, own = (
        np.hstack([_indicators(values.at(rows)) for values in columns.values()])
        for columns in (inherited, targets)
    )
    expected = np.outer(theirs.sum(axis=0), own.sum(axis=0)) / len(rows)
    excess = ((theirs.T @ own - expected) ** 2 - expected) / (expected + 5)
    scores = excess.reshape(len(inherited), _N_BINS + 1, len(targets), -1).sum(axis=(1, 3))
    # A target's best inputs count first, however weak they are beside those of another.
    ranks = (-scores).argsort(axis=0).argsort(axis=0).min(axis=1)
    best = set(np.lexsort([-scores.max(axis=1), ranks])[:_MAX_INHERITED].tolist())
    return {name: v for index, (name, v) in enumerate(inherited.items()) if index in best}


def _indicators(cells: Floats) -> Floats:
    """Bins of equal weight, and one for gaps."""
    _, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
    bins = ((counts.cumsum() - counts / 2) * _N_BINS // len(cells)).astype(np.int64)
    return np.eye(_N_BINS + 1)[np.where(np.isnan(cells), _N_BINS, bins[codes])]
