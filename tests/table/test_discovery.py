import numpy as np
import pandas as pd
import pytest
from tables import layout_of, rules_of


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def independent(rng, n_rows):
    makers = [
        lambda: rng.normal(rng.integers(0, 4), 1, n_rows),
        lambda: rng.integers(1, rng.choice([3, 13, 32, 2_400]), n_rows),
        lambda: (rng.zipf(1.5, n_rows) % 500).astype(str).astype(object),
        lambda: rng.random(n_rows) < 0.02,
        lambda: np.where(rng.random(n_rows) < 0.1, np.nan, rng.poisson(2, n_rows)),
        lambda: np.where(rng.random(n_rows) < 0.9, 0, rng.lognormal(3, 1, n_rows)),
    ]
    return pd.DataFrame({f"c{i}": makers[i % len(makers)]() for i in range(42)})


@pytest.mark.parametrize("n_rows", [30, 60, 300, 5_000])
@pytest.mark.parametrize("seed", range(4))
def test_independent_columns_yield_no_rule(n_rows, seed):
    assert rules_of(independent(np.random.default_rng(seed), n_rows)) == {}


def test_typos_are_counted_and_do_not_hide_rules(rng):
    n_rows = 18_000
    city = rng.integers(0, 300, n_rows)
    table = pd.DataFrame({"city": city.astype(str), "state": (city % 9).astype(str)})
    table["net"], table["tax"] = rng.lognormal(4, 1, (2, n_rows)).round(2)
    table["gross"] = table["net"] + table["tax"]
    table["low"], table["high"] = np.sort(rng.normal(size=(2, n_rows)), axis=0)
    table.loc[[0, 1], "state"] = "typo"
    table.loc[[2, 3], "gross"] += 1
    table.loc[[4, 5], "low"] = 99
    rules = rules_of(table)
    assert rules["city determines state"] == rules["low <= high"] == 2
    assert [rules[r] for r in rules if r.startswith("gross = ")] == [2]
    assert "typo" not in set(layout_of(table).write(_linked_cells(layout_of(table)))["state"])


def _linked_cells(layout):
    cells = np.zeros((len(layout.names), layout.links[0].combinations.shape[1]))
    cells[layout.links[0].columns] = layout.links[0].combinations
    return cells


def test_sums_with_gaps_in_their_terms_and_in_single_precision(rng):
    table = pd.DataFrame(rng.lognormal([1, 2, 3], 0.5, (3_000, 3)).round(1), columns=list("abc"))
    table["total"] = table["a"] + table["b"] + table["c"]
    table.loc[::3, ["a", "total"]] = np.nan
    assert "total = a + b + c" in rules_of(table)
    assert "total = a + b + c" in rules_of(table.round(1).astype("float32"))


def test_two_columns_may_determine_a_third_together(rng):
    size, colour = rng.integers(0, 8, (2, 3_000))
    table = pd.DataFrame({"size": size, "colour": colour, "shelf": (size + colour) % 8}).astype(str)
    assert "size, colour, shelf are linked" in rules_of(table.assign(x=rng.random(3_000)))


def test_a_chain_of_orders_is_listed_without_what_it_implies(rng):
    table = pd.DataFrame(np.sort(rng.random((2_000, 4))), columns=list("abcd"))
    assert set(rules_of(table)) == {"a <= b", "b <= c", "c <= d"}


def test_prices_in_fifties_are_no_clock_times(rng):
    assert rules_of(pd.DataFrame({"price": rng.integers(1, 40, 3_000) * 50})) == {}


def test_duplicating_every_row_makes_no_link(rng):
    table = independent(rng, 1_000).iloc[:, :6]
    for copies in (2, 10):
        assert rules_of(pd.concat([table] * copies, ignore_index=True)) == {}
    coarse = pd.DataFrame(rng.integers(0, 100, (500, 3))).astype(str).add_prefix("c")
    assert rules_of(pd.concat([coarse] * 2, ignore_index=True)) == {}


def test_a_rare_class_is_not_swallowed_by_a_link(rng):
    shop = np.append(rng.integers(0, 200, 9_970), np.arange(200, 230))
    table = pd.DataFrame({"shop": shop.astype(str), "fraud": shop >= 200, "x": rng.random(10_000)})
    assert rules_of(table) == {}


def test_rare_public_categories_leave_no_statistics(rng):
    shop = np.append(rng.integers(0, 300, 10_000), [300] * 4 + [301] * 4)
    table = pd.DataFrame({"shop": [f"{s:03}" for s in shop], "x": rng.normal(shop % 7, 1)})
    table.loc[shop == 300, "x"] += 50
    table.loc[shop == 301, "x"] -= 50
    codec = layout_of(table, public=["shop"]).codecs[0]
    assert not np.allclose(codec.profiles[0], codec.profiles[6], atol=0.1)
    np.testing.assert_array_equal(codec.profiles[300], codec.profiles[301])
    assert codec.class_of_value[300] == codec.class_of_value[301]


def test_the_parts_of_a_date_are_linked_where_every_day_is_common():
    def rules(n_rows):
        days = np.random.default_rng(0).integers(0, 365, n_rows)
        dates = pd.Timestamp("2013-01-01") + pd.to_timedelta(days, "D")
        return rules_of(pd.DataFrame({"year": dates.year, "month": dates.month, "day": dates.day}))

    assert "month, day are linked" in rules(20_000)
    assert "month, day are linked" not in rules(2_000)
