"""Give rows their other parents: ones of the group that each row drew, and that still have room."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.table.codes import join
from sdv_bitshift.table.draws import GroupedChoice

NEW, LATEST, EARLIER = 0, 1, 2
"""Which parent a row has, among those that its history has had in the same group."""
_SWAPS, _REDRAWS = 8, 200
"""Rounds to part rows that clash. A swap keeps the parents' counts, and a redraw bends them."""
_MOVES = 20
"""Rounds to bring counts within their bounds. Each one places most of the rows that are left."""
_LIKE_TOTAL = 0.2
"""By chance, a sample of the real size has up to this share more or fewer rows."""


@dataclass(frozen=True)
class Side:
    """The rows that need a parent, or the parents."""

    strata: Ints
    """A row and its parent must agree in this, such as a year that is a part of the key."""
    groups: Ints
    sizes: Floats

    def take(self, rows: Ints) -> Side:
        return Side(self.strata[rows], self.groups[rows], self.sizes[rows])


def find_returns(pools: Ints, parents: Ints) -> Ints:
    """``NEW``, ``LATEST`` or ``EARLIER`` for each real row. ``pools`` join history and group."""
    is_known = pd.Index(join(pools, parents + 1)).duplicated()
    is_latest = pd.Series(parents).groupby(pools).shift().to_numpy() == parents
    return np.where(is_known & (parents >= 0), np.where(is_latest, LATEST, EARLIER), NEW)


def follow_returns(pools: Ints, returns: Floats, rng: np.random.Generator) -> Ints:
    """For each row, the first one that has the same parent."""
    order, rows = np.argsort(pools, kind="stable"), np.arange(len(pools))
    place = rows - np.searchsorted(pools[order], pools[order])
    back = np.where(returns[order] == EARLIER, 2 + (rng.random(len(rows)) * (place - 1)) // 1, 1)
    firsts = np.empty_like(order)
    firsts[order] = order[rows - np.minimum(back, place).astype(np.int64) * (returns[order] > NEW)]
    while not np.array_equal(firsts, further := firsts[firsts]):
        firsts = further
    return firsts


def assign(wanted: Side, parents: Side, slack: float, rng: np.random.Generator) -> Ints:
    """Each row's parent, or -1 if its stratum has none.

    A group's parents take up to ``slack`` more or less than their room. What is left over goes to
    those of the nearest groups with room, so that both descriptions and counts hold.
    """
    (asked, offered), chosen = _pools(wanted, parents), np.full(len(wanted.sizes), -1)
    room = parents.sizes * wanted.sizes.sum() / max(parents.sizes.sum(), 1e-9) + 1e-9
    demand, supply = (
        np.bincount(p, s, max(asked.max(), offered.max()) + 1)
        for p, s in ((asked, wanted.sizes), (offered, room))
    )
    room *= (demand / supply.clip(min=1e-9)).clip(max(1 - slack, 1e-9), 1 + slack)[offered]
    supply = np.bincount(offered, room, len(demand))
    fits = np.flatnonzero(_middles(asked, wanted.sizes, rng.random(len(asked))) < supply[asked])
    # A row that comes back many times needs a parent with much room.
    keys = [np.log(s) + rng.normal(size=len(s)) for s in (wanted.sizes[fits], room)]
    chosen[fits] = _align(asked[fits], wanted.sizes[fits], offered, room, keys)
    rest = np.flatnonzero((chosen < 0) & np.isin(wanted.strata, parents.strata))
    left = room - np.bincount(chosen[fits], wanted.sizes[fits], len(room))
    left = left.clip(min=0) + room / 1_000
    keys = [groups + rng.random(len(groups)) for groups in (wanted.groups[rest], parents.groups)]
    chosen[rest] = _align(wanted.strata[rest], wanted.sizes[rest], parents.strata, left, keys)
    return chosen


def separate(
    chosen: Ints,
    clashes: Callable[[Ints, Ints], Flags],
    scopes: Ints,
    parents: Side,
    rng: np.random.Generator,
    *,
    must: bool,
) -> Ints:
    """Change parents until no row clashes. If it ``must`` not, one that still does gets -1.

    ``clashes`` takes rows and their parents, and is always given all the rows of a scope.
    """
    chosen, rows = chosen.copy(), np.flatnonzero(chosen >= 0)
    pools = join(parents.strata, parents.groups)
    for number in range(_SWAPS):
        if not (bad := clashes(rows, chosen[rows])).any():
            return chosen
        moved = rows[bad | (rng.random(len(rows)) < 2 * bad.mean() + 2 / len(rows))]
        within = (pools if number < _SWAPS / 2 or not must else parents.strata)[chosen[moved]]
        shuffled = moved[np.lexsort([rng.random(len(moved)), within])]
        chosen[moved[np.argsort(within, kind="stable")]] = chosen[shuffled]
    for number in range(_REDRAWS * must):
        if not len(stuck := rows[clashes(rows, chosen[rows])]):
            break
        rows = rows[np.isin(scopes[rows], scopes[stuck])]
        # At first by room, and in the end evenly.
        choice = GroupedChoice(parents.strata, (parents.sizes + 1e-3) ** max(1 - number / 20, 0))
        chosen[stuck] = choice.draw(parents.strata[chosen[stuck]], rng.random(len(stuck)))
    chosen[rows[clashes(rows, chosen[rows]) & must]] = -1
    return chosen


def confine(
    chosen: Ints,
    clashes: Callable[[Ints, Ints], Flags],
    owners: Ints,
    parents: Side,
    rng: np.random.Generator,
    is_optional: Flags,
) -> Ints:
    """Move rows until each parent's count lies between the least and the greatest size.

    No move makes a clash, or parts the rows of one owner that share a parent, as a plane's flights
    share their airline. Sizes that add up to quite another number of rows bound nothing.
    Where a whole stratum is full, optional rows get -1.
    """
    chosen, rows = chosen.copy(), np.flatnonzero(chosen >= 0)
    if abs(len(rows) - parents.sizes.sum()) > _LIKE_TOTAL * len(rows):
        return chosen
    least, most = math.floor(parents.sizes.min()), math.ceil(parents.sizes.max())
    for _ in range(_MOVES):
        counts = _counts(chosen[rows], parents)
        lack: Ints = np.maximum(least - counts, 0)
        room: Ints = np.maximum(most - counts, 0)
        if not lack.any() and counts.max() <= most:
            break
        units, sizes, of_unit = _units(owners[rows], chosen[rows], rng)
        ends: Ints = pd.Series(sizes).groupby(of_unit).cumsum().to_numpy()
        strata: Ints = parents.strata[of_unit]
        is_moved: Flags = _placed(ends > most, strata, room, parents)
        is_moved |= _placed(ends - sizes >= least, strata, lack, parents)
        if not is_moved.any():
            break
        # Parents that lack rows come first. The others take rows by their size.
        weights: Floats = (parents.sizes + 1e-3) * (room > 0)
        choice = GroupedChoice(parents.strata, lack + 1e-6 / most * weights + 1e-15)
        new: Ints = choice.draw(strata, rng.random(len(strata)))
        is_moved &= sizes <= room[new]
        moved: Ints = np.flatnonzero(is_moved[units])
        own: Ints = np.append(rows, rows[moved])
        theirs: Ints = np.append(chosen[rows], new[units[moved]])
        is_moved[units[moved[clashes(own, theirs)[len(rows) :]]]] = False
        chosen[rows] = np.where(is_moved, new, of_unit)[units]
    optional: Ints = rng.permutation(rows[is_optional[rows]])
    excess: Ints = _counts(chosen[rows], parents) - most
    chosen[optional[_ranks(chosen[optional]) < excess[chosen[optional]]]] = -1
    return chosen


def _units(owners: Ints, chosen: Ints, rng: np.random.Generator) -> tuple[Ints, Ints, Ints]:
    """Of the rows that share owner and parent: each row's unit, and the units' sizes and parents.

    The smallest units are last, and so the first to be spare.
    """
    _, firsts, units, sizes = np.unique_all(join(owners, chosen))
    order: Ints = np.argsort(rng.random(len(sizes)) - sizes)
    return order.argsort()[units], sizes[order], chosen[firsts[order]]


def _counts(chosen: Ints, parents: Side) -> Ints:
    return np.bincount(chosen, minlength=len(parents.sizes))


def _placed(is_spare: Flags, strata: Ints, places: Ints, parents: Side) -> Flags:
    """The spare units for which the parents of their stratum have places."""
    totals, ranks = np.bincount(parents.strata, places), _ranks(2 * strata + is_spare)
    return is_spare & (ranks < totals[strata])


def _ranks(groups: Ints) -> Ints:
    """Each row's place among those of its group."""
    return pd.Series(groups).groupby(groups).cumcount().to_numpy()


def _pools(wanted: Side, parents: Side) -> list[Ints]:
    strata, groups = (
        np.append(wanted.strata, parents.strata),
        np.append(wanted.groups, parents.groups),
    )
    return np.split(join(strata, groups), [len(wanted.strata)])


def _middles(pools: Ints, sizes: Floats, keys: Floats) -> Floats:
    """Where the middle of each row lies when those of a pool are laid end to end, by key."""
    order, middles = np.lexsort([keys, pools]), np.empty(len(pools))
    totals = np.bincount(pools, sizes)
    middles[order] = sizes[order].cumsum() - sizes[order] / 2
    return middles - (totals.cumsum() - totals)[pools]


def _align(asked: Ints, sizes: Floats, offered: Ints, room: Floats, keys: list[Floats]) -> Ints:
    """Lay a pool's rows along its parents, both by key. That is optimal transport on a line."""
    if not len(asked):
        return asked
    positions = _middles(asked, sizes, keys[0]) / np.bincount(asked, sizes)[asked]
    order = np.argsort(keys[1])
    return order[GroupedChoice(offered[order], room[order]).draw(asked, positions)]
