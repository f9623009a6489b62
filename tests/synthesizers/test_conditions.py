import numpy as np
import pandas as pd
import pytest
from sdv.cag import Inequality
from sdv.sampling import Condition
from tables import customers, describe, fitted

from sdv_bitshift import TRBDSynthesizer


def accounts(n_rows):
    rng, table = np.random.default_rng(1), customers(n_rows)
    table["fee"] = [f"${fee:,.2f}" for fee in rng.lognormal(6, 1, n_rows)]
    table["size"] = pd.Categorical.from_codes(rng.integers(0, 3, n_rows), ["S", "M", "L"], True)
    table["band"] = pd.cut(table["age"], [0, 30, 50, 65, 100])
    risk = (table["age"] - 48) / 18 + np.log(table["spend"]) - 5
    table["status"] = np.where(rng.logistic(size=n_rows) < risk, "bad", "good").astype(object)
    return table


@pytest.fixture(scope="module")
def synthesizer():
    return fitted(accounts(2_000))


@pytest.fixture(scope="module")
def free(synthesizer):
    return synthesizer.sample(60_000)["t"]


def given(synthesizer, n_rows=200, **values):
    return synthesizer.sample_from_conditions([Condition(values, n_rows)])["t"]


def fees(rows):
    return rows["fee"].str.replace("[$,]", "", regex=True).astype(float)


@pytest.mark.parametrize(
    ("values", "query"),
    [
        ({"status": "bad"}, "status == 'bad'"),
        ({"status": "bad", "active": True}, "status == 'bad' and active"),
        (
            {"age": pd.Interval(30, 40, "both"), "plan": {"plus", "pro"}},
            "30 <= age <= 40 and plan != 'free'",
        ),
        ({"discount": pd.notna, "spend": slice(60, None)}, "discount == discount and spend >= 60"),
    ],
)
def test_conditioned_rows_are_like_free_rows_that_are_filtered(synthesizer, free, values, query):
    rows, filtered = given(synthesizer, 5_000, **values), free.query(query)
    assert len(rows.query(query)) == 5_000
    for name in ("age", "spend", "joined"):
        ordered = np.sort(free[name])
        ranks = [np.searchsorted(ordered, part[name]).mean() for part in (rows, filtered)]
        assert abs(ranks[0] - ranks[1]) / len(free) < 0.02, name
    for name in ("plan", "active", "status"):
        shares = [part[name].value_counts(normalize=True) for part in (rows, filtered)]
        assert shares[0].sub(shares[1], fill_value=0).abs().max() < 0.03, name


def test_many_given_columns_give_the_known_answer():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=4_000)
    table = pd.DataFrame({f"sign {n}": cause + rng.normal(size=4_000) > 0 for n in range(8)})
    synthesizer = fitted(table.assign(cause=cause))
    rows = given(synthesizer, 4_000, **dict.fromkeys(table, True))
    # Given eight such signs, the cause is like the largest of nine standard normals.
    assert rows["cause"].mean() == pytest.approx(1.485, abs=0.12)
    assert rows["cause"].std() == pytest.approx(0.598, abs=0.08)


def test_a_condition_reaches_back_through_a_chain_of_near_formulas():
    rng = np.random.default_rng(0)
    weight = rng.lognormal(0, 0.6, 2_000)
    length = 6 * weight ** (1 / 3) * rng.lognormal(0, 0.01, 2_000)
    price = length**5 * rng.lognormal(0, 0.15, 2_000)
    table = pd.DataFrame({"weight": weight, "length": length.round(3), "price": price.round()})
    synthesizer = fitted(table, epochs=30)
    assert len(synthesizer._layout.derived) == 2
    free = synthesizer.sample(20_000)["t"]
    for name in table:
        low, high = free[name].quantile([0.1, 0.25])
        parts = (
            given(synthesizer, 2_000, **{name: slice(low, high)}),
            free[free[name].between(low, high)],
        )
        np.testing.assert_allclose(*(part.mean() for part in parts), rtol=0.03)
        np.testing.assert_allclose(*(part.std() for part in parts), rtol=0.25)


def test_a_range_of_a_tied_column_keeps_the_tie_where_its_source_has_a_near_formula():
    rng = np.random.default_rng(0)
    size, ratio = rng.lognormal(2, 0.4, 3_000).round(2), rng.uniform(0.5, 0.7, 3_000).round(3)
    width = (size * rng.lognormal(0, 0.03, 3_000)).round(2)
    height = width * ratio + rng.normal(0, 0.3, 3_000) * (rng.random(3_000) < 0.1)
    table = pd.DataFrame({"size": size, "ratio": ratio, "width": width, "height": height.round(2)})
    synthesizer = fitted(table, epochs=30)
    free, rows = synthesizer.sample(30_000)["t"], given(synthesizer, 2_000, height=slice(7, 8))
    # A ratio that is solved for is rounded too, which moves the product by up to 0.008.
    tied = [
        ((part["height"] - part["width"] * part["ratio"]).abs() < 0.009).mean()
        for part in (free.query("7 <= height <= 8"), rows)
    ]
    assert tied[0] > 0.8
    assert tied[1] == pytest.approx(tied[0], abs=0.05)


def test_a_given_column_is_tied_as_often_as_in_free_rows_beside_a_formula_in_logarithms():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"billed": rng.uniform(100, 5_000, 2_000).round()})
    table["paid"] = (table.billed * rng.uniform(0.02, 2, 2_000).clip(max=1)).round()
    synthesizer = fitted(table, epochs=30)
    free = synthesizer.sample(20_000)["t"].query("1_000 <= paid <= 1_400")
    for rows in (given(synthesizer, 1_000, paid=own) for own in (slice(1_000, 1_400), 1_200)):
        tied = [(part.paid == part.billed).mean() for part in (rows, free)]
        assert tied[0] == pytest.approx(tied[1], abs=0.07)


def test_rows_for_their_own_totals_are_like_the_free_rows_that_had_those():
    rng = np.random.default_rng(0)
    services = pd.DataFrame(rng.random((2_000, 6)) < 0.4, columns=list("abcdef"))
    table = services.assign(months=rng.integers(1, 70, 2_000))
    table["monthly"] = (services @ [40, 25, 10, 10, 5, 5] + rng.normal(20, 1, 2_000)).round(2)
    table["total"] = (table.monthly * table.months * rng.lognormal(0, 0.03, 2_000)).round(2)
    synthesizer = fitted(table)
    free = synthesizer.sample(10_000)["t"].query("total > 3_000")
    rows = synthesizer.sample_remaining_columns(free[["total"]])["t"]
    assert (rows[services.columns].mean() - free[services.columns].mean()).abs().max() < 0.04
    scatters = [(part.total / part.monthly / part.months).std() for part in (rows, free)]
    assert scatters[0] == pytest.approx(scatters[1], rel=0.15)
    assert not rows.duplicated().any()


def test_a_range_of_a_product_does_not_favour_the_quantities_that_divide_most_totals():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"price": rng.lognormal(3, 0.8, 2_000).round(2)})
    table["quantity"] = rng.integers(1, 9, 2_000)
    synthesizer = fitted(table.assign(total=(table.price * table.quantity).round(2)), epochs=10)
    free = synthesizer.sample(30_000)["t"].query("100 <= total <= 130")
    rows = given(synthesizer, 3_000, total=slice(100, 130))
    assert rows.quantity.mean() == pytest.approx(free.quantity.mean(), abs=0.2)


@pytest.mark.parametrize("has_weekday", [False, True])
def test_rows_for_their_own_dates_follow_the_weekdays_of_those(has_weekday):
    rng = np.random.default_rng(0)
    dates = pd.Timestamp("1990-01-01") + pd.to_timedelta(rng.integers(0, 10_000, 1_500), "D")
    table = pd.DataFrame({"amount": rng.normal(size=1_500), "date": dates})
    table["is_closed"] = (dates.weekday >= 5) ^ (rng.random(1_500) < 0.03)
    table = table.assign(weekday=dates.day_name()) if has_weekday else table
    rows = fitted(table, epochs=40).sample_remaining_columns(table[["date"]])["t"]
    assert (rows.is_closed == (dates.weekday >= 5)).mean() > 0.9


def test_ranges_of_every_kind(synthesizer):
    start, stop = pd.Timestamp("2021-03-01"), pd.Timestamp("2021-03-08")
    rows = given(synthesizer, joined=pd.Interval(start, stop, "left"))
    assert set(rows["joined"]) == set(pd.date_range(start, stop, inclusive="left"))
    assert set(given(synthesizer, age=pd.Interval(30, 33, "neither"))["age"]) == {31, 32}
    assert set(given(synthesizer, age=[20, 70])["age"]) == {20, 70}
    assert given(synthesizer, spend=pd.Interval(200, np.inf))["spend"].min() > 200
    assert fees(given(synthesizer, fee=slice("$1,000.00", "$1,200.00"))).between(1e3, 1.2e3).all()
    assert set(given(synthesizer, size=slice("M", None))["size"]) == {"M", "L"}
    assert given(synthesizer, band=slice(30, 65))["age"].between(31, 65).all()
    assert given(synthesizer, band=pd.Interval(50, 65))["age"].between(51, 65).all()
    assert given(synthesizer, discount={None})["discount"].isna().all()


@pytest.mark.parametrize(
    "values",
    [
        {"age": pd.Interval(30, 30, "neither")},
        {"age": pd.Interval(30.2, 30.8)},
        {"age": slice(150, None)},
        {"plan": set()},
        {"plan": {"gold"}},
        {"joined": slice("soon", None)},
    ],
)
def test_an_empty_or_impossible_range_names_its_column(synthesizer, values):
    with pytest.raises(ValueError, match=next(iter(values))):
        given(synthesizer, **values)


def test_ranges_that_rule_each_other_out_are_named(synthesizer):
    with pytest.raises(ValueError, match="age"):
        given(synthesizer, age=slice(20, 25), band=slice(65, None))


def test_a_value_far_beyond_the_table_is_named(synthesizer):
    with pytest.warns(UserWarning, match="spend"):
        given(synthesizer, spend=1e5)


def test_every_recipe_takes_ranges(fit):
    rows = given(fit(customers(500)), 50, age=slice(30, 45), plan={"plus", "pro"})
    assert len(rows.query("30 <= age <= 45 and plan != 'free'")) == 50


def test_a_range_of_a_column_under_a_constraint():
    table = customers(500)[["age", "spend"]].assign(limit=lambda t: t["spend"] + t["age"] ** 1.1)
    synthesizer = TRBDSynthesizer(describe(table), epochs=2, random_state=0)
    synthesizer.add_constraints([Inequality("spend", "limit")])
    synthesizer.fit(table)
    assert given(synthesizer, limit=slice(80, 120))["limit"].between(80, 120).all()
