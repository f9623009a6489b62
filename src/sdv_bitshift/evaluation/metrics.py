"""Scores of predictions on held-out rows. Rows may be weighted, which makes a bootstrap cheap."""

from collections.abc import Callable

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints

Metric = Callable[[Floats], float]
"""From a weight for each held-out row to a score."""


def regression_metrics(truth: Floats, predicted: Floats) -> dict[str, Metric]:
    errors = (truth - predicted) ** 2

    def r2(weights: Floats) -> float:
        variation = weights @ (truth - np.average(truth, weights=weights)) ** 2
        return float(1 - weights @ errors / variation) if variation else np.nan

    return {"R2": r2, "RMSE": lambda weights: float(np.average(errors, weights=weights) ** 0.5)}


def classification_metrics(
    truth: Ints, chances: Floats, judged: Ints, rare: int
) -> dict[str, Metric]:
    """AUROC and F1 are means over the ``judged`` classes. Classes are columns of ``chances``."""
    n_classes = chances.shape[1]
    pairs = truth * n_classes + chances.argmax(axis=1)
    rankings = {label: _Ranking(truth == label, chances[:, label]) for label in {*judged, rare}}

    def by_class(weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Each class's precision, recall and F1."""
        confusion = np.bincount(pairs, weights, n_classes**2).reshape(n_classes, n_classes)
        hits, named, present = confusion.diagonal(), confusion.sum(axis=0), confusion.sum(axis=1)
        precision, recall, half_f1 = (
            hits / np.maximum(total, 1e-12) for total in (named, present, named + present)
        )
        return precision, recall, 2 * half_f1

    return {
        "AUROC": lambda weights: float(np.mean([rankings[c].auroc(weights) for c in judged])),
        "F1": lambda weights: float(by_class(weights)[2][judged].mean()),
        "Precision": lambda weights: float(by_class(weights)[0][rare]),
        "Recall": lambda weights: float(by_class(weights)[1][rare]),
        "Average Precision": rankings[rare].average_precision,
    }


class _Ranking:
    """Sorts the scores once. scikit-learn would sort them again for each resample."""

    def __init__(self, is_positive: Flags, scores: Floats) -> None:
        levels, ranks = np.unique(-scores, return_inverse=True)
        self._slots, self._n_slots = 2 * ranks + is_positive, 2 * len(levels)

    def auroc(self, weights: Floats) -> float:
        negatives, positives = self._counts(weights)
        pairs = positives.sum() * negatives.sum()
        return float(negatives @ (positives.cumsum() - positives / 2) / pairs) if pairs else np.nan

    def average_precision(self, weights: Floats) -> float:
        negatives, positives = self._counts(weights)
        precisions = positives.cumsum() / np.maximum((positives + negatives).cumsum(), 1e-12)
        return float(positives @ precisions / positives.sum()) if positives.any() else np.nan

    def _counts(self, weights: Floats) -> np.ndarray:
        """The negatives and the positives at each score, from the highest down."""
        return np.bincount(self._slots, weights, self._n_slots).reshape(-1, 2).T
