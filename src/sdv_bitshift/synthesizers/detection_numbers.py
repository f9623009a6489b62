"""Tell keys and codes from quantities, among whole numbers."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.table.formats.made_up.kinds import MIN_OWNERS

_SAMPLE_CELLS = 4_000_000  # Bounds the work on long and on wide tables alike.
_MIN_SAMPLE_ROWS = 5_000  # Fewer would hardly repeat a code.
_MIN_CODES = 32  # Fewer repeated values give no evidence of what they go with.
_MAX_TESTED_CODES = 2_000  # Gives a share to two points.
_MIN_KEY_DIGITS = 8  # Salaries and populations have fewer, or vary in length.
_UNIX_SECONDS = (6e8, 2.2e9)  # The years 1989 to 2039.


def counts_rows(values: Ints) -> bool:
    """Whether these distinct numbers run on with few gaps, as no measurement's do. Years do."""
    low, high = int(values.min()), int(values.max())
    is_years = low >= 1000 and high <= 2200 and low not in (1000, 1001)
    return len(values) >= MIN_OWNERS and len(values) > 0.9 * (high - low) and not is_years


def looks_issued(values: Ints | Floats) -> bool:
    """Whether these distinct numbers are long, of one length and not round, as ids are."""
    low, high = int(values.min()), int(values.max())
    if (
        len(values) < MIN_OWNERS
        or low < 0
        or not _MIN_KEY_DIGITS <= len(str(low)) == len(str(high))
    ):
        return False
    is_time = any(
        _UNIX_SECONDS[0] < low / 1e3**n and high / 1e3**n < _UNIX_SECONDS[1] for n in range(4)
    )
    return not is_time and bool((values % 10 == 0).mean() < 0.5)


class Neighbours:
    """What the other columns say of a column of numbers, judged on a sample of the rows."""

    def __init__(self, table: pd.DataFrame) -> None:
        n_rows = max(_SAMPLE_CELLS // table.shape[1], _MIN_SAMPLE_ROWS)
        self._rows = table.sample(min(len(table), n_rows, 100_000), random_state=0)

    def are_named_by(self, name: str) -> bool:
        """Whether rows with one value agree in some column far more than those with the next."""
        numbers = pd.to_numeric(self._rows[name], errors="coerce").to_numpy(float, na_value=np.nan)
        order = np.argsort(numbers, kind="stable")[: np.count_nonzero(~np.isnan(numbers))]
        values = numbers[order]
        # The last two rows of each value that repeats, and the first row of the next.
        last = np.flatnonzero((values[:-2] == values[1:-1]) & (values[1:-1] != values[2:])) + 1
        if len(last) < _MIN_CODES or pd.Series(values).value_counts().max() > len(values) / 2:
            return False
        last = last[:: len(last) // _MAX_TESTED_CODES + 1]
        before, this, after = (self._codes[order[last + step]] for step in (-1, 0, 1))
        gains = (this == before).mean(axis=0) - (this == after).mean(axis=0)
        gains[self._rows.columns.get_loc(name)] = 0
        return bool(gains.max() > 0.15 + 2 / np.sqrt(len(last))) and not self.moves_with(name)

    def moves_with(self, name: str) -> bool:
        """Whether another number rises or falls with it, which a code's would not."""
        if name not in self._ranks:
            return False
        correlations = self._ranks.drop(columns=name).to_numpy().T @ self._ranks[name].to_numpy()
        return bool((np.abs(correlations) > 0.7).any())

    @cached_property
    def _codes(self) -> Ints:
        return np.column_stack([pd.factorize(column)[0] for _, column in self._rows.items()])

    @cached_property
    def _ranks(self) -> pd.DataFrame:
        numbers = self._rows.loc[:, [dtype.kind in "iuf" for dtype in self._rows.dtypes]]
        return pd.DataFrame({name: _unit_ranks(column) for name, column in numbers.items()})


def _unit_ranks(column: pd.Series) -> Floats:
    ranks = rankdata(column.to_numpy(float, na_value=np.nan), nan_policy="omit")
    centred = np.nan_to_num(ranks - (column.count() + 1) / 2)
    return centred / (np.linalg.norm(centred) or 1)
