"""What a comparison shows to others. It holds no row, and no rare real value."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
from tqdm.auto import tqdm

from sdv_bitshift.comparison.distributions import Pair, distribution, telling_pairs
from sdv_bitshift.comparison.findings import findings, name_clues
from sdv_bitshift.comparison.running import Run
from sdv_bitshift.comparison.scoreboard import Card, Scoreboard, combine
from sdv_bitshift.comparison.scores import REAL, SCORES
from sdv_bitshift.comparison.views import Views

_REAL_NOTE = "Held-out rows. Utility: training rows."


@dataclass(frozen=True)
class Summary:
    facts: dict[str, str]
    """What was compared."""
    scores: pd.DataFrame
    by_table: dict[str, pd.DataFrame]
    findings: list[str]
    leaks: dict[str, list[str]]
    encoded: list[str]
    """The synthesizers that ran with ``ResBitEncoder``."""
    distributions: dict[str, pd.DataFrame]
    pairs: list[Pair]
    notes: list[str]

    @classmethod
    def of(
        cls,
        views: Views,
        runs: dict[str, Run],
        facts: dict[str, str],
        target: tuple[str, str] | None,
        learner: Any,
        seed: int,
        bar: tqdm,
    ) -> Self:
        """``views`` has the tables of those ``runs`` that made any, in their order."""
        bar.set_description("Scoring real rows")
        targets = dict([target] if target else [])
        boards = {n: Scoreboard(views, n, targets.get(n), learner, seed) for n in views.tables}
        cards = {REAL: {name: board.of_real_rows() for name, board in boards.items()}}
        labels = [label for label, run in runs.items() if run.tables is not None]
        bar.update(1 + len(runs) - len(labels))
        for number, label in enumerate(labels):
            bar.set_description(f"Scoring {label}")
            cards[label] = {name: board.of_sample(number) for name, board in boards.items()}
            bar.update()

        whole = {label: combine(of_tables) for label, of_tables in cards.items()}
        scores = _frame(whole, runs, is_related=bool(views.schema.references))
        by_table = {
            name: _frame({label: of[name] for label, of in cards.items()}, runs, is_related=True)
            for name in views.tables
        }
        distributions, pairs = dict[str, pd.DataFrame](), []
        for name, view in views.tables.items():
            samples = dict(zip(labels, view.cells.synthetic, strict=True))
            prefix = f"{name}." * (len(views.schema.given) > 1)
            distributions |= {prefix + c: distribution(c, samples, view.cells) for c in view.own}
            for pair in telling_pairs(view.own, samples, view.cells):
                first, second = (prefix * (c in view.own) + c for c in pair.names)
                pairs.append(Pair((first, second), pair.shares))
        return cls(
            facts,
            scores,
            {name: frame.reindex(columns=scores.columns) for name, frame in by_table.items()},
            findings(scores, {label: whole[label] for label in labels}, target and target[1]),
            {label: card.leaks for label, card in whole.items()},
            [label for label, run in runs.items() if run.encoded],
            distributions,
            pairs,
            list(dict.fromkeys(note for board in boards.values() for note in board.notes)),
        )


def _frame(cards: dict[str, Card], runs: dict[str, Run], *, is_related: bool) -> pd.DataFrame:
    rows = {}
    for label, run in {REAL: Run(note=_REAL_NOTE), **runs}.items():
        card = cards.get(label, Card({}, [], [], []))
        rows[label] = {
            "Privacy": None,
            **card.scores,
            "Fit Seconds": run.fit_seconds,
            "Sample Seconds": run.sample_seconds,
            "Peak MB": run.peak_megabytes,
            "Given Away By": name_clues(card.giveaways),
            "Note": run.note,
        }
    frame = pd.DataFrame(rows.values(), index=pd.Index(rows, name="Rows from"))
    unused = {"Utility", "AUROC", "R2", "Estimate Overlap"} - set(frame)
    unused |= set() if is_related else {"Child Counts", "Orphans"}
    return frame.reindex(columns=[*(n for n in SCORES if n not in unused), "Given Away By", "Note"])
