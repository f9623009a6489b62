"""Train on synthetic rows, test on real ones (TSTR), beside the same learner on real rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats
from sdv_bitshift.evaluation.cells import Cells
from sdv_bitshift.evaluation.learners import fit_predict, predict_trivially
from sdv_bitshift.evaluation.metrics import Metric, classification_metrics, regression_metrics

MIN_HELD_OUT_ROWS = 20  # With fewer rows of a class, its AUROC is mostly noise.
_MAX_CLASSES = 100  # Boosting grows a tree for each class, and more are likely a quantity.
_RESAMPLES = 200  # Five fall beyond each end of a 95% interval.


@dataclass(frozen=True)
class Utility:
    metrics: pd.DataFrame
    """A row for each metric, the main one first."""
    score: float
    interval: tuple[float, float]


def check_target(cells: Cells, target: str) -> None:
    if target not in cells.real:
        raise ValueError(f"The target {target!r} must be a column that is neither a key nor PII.")
    if any(labelled(cells, rows, target).empty for rows in (cells.real, cells.holdout)):
        raise ValueError(f"The target {target!r} has no values in the real or held-out rows.")
    if target in cells.categories and cells.real[target].nunique() > _MAX_CLASSES:
        raise ValueError(
            f"The target {target!r} has more than {_MAX_CLASSES} classes. "
            "If it is a quantity, give it the sdtype 'numerical'."
        )


def labelled(cells: Cells, table: pd.DataFrame, target: str) -> pd.DataFrame:
    categories = cells.categories.get(target)
    return table[table[target].notna() if categories is None else table[target] < len(categories)]


class UtilityJudge:
    """Trains on the real rows once, and then judges any number of synthetic samples."""

    def __init__(self, cells: Cells, target: str, learner: Any, seed: int) -> None:
        check_target(cells, target)
        self._cells, self._target, self._learner, self._seed = cells, target, learner, seed
        self._notes: list[str] = []
        real, self._test = (labelled(cells, rows, target) for rows in (cells.real, cells.holdout))
        self._classes: Floats | None = None
        self.rare_class: Any = None
        can_judge = len(self._test) >= MIN_HELD_OUT_ROWS
        if target in cells.categories:
            can_judge = self._choose_classes(real[target])
        elif not can_judge:
            self._notes.append(f"{len(self._test)} held-out rows are too few to judge.")
        self.can_judge = can_judge
        trivial = predict_trivially(real[target].to_numpy(), len(self._test), self._classes)
        self._floor = self._metrics(trivial)
        self.main = next(iter(self._floor))

    @cached_property
    def has_score(self) -> bool:
        """Whether real rows clearly beat the floor."""
        return self.can_judge and _interval(self._real_gains)[0] > 0

    @property
    def notes(self) -> list[str]:
        if self.has_score or not self.can_judge:
            return self._notes
        return [
            *self._notes,
            f"Trained on real rows, the learner predicts {self._target!r} no better than a "
            "constant does, so there is no gain for synthetic rows to keep.",
        ]

    @property
    def real_score(self) -> float:
        return self._real[self.main](np.ones(len(self._test)))

    def main_metric(self, table: pd.DataFrame) -> float:
        """The AUROC or R² of the learner trained on this table, with no baseline or interval."""
        metrics = self._train_on(labelled(self._cells, table, self._target))
        return metrics[self.main](np.ones(len(self._test)))

    def judge(self, samples: list[pd.DataFrame]) -> Utility:
        runs = [self._train_on(labelled(self._cells, sample, self._target)) for sample in samples]
        draws, evenly = self._resample(runs, list(self._real)), np.ones(len(self._test))
        rows = {}
        for name in self._real:
            values = pd.Series([run[name](evenly) for run in runs])
            real, floor = self._real[name](evenly), self._floor[name](evenly)
            rows[name] = (values.mean(), values.std(), *_interval(draws[name]), real, floor)
        columns = ["Synthetic", "Std", "Low", "High", "Real", "Floor"]
        metrics = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
        if not self.has_score:
            return Utility(metrics, np.nan, (np.nan, np.nan))
        synthetic, real, floor = metrics.loc[self.main, ["Synthetic", "Real", "Floor"]]
        kept = (draws[self.main] - self._floor_draws) / np.maximum(self._real_gains, 1e-12)
        score = float(np.clip((synthetic - floor) / (real - floor), 0, 1))
        return Utility(metrics, score, _interval(kept.clip(0, 1)))

    @cached_property
    def _real(self) -> dict[str, Metric]:
        return self._train_on(labelled(self._cells, self._cells.real, self._target))

    @cached_property
    def _floor_draws(self) -> Floats:
        return self._resample([self._floor])[self.main]

    @cached_property
    def _real_gains(self) -> Floats:
        return self._resample([self._real])[self.main] - self._floor_draws

    def _choose_classes(self, real: pd.Series) -> bool:
        """Judge only the classes that have enough held-out rows. Says whether two are left."""
        held_out = self._test[self._target]
        self._classes = classes = np.union1d(real, held_out)
        self._truth = np.searchsorted(classes, held_out)
        counts = np.bincount(self._truth, minlength=len(classes))
        is_enough = counts >= MIN_HELD_OUT_ROWS
        can_judge = bool(is_enough.sum() >= 2)
        self._judged = np.flatnonzero(is_enough if can_judge else counts > 0)
        self._rare = int(min(self._judged[::-1], key=lambda label: counts[label]))
        self.rare_class = self._cells.label(self._target, classes[self._rare])
        if not is_enough.all():
            few = {
                self._cells.label(self._target, c): int(n)
                for c, n in zip(classes[~is_enough], counts[~is_enough], strict=True)
            }
            outcome = "They are left out." if can_judge else "There is no score."
            self._notes.append(
                f"These classes have too few held-out rows to judge (under {MIN_HELD_OUT_ROWS}): "
                f"{few}. {outcome}"
            )
        elif len(classes) < 2:
            self._notes.append(f"The target {self._target!r} has a single class.")
        return can_judge

    def _train_on(self, table: pd.DataFrame) -> dict[str, Metric]:
        if table.empty:  # Rows without labels teach nothing.
            return self._floor
        features, test = (rows.drop(columns=self._target) for rows in (table, self._test))
        target, categorical = table[self._target].to_numpy(), self._cells.categories
        return self._metrics(
            fit_predict(
                self._learner, features, target, test, categorical, self._classes, self._seed
            )
        )

    def _metrics(self, predicted: Floats) -> dict[str, Metric]:
        if self._classes is None:
            return regression_metrics(self._test[self._target].to_numpy(), predicted)
        return classification_metrics(self._truth, predicted, self._judged, self._rare)

    def _resample(
        self, runs: list[dict[str, Metric]], names: list[str] | None = None
    ) -> dict[str, Floats]:
        """Metrics' means over the runs in each resample. Every call uses the same resamples."""
        rng, n_rows = np.random.default_rng(self._seed), len(self._test)
        draws = {name: np.empty(_RESAMPLES) for name in names or [self.main]}
        for resample in range(_RESAMPLES):
            weights = np.bincount(rng.integers(n_rows, size=n_rows), minlength=n_rows).astype(float)
            for name, values in draws.items():
                values[resample] = np.mean([run[name](weights) for run in runs])
        return draws


def _interval(draws: Floats) -> tuple[float, float]:
    low, high = pd.Series(draws).quantile([0.025, 0.975])
    return low, high
