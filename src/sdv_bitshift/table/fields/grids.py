"""Round numbers and lattices: the grids that a column's values lie on, each at its own share."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.rounding import are_single, to_single

_MAX_SEARCH_VALUES = 5_000
_MIN_EVIDENCE = 8.0
"""The nats by which a grid must raise the likelihood. Chance gives that once in 30,000 tries."""
_MAX_GRIDS = 6
_LEAST_ENDINGS = 15
"""Of a thousand endings, one may have a dozen values by chance."""
_PRIOR_IDENTITIES = 10
"""How many identities' worth of the whole column's shares steady those of one interval."""
_CLOCK_UNITS_PER_MINUTE = {"date": 1 / 1_440, "time of day": 1.0}
_TOLERANCE = 1e-4
"""Of a step, for the rounding of floats."""
_RELATIVE_TOLERANCE = 1e-9
"""Of a value. Where a column spans many magnitudes, its small values are not the site 0."""
_SINGLE_ERROR = 1e-7
"""Relative, of a float32."""


def round_units(measure: str | None) -> list[float]:
    """The steps that may be round in cells of this measure, the finest first."""
    if measure not in _CLOCK_UNITS_PER_MINUTE:
        return [m * 10.0**power for power in range(-9, 13) for m in (1, 2.5, 5)]
    minutes = (1 / 60, 1, 5, 10, 15, 30, 60, 1_440, 7 * 1_440)
    return [step * _CLOCK_UNITS_PER_MINUTE[measure] for step in minutes]


def finest_step(values: Floats, units: list[float]) -> float:
    """The largest unit of which every value is a multiple, or 0."""
    size = np.abs(values).max()
    # That of arithmetic, or of a float32, which holds 0.1 as 0.100000001.
    noise = size * (_SINGLE_ERROR if are_single(values) else 1e-12)
    for unit in units[::-1]:
        parts = (values[:100], values) if 1e-13 * size < unit <= size else ()
        if parts and all(_are_multiples(p, unit, noise) for p in parts):
            return unit
    return 0.0


def _are_multiples(values: Floats, unit: float, noise: float) -> bool:
    multiples = (values / unit).round()
    is_near = np.abs(values - multiples * unit).max() <= min(noise, unit / 50)
    return bool(is_near and np.count_nonzero(multiples == 0) <= max(3, len(values) / 20))


def find_grids(values: Floats, identities: Floats, units: list[float]) -> Floats:
    """``(n_grids, 2)``: steps and offsets. The first holds every value; a step of 0 is no grid.

    ``units`` are the steps that may be round for this kind of column, the finest first.
    """
    stride = len(values) // _MAX_SEARCH_VALUES + 1
    finest = finest_step(values, units)
    least = finest or _RELATIVE_TOLERANCE * np.median(np.abs(values))
    candidates = [(u, 0.0) for u in units if least < u <= np.ptp(values) / 2]
    candidates = [c for c in candidates if not finest or is_on(np.array(c[0]), finest, 0)]
    # Blood pressure is read in even numbers, and an area is a product of two lengths.
    candidates += [(n * finest, 0.0) for n in (2, 4) if 0 < n * finest <= np.ptp(values) / 20]
    candidates += _endings(values, finest)
    for rank in (0.1, 0.4):
        for step, offset in _lattice(values, identities, finest, rank):
            # What was round before a conversion is every tenth site.
            candidates += [(step, offset), *((10 * step, offset + n * step) for n in range(10))]
    grids, values, identities = [(finest, 0.0)], values[::stride], identities[::stride]
    sizes = dict(zip(candidates, _sizes(values, candidates, finest), strict=True))
    sizes = {g: size for g, size in sizes.items() if identities @ (size > 0) >= 2 * MIN_IDENTITIES}
    mixed, likelihoods = np.ones(len(values)), np.ones((1, len(values)))
    while sizes and len(grids) < _MAX_GRIDS:
        shares = np.array([0.01, 0.03, 0.1, 0.3, 0.6, 0.9, 0.999])[:, None]
        gains = {
            g: (np.log1p(shares * (s / mixed - 1)) @ identities).max() for g, s in sizes.items()
        }
        best = max(gains, key=gains.__getitem__)
        if gains[best] < _MIN_EVIDENCE:
            break
        grids.append(best)
        likelihoods = np.vstack([likelihoods, sizes.pop(best)])
        mixed = _mix(likelihoods, identities, np.zeros(len(values), np.int64))[:, 0] @ likelihoods
    return np.array(grids)


def grid_shares(grids: Floats, values: Floats, identities: Floats, intervals: np.ndarray) -> Floats:
    """``(n_intervals, n_grids)``: the share of each interval's values that each grid made."""
    likelihoods = np.array([np.ones(len(values)), *_sizes(values, grids[1:], grids[0, 0])])
    overall = _mix(likelihoods, identities, np.zeros_like(intervals))
    return _mix(likelihoods, identities, intervals, _PRIOR_IDENTITIES * overall).T


def sites(grids: Floats, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
    """The number of the first site of a grid from ``lows`` to ``highs``, and how many there are."""
    steps, offsets = np.where(grids[..., 0] > 0, grids[..., 0], np.nan), grids[..., 1]
    slack = np.minimum(_TOLERANCE * steps, _RELATIVE_TOLERANCE * np.maximum(-lows, highs))
    first = np.ceil((lows - slack - offsets) / steps)
    return first, (np.floor((highs + slack - offsets) / steps) - first + 1).clip(min=0)


def is_on(values: Floats, step: float, offset: float, finest: float = 0.0) -> Flags:
    """A site that the column's decimals cannot spell is rounded to the ``finest`` step."""
    nearest = ((values - offset) / step).round() * step + offset
    noise = _RELATIVE_TOLERANCE * np.minimum(step, abs(values)) + 4 * np.spacing(abs(values))
    is_near = np.abs(values - nearest) <= np.maximum(0.51 * finest, noise)
    # A float32 can only come near a site.
    with np.errstate(over="ignore"):
        return is_near if finest else is_near | (to_single(nearest, values) == values)


def site_values(numbers: Floats, steps: Floats, offsets: Floats) -> Floats:
    """Three tenths are 3 / 10 to the last digit, which 3 * 0.1 is not."""
    with np.errstate(all="ignore"):
        per_unit = (1 / steps).round()
        is_fraction = np.abs(per_unit * steps - 1) < 1e-14
        return np.where(is_fraction, numbers / per_unit, numbers * steps) + offsets


def _sizes(values: Floats, grids: Iterable[Sequence[float]], finest: float) -> Iterator[Floats]:
    """For each grid, how much likelier each value is under it than under the finest."""
    unit = finest or _RELATIVE_TOLERANCE * (np.median(np.abs(values)) or 1.0)
    is_single = not finest and are_single(values)
    spacing = np.spacing(np.abs(values).astype(np.float32)) if is_single else np.zeros(1)
    for step, offset in grids:
        units = np.maximum(np.minimum(spacing.astype(np.float64), step), unit)
        yield is_on(values, step, offset, finest) * step / units


def _mix(
    likelihoods: Floats, weights: Floats, groups: np.ndarray, prior: Floats | float = 1e-3
) -> Floats:
    """``(n_grids, n_groups)``: the grids' shares in each group, by expectation maximisation."""
    shares = np.ones((len(likelihoods), groups.max() + 1))
    for _ in range(12 if len(likelihoods) > 1 else 0):
        parts = shares[:, groups] * likelihoods
        parts *= weights / parts.sum(axis=0)
        shares = np.array([np.bincount(groups, part) for part in parts]) + prior
    return shares / shares.sum(axis=0)


def _endings(values: Floats, finest: float) -> list[tuple[float, float]]:
    """Last digits that far more of the distinct values have than is due, as in 4.99 and 7.99."""
    found = []
    for size in (10, 100, 1_000):
        if 0 < size * finest <= np.ptp(values) / _LEAST_ENDINGS:
            counts = np.bincount(((values / finest).round() % size).astype(np.int64))
            is_liked = counts >= max(_LEAST_ENDINGS, 3 * len(values) / size + 5)
            liked = [n for n in np.argsort(-counts)[:_MAX_GRIDS] if n and is_liked[n]]
            found += [(size * finest, float(n * finest)) for n in liked]
    return found


def _lattice(
    values: Floats, identities: Floats, finest: float, rank: float
) -> list[tuple[float, float]]:
    """Such as 0.18 for tenths of °C written in °F: the gap of this ``rank`` between neighbours."""
    gaps = np.diff(values)
    if len(gaps) < 2 * MIN_IDENTITIES:
        return []
    usual = np.repeat(gaps, np.minimum(identities[1:], identities[:-1]).clip(1, 9).astype(int))
    step = float(np.quantile(usual, rank, method="lower"))
    if step < 2.5 * finest:
        return []
    tolerance = 1.1 * finest + _TOLERANCE * step
    if (is_near := np.abs(gaps - step) <= tolerance).sum() < MIN_IDENTITIES:
        return []
    step, anchor = gaps[is_near].mean(), values[identities.argmax()]
    for reach in (10, 100, np.inf):  # An error in the step adds up, so refine it outwards.
        numbers = ((values - anchor) / step).round()
        fits = (np.abs(values - anchor - numbers * step) <= tolerance) & (np.abs(numbers) <= reach)
        if len(np.unique(numbers[fits])) > 1:
            step, anchor = np.polyfit(numbers[fits], values[fits], 1)
    return [(float(step), float(anchor % step))]
