"""Nothing that fewer than five identities hold reaches a sample, a file or a message."""

import pickle

import numpy as np
import pandas as pd
import pytest
from rdt.transformers import FloatFormatter, LabelEncoder, UnixTimestampEncoder
from sdv.cag import FixedCombinations, Inequality
from sdv.errors import InvalidDataError, SynthesizerInputError
from sdv.metadata import Metadata
from sdv.sampling import Condition
from tables import customers, describe, fitted, layout_of, strings_in

from sdv_bitshift import ResBitEncoder, TRBDSynthesizer, WithheldWarning


def jobs(dtype=object):
    """Two common jobs, twenty less common ones, and ten that one to four people hold."""
    counts = {"clerk": 500, "nurse": 300} | {f"job {n}": 12 for n in range(20)}
    counts |= {f"hermit {n}": 1 + n % 4 for n in range(10)}
    job = pd.Series(np.repeat(list(counts), list(counts.values())), dtype=dtype)
    return customers(len(job)).assign(job=job)


def is_in(saved, number):
    return any(np.array(number, order).tobytes() in saved for order in ("<f8", ">f8", "<i8"))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("detected", [True, False])
def test_rare_categories_are_gone_and_that_is_said(fit, keeps_shares, dtype, detected):
    table = jobs(dtype)
    metadata = Metadata.detect_from_dataframes({"t": table}, infer_keys=None) if detected else None
    with pytest.warns(WithheldWarning, match=r"'job' loses 10 of its 32 values \(23 rows") as told:
        synthesizer = fit(table, metadata)
    rows = synthesizer.sample(10_000)["t"]
    assert b"hermit" not in pickle.dumps((synthesizer, rows, str(told[0].message)))
    assert rows["job"].dtype.name == table["job"].dtype.name
    withheld = pickle.loads(pickle.dumps(synthesizer)).get_withheld()
    assert withheld.to_numpy().tolist() == [[("job",), 10, 22, 23]]
    if keeps_shares:
        assert (rows["job"] == "clerk").mean() == pytest.approx(500 / len(table), abs=0.01)


def test_rare_numbers_that_are_categories_are_gone(fit):
    table = customers(400).assign(grade=[7_654_321] * 3 + [1, 2] * 198 + [2])
    metadata = Metadata.detect_from_dataframes({"t": table}, infer_keys=None)
    with pytest.warns(WithheldWarning, match="'grade' loses 1 of its 3 classes"):
        synthesizer = fit(table, metadata)
    assert set(synthesizer.sample(5_000)["t"]["grade"]) <= {1, 2}
    loaded = pickle.loads(saved := pickle.dumps(synthesizer))
    assert not is_in(saved, 7_654_321)
    assert "7654321" not in str(loaded.get_metadata())


def test_public_columns_keep_every_value():
    table = jobs("category")
    synthesizer = fitted(table, epochs=2, public_columns="job")
    assert set(synthesizer.sample(20_000)["t"]["job"]) == set(table["job"])
    assert synthesizer.get_withheld().empty
    with pytest.raises(SynthesizerInputError, match=r"'public_columns'.*'nobody'"):
        TRBDSynthesizer(describe(table), public_columns=["nobody"])


def test_whether_a_value_is_kept_does_not_tell_how_many_hold_it():
    holders = np.repeat(np.arange(4, 10), 400)
    values = np.repeat(np.arange(len(holders)), holders)
    table = pd.DataFrame({"x": values.astype(str), "row": np.arange(len(values))})
    kept = layout_of(table, ignored=None).columns[0].format.categories.values.astype(int)
    shares = np.bincount(holders[kept], minlength=10)[4:] / 400
    assert shares[[0, 4, 5]].tolist() == [0, 1, 1]
    np.testing.assert_allclose(shares[1:4], [0.25, 0.5, 0.75], atol=0.1)


def test_a_withheld_row_gets_the_category_of_rows_like_it():
    shop = np.concatenate([np.arange(40).repeat(20), np.arange(40, 240)])
    table = pd.DataFrame({"shop": shop.astype(str), "x": shop % 2 + np.arange(1_000) / 1e4})
    rows = fitted(table, learn_rules=False).sample(5_000)["t"]
    # Given out at random, a tenth of all rows would be wrong from that alone.
    assert (rows["shop"].astype(int) % 2 == (rows["x"] > 0.5)).mean() > 0.93


def test_real_rows_serve_as_conditions_but_a_withheld_value_alone_does_not(fit):
    table = jobs()
    synthesizer, known = fit(table), table[["job", "age"]]
    given = synthesizer.sample_remaining_columns(known)["t"]
    pd.testing.assert_frame_equal(given[[*known]].astype({"job": object}), known)
    with pytest.raises(ValueError, match=r"'job'.*too few identities.*public_columns"):
        synthesizer.sample_from_conditions([Condition({"job": "hermit 3"}, 10)])


def test_a_table_too_small_to_protect_anyone_is_refused_unless_it_is_public(fit):
    table = pd.concat([customers(9)] * 3)
    with pytest.raises(InvalidDataError, match="too small to protect anyone: it has 9"):
        fit(table)
    assert len(fit(table[:2], public_columns=list(table)).sample(5)["t"]) == 5


@pytest.mark.parametrize("with_key", [True, False])
def test_equal_rows_of_different_people_are_not_taken_for_copies(with_key):
    table = customers(1_000)[["age", "spend"]].mask(
        lambda t: t.assign(age=t.index < 300, spend=t.index < 300), 0
    )
    table = table.assign(key=range(1_000)) if with_key else table
    rows = fitted(table, describe(table, key="id")).sample(5_000)["t"]
    assert (rows[["age", "spend"]] == 0).all(axis=1).mean() == pytest.approx(0.3, abs=0.02)


def test_one_persons_many_extreme_values_leave_no_trace():
    rng = np.random.default_rng(0)
    who = np.arange(100).repeat(20)
    table = pd.DataFrame({"who": who, "x": rng.normal(1_000 * (who == 7), 1)})
    synthesizer = fitted(table, describe(table, who="id"), epochs=1)
    assert synthesizer.sample(10_000)["t"]["x"].max() < 10


def test_amounts_as_text_are_not_listed_in_a_saved_file():
    table = pd.DataFrame({"pay": [f"${x:,.2f}" for x in np.linspace(5e4, 6e4, 400)]})
    metadata = describe(table, pay={"sdtype": "categorical", "range_values": [*table["pay"]]})
    assert not strings_in(pickle.dumps(fitted(table, metadata, epochs=1))) & set(table["pay"])


@pytest.mark.filterwarnings("ignore:Replacing the default transformer")
@pytest.mark.parametrize(
    ("encoder", "learn_rules"), [(ResBitEncoder, True), (LabelEncoder, False), (None, False)]
)
def test_constraints_and_transformers_store_nothing_rare(encoder, learn_rules):
    table = jobs("category").assign(cap=lambda t: (t["age"] + t["spend"]).round(2))
    table["left"] = table["joined"] + pd.to_timedelta(table.index % 97, "D")
    table.loc[0, ["cap", "spend"]] = 987_654.25, 876_543.25
    table.loc[1, ["joined", "left"]] = pd.Timestamp("2077-07-07"), pd.Timestamp("2088-08-08")
    synthesizer = TRBDSynthesizer(
        describe(table), epochs=5, random_state=0, learn_rules=learn_rules
    )
    combined = [] if encoder else [FixedCombinations(["job", "active"])]
    synthesizer.add_constraints([Inequality("age", "cap"), Inequality("joined", "left"), *combined])
    synthesizer.auto_assign_transformers(table)
    chosen = {"spend": FloatFormatter(learn_rounding_scheme=True, enforce_min_max_values=True)}
    joined = "joined" if learn_rules else "joined.fillna"  # As Inequality renames it.
    chosen[joined] = UnixTimestampEncoder(enforce_min_max_values=True)
    synthesizer.update_transformers(chosen | ({"job": encoder()} if encoder else {}))
    with pytest.warns(WithheldWarning, match="'job'"):
        synthesizer.fit(table)
    synthesizer.validate(table)
    saved, rows = pickle.dumps(synthesizer), synthesizer.sample(5_000)["t"]
    assert b"hermit" not in saved + pickle.dumps(rows)
    dates = [table.loc[1, name].value for name in ("joined", "left")]
    assert not any(is_in(saved, number) for number in (987_654.25, 876_543.25, *dates))
    assert rows[["cap", "spend"]].max().max() < 1_000
    assert rows["left"].max().year < 2030
    known = table[["age", "cap", "joined", "left", "job", "active"]][:5].astype({"job": object})
    given = synthesizer.sample_remaining_columns(known)["t"]
    pd.testing.assert_frame_equal(given[[*known]].astype({"job": object}), known)


def fleets(n_rows_of_rare):
    """Two airlines whose aircraft fly often, and one whose aircraft hardly repeat."""
    aircraft = np.append(np.arange(100).repeat(20), 100 + np.arange(n_rows_of_rare) // 2)
    airline = np.where(aircraft < 100, np.array(["AA", "BB"])[aircraft % 2], "CC")
    table = pd.DataFrame({"airline": airline, "aircraft": [f"N{n:03}" for n in aircraft]})
    return table.astype(object).assign(delay=np.random.default_rng(0).random(len(table)))


def test_a_link_does_not_erase_a_common_value_whose_partners_are_all_rare():
    rows = fitted(fleets(300), steps=100).sample(4_000)["t"]
    assert (rows["airline"] == "CC").mean() == pytest.approx(300 / 2_300, abs=0.02)


def test_a_value_that_is_lost_with_its_combinations_is_reported():
    with pytest.warns(WithheldWarning, match=r"'airline' loses 1 of its 3 classes \(20 rows"):
        fitted(fleets(20), steps=1)


def test_a_default_value_does_not_swallow_the_withheld_rows():
    company = np.concatenate([np.zeros(1_700), 1 + np.arange(200) // 10, 100 + np.arange(100)])
    table = pd.DataFrame({"company": company.astype(int).astype(str), "x": np.arange(2_000) % 97})
    rows = fitted(table, steps=20).sample(5_000)["t"]
    assert (rows["company"] == "0").mean() == pytest.approx(0.85, abs=0.015)


def test_a_public_category_of_numbers_keeps_its_levels_however_seldom_they_repeat():
    table = pd.DataFrame({"grade": pd.Categorical([2, 0, 0, 0, 0, 1, 1, 1, 1, 1], range(4))})
    synthesizer = fitted(table.assign(x=np.arange(10.0)), steps=1, public_columns=["grade"])
    assert synthesizer.sample(50)["t"]["grade"].dtype == table["grade"].dtype
