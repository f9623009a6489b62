"""A label says in which band a number lies, or names a part of a date."""

from dataclasses import dataclass

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.rounding import roundest
from sdv_bitshift.table.rules.evidence import Evidence
from sdv_bitshift.table.rules.rule import Bounds, Rule, unless_missing
from sdv_bitshift.table.rules.terms import Term

MAX_BANDS = 32
"""Enough for the days of a month."""
_SCREENING_ROWS = 1_000
"""Enough to rule out nearly every pair of columns before all rows are read."""


@dataclass(eq=False)
class Bands(Rule, kind="bands"):
    """``columns`` are those of the term, then the label's."""

    title = "band"
    is_equation = True

    term: Term
    edges: Floats
    """Each belongs to the band above it."""
    labels: Floats

    def holds(self, cells: Floats) -> Flags:
        values, wanted = self._read(cells)
        return np.isnan(values) | (wanted == cells[-1]) | (np.isnan(wanted) & np.isnan(cells[-1]))

    def describe(self, names: list[str]) -> str:
        term = self.term.describe(dict(zip(self.columns, names, strict=True)))
        return (
            f"{names[-1]} is a band of {term}"
            if self.term.is_column
            else f"{names[-1]} follows {term}"
        )

    def solve(self, cells: Floats, index: int) -> Floats:
        values, wanted = self._read(cells)
        return np.where(np.isnan(values) | (index < len(cells) - 1), np.nan, wanted)

    def allowed(self, cells: Floats, index: int) -> Bounds:
        values, wanted = self._read(cells)
        if index == len(cells) - 1:
            return unless_missing((wanted, wanted), values)
        # A number outside its band is left to be drawn again: clipping would pile it on the edge.
        return super().allowed(cells, index)

    def _read(self, cells: Floats) -> tuple[Floats, Floats]:
        values = self.term(dict(zip(self.columns, cells, strict=True)))
        return values, self.labels[np.searchsorted(self.edges, values, "right")]


def find_bands(evidence: Evidence, terms: list[Term], labels: list[int]) -> list[Bands]:
    """For each label, the first term along which it changes no more often than it has to."""
    found: dict[int, Bands] = {}
    sizes = np.array([len(evidence.tallies[label].values) for label in labels])
    heads = np.array([evidence.tallies[label].codes[:_SCREENING_ROWS] for label in labels])
    for term in terms if labels else []:
        values = term({column: evidence.tallies[column].cells for column in term.columns})
        head = values[:_SCREENING_ROWS]
        order = np.argsort(head, kind="stable")[: np.count_nonzero(~np.isnan(head))]
        changes = np.count_nonzero(np.diff(heads[:, order]), axis=1)
        for index in np.flatnonzero(changes <= 2 * (sizes + evidence.handful)):
            label = labels[index]
            if label in found or label in term.columns or found.keys() & set(term.columns):
                continue
            rule = _bands(evidence, term, values, label)
            if rule and evidence.supports(rule):
                found[label] = rule
    return list(found.values())


def _bands(evidence: Evidence, term: Term, values: Floats, label: int) -> Bands | None:
    tally = evidence.tallies[label]
    rows = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    rows = rows[tally.storable[tally.codes[rows]]]
    # A short run of one label is a typo, or a band too rare to store.
    lengths = np.diff(_starts(tally.codes[rows]), append=len(rows))
    rows = rows[np.repeat(lengths >= MIN_IDENTITIES, lengths)]
    starts, values = _starts(tally.codes[rows]), values[rows]
    if not 1 < len(starts) <= MAX_BANDS or (values[starts[1:]] == values[starts[1:] - 1]).any():
        return None
    edges = [_edge(*values[start - 1 : start + 1]) for start in starts[1:]]
    labels = tally.values[tally.codes[rows[starts]]]
    return Bands([*term.columns, label], 0, term, np.array(edges), labels)


def _starts(codes: Ints) -> Ints:
    return np.flatnonzero(np.diff(codes, prepend=-1))


def _edge(below: float, above: float) -> float:
    """A round number between two bands, which is likely the real threshold and nobody's value."""
    edge = roundest(below, above)
    return float(np.nextafter(edge, np.inf)) if edge == below else edge
