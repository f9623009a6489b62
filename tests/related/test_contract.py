"""The contract of single tables, for the classes that sample whole histories."""

import pickle
import random

import numpy as np
import pandas as pd
import pytest
import torch
from columns import CATEGORIES, COLUMNS, FLOATS, N
from databases import BRIEF, relate, visits
from pandas.testing import assert_frame_equal
from rdt.transformers import UniformEncoder
from sdv.cag import FixedIncrements, Inequality
from sdv.errors import InvalidDataError, SamplingError, SynthesizerInputError
from sdv.utils import load_synthesizer
from tables import describe, leaves, strings_in

from sdv_bitshift import TRBDMultiTableSynthesizer, TRBDSequentialSynthesizer
from sdv_bitshift.saving.versions import FORMAT_VERSION

TABLE = visits(60).assign(mail=lambda table: table["patient"] + "@real.org")


class Sequences:
    @staticmethod
    def make(table=TABLE, **options):
        sdtypes = {"patient": "id", "mail": "email", "mixed": "categorical"}
        metadata = describe(table.rename(columns=str), {"sequence_key": "patient"}, **sdtypes)
        return TRBDSequentialSynthesizer(metadata, **BRIEF | options)

    @staticmethod
    def data(table=TABLE):
        return {"t": table}

    @staticmethod
    def rows(synthesizer, n_histories=40):
        return synthesizer.sample_sequences(n_histories)["t"]


class Tables:
    @classmethod
    def make(cls, table=TABLE, **options):
        tables, links = cls.data(table.rename(columns=str)), [("t", "patient", "patients")]
        metadata = relate(tables, {"patients": "patient"}, links, mail="email", mixed="categorical")
        return TRBDMultiTableSynthesizer(metadata, **BRIEF | options)

    @staticmethod
    def data(table=TABLE):
        return {"patients": table[["patient"]].drop_duplicates(), "t": table}

    @staticmethod
    def rows(synthesizer, n_histories=40):
        return synthesizer.sample(n_histories)["t"]


@pytest.fixture(params=[Sequences, Tables], scope="module")
def kind(request):
    return request.param


def fit(kind, table=TABLE, **options):
    synthesizer = kind.make(table, **options)
    synthesizer.fit(kind.data(table))
    return synthesizer


@pytest.fixture(scope="module")
def saved(kind):
    return pickle.dumps(fit(kind))


@pytest.fixture(scope="module")
def first(kind, saved):
    return kind.rows(pickle.loads(saved))


def test_every_kind_of_column_comes_back_and_the_input_is_unchanged(kind):
    columns = {name: COLUMNS[name] for name in COLUMNS if name != "unique"}
    table = pd.DataFrame(columns | {"patient": np.arange(N) % 100}).set_axis([0] * N)
    before = table.copy()
    rows = kind.rows(fit(kind, table, learn_rules=False), 20)
    assert_frame_equal(table, before)
    pd.testing.assert_series_equal(rows.dtypes, table.dtypes)
    pd.testing.assert_index_equal(rows.index, pd.RangeIndex(len(rows)))
    for name in columns.keys() & CATEGORIES.keys() - {"huge codes"}:
        assert set(rows[name].dropna()) <= set(table[name].dropna()), name


def test_numbered_columns_keep_their_names_and_order(kind):
    table = pd.DataFrame({7: FLOATS, "patient": np.arange(N) % 50, 2: np.arange(N) % 7})
    pd.testing.assert_series_equal(kind.rows(fit(kind, table)).dtypes, table.dtypes)


def test_the_seed_fixes_the_rows_and_a_saved_file_continues_them(kind, first, tmp_path):
    synthesizer = fit(kind)
    assert_frame_equal(kind.rows(synthesizer), first)
    synthesizer.save(tmp_path / "model.pkl")
    second = kind.rows(synthesizer)
    assert_frame_equal(kind.rows(load_synthesizer(tmp_path / "model.pkl")), second)
    assert not second["patient"].isin(first["patient"]).any()
    synthesizer.reset_sampling()
    assert_frame_equal(kind.rows(synthesizer), first)
    assert not kind.rows(fit(kind, random_state=1))["weight"].equals(first["weight"])


def test_fitting_again_in_steps_equals_fitting_afresh(kind, first):
    synthesizer = fit(kind, TABLE[:150])
    kind.rows(synthesizer)
    synthesizer.fit_processed_data(synthesizer.preprocess(kind.data()))
    assert_frame_equal(kind.rows(synthesizer), first)


def test_the_callers_random_state_does_not_change(kind):
    def state():
        numpys = np.random.get_state()  # noqa: NPY002
        return random.getstate(), numpys[1].tolist(), numpys[2], torch.get_rng_state().tolist()

    before = state()
    kind.rows(fit(kind))
    assert state() == before


def test_an_interrupted_fit_leaves_the_earlier_one(kind, saved, first, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    synthesizer = pickle.loads(saved)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr("sdv_bitshift.nn.optimizer.Optimizer.step", interrupt)
        synthesizer.fit(kind.data(TABLE[:150].astype({"born": float})))
    assert_frame_equal(kind.rows(synthesizer), first)


def test_a_saved_file_is_plain_and_says_if_it_is_newer(kind, saved):
    ours = {name for name in strings_in(saved) if name.startswith(("sdv_bitshift", "torch"))}
    assert all(name.split(".")[-1] in ("trbd", "multi_table", "sequential") for name in ours)
    synthesizer = pickle.loads(saved)
    for part in getattr(synthesizer, "_related", synthesizer).__getstate__()["parts"].values():
        for leaf in leaves(part.__getstate__()["model"]):
            assert isinstance(leaf, np.ndarray | str | int | float | None)
            assert len(TABLE) not in np.shape(leaf)
    with pytest.raises(ValueError, match="Upgrade sdv-bitshift"):
        synthesizer.__setstate__(
            synthesizer.__getstate__() | {"format_version": FORMAT_VERSION + 1}
        )


def test_keys_and_personal_data_are_made_up_and_stay_with_their_history(saved, first):
    assert b"@real.org" not in saved.replace(b"@real.org", b"", 1)
    assert not first["mail"].isin(TABLE["mail"]).any()
    assert not any(key.encode() in saved for key in TABLE["patient"])
    assert (first.groupby("patient")["mail"].nunique() == 1).all()


def test_what_one_long_history_holds_is_withheld(kind):
    own = TABLE[TABLE["patient"] == "P-1000"].iloc[[0] * 80].reset_index(drop=True)
    own = own.assign(
        day=own["day"] + pd.to_timedelta(own.index * 50, "D"),
        ward="secret ward",
        born=1700,
        weight=250 + own.index / 10,
    )
    table = pd.concat([TABLE, own.assign(patient="P-9", mail="p9@real.org")], ignore_index=True)
    synthesizer = fit(kind, table, epochs=10)
    rows = kind.rows(synthesizer, 600)
    assert b"secret ward" not in pickle.dumps(synthesizer)
    assert ("ward",) in set(synthesizer.get_withheld()["Columns"])
    assert set(rows["ward"]) == set("ABCD")
    assert rows["born"].min() > 1920
    assert rows["weight"].max() < 200
    assert rows.groupby("patient").size().max() < 60
    assert rows["day"].max() < own["day"][40]


def test_too_few_histories_are_refused(kind):
    with pytest.raises(InvalidDataError, match="too small to protect"):
        fit(kind, TABLE[TABLE["patient"].isin(TABLE["patient"].unique()[:6])])


@pytest.mark.filterwarnings("ignore:Replacing the default transformer")
def test_constraints_and_transformers_are_used(kind):
    table = TABLE.assign(cap=TABLE["weight"] + FLOATS[: len(TABLE)], pills=TABLE["total_dose"] * 5)
    synthesizer = kind.make(table, learn_rules=False)
    synthesizer.add_constraints(
        [Inequality("weight", "cap", table_name="t"), FixedIncrements("pills", 5, table_name="t")]
    )
    synthesizer.auto_assign_transformers(kind.data(table))
    synthesizer.update_transformers(
        column_name_to_transformer={"ward": UniformEncoder()}, table_name="t"
    )
    synthesizer.fit(kind.data(table))
    rows = kind.rows(synthesizer)
    assert isinstance(synthesizer.get_transformers("t")["ward"], UniformEncoder)
    assert rows["patient"].nunique() == 40
    capped = rows.dropna(subset="cap")  # The real column has gaps too.
    assert len(capped) > len(rows) / 2
    assert (capped["weight"] <= capped["cap"]).all()
    assert not (rows["pills"] % 5).any()
    pd.testing.assert_series_equal(rows.dtypes, table.dtypes)


def test_progress_is_shown_only_if_asked(kind, saved, capsys):
    kind.rows(pickle.loads(saved))
    assert capsys.readouterr() == ("", "")
    kind.rows(fit(kind, verbose=True))
    progress = capsys.readouterr().err
    assert "Modelling Tables: 100%" in progress
    assert "Sampling: 100%" in progress


def test_bad_arguments_and_sampling_before_fitting_are_refused(kind):
    for options in ({"epochs": 0}, {"random_state": "x"}, {"verbose": "yes"}):
        with pytest.raises(SynthesizerInputError, match=next(iter(options))):
            kind.make(**options)
    with pytest.raises(SamplingError, match="not been fitted"):
        kind.rows(kind.make())
