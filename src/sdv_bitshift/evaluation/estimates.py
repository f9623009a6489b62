"""An analyst's answers from real and from synthetic rows, side by side."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.evaluation.cells import Cells
from sdv_bitshift.evaluation.utility import labelled

Z = 1.959964
"""Standard errors on each side of a 95% interval."""
_MAX_LEVELS, _MAX_CATEGORIES = 10, 100
"""The commonest categories get a term each. An analyst would leave out a column of very many."""
_MAX_CELLS, _MAX_TERMS = 2e7, 200
"""These keep a fit to seconds, and its design to 160 MB."""
_ROWS_PER_TERM = 10
_RIDGE = 1e-4
"""On standardised terms: too weak to move an estimate, but it keeps separated ones finite."""
_NEWTON_STEPS = 25


class Regression:
    """The target on every other column: least squares, or logistic for one class against the rest.

    Terms are chosen from the real rows. A number is in its own units, or days; where it is missing,
    it is the real mean and has an indicator. A category is set against the commonest one.
    """

    def __init__(self, cells: Cells, target: str) -> None:
        self._cells, self._target = cells, target
        real = labelled(cells, cells.real, target)
        self._class = None
        self.description = f"Least squares of {target!r} on the other columns"
        if target in cells.categories:
            sizes = real[target].value_counts().sort_index(ascending=False)
            # Of two classes the rarer, and of more the commonest, whose estimates are the surest.
            self._class = sizes.idxmin() if len(sizes) < 3 else sizes.idxmax()
            label = cells.label(target, self._class)
            self.description = f"Logistic regression of {target!r} = {label!r} on the other columns"
        self._terms: dict[str, tuple[str, str, Any]] = {}
        for name in real.columns.drop(target):
            self._terms |= {title: (name, *term) for title, term in self._terms_of(real[name])}
        n_terms = min(_MAX_TERMS, max(len(real) // _ROWS_PER_TERM, 1))
        self._terms = dict(list(self._terms.items())[:n_terms])
        self._max_rows = int(_MAX_CELLS / max(len(self._terms), 1))
        is_free = _independent(self._design(real[: self._max_rows]))
        self._terms = dict(compress(self._terms.items(), is_free))

    def fit(self, table: pd.DataFrame) -> pd.DataFrame:
        """Each term's estimate and standard error. NaN where these rows cannot give one."""
        rows = labelled(self._cells, table, self._target)[: self._max_rows]
        result = pd.DataFrame(np.nan, index=list(self._terms), columns=["Estimate", "Error"])
        design, outcome = self._design(rows), rows[self._target].to_numpy()
        outcome = outcome if self._class is None else (outcome == self._class).astype(float)
        if len(rows) <= design.shape[1] + 1 or outcome.min() == outcome.max():
            return result
        is_free = _independent(design)
        design = design[:, is_free]
        scales = design.std(axis=0)
        design = np.column_stack([np.ones(len(rows)), (design - design.mean(axis=0)) / scales])
        fit = _least_squares if self._class is None else _logistic
        estimates, variances = fit(design, outcome)
        result.loc[is_free] = np.column_stack([estimates, variances**0.5])[1:] / scales[:, None]
        return result

    def _terms_of(self, real: pd.Series) -> list[tuple[str, tuple[str, Any]]]:
        name = real.name
        if name not in self._cells.categories:
            terms = [(name, ("value", real.mean())), (f"{name} is missing", ("missing", None))]
            return terms[: 1 + real.hasnans] if real.notna().any() else []
        common = self._cells.common(name)[:_MAX_LEVELS]
        if real.nunique() > _MAX_CATEGORIES or not len(common):
            return []
        labels = [self._cells.label(name, level) for level in common]
        titles = [
            f"{name} is missing" if pd.isna(label) else f"{name} = {label}" for label in labels
        ]
        terms = [(title, ("among", [level])) for title, level in zip(titles, common, strict=True)]
        if not real.isin(common).all():
            terms.append((f"{name} = (other)", ("outside", common)))
        return terms[1:]

    def _design(self, rows: pd.DataFrame) -> Floats:
        design = np.empty((len(rows), len(self._terms)), order="F")
        for index, (name, kind, value) in enumerate(self._terms.values()):
            if kind in ("value", "missing"):
                design[:, index] = (
                    rows[name].fillna(value) if kind == "value" else rows[name].isna()
                )
            else:
                design[:, index] = rows[name].isin(value) == (kind == "among")
        return design


def read_estimates(result: Any) -> pd.DataFrame:
    """What a user's analysis returned, as ``Regression.fit`` gives it."""
    try:
        parts = [result[name] for name in result] if isinstance(result, pd.DataFrame) else result
        estimates, errors = (pd.Series(part, dtype=float) for part in parts)
        table = pd.DataFrame({"Estimate": estimates, "Error": errors}).rename(index=str)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "The 'analysis' must return estimates and their standard errors: two Series or dicts, "
            f"or a DataFrame of those two columns with a row for each term. It gave {type(result)}."
        ) from error
    if len(table) != len(estimates) or table.index.has_duplicates or (errors < 0).any():
        raise ValueError("The 'analysis' must give each term one estimate and one error above 0.")
    return table


def compare_estimates(real: pd.DataFrame, samples: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """``Overlap`` is the share that the two intervals have in common (Karr et al., 2006)."""
    made = pd.concat(samples).groupby(level=0).mean().reindex(real.index)
    (ours, our_error), (theirs, their_error) = (t.to_numpy().T for t in (real, made))
    low = np.maximum(ours - Z * our_error, theirs - Z * their_error)
    high = np.minimum(ours + Z * our_error, theirs + Z * their_error)
    with np.errstate(invalid="ignore", divide="ignore"):
        overlap = (high - low).clip(0) * (1 / our_error + 1 / their_error) / (4 * Z)
    # A term that the synthetic rows cannot estimate has lost its answer.
    overlap = np.where(np.isnan(ours + our_error), np.nan, np.nan_to_num(overlap, nan=0))
    overlap = np.where(
        np.isclose(ours, theirs, atol=0) & (our_error + their_error == 0), 1, overlap
    )
    columns = {
        "Term": real.index,
        "Real": ours,
        "Real Error": our_error,
        "Synthetic": theirs,
        "Synthetic Error": their_error,
        "Overlap": overlap.clip(0, 1),
        "Sign Changed": ours * theirs < 0,
        "Significance Changed": (abs(ours) > Z * our_error) != (abs(theirs) > Z * their_error),
    }
    return pd.DataFrame(columns)


def _independent(design: Floats) -> Flags:
    """The terms that no constant and no earlier terms determine."""
    is_free = np.zeros(design.shape[1], dtype=bool)
    centred = design - design.mean(axis=0)
    gram, varies = centred.T @ centred, np.ptp(design, axis=0) > 0
    totals = gram.diagonal().copy()
    for term in np.flatnonzero(varies):
        if gram[term, term] > 1e-8 * totals[term]:
            is_free[term] = True
            gram -= np.outer(gram[term], gram[term]) / gram[term, term]
    return is_free


def _least_squares(design: Floats, outcome: Floats) -> tuple[Floats, Floats]:
    inverse = np.linalg.inv(design.T @ design)
    estimates = inverse @ (design.T @ outcome)
    noise = ((outcome - design @ estimates) ** 2).sum() / (len(design) - design.shape[1])
    # An exact formula would leave rounding errors to be tested for significance.
    return estimates, max(noise, 1e-12 * outcome.var()) * inverse.diagonal()


def _logistic(design: Floats, outcome: Floats) -> tuple[Floats, Floats]:
    def loss(estimates: Floats) -> float:
        logits = design @ estimates
        return np.logaddexp(0, logits).sum() - outcome @ logits + _RIDGE * estimates @ estimates / 2

    estimates = np.zeros(design.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = expit(design @ estimates)
        information = design.T @ (design * (chances * (1 - chances))[:, None])
        inverse = np.linalg.inv(information + _RIDGE * np.eye(len(estimates)))
        step, before = (
            inverse @ (design.T @ (outcome - chances) - _RIDGE * estimates),
            loss(estimates),
        )
        while loss(estimates + step) > before and np.abs(step).max() > 1e-6:
            step /= 2
        estimates += step
        if np.abs(step).max() <= 1e-6:
            break
    return estimates, inverse.diagonal()
