"""The scores of a comparison, by the question that each answers."""

from typing import NamedTuple

import pandas as pd

REAL = "Real"
TEXTS = ["Given Away By", "Note"]
"""The columns of a comparison that hold sentences."""


class Score(NamedTuple):
    meaning: str
    best: float | str | None = None
    """None where no value is better than that of real rows."""
    over_tables: str = "mean"
    """How the scores of related tables become one."""


QUESTIONS = {
    "Do the rows look real?": {
        "Detection": Score("AUROC of trees that tell the rows from real ones", 0.5, "max"),
        "Column Shapes": Score("How well single columns match", 1),
        "Pair Trends": Score("How well pairs of columns match", 1),
        "Coverage": Score("Share of each column's categories that appear", 1),
        "Child Counts": Score("How well the numbers of rows for each parent match", 1),
    },
    "Do they give the same answers?": {
        "Utility": Score("Share of the real rows' gain in prediction that is kept", 1),
        "AUROC": Score("Of a model trained on the rows, on held-out real ones", 1),
        "R2": Score("Of a model trained on the rows, on held-out real ones", 1),
        "Estimate Overlap": Score("Of a regression's intervals with the real ones", 1),
    },
    "Do they keep the rules?": {
        "Valid Links": Score("Share of rows whose linked columns form real combinations", 1),
        "Broken Rules": Score("Share of rows that break a rule of the real ones", 0),
        "Orphans": Score("Share of rows whose key names no parent", 0),
    },
    "Do they give people away?": {
        "Privacy": Score("Verdict of five kinds of attack", "pass"),
        # Not the worst table's: all rows of a coarse parent table are equal to some real one.
        "Copied Rows": Score("Share of rows that equal a training row"),
        "Closer to Training": Score("0.5 is chance, and 1 is copying", None, "max"),
    },
    "What do they cost?": {
        "Fit Seconds": Score("Time to fit", 0),
        "Sample Seconds": Score("Time to sample as many rows as were fitted", 0),
        "Peak MB": Score("The most memory in use, libraries included", 0),
    },
}
SCORES = {name: score for scores in QUESTIONS.values() for name, score in scores.items()}


def leaders(scores: pd.DataFrame, name: str) -> list[str]:
    """The synthesizers that come nearest to a score's best value, as far as its digits show."""
    values, best = scores[name].drop(REAL).dropna(), SCORES[name].best
    if best is None or isinstance(best, str) or values.empty:
        return list(values.index[values == best])
    # An AUROC under 0.5 is as good as chance.
    gaps = (values - best).clip(0) if name == "Detection" else (values - best).abs()
    return list(values.index[values.map(spell) == spell(values[gaps.idxmin()])])


def spell(value: float | str) -> str:
    if isinstance(value, str) or pd.isna(value):
        return value if isinstance(value, str) else ""
    return f"{value:,.{3 if value < 2 else 1 if value < 100 else 0}f}"
