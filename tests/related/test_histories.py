"""The walk along histories, and the matching of rows to parents. Neither needs a network."""

import numpy as np
import pandas as pd

from sdv_bitshift.related.goals import find_goals
from sdv_bitshift.related.histories import Histories
from sdv_bitshift.related.matching import Side, assign, confine
from sdv_bitshift.related.values import Values
from sdv_bitshift.related.walk import MEMORIES, walk


def test_a_row_remembers_only_its_own_history():
    cells, seen = np.array([[1.0, 4, np.nan, 4, 9, 7]]), {}

    def step(rows, memory):
        seen.update(zip(rows, memory[:, 0].T.copy(), strict=True))
        return cells[:, rows]

    np.testing.assert_array_equal(walk(Histories(np.array([5, 0, 1])), 1, step), cells)
    assert np.isnan([seen[0], seen[5]]).all()
    assert dict(zip(MEMORIES, seen[4], strict=True)) == {
        "previous": 4,
        "other": 1,
        "change": 0,
        "mean": 3,
        "volatility": 1.5,
        "stability": 0.5,
        "was_missing": 0,
    }


def test_one_vast_history_takes_few_steps_and_its_total_still_grows():
    histories, sizes = Histories(np.array([3, 100_000])), []

    def step(rows, memory):
        sizes.append(len(rows))
        return np.nan_to_num(memory[0]) + 1

    totals = walk(histories, 1, step, histories.cuts(64), {0: np.array([0, np.inf])})
    np.testing.assert_array_equal(totals[0], histories.place + 1)
    assert len(sizes) == 128


def test_a_stock_keeps_its_bounds_and_its_changes_across_lanes():
    rng, histories, sizes = np.random.default_rng(0), Histories(np.array([50_000, 3, 20_000])), []

    def step(rows, memory):
        sizes.append(len(rows))
        before = np.nan_to_num(memory[0, 1], nan=30)
        change = np.where(before < 5, 30, -rng.integers(1, 6, len(rows)))
        return np.array([change, before + change])

    change, stock = walk(histories, 2, step, histories.cuts(1_024), {1: np.array([0, 34])})
    assert (stock.min(), stock.max()) == (0, 34)
    np.testing.assert_array_equal(stock, 30 + histories.running_totals(change))
    assert (stock - change)[change > 0].max() < 10
    assert len(sizes) < 3_000


def test_rows_get_parents_of_their_group_and_fill_their_room():
    rng = np.random.default_rng(0)
    room, groups = rng.integers(0, 30, 200), rng.integers(0, 4, 200)
    wanted = rng.permutation(groups.repeat(room))
    rows, parents = (
        Side(wanted * 0, wanted, np.ones(len(wanted))),
        Side(room * 0, groups, room * 1.0),
    )
    chosen = assign(rows, parents, 0.0, rng)
    np.testing.assert_array_equal(groups[chosen], wanted)
    np.testing.assert_array_equal(np.bincount(chosen, minlength=200), room)


def test_counts_are_brought_within_the_real_ones_and_no_pair_repeats():
    rng, owners = np.random.default_rng(0), np.arange(300) // 2
    parents = Side(np.zeros(5, dtype=int), np.arange(5), np.array([100.0, 80, 60, 40, 20]))
    chosen = np.column_stack([[0] * 120 + [1] * 30, [2] * 90 + [3] * 55 + [4] * 5]).ravel()

    def clashes(rows, theirs):
        return pd.Index(owners[rows] * 5 + theirs).duplicated()

    moved = confine(chosen, clashes, owners, parents, rng, owners < 0)
    assert 20 <= np.bincount(moved).min() <= np.bincount(moved).max() <= 100
    assert not clashes(np.arange(300), moved).any()
    assert (moved != chosen).sum() <= 45
    whole = confine(chosen, clashes, owners * 0, parents, rng, owners < 0)
    np.testing.assert_array_equal(whole, chosen)


def test_an_owners_rows_leave_a_full_parent_together():
    owners, chosen = np.arange(60) // 3, np.repeat([0, 1, 2], [36, 12, 12])
    parents = Side(np.zeros(3, dtype=int), np.arange(3), np.array([30.0, 20, 10]))
    rng = np.random.default_rng(0)
    moved = confine(chosen, lambda rows, _: rows < 0, owners, parents, rng, owners < 0)
    assert np.bincount(moved).max() == 30
    assert (np.ptp(moved.reshape(-1, 3), axis=1) == 0).all()


def test_a_full_stratum_sheds_only_its_optional_excess():
    rows, chosen = np.arange(40), np.repeat([0, 1, 2, 3], [14, 10, 8, 8])
    parents = Side(np.array([0, 0, 1, 1]), np.zeros(4, dtype=int), np.array([10.0, 10, 10, 8]))
    rng, is_optional = np.random.default_rng(0), rows % 2 == 0
    moved = confine(chosen, lambda own, _: own < 0, rows, parents, rng, is_optional)
    assert np.bincount(moved + 1).tolist() == [4, 10, 10, 8, 8]
    assert is_optional[moved < 0].all()


def test_only_a_slow_number_of_a_long_history_has_a_goal_and_it_is_blurred():
    rng, histories = np.random.default_rng(0), Histories(np.full(200, 60))
    noise = rng.normal(size=len(histories))
    track = histories.running_totals(noise)
    columns = {"noise": Values(noise), "track": Values(track)}
    goals = find_goals(columns, histories, rng)
    assert list(goals) == ["track"]
    assert 0.9 < np.corrcoef(goals["track"], histories.last(track))[0, 1] < 0.99
    assert not find_goals(columns, Histories(np.full(2_000, 6)), rng)
