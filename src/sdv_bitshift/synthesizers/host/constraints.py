"""Apply SDV's constraints. A programmable one is a black box, which may even reorder the rows."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sdv.cag._errors import ConstraintNotMetError
from sdv.cag.programmable_constraint import ProgrammableConstraintHarness

from sdv_bitshift.arrays import Flags
from sdv_bitshift.synthesizers.host.bounds import constraints


def has_black_box(synthesizer: Any) -> bool:
    return any(isinstance(c, ProgrammableConstraintHarness) for c in constraints(synthesizer))


def transform_unchecked(synthesizer: Any, rows: pd.DataFrame) -> pd.DataFrame:
    """Whole rows through the constraints, even if they break one."""
    name = synthesizer._table_name
    for constraint in synthesizer._chained_constraints:
        rows = constraint._transform({name: rows.copy()})[name]
    return rows


def reverse_transform(synthesizer: Any, rows: pd.DataFrame) -> pd.DataFrame:
    """As SDV does it, but with no trust in the index of what a constraint returns."""
    for constraint in reversed(synthesizer._chained_constraints):
        if len(rows):
            rows = constraint.reverse_transform(rows)
            rows = rows[_are_valid(constraint, rows)]
    for constraint in synthesizer._reject_sampling_constraints:
        rows = rows[_are_valid(constraint, rows)]
    return rows


def keep_lawful(synthesizer: Any, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that meet the constraints. Each chained one sees what the one before made."""
    for constraint in synthesizer._reject_sampling_constraints:
        rows = rows[_are_valid(constraint, rows)]
    # A transform may reorder rows unseen, and then the wrong ones are dropped. So look again.
    while len(rows) and not (valid := _pass_chain(synthesizer, rows)).all():
        rows = rows[valid]
    return rows


def check_known(synthesizer: Any, known: pd.DataFrame) -> None:
    """Raise if the known values alone break a constraint that is met by rejection."""
    for constraint in synthesizer._reject_sampling_constraints:
        with suppress(KeyError):  # It needs a column that is not known.
            is_own = isinstance(constraint, ProgrammableConstraintHarness)
            if not is_own and not _are_valid(constraint, known).all():
                raise ConstraintNotMetError(
                    "Provided conditions are not valid for the given constraints."
                )


def _pass_chain(synthesizer: Any, rows: pd.DataFrame) -> Flags:
    """Which rows meet the first constraint that any of them breaks."""
    seen, chain = rows.reset_index(drop=True), synthesizer._chained_constraints
    for constraint in chain:
        if not (valid := _are_valid(constraint, seen)).all():
            broken = np.isin(np.arange(len(rows)), seen.index[~valid])
            return ~broken if broken.any() else np.zeros(len(rows), dtype=bool)
        seen = seen if constraint is chain[-1] else constraint.transform(seen)
    return np.ones(len(rows), dtype=bool)


def _are_valid(constraint: Any, rows: pd.DataFrame) -> Flags:
    if rows.empty:
        return np.zeros(len(rows), dtype=bool)
    valid = constraint.is_valid(rows.reset_index(drop=True))
    valid = valid.sort_index() if isinstance(valid, pd.Series) else pd.Series(valid)
    return valid.to_numpy(bool, na_value=False)
