"""Sampled tables keep their keys, their counts, and what ties a child to its parents."""

import pickle

import numpy as np
import pandas as pd
import pytest
from databases import (
    SHOP_KEYS,
    SHOP_LINKS,
    assert_keys_hold,
    counts_of,
    fitted_shop,
    fitted_tables,
    relate,
    shop,
)
from pandas.testing import assert_frame_equal
from scipy.stats import ks_2samp
from sdv.errors import InvalidDataError, SynthesizerInputError
from sdv.metadata.errors import InvalidMetadataError

from sdv_bitshift import TRBDMultiTableSynthesizer
from sdv_bitshift.masked.proposal import Proposal

REAL = shop(600)


@pytest.fixture(scope="module")
def synthesizer():
    return fitted_shop(REAL, epochs=20)


@pytest.fixture(scope="module")
def made(synthesizer):
    synthesizer.reset_sampling()
    return synthesizer.sample_scale(2)


def test_keys_resolve_and_the_lookup_table_is_unchanged(synthesizer, made):
    assert_keys_hold(made, synthesizer.get_metadata())
    assert_frame_equal(made["products"], REAL["products"])
    assert len(made["customers"]) == 1_200


def test_counts_are_right_and_follow_the_parent(made):
    for link in SHOP_LINKS[:2]:
        assert ks_2samp(counts_of(REAL, *link), counts_of(made, *link)).statistic < 0.05
    counts = pd.Series(counts_of(made, *SHOP_LINKS[0])).groupby(made["customers"]["plan"])
    assert counts.mean()["pro"] > 3 * counts.mean()["free"]
    real, sampled = (counts_of(t, *SHOP_LINKS[2]) / len(t["lines"]) for t in (REAL, made))
    np.testing.assert_allclose(sampled, real, atol=0.025)


def test_children_follow_their_parents_and_resemble_their_siblings(made):
    orders = made["orders"].merge(made["customers"])
    shipping = orders.groupby("plan")["shipping"].median()
    assert shipping.tolist() == pytest.approx([5, 20], abs=1.5)
    before = orders.groupby("customer_id")["way"].shift().dropna()
    assert (before == orders.loc[before.index, "way"]).mean() > 0.8
    lines = made["lines"].merge(made["products"])
    assert (lines["price"] == lines["list_price"]).mean() > 0.99


def test_a_child_with_a_time_is_a_history_and_pairs_stay_unique(synthesizer, made):
    structure = synthesizer.get_structure().set_index("Table")
    assert structure.loc["orders", ["Owner", "Time"]].tolist() == ["customer_id", "placed"]
    assert made["orders"].groupby("customer_id")["placed"].diff().dt.days.min() >= 1
    assert not made["lines"].duplicated(["order_id", "sku"]).any()


@pytest.mark.parametrize(("name", "n_rows"), [(None, 1), ("customers", 37), ("lines", 500)])
def test_the_main_table_has_the_rows_asked_for(synthesizer, name, n_rows):
    made = synthesizer.sample(n_rows, name)
    assert len(made[name or "customers"]) == n_rows
    assert_keys_hold(made, synthesizer.get_metadata())


def test_several_parents_two_keys_to_one_and_missing_keys():
    rng, n_rows = np.random.default_rng(0), 3_000
    size = rng.lognormal(0, 1, 120)
    origin, dest = rng.choice(120, (2, n_rows), p=size / size.sum())
    plane = rng.integers(0, 200, n_rows)
    real = {
        "planes": pd.DataFrame({"tail": range(200), "seats": rng.integers(50, 300, 200)}),
        "airports": pd.DataFrame({"code": [f"A{n:03}" for n in range(120)], "size": size.round(2)}),
        "flights": pd.DataFrame(
            {
                "tail": pd.Series(plane, dtype="Int64").mask(rng.random(n_rows) < 0.1),
                "origin": pd.Series(origin).map("A{:03}".format).mask(rng.random(n_rows) < 0.2),
                "dest": pd.Series(dest).map("A{:03}".format),
                "delay": rng.normal(size=n_rows).round(2),
            }
        )[origin != dest],
    }
    links = [
        ("flights", "tail", "planes"),
        *(("flights", c, "airports") for c in ("origin", "dest")),
    ]
    metadata = relate(real, {"planes": "tail", "airports": "code"}, links)
    loaded = pickle.loads(pickle.dumps(fitted_tables(real, metadata, epochs=5)))
    made = loaded.sample_scale(1)
    assert_keys_hold(made, metadata)
    flights = made["flights"]
    pd.testing.assert_series_equal(flights.dtypes, real["flights"].dtypes)
    assert flights.isna().mean().tolist() == pytest.approx([0.1, 0.2, 0, 0], abs=0.03)
    assert (flights["origin"] != flights["dest"]).all()
    for link, key in zip(links, ["tail", "code", "code"], strict=True):
        assert ks_2samp(counts_of(real, *link, key), counts_of(made, *link, key)).statistic < 0.15


def test_a_parent_that_is_drawn_again_keeps_its_count(monkeypatch):
    synthesizer = fitted_shop(REAL)
    unmask, rng = Proposal.unmask, np.random.default_rng(0)

    def often_failing_with_many_children(self, field, *arguments):
        unmask(self, field, *arguments)
        if "count(orders)" in self._layout.names and field == self._conditionals.plan.order[-1]:
            counts = self.cells[self._layout.names.index("count(orders)")]
            self.valid &= (counts < 3) | (rng.random(len(counts)) < 0.5)

    monkeypatch.setattr(Proposal, "unmask", often_failing_with_many_children)
    n_orders = len(synthesizer.sample_scale(1)["orders"])
    assert n_orders == pytest.approx(len(REAL["orders"]), rel=0.08)


def test_two_child_tables_with_the_same_foreign_key():
    rng = np.random.default_rng(0)
    real = {"people": pd.DataFrame({"person": range(200), "age": rng.integers(18, 80, 200)})}
    for name, n_rows in {"calls": 900, "letters": 300}.items():
        real[name] = pd.DataFrame({"person": rng.integers(0, 200, n_rows), "x": rng.random(n_rows)})
    links = [("calls", "person", "people"), ("letters", "person", "people")]
    metadata = relate(real, {"people": "person"}, links)
    made = fitted_tables(real, metadata).sample_scale(1)
    assert_keys_hold(made, metadata)
    assert [len(made[name]) for name in real] == pytest.approx([200, 900, 300], rel=0.1)


def test_many_to_many_with_composite_keys():
    rng = np.random.default_rng(0)
    pairs = pd.DataFrame(rng.integers(0, [150, 40], (900, 2)), columns=["student", "course"])
    pairs = pairs.drop_duplicates(ignore_index=True)
    tries = pairs.loc[pairs.index.repeat(rng.integers(0, 4, len(pairs)))]
    real = {
        "students": pd.DataFrame({"student": range(150), "age": rng.integers(18, 30, 150)}),
        "courses": pd.DataFrame({"course": range(40), "hours": rng.integers(10, 90, 40)}),
        "places": pairs.assign(paid=rng.random(len(pairs)) < 0.5),
        "exams": tries.assign(
            attempt=tries.groupby(level=0).cumcount() + 1, mark=rng.integers(0, 100, len(tries))
        ),
    }
    keys = {"students": "student", "courses": "course", "places": ["student", "course"]}
    keys["exams"] = ["student", "course", "attempt"]
    links = [("places", "student", "students"), ("places", "course", "courses")]
    metadata = relate(
        real, keys, [*links, ("exams", keys["places"], "places")], attempt="numerical"
    )
    made = fitted_tables(real, metadata).sample_scale(1)
    assert_keys_hold(made, metadata)
    assert len(made["exams"]) == pytest.approx(len(tries), rel=0.15)
    attempts = made["exams"].groupby(keys["places"])["attempt"]
    assert (attempts.max() == attempts.size()).all()


def test_a_chain_of_seven_tables_that_extend_or_multiply_their_parents():
    rng, real, keys, links, n_rows = np.random.default_rng(0), {}, {}, [], 60
    real["t0"], keys["t0"] = pd.DataFrame({"k0": range(n_rows)}), "k0"
    for depth in range(1, 7):
        name, above, keys[f"t{depth}"] = f"t{depth}", keys[f"t{depth - 1}"], f"k{depth}"
        parents = real[f"t{depth - 1}"][above]
        if depth % 2:
            parents = parents.repeat(rng.integers(0, 4, len(parents))).to_numpy()
            real[name] = pd.DataFrame({keys[name]: range(len(parents)), above: parents})
        else:
            real[name], keys[name] = parents[3:].to_frame(), above
        real[name][f"x{depth}"] = rng.random(len(real[name]))
        links.append((name, above, f"t{depth - 1}"))
    metadata = relate(real, keys, links)
    made = fitted_tables(real, metadata).sample_scale(5)
    assert_keys_hold(made, metadata)
    assert len(made["t6"]) == pytest.approx(5 * len(real["t6"]), rel=0.25)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t | {"customers": t["customers"][50:]}, "'orders'.*names no row of 'customers'"),
        (lambda t: t | {"products": t["products"].iloc[[0, *range(12)]]}, "'products'.*repeats"),
        (lambda t: t | {"lines": t["lines"].assign(price=np.inf)}, "'lines'.*infinite"),
        (lambda t: t | {"lines": t["lines"].drop(columns="price")}, "'lines'.*price"),
        (lambda t: t | {"lines": t["lines"][:0]}, "'lines'.*empty"),
    ],
)
def test_bad_tables_are_refused_before_training(synthesizer, spoil, message, monkeypatch):
    monkeypatch.setattr("sdv_bitshift.related.training.fit_model", None)
    with pytest.raises(InvalidDataError, match=message):
        synthesizer.fit(spoil(REAL))
    assert len(synthesizer.sample(3)["customers"]) == 3


@pytest.mark.parametrize("parent", ["customers", "orders"])
def test_self_references_and_cycles_are_refused(parent):
    tables = REAL | {"customers": REAL["customers"].assign(other=1)}
    metadata = relate(tables, SHOP_KEYS, [*SHOP_LINKS, ("customers", "other", parent)])
    with pytest.raises(InvalidMetadataError, match="circular"):
        TRBDMultiTableSynthesizer(metadata)


def test_a_lookup_table_cannot_refer_to_made_up_rows():
    with pytest.raises(SynthesizerInputError, match="'orders' refers to 'customers'"):
        fitted_shop(REAL, lookup_tables=["orders"])


def test_a_tiny_parent_with_numbered_keys_must_be_public():
    real = {
        "branches": pd.DataFrame({"branch": [1, 2, 3], "desks": [4, 9, 20]}),
        "sales": pd.DataFrame({"branch": np.arange(90) % 3 + 1, "amount": np.arange(90.0)}),
    }
    metadata = relate(real, {"branches": "branch"}, [("sales", "branch", "branches")])
    with pytest.raises(InvalidDataError, match=r"'branches'.*too small.*'lookup_tables'"):
        fitted_tables(real, metadata)
    made = fitted_tables(real, metadata, lookup_tables=["branches"]).sample_scale(1)
    assert made["sales"]["branch"].value_counts().tolist() == [30] * 3


def test_a_row_of_a_lookup_table_that_nobody_uses_is_hardly_used():
    real = shop(100)
    real["products"].loc[12] = "S12", 5.0
    made = fitted_shop(real, learn_rules=False).sample_scale(1)
    assert (made["lines"]["sku"] == "S12").mean() < 0.01  # Its fair share is 0.08.
