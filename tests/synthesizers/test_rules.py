"""Sampled rows keep what was learned, with and without conditions."""

import numpy as np
import pandas as pd
import pytest
from fixtures.make import orders
from sdv.sampling import Condition
from tables import fitted, share_found

TABLE = orders(4_000)


@pytest.fixture(scope="module")
def synthesizer():
    return fitted(TABLE, epochs=30)


def assert_lawful(rows):
    assert (rows["town"].str[0] == rows["region"]).all()
    assert (rows["ordered"] <= rows["shipped"]).all()
    np.testing.assert_allclose(rows["net"] + rows["tax"], rows["gross"])
    assert (rows["tip"].notna() == rows["paid"]).all()
    assert pd.to_datetime(rows[["year", "month", "day"]]).notna().all()
    assert (rows["clock"] % 100 < 60).all()
    assert (rows[["net", "tax"]] >= 0).all(axis=None)


def test_the_rules_are_listed(synthesizer):
    rules = synthesizer.get_learned_rules().set_index("Rule")
    assert set(rules.index) >= {
        "town, region are linked",
        "town determines region",
        "ordered <= shipped",
        "gross = tax + net",
        "paid tells when tip is missing",
        "year, month, day make a real date",
        "clock is a clock time",
    }
    assert rules.loc["ordered <= shipped"].tolist() == ["order", ("ordered", "shipped"), 0]


def test_every_row_keeps_them_even_after_hardly_any_training(synthesizer):
    assert_lawful(synthesizer.sample(20_000)["t"])
    assert_lawful(fitted(TABLE, epochs=1).sample(5_000)["t"])


def test_a_narrow_gap_between_dates_keeps_its_distribution(synthesizer):
    rows = synthesizer.sample(10_000)["t"]
    days = (rows["shipped"] - rows["ordered"]).dt.days
    assert (days.mean(), days.var()) == pytest.approx((3, 3), abs=0.25)


@pytest.mark.parametrize(
    "columns",
    [[name] for name in TABLE]
    + [["gross", "net"], ["gross", "tax"], ["day", "month"], ["ordered", "shipped"], list(TABLE)],
    ids=str,
)
def test_real_values_of_any_columns_are_kept_and_so_are_the_rules(synthesizer, columns):
    known = TABLE[columns].set_axis(TABLE.index[::-1] // 2)
    rows = synthesizer.sample_remaining_columns(known)["t"]
    pd.testing.assert_frame_equal(rows[columns], known, check_exact=True)
    assert_lawful(rows)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"town": "N0", "region": "S"}, "impossible.*town, region are linked"),
        ({"town": "Atlantis"}, "'town'.*Atlantis"),
        ({"net": None}, "'net'"),
        ({"month": 2.5}, "'month'"),
        ({"paid": "no"}, "'paid'"),
        ({"paid": False, "tip": 0.5}, "impossible.*paid.*tip"),
        ({"ordered": "2020-05-05", "shipped": "2020-01-01"}, "ordered <= shipped"),
        ({"month": 2, "day": 31}, r"'month', 'day'\].*impossible"),
        ({"nobody": 1}, "nobody"),
    ],
)
def test_an_impossible_condition_names_its_columns(synthesizer, values, message):
    with pytest.raises(ValueError, match=message):
        synthesizer.sample_from_conditions([Condition(values, 10)])


def test_rules_can_be_dropped(synthesizer):
    rules = synthesizer.get_learned_rules()
    dropped = rules["Type"].isin(["clock", "link", "determines"])
    loose = fitted(TABLE, epochs=1, ignore_rules=rules[dropped])
    assert set(loose.get_learned_rules()["Rule"]) == set(rules.loc[~dropped, "Rule"])
    rows = loose.sample(2_000)["t"]
    assert (rows["town"].str[0] != rows["region"]).any()
    assert fitted(TABLE, epochs=1, learn_rules=False).get_learned_rules().empty
    with pytest.warns(UserWarning, match="not found.*'a <= b'"):
        fitted(TABLE, epochs=1, ignore_rules="a <= b")


@pytest.mark.parametrize("as_type", [str, int])
def test_overlapping_links_stay_valid_and_keep_their_effects(as_type):
    rng = np.random.default_rng(0)
    n_rows = 20_000
    airline = rng.integers(0, 12, n_rows)
    plane, route = (
        rng.permutation(9_000)[airline * 50 + rng.integers(0, 50, n_rows)] for _ in "pr"
    )
    origin = rng.integers(0, 30, 9_000)[route]
    codes = pd.DataFrame({"airline": airline, "plane": plane, "route": route, "origin": origin})
    effects = rng.normal(size=(2, 9_000))
    table = codes.astype(as_type).assign(
        delay=rng.normal(effects[0, plane] + effects[1, route], 0.5)
    )
    synthesizer = fitted(table, epochs=15)
    free = synthesizer.sample(n_rows)["t"]
    given = synthesizer.sample_remaining_columns(table[["plane", "origin"]][:3_000])["t"]
    late = synthesizer.sample_from_conditions([Condition({"delay": 2.5}, 3_000)])["t"]
    for rows in (free, given, late):
        for group in (["airline", "plane"], ["airline", "route", "origin"]):
            assert share_found(rows[group], table[group]) == 1

    def expected_delay(rows):
        return effects[0, rows["plane"].astype(int)] + effects[1, rows["route"].astype(int)]

    assert np.corrcoef(expected_delay(free), free["delay"])[0, 1] > 0.85
    assert expected_delay(late).mean() > 1.7


def test_conditions_from_real_rows_pass_even_where_their_combination_is_rare():
    rng = np.random.default_rng(0)
    town = np.append(rng.integers(0, 100, 2_940), np.arange(100, 160))
    table = pd.DataFrame({"town": town, "state": town % 7}).astype(str).assign(x=rng.random(3_000))
    with pytest.warns(UserWarning, match="60 of 3000 conditions, the first at index 2940,.*linked"):
        rows = fitted(table, epochs=1).sample_remaining_columns(table[["town", "state"]])["t"]
    pd.testing.assert_frame_equal(rows[["town", "state"]], table[["town", "state"]])
