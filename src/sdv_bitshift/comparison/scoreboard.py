"""Score each synthesizer's tables, beside held-out real rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sdv_bitshift.comparison.scores import SCORES
from sdv_bitshift.comparison.scoring import score_cells, shape, share_breaking_rules
from sdv_bitshift.comparison.views import Views
from sdv_bitshift.evaluation.cells import Cells
from sdv_bitshift.evaluation.clues import Clue
from sdv_bitshift.evaluation.detection import Detector, Side
from sdv_bitshift.evaluation.estimates import Regression, compare_estimates
from sdv_bitshift.evaluation.privacy.judge import PrivacyJudge, worst_verdict
from sdv_bitshift.evaluation.resemblance import overlap_note
from sdv_bitshift.evaluation.utility import UtilityJudge
from sdv_bitshift.synthesizers.columns import column_specs, find_owners
from sdv_bitshift.table.learning import learn_layout

_HELD_OUT, _FIRST_SAMPLE = 1, 2
"""Among the sets of tables."""


@dataclass(frozen=True)
class Card:
    """One source's scores on one table."""

    scores: dict[str, Any]
    giveaways: list[Clue]
    leaks: list[str]
    doubts: list[str]


class Scoreboard:
    """Studies one table's real rows once, and then scores any of its samples."""

    def __init__(
        self, views: Views, name: str, target: str | None, learner: Any, seed: int
    ) -> None:
        self._views, self._name, self._seed = views, name, seed
        self._view = view = views.tables[name]
        cells, (real, held_out) = view.cells, view.frames[:2]
        judged = real[view.own]
        specs = column_specs(judged, view.columns, {}, rounding=True)
        owners, rng = find_owners(real, view.columns, None), np.random.default_rng(seed)
        self._layout = None
        if view.own:
            self._layout = learn_layout(judged, specs, [*owners.values()], [], view.own, rng)[0]
        self._detector, self._held_out = Detector(cells, seed), views.side(name, _HELD_OUT)
        self._privacy = PrivacyJudge(
            cells,
            (real, held_out),
            view.columns,
            seed,
            entity_column=view.entity,
            public=view.public,
        )
        self.notes, self._utility = [*filter(None, [overlap_note(cells)])], None
        if target is not None:
            self._utility = UtilityJudge(cells, target, learner, seed)
            self._regression = Regression(cells, target)
            self._estimates = self._regression.fit(cells.real)
            self.notes += self._utility.notes

    def of_real_rows(self) -> Card:
        """Half of the held-out identities stand in for a perfect sample, judged by the others."""
        is_sample = pd.factorize(self._held_out.owners)[0] % 2 == 1
        sample, judges = self._held_out.select(is_sample), self._held_out.select(~is_sample)
        scores: dict[str, Any] = {}
        if is_sample.any():
            cells = replace(self._view.cells, holdout=judges.cells)
            scores = self._resemblance(cells, judges, sample, _HELD_OUT)[0]
        if judge := self._utility:
            scores |= {"Utility": 1.0 if judge.has_score else np.nan, judge.main: judge.real_score}
            scores["Estimate Overlap"] = self._overlap(self._view.cells.holdout)
        return Card(scores, [], [], [])

    def of_sample(self, number: int) -> Card:
        index, cells = _FIRST_SAMPLE + number, self._view.cells
        sample = self._views.side(self._name, index)
        scores, giveaways = self._resemblance(cells, self._held_out, sample, index)
        if judge := self._utility:
            utility = judge.judge([sample.cells])
            scores["Utility"] = utility.score
            scores[judge.main] = utility.metrics.loc[judge.main, "Synthetic"]
            scores["Estimate Overlap"] = self._overlap(sample.cells)
        audit = self._privacy.judge(number, self._view.frames[index])
        return Card(scores | {"Privacy": audit.verdict}, giveaways, audit.findings, audit.notes)

    def _resemblance(
        self, cells: Cells, judges: Side, sample: Side, index: int
    ) -> tuple[dict[str, Any], list[Clue]]:
        view, detection = self._view, self._detector.detect(judges, sample)
        scores = score_cells(cells, sample.cells, view.own, self._layout, self._seed)
        counts = pd.Series([shape(cells, sample.cells, name) for name in view.counts], dtype=float)
        scores |= {
            "Detection": detection.auroc,
            "Child Counts": counts.mean(),
            "Broken Rules": share_breaking_rules(self._layout, view.frames[index]),
            "Orphans": self._views.orphans(self._name, index),
        }
        return scores, detection.giveaways

    def _overlap(self, rows: pd.DataFrame) -> float:
        return compare_estimates(self._estimates, [self._regression.fit(rows)])["Overlap"].mean()


def combine(cards: dict[str, Card]) -> Card:
    """One source's cards of related tables as one. Sentences then name their table."""
    if len(cards) == 1:
        return next(iter(cards.values()))
    table = pd.DataFrame({name: card.scores for name, card in cards.items()}).T
    scores = {
        name: worst_verdict(list(values))
        if name == "Privacy"
        else values.astype(float).agg(SCORES[name].over_tables)
        for name, values in table.items()
    }
    plainest = max(cards.values(), key=lambda c: (bool(c.giveaways), c.scores.get("Detection", 0)))
    leaks = [f"In {name!r}: {leak}" for name, card in cards.items() for leak in card.leaks]
    doubts = [f"In {name!r}: {doubt}" for name, card in cards.items() for doubt in card.doubts]
    return Card(scores, plainest.giveaways, leaks, doubts)
