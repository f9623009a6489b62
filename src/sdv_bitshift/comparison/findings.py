"""A comparison's outcome in plain sentences. They name columns, and never quote a value."""

from collections.abc import Iterable, Iterator

import pandas as pd

from sdv_bitshift.comparison.scoreboard import Card
from sdv_bitshift.comparison.scores import REAL, leaders
from sdv_bitshift.evaluation.clues import Clue

_DETECTION_WORDS = {0.55: "hardly", 0.75: "sometimes", 0.9: "mostly", 1: "easily"}
"""How well rows can be told apart, up to each AUROC."""


def findings(scores: pd.DataFrame, cards: dict[str, Card], target: str | None) -> list[str]:
    """``cards`` are those of the synthesizers that have scores."""
    sentences = [*_resemblance(scores, cards), *_answers(scores, target), *_privacy(scores, cards)]
    if unscored := [label for label in scores.index.drop(REAL) if label not in cards]:
        sentences.append(f"There are no scores for {listed(unscored)}. The notes say why.")
    return sentences


def name_clues(clues: list[Clue]) -> str:
    return "; ".join(f"{', '.join(clue.columns)} ({clue.kind})" for clue in clues)


def listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def _resemblance(scores: pd.DataFrame, cards: dict[str, Card]) -> Iterator[str]:
    for label in leaders(scores, "Detection")[:1]:
        auroc = scores.loc[label, "Detection"]
        word = next(word for most, word in _DETECTION_WORDS.items() if auroc <= most)
        opening = f"The rows of {label}" + " look the most real. They" * (len(cards) > 1)
        columns = dict.fromkeys(name for clue in cards[label].giveaways for name in clue.columns)
        reason = f", above all by {listed(map(repr, list(columns)[:3]))}" if columns else ""
        yield (
            f"{opening} can {word} be told from real rows{reason} "
            f"(detection {auroc:.2f}, where 0.5 is chance)."
        )


def _answers(scores: pd.DataFrame, target: str | None) -> Iterator[str]:
    for label in leaders(scores, "Utility")[:1] if target else []:
        utility, overlap = scores.loc[label, ["Utility", "Estimate Overlap"]]
        most = ", the most of all" * (int(scores["Utility"].drop(REAL).count()) > 1)
        sentence = (
            f"A model of {target!r} that learns from the rows of {label} keeps {utility:.0%} of "
            f"what real rows teach it{most}."
        )
        usual = scores.loc[REAL, "Estimate Overlap"]
        if pd.notna(overlap + usual):
            sentence += (
                f" A regression's intervals overlap the real ones by {overlap:.0%}, where "
                f"held-out real rows give {usual:.0%}."
            )
        yield sentence


def _privacy(scores: pd.DataFrame, cards: dict[str, Card]) -> Iterator[str]:
    def labels(verdict: str) -> list[str]:
        return list(scores.index[scores["Privacy"] == verdict])

    for label in labels("fail"):
        yield f"The rows of {label} fail the privacy attacks. {cards[label].leaks[0]}"
    outcomes = {
        "unsure": "The privacy attacks are unsure of the rows of {}.",
        "pass": "The rows of {} pass the privacy attacks. A pass is no guarantee.",
    }
    for verdict, sentence in outcomes.items():
        if found := labels(verdict):
            doubts = dict.fromkeys(doubt for label in found for doubt in cards[label].doubts)
            yield " ".join([sentence.format(listed(found)), *doubts])
