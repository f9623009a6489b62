"""Factors on the network's probabilities, which are fitted after training."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from sdv_bitshift.arrays import Features, Floats, Ints
from sdv_bitshift.saving.plain import Saved


@dataclass(eq=False)
class PairFactors(Saved, kind="pair factors"):
    fields: list[int]
    factors: Features
    """On the probability of each pair of the two fields' classes."""


@dataclass(eq=False)
class Corrections(Saved, kind="corrections"):
    powers: Floats
    """For each field, the power to which its classes' probabilities are raised first."""
    class_factors: list[Floats]
    exclusions: list[PairFactors]
    """The least of these counts."""
    effects: list[PairFactors]
    """These multiply."""

    def factors(self, field: int, known: Mapping[int, Ints]) -> Features:
        """``(n_rows, n_classes)``, or one row for all, given the classes of the known fields."""
        total = np.ones((1, len(self.class_factors[field])), dtype=np.float32)
        for factors in _of_rows(self.exclusions, field, known):
            total = np.minimum(total, factors)
        for factors in _of_rows(self.effects, field, known):
            total = total * factors
        return total * self.class_factors[field].astype(np.float32)

    def partners(self, field: int) -> set[int]:
        """The fields that its factors depend on."""
        pairs = (pair.fields for pair in self.exclusions + self.effects)
        return {sum(fields) - field for fields in pairs if field in fields}


def _of_rows(pairs: list[PairFactors], field: int, known: Mapping[int, Ints]) -> Iterator[Features]:
    for pair in pairs:
        if field in pair.fields and (other := sum(pair.fields) - field) in known:
            factors = pair.factors if field == pair.fields[1] else pair.factors.T
            # A last row of ones is for the class -1.
            yield np.pad(factors, ((0, 1), (0, 0)), constant_values=1).take(known[other], axis=0)
