"""Attacks by exact matching: values, and combinations of them, that only one identity holds."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.evaluation.privacy.population import Population
from sdv_bitshift.evaluation.privacy.risks import Risk, rates_by_side
from sdv_bitshift.table.codes import join_all, sorted_codes

_LABEL_LIMIT = 0.01
"""A name or a category that one person holds can hardly be guessed, so next to none may appear."""
_LIMIT = 0.05
"""Numbers and combinations are hit a little more often by any model that fits its rows."""
_MAX_SETS, _MIN_SETS, _SET_WORK = 24, 4, 1e7
"""Sets of columns for each attack. A long table needs few, since each gives many trials."""
_VARIED_COLUMNS = 7
"""Their 21 pairs hold most of the pairs of values that are rare."""
_CELLS_PER_ROW = 20
"""Ranges are so narrow that most people are alone in theirs."""
_COUNTER_GAPS = 10
"""Ids that fill a tenth of their range are a counter, whose values anyone can guess."""


@dataclass(frozen=True)
class Exposure:
    """What an attack found."""

    risk: Risk
    evidence: Floats
    """For each identity, how many more of its values appear than is usual."""
    pairs: Ints
    """``(2, n)``: synthetic rows, and the real rows whose own values they hold."""


def rare_values(
    people: Population,
    synthetic: pd.DataFrame,
    raw: pd.DataFrame,
    public: Collection[str],
    ids: Collection[str],
) -> list[Exposure]:
    """For each column, how many of the values that only one identity holds are in the sample."""
    tables = [(people.cells, synthetic), (people.raw, raw)]
    names = [
        (name, real[name], made[name])
        for real, made in tables
        for name in real
        if name in made and name not in public and not (name in ids and _is_counter(real[name]))
    ]
    found = []
    for name, real, made in names:
        codes = pd.factorize(np.append(real.to_numpy(), made.to_numpy(real.dtype)))[0] + 1
        is_label = name in people.categorical or name in people.raw
        limit = _LABEL_LIMIT if is_label else _LIMIT
        exposure = _expose(people, name, [((name,), codes)], limit, len(names))
        if exposure:
            risk = replace(exposure.risk, needs_like_rows=not is_label)
            found.append(replace(exposure, risk=risk))
    return found


def singling_out(
    people: Population, synthetic: pd.DataFrame, rng: np.random.Generator
) -> list[Exposure]:
    """How many of the descriptions that fit only one identity can be read off the sample."""
    n_real = len(people.cells)
    codes = {
        name: sorted_codes(np.append(real, synthetic[name]))[0]
        for name, real in people.cells.items()
    }
    sizes = {name: np.count_nonzero(np.bincount(coded[:n_real])) for name, coded in codes.items()}
    names = sorted((name for name in codes if sizes[name] > 1), key=lambda name: -sizes[name])
    n_sets = int(np.clip(_SET_WORK / (n_real + len(synthetic)), _MIN_SETS, _MAX_SETS))

    def ranges(name: str, n_columns: int) -> Ints:
        n_bins = (_CELLS_PER_ROW * n_real) ** (1 / n_columns)
        if name in people.categorical or sizes[name] <= n_bins:
            return codes[name]
        counts = np.bincount(codes[name][:n_real], minlength=codes[name].max() + 1)
        return (counts.cumsum() * n_bins / n_real).astype(np.int64)[codes[name]]

    def pairs() -> Iterator[tuple[tuple[str, ...], Ints]]:
        for pair in list(combinations(names[:_VARIED_COLUMNS], 2))[:n_sets]:
            yield pair, join_all([codes[name] for name in pair]) + 1

    def sets(size: int) -> Iterator[tuple[tuple[str, ...], Ints]]:
        drawn = {tuple(np.sort(rng.permutation(len(names))[:size])) for _ in range(n_sets)}
        for chosen in sorted(drawn) if size <= len(names) else []:
            group = tuple(names[index] for index in chosen)
            yield group, join_all([ranges(name, size) for name in group]) + 1

    attacks = {"Two exact values": pairs(), "Three columns": sets(3), "Six columns": sets(6)}
    found = (_expose(people, name, coded, _LIMIT, len(attacks)) for name, coded in attacks.items())
    return list(filter(None, found))


def _expose(
    people: Population,
    attack: str,
    described: Iterator[tuple[tuple[str, ...], Ints]] | list[tuple[tuple[str], Ints]],
    limit: float,
    n_attacks: int,
) -> Exposure | None:
    """``described`` has columns, and the codes of real and then synthetic rows, 0 if missing."""
    n_real, (members, controls) = len(people.owners), people.sides
    hits, trials, evidence = np.zeros((3, len(members)))
    worst: tuple[float, tuple[str, ...], Ints] = (-np.inf, (), np.zeros((2, 0), dtype=np.int64))
    for columns, codes in described:
        real, made = codes[:n_real], codes[n_real:]
        is_own = people.own_values(real) & (real > 0)
        is_shown = np.bincount(made, minlength=real.max() + 1)[real] > 0
        own, shown = people.total(is_own), people.total(is_own & is_shown)
        hits, trials = hits + shown, trials + own
        evidence += shown - own * shown.sum() / max(own.sum(), 1)
        excess = shown[members].mean() - shown[controls].mean()
        if own.any() and excess > worst[0]:
            holders = np.full(codes.max() + 1, -1)
            holders[real[is_own & people.is_training]] = np.flatnonzero(is_own & people.is_training)
            rows = np.flatnonzero(holders[made] >= 0)
            worst = excess, columns, np.stack([rows, holders[made[rows]]])
    if not trials[members].any():
        return None
    risk = Risk.of_rates(attack, *rates_by_side(hits, trials, members, controls), limit, n_attacks)
    # The rows are kept only where they will be named, since a wide table has many of them.
    return Exposure(
        replace(risk, columns=worst[1]), evidence, worst[2][:, : None if risk.is_found else 0]
    )


def _is_counter(ids: pd.Series) -> bool:
    texts = ids.dropna().drop_duplicates().astype(str)
    numbers = pd.to_numeric(texts[:1_000].str.extract(r"^\D*(\d{1,18})(?:\.0)?$")[0])
    return numbers.notna().all() and numbers.max() - numbers.min() < _COUNTER_GAPS * len(texts)
