"""Any table that a user holds comes back with its columns, order, dtypes and kinds of value."""

import datetime
from functools import partial

import numpy as np
import pandas as pd
import pytest
from columns import CATEGORIES, COLUMNS, DAYS, FLOATS, LABELS, QUANTITIES, TIMES, N, gappy
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sdv.errors import (
    InvalidDataError,
    InvalidDataTypeError,
    NotFittedError,
    SamplingError,
    SynthesizerInputError,
)
from sdv.metadata import Metadata
from sdv.sampling import Condition, DataFrameCondition
from tables import customers, describe

from sdv_bitshift import TRBDSynthesizer


def detect(table):
    return Metadata.detect_from_dataframes({"t": table}, infer_keys=None)


def sample_like(fit, table, metadata=None, n_rows=600):
    before = table.copy()
    rows = fit(table, metadata).sample(n_rows)["t"]
    pd.testing.assert_frame_equal(table, before)
    pd.testing.assert_series_equal(rows.dtypes, table.dtypes)
    pd.testing.assert_index_equal(rows.index, pd.RangeIndex(n_rows))
    return rows


def assert_plausible(name, sampled, real):
    real = real.dt.floor("us") if name == "nanoseconds" else real  # The documented resolution.
    # In a few rows, codes that do not repeat cannot be told from quantities.
    if name in CATEGORIES and (name != "huge codes" or len(real) >= N):
        assert set(sampled.dropna()) <= set(real.dropna())
    elif sampled.notna().any():
        assert real.dropna().min() <= sampled.dropna().min()
        assert sampled.dropna().max() <= real.dropna().max()
    assert real.isna().any() or sampled.notna().all()


@pytest.mark.parametrize("name", COLUMNS)
def test_each_kind_of_column(fit, keeps_shares, name):
    real = COLUMNS[name]
    fit = partial(fit, public_columns=["x"] * (name == "unique"))
    sampled = sample_like(fit, pd.DataFrame({"x": real, "y": FLOATS[::-1].to_numpy()}))["x"]
    assert_plausible(name, sampled, real)
    assert set(map(type, sampled.dropna())) == set(map(type, real.dropna()))
    if keeps_shares:
        assert sampled.isna().mean() == pytest.approx(real.isna().mean(), abs=0.04)
        assert sampled.nunique() >= 0.6 * real.nunique()


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    names=st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=6, unique=True),
    rows=st.lists(st.integers(0, N - 1), min_size=10, max_size=30, unique=True)
    | st.just([*range(N)] * 2),
)
def test_generated_tables(fit, names, rows):
    table = pd.DataFrame({name: COLUMNS[name] for name in names}).iloc[rows]
    # So few rows keep their categories only if those are public.
    public = [name for name in names if name not in QUANTITIES]
    table["y"] = FLOATS
    metadata = describe(table, mixed="categorical")
    sampled = sample_like(partial(fit, public_columns=public), table, metadata, n_rows=50)
    for name in names:
        assert_plausible(name, sampled[name], table[name])


def test_detected_metadata_does_not_round_tiny_numbers_away(fit, keeps_shares):
    table = pd.DataFrame({"x": FLOATS * 1e-14, "day": DAYS, "label": gappy(LABELS)})
    assert sample_like(fit, table, detect(table))["x"].nunique() > (500 if keeps_shares else 100)


@pytest.mark.parametrize("days", [DAYS, DAYS.dt.tz_localize("Europe/Oslo")])
def test_whole_days_stay_whole(fit, days):
    sampled = sample_like(fit, days.to_frame("day"))["day"]
    assert (sampled.dt.time == datetime.time()).all()


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize(
    "pattern", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y %H:%M", "%d %b %Y", "%Y-%m-%dT%H:%M:%S+02:00"]
)
def test_dates_as_text_keep_their_spelling(fit, keeps_shares, pattern, stated):
    table = gappy(TIMES.dt.strftime(pattern)).to_frame("x")
    spelling = {"datetime_format": pattern.replace("+02:00", "%z")} if stated else {}
    sampled = sample_like(fit, table, describe(table, x={"sdtype": "datetime", **spelling}))["x"]
    times = pd.to_datetime(sampled.dropna(), format=pattern)
    assert (times.dt.strftime(pattern) == sampled.dropna()).all()
    assert abs(times.median() - TIMES.median()) < pd.Timedelta(days=500) or not keeps_shares


def test_dates_as_integers(fit):
    table = DAYS.dt.strftime("%Y%m%d").astype(int).to_frame("x")
    metadata = describe(table, x={"sdtype": "datetime", "datetime_format": "%Y%m%d"})
    assert pd.to_datetime(sample_like(fit, table, metadata)["x"], format="%Y%m%d").notna().all()


@pytest.mark.parametrize("sdtype", ["categorical", "numerical"])
@pytest.mark.parametrize(
    ("spell", "pattern"),
    [
        (lambda x: f"${x - 9:.2f}", r"\$-?\d+\.\d\d"),
        (lambda x: f"{x * 999:,.2f}", r"\d{1,3}(,\d{3})*\.\d\d"),
        (lambda x: f"{x:.2f}%", r"\d+\.\d\d%"),
        (lambda x: f"{int(x * 77) % 24:02}:{int(x * 999) % 60:02}", r"([01]\d|2[0-3]):[0-5]\d"),
    ],
)
def test_numbers_as_text_are_modelled_as_numbers(fit, spell, pattern, sdtype):
    table = gappy(FLOATS.map(spell)).to_frame("x")
    sampled = sample_like(fit, table, describe(table, x=sdtype))["x"].dropna()
    assert sampled.str.fullmatch(pattern).all()
    assert sampled.isin(table["x"]).mean() < 0.4


@pytest.mark.parametrize("spell", ["${:.2f}".format, lambda x: str(int(x * 999))])
def test_a_few_stray_texts_do_not_turn_amounts_into_categories(fit, keeps_shares, spell):
    amounts = FLOATS.map(spell)
    amounts[::10], amounts[1], amounts[2] = "n/a", "#DIV/0!", "about 12"
    sampled = sample_like(fit, amounts.to_frame("x"))["x"]
    assert sampled.str.fullmatch(r"\$\d+\.\d\d|\d+|n/a").all()
    if keeps_shares:
        assert (sampled == "n/a").mean() == pytest.approx(0.1, abs=0.02)
        assert sampled[sampled != "n/a"].isin(amounts).mean() < 0.2


def test_index_names_and_metadata_order_do_not_change_the_rows(fit):
    table = customers(200).set_axis(["a.b", "c d", "e#f", "<b>", "kind", "é"], axis=1)
    expected = sample_like(fit, table)
    for index in ([7] * 200, pd.MultiIndex.from_product([range(20), list("abcdefghij")])):
        pd.testing.assert_frame_equal(sample_like(fit, table.set_axis(index)), expected)
    pd.testing.assert_frame_equal(sample_like(fit, table, describe(table.iloc[:, ::-1])), expected)


def test_wholly_empty_rows_stay_whole(fit, keeps_shares):
    table = customers(1_000)[["plan", "spend", "joined"]].reindex(range(1_200))
    missing = fit(table, epochs=40).sample(2_000)["t"].isna()
    assert missing.all(axis=1).mean() == pytest.approx(1 / 6, abs=0.02) or not keeps_shares


def test_many_rare_flags_keep_their_share(fit, keeps_shares):
    flags = np.random.default_rng(0).random((1_000, 200)) < 0.02
    table = pd.DataFrame(flags).astype(int).add_prefix("f")
    shares = sample_like(fit, table, n_rows=2_000).mean()
    assert (shares - table.mean()).abs().max() < 0.005 or not keeps_shares


@pytest.mark.parametrize("keys", [{"primary_key": "key"}, {"alternate_keys": ["key"]}])
@pytest.mark.parametrize("extra", [{}, {"x": FLOATS}])
def test_keys_ids_and_pii_are_made_up(fit, keys, extra):
    key = CATEGORIES["unique"]
    table = pd.DataFrame({"key": key, "ref": "r" + key.str[:3], "mail": key + "@real.org", **extra})
    rows = sample_like(fit, table, describe(table, keys, key="id", ref="id", mail="email"))
    assert rows["key"].is_unique
    assert not any(rows[name].isin(table[name]).any() for name in ("key", "ref", "mail"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.iloc[:0], "empty"),
        (lambda t: t.rename(columns={"age": "plan"}), r"\['plan'\] occur more than once"),
        (lambda t: t.rename(columns={"age": 0.5}), r"or whole numbers, but \[0.5\]"),
        (lambda t: t.assign(plan=[[1]] * len(t)), "'plan' holds lists"),
        (lambda t: t.assign(spend=np.inf), "'spend' holds infinite"),
        (lambda t: t.assign(spend=t["spend"].astype(object).mask(t.index == 50, np.inf)), "spend"),
        (lambda t: t.drop(columns="age"), r"\['age'\] are not present in the data"),
        (lambda t: t.assign(other=1), r"\['other'\] are not present in the metadata"),
        (lambda t: t.assign(age=t["age"].astype(object).mask(t.index == 50, "old")), "'age'.*old"),
        (lambda t: t.assign(age=t["age"].mask(t.index == 50, 500)), "Out of range.*'age'"),
        (lambda t: t.assign(plan=t["plan"].mask(t.index == 50, "new")), "'plan'.*new"),
        (lambda t: t.assign(active=t["active"].astype(object).mask(t.index == 50, "?")), "active"),
        (lambda t: t.assign(joined=["01/02/2021", "03/04/2021"] * 50), "'joined'.*any of"),
        (lambda t: t.assign(joined=["2021-02-01"] * 99 + ["soon"]), "'joined'.*soon"),
        (lambda t: pd.DataFrame(np.zeros((1, 2_001))).add_prefix("c"), "limit of 2,000"),
    ],
)
def test_a_bad_table_is_refused_before_training_and_nothing_is_lost(
    fit, spoil, message, monkeypatch
):
    table = customers(100)
    synthesizer = fit(table, detect(table))
    expected = synthesizer.sample(20)["t"]
    monkeypatch.setattr(type(synthesizer), "_fit_model", None)
    with pytest.raises(InvalidDataError, match=message):
        synthesizer.fit(spoil(table))
    synthesizer.reset_sampling()
    pd.testing.assert_frame_equal(synthesizer.sample(20)["t"], expected)


def test_a_vast_table_is_thinned_but_keeps_every_category_and_is_checked_whole(fit, monkeypatch):
    monkeypatch.setattr("sdv_bitshift.synthesizers.thinning.ENOUGH_ROWS", 1_000)
    table = customers(8_000).set_axis([0] * 8_000)
    table.iloc[[10, 20, 30], 0] = ["rare", "rarer", None]
    synthesizer = fit(table, detect(table), public_columns=["plan"])
    assert 1_000 <= synthesizer._model.layout.n_rows < 1_100
    known = table[["plan"]].iloc[[10, 20]]
    pd.testing.assert_frame_equal(synthesizer.sample_remaining_columns(known)["t"][["plan"]], known)
    long_tailed = table.assign(plan=np.arange(8_000) // 2).astype({"plan": str})
    assert fit(long_tailed, epochs=1, public_columns=["plan"])._model.layout.n_rows > 7_000
    table.iloc[77, 1] = 500
    with pytest.raises(InvalidDataError, match="'age'"):
        synthesizer.fit(table)


def test_too_many_categories_are_refused(fit, monkeypatch):
    monkeypatch.setattr("sdv_bitshift.table.formats.reading.MAX_CATEGORIES", 100)
    with pytest.raises(InvalidDataError, match=r"'x'.*more than 100 categories"):
        fit(CATEGORIES["unique"].to_frame("x"), public_columns=["x"])


def test_a_repeated_key_is_refused(fit):
    table = pd.DataFrame({"key": [*range(99), 50], "x": FLOATS[:100]})
    with pytest.raises(InvalidDataError, match="'key' contains repeating"):
        fit(table, describe(table, {"primary_key": "key"}, key="id"))


@pytest.mark.parametrize(
    "options",
    [
        {"epochs": 0},
        {"epochs": 2.5},
        {"batch_size": -1},
        {"verbose": "yes"},
        {"enable_gpu": "cuda"},
        {"random_state": "x"},
        {"max_fit_seconds": float("nan")},
        {"ignore_rules": 3},
        {"entity_column": "nobody"},
    ],
)
def test_a_bad_argument_is_named(fit, options):
    with pytest.raises(SynthesizerInputError, match=next(iter(options))):
        fit(customers(20), **options)


def test_use_before_fit_or_with_another_table_name_is_refused():
    table = customers(20)
    synthesizer = TRBDSynthesizer(describe(table))
    with pytest.raises(InvalidDataTypeError, match="'other'"):
        synthesizer.fit({"other": table})
    with pytest.raises(SamplingError, match="not been fitted"):
        synthesizer.sample(1)
    with pytest.raises(SamplingError, match="not been fitted"):
        synthesizer.sample_remaining_columns(table[["plan"]])
    with pytest.raises(NotFittedError):
        synthesizer.get_loss_values()


@pytest.mark.parametrize("name", COLUMNS)
def test_each_kind_of_column_can_be_given(fit, name):
    table = pd.DataFrame({"x": COLUMNS[name], "y": FLOATS[::-1].to_numpy()})
    synthesizer, known = fit(table, public_columns=["x"] * (name == "unique")), table[["x"]][:12]
    singles = [Condition({"x": value}) for value in known["x"]]
    for sampled in (
        synthesizer.sample_remaining_columns(known),
        synthesizer.sample_from_conditions(singles),
        synthesizer.sample_from_conditions([DataFrameCondition(known)]),
    ):
        pd.testing.assert_frame_equal(sampled["t"][["x"]], known, check_exact=True)
