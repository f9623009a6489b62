"""Sampled histories keep the laws of the real ones."""

import numpy as np
import pandas as pd
import pytest
from databases import fitted_sequences, visits
from pandas.testing import assert_frame_equal
from scipy.stats import ks_2samp
from sdv.errors import InvalidDataError, SynthesizerInputError
from tables import describe, fitted

from sdv_bitshift import RepeatedEntitiesWarning, TRBDSequentialSynthesizer

REAL = visits(500)


@pytest.fixture(scope="module")
def synthesizer():
    return fitted_sequences(REAL.sample(frac=1, random_state=0), epochs=25)


@pytest.fixture(scope="module")
def rows(synthesizer):
    synthesizer.reset_sampling()
    return synthesizer.sample_sequences(1_000)["t"]


def changes(table, column, key="patient"):
    return table.groupby(key)[column].diff().dropna()


def test_fixed_columns_are_found_and_stay_fixed(synthesizer, rows):
    assert synthesizer.get_structure().loc[0, ["Time", "Fixed"]].tolist() == [
        "day",
        ("smokes", "born"),
    ]
    assert rows["patient"].nunique() == 1_000
    assert (rows.groupby("patient")[["smokes", "born"]].nunique() == 1).all(axis=None)


def test_lengths_follow_the_fixed_columns(rows):
    real, made = (t.groupby(["smokes", "patient"]).size() for t in (REAL, rows))
    assert ks_2samp(real, made).statistic < 0.07
    assert made[True].mean() > 1.6 * made[False].mean()


def test_time_runs_forwards_with_the_real_gaps(rows):
    real, made = (changes(table, "day").dt.days for table in (REAL, rows))
    assert made.min() >= 1
    assert made.median() == pytest.approx(real.median(), abs=2)
    assert REAL["day"].min() <= rows["day"].min() <= rows["day"].max() <= REAL["day"].max()


def test_trends_and_persistence_are_learned(rows):
    assert changes(rows, "weight").mean() == pytest.approx(0.5, abs=0.15)
    assert changes(rows, "weight").std() < 0.8
    before = rows.groupby("patient")["ward"].shift().dropna()
    assert (before == rows.loc[before.index, "ward"]).mean() > 0.7


def test_what_only_grows_keeps_growing(rows):
    assert changes(rows, "total_dose").min() >= 0
    assert changes(rows, "total_dose").mean() == pytest.approx(14.5, abs=2.5)


@pytest.mark.parametrize("length", [1, 60])
def test_any_length_can_be_asked_for(synthesizer, length):
    rows = synthesizer.sample_sequences(5, length)["t"]
    assert rows.groupby("patient").size().tolist() == [length] * 5
    assert (changes(rows, "day").dt.days > 0).all()
    assert (changes(rows, "total_dose") >= 0).all()


def test_histories_are_made_for_given_context(synthesizer):
    known = pd.DataFrame(
        {"patient": [f"new {n}" for n in range(200)], "smokes": [True, False] * 100}
    )
    rows = synthesizer.sample_sequential_columns(known.set_axis([0] * 200))["t"]
    assert_frame_equal(rows[list(known)].drop_duplicates(ignore_index=True), known)
    assert rows["smokes"].mean() > 0.6


def test_given_histories_are_continued(synthesizer):
    past = visits(50, seed=1)
    rows = synthesizer.continue_sequences(past[::-1], 3)["t"]
    assert rows.groupby("patient").size().to_dict() == dict.fromkeys(past["patient"], 3)
    both = pd.concat([past, rows], ignore_index=True)
    assert (both.groupby("patient")[["smokes", "born"]].nunique() == 1).all(axis=None)
    assert changes(both, "day").dt.days.min() >= 1
    assert changes(both, "total_dose").min() >= 0
    assert changes(both, "weight")[len(past) - 50 :].abs().median() < 1.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.sample_sequences(0), "num_sequences"),
        (lambda s: s.sample_sequences(5, 2.5), "sequence_length"),
        (lambda s: s.sample_sequential_columns(REAL[["weight"]]), "weight.*stay fixed"),
        (lambda s: s.sample_sequential_columns(REAL[["patient"]]), "of its own"),
        (lambda s: s.continue_sequences(REAL.drop(columns="ward"), 1), "lack.*ward"),
        (lambda s: s.continue_sequences(REAL.assign(day=pd.NaT), 1), "day.*NaT"),
    ],
)
def test_a_bad_request_is_refused(synthesizer, call, message):
    with pytest.raises((SynthesizerInputError, InvalidDataError), match=message):
        call(synthesizer)


def test_bad_histories_are_refused():
    with pytest.raises(SynthesizerInputError, match="set_sequence_key"):
        TRBDSequentialSynthesizer(describe(REAL))
    with pytest.raises(InvalidDataError, match="'ward' changes within"):
        fitted_sequences(REAL, context_columns=["ward"])
    with pytest.raises(InvalidDataError, match="needs its sequence key"):
        fitted_sequences(REAL.assign(patient=REAL["patient"].mask(REAL.index == 9)))


SCHEDULES = {
    "years": np.arange(1990, 2030, 2),
    "month ends": pd.date_range("2019-01-31", periods=20, freq="ME"),
    "working days as text": pd.bdate_range("2021-03-01", periods=20).strftime("%Y-%m-%d"),
    "six hours": pd.date_range("2021-03-01", periods=20, freq="6h", tz="UTC"),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_regular_step_stays_regular(name):
    rng, times = np.random.default_rng(0), pd.Index(SCHEDULES[name])
    spans = [start + np.arange(n) for start, n in rng.integers([0, 3], [10, 11], (80, 2))]
    unit = np.repeat(np.arange(80), [len(span) for span in spans])
    table = pd.DataFrame({"unit": unit, "time": times[np.concatenate(spans)]})
    columns = {"time": "numerical" if name == "years" else "datetime"}
    synthesizer = fitted_sequences(table.assign(x=rng.random(len(table))), "unit", "time", columns)
    rows = synthesizer.sample_sequences(100)["t"]
    rows["step"] = times.get_indexer(rows["time"])
    assert rows["step"].min() >= 0
    assert set(changes(rows, "step", "unit")) == {1}


def test_what_never_repeats_in_a_history_does_not():
    rng = np.random.default_rng(0)
    baskets = [rng.permutation(list("abcdefgh"))[: rng.integers(1, 9)] for _ in range(100)]
    order = np.repeat(np.arange(100), [len(basket) for basket in baskets])
    table = pd.DataFrame({"order": order, "product": np.concatenate(baskets).astype(object)})
    synthesizer = fitted_sequences(table, "order", None)
    for length in (None, 8):
        assert not synthesizer.sample_sequences(200, length)["t"].duplicated().any()
    with pytest.raises(ValueError, match="more than 8 rows"):
        synthesizer.sample_sequences(1, 9)


@pytest.mark.filterwarnings("error:Entities repeat")
def test_a_single_table_synthesizer_says_once_that_entities_repeat():
    table = visits(60)
    with pytest.warns(RepeatedEntitiesWarning, match="60 values of 'patient'.*TRBDSeq") as caught:
        fitted(table, describe(table, patient="id"), epochs=1).sample(5)
    assert sum(warning.category is RepeatedEntitiesWarning for warning in caught) == 1
    first = table.drop_duplicates("patient")
    fitted(first, describe(first, patient="id"), epochs=1)


def test_a_number_that_grows_may_begin_anew():
    rng = np.random.default_rng(0)
    months = np.tile(rng.integers(0, 200, (150, 1)), 10)
    for year in range(1, 10):
        kept = months[:, year - 1] + rng.integers(11, 14, 150)
        months[:, year] = np.where(rng.random(150) < 0.1, rng.integers(0, 6, 150), kept)
    table = pd.DataFrame({"worker": np.arange(1_500) // 10, "months": months.ravel()})
    rows = fitted_sequences(table, "worker", None, epochs=20).sample_sequences(300)["t"]
    change = rows.groupby("worker")["months"].diff()
    assert (change < 0).sum() / change.count() == pytest.approx(0.1, abs=0.04)
    assert (rows.loc[change < 0, "months"] < 6).mean() > 0.7
    assert change[change >= 0].between(11, 13).mean() > 0.9
