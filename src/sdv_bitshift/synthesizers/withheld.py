"""Tell the user what was withheld, without showing any of it."""

import warnings
from collections.abc import Sequence

import pandas as pd

from sdv_bitshift.table.withholding import Withheld

_FEW_CLASSES = 12
"""In a column with no more categories, each is a class that the user may be counting on."""
_MAX_LISTED = 10
"""Keeps the message readable. ``get_withheld`` has the rest."""


class WithheldWarning(UserWarning):
    """Some values are so rare that they would give their holders away, and are left out."""


def withheld_frame(withheld: Sequence[Withheld]) -> pd.DataFrame:
    rows = [(tuple(lost.names), lost.n_values, lost.n_kept, lost.n_rows) for lost in withheld]
    return pd.DataFrame(rows, columns=["Columns", "Values Withheld", "Values Kept", "Rows"])


def warn_of(withheld: Sequence[Withheld]) -> None:
    if withheld:
        warnings.warn(
            "Too few identities hold some values, so no sample will have them: "
            f"{list_losses(withheld)}. See get_withheld(). "
            "Name the columns that are no secret in 'public_columns'.",
            WithheldWarning,
            stacklevel=3,
        )


def list_losses(withheld: Sequence[Withheld]) -> str:
    def is_class(lost: Withheld) -> bool:
        return len(lost.names) == 1 and lost.n_values + lost.n_kept <= _FEW_CLASSES

    def describe(lost: Withheld) -> str:
        what = "combinations" if len(lost.names) > 1 else "classes" if is_class(lost) else "values"
        names, total = ", ".join(map(repr, lost.names)), lost.n_values + lost.n_kept
        rows = f"{lost.n_rows:,} row{'s' * (lost.n_rows > 1)}"
        return f"{names} loses {lost.n_values:,} of its {total:,} {what} ({rows})"

    worst_first = sorted(withheld, key=lambda lost: (not is_class(lost), -lost.n_rows))
    more = [f"and {len(withheld) - _MAX_LISTED} more"] * (len(withheld) > _MAX_LISTED)
    return "; ".join([*map(describe, worst_first[:_MAX_LISTED]), *more])
