"""Seeds, saving, interruptions, and the rest of SDV's interface."""

import pickle
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal
from rdt.transformers import FloatFormatter, UniformEncoder, UnixTimestampEncoder
from sdv.cag import FixedCombinations, FixedIncrements, Inequality
from sdv.sampling import Condition
from tables import customers, describe, leaves, strings_in

from sdv_bitshift import ResBitEncoder, TRBDSynthesizer
from sdv_bitshift.saving.versions import FORMAT_VERSION

TABLE = customers(400).assign(key=range(400), mail=[f"p{i}@real.org" for i in range(400)])
METADATA = describe(TABLE, {"primary_key": "key"}, key="id", mail="email")


def rows_of(synthesizer, n_rows=100):
    return synthesizer.sample(n_rows)["t"]


def test_the_seed_fixes_the_rows_and_later_samples_continue(fit):
    synthesizer = fit(TABLE, METADATA)
    first = rows_of(synthesizer)
    assert not rows_of(synthesizer)["spend"].equals(first["spend"])
    assert not rows_of(fit(TABLE, METADATA, random_state=1))["spend"].equals(first["spend"])
    assert_frame_equal(rows_of(fit(TABLE, METADATA)), first)
    synthesizer.reset_sampling()
    assert_frame_equal(rows_of(synthesizer), first)


def test_fitting_again_equals_fitting_afresh(fit):
    synthesizer = fit(TABLE[:150], METADATA)
    rows_of(synthesizer)
    synthesizer.fit({"t": TABLE})
    assert_frame_equal(rows_of(synthesizer), rows_of(fit(TABLE, METADATA)))


def test_preprocessing_apart_equals_fitting(fit):
    whole = fit(TABLE, METADATA)
    in_steps = type(whole)(METADATA, **whole.get_parameters())
    in_steps.fit_processed_data(in_steps.preprocess(TABLE))
    assert_frame_equal(rows_of(in_steps), rows_of(whole))


def test_the_callers_random_state_and_torch_settings_neither_matter_nor_change(fit):
    def state():
        numpys = np.random.get_state()  # noqa: NPY002
        return (
            (random.getstate(), numpys[1].tolist(), numpys[2], torch.get_rng_state().tolist()),
            (torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()),
        )

    expected = rows_of(fit(TABLE, METADATA))
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.autocast("cpu"):
            before = state()
            assert_frame_equal(rows_of(fit(TABLE, METADATA)), expected)
            assert state() == before
    finally:
        torch.set_default_dtype(torch.float32)


def test_an_interrupted_fit_leaves_the_earlier_one(fit, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    synthesizer = fit(TABLE, METADATA)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr("sdv_bitshift.nn.optimizer.Optimizer.step", interrupt)
        synthesizer.fit(TABLE[:50].astype({"age": float}))
    assert_frame_equal(rows_of(synthesizer), rows_of(fit(TABLE, METADATA)))


def test_a_failed_save_leaves_the_earlier_file(fit, tmp_path):
    synthesizer, path = fit(TABLE, METADATA), tmp_path / "model.pkl"
    synthesizer.save(path)
    before = path.read_bytes()
    synthesizer.unpicklable = (letter for letter in "abc")
    with pytest.raises(TypeError):
        synthesizer.save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_new_process_continues_the_stream(fit, tmp_path):
    synthesizer = fit(TABLE, METADATA)
    rows_of(synthesizer)
    synthesizer.save(tmp_path / "model.pkl")
    code = (
        "import sdv.utils as u; u.load_synthesizer('model.pkl').sample(100)['t'].to_pickle('rows')"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert_frame_equal(pd.read_pickle(tmp_path / "rows"), rows_of(synthesizer))


def test_a_saved_model_is_plain_and_holds_nothing_per_row(fit):
    table = customers(5_003)
    synthesizer = fit(table)
    rows_of(synthesizer, 777)
    modules = strings_in(pickle.dumps(synthesizer))
    assert {m for m in modules if m.startswith(("sdv_bitshift", "torch"))} == {
        type(synthesizer).__module__
    }
    for leaf in leaves(synthesizer.__getstate__()["model"]):
        assert isinstance(leaf, np.ndarray | str | int | float | None)
        assert max(np.shape(leaf), default=0) < 2_000


def test_a_newer_format_says_so(fit):
    synthesizer = fit(TABLE, METADATA)
    with pytest.raises(ValueError, match="Upgrade sdv-bitshift"):
        synthesizer.__setstate__(
            synthesizer.__getstate__() | {"format_version": FORMAT_VERSION + 1}
        )


def test_default_keys_are_unique_across_samples_and_saving(fit):
    table = TABLE.assign(key=TABLE["mail"].str[:-9])
    synthesizer = fit(
        table.drop(columns="mail"),
        describe(table.drop(columns="mail"), {"primary_key": "key"}, key="id"),
    )
    first = rows_of(synthesizer, 3_000)["key"]
    keys = pd.concat([first, rows_of(pickle.loads(pickle.dumps(synthesizer)), 3_000)["key"]])
    assert keys.is_unique
    assert keys.str.fullmatch(r"p\d{3,4}").all()


def test_the_csv_holds_exactly_the_rows_returned(fit, tmp_path):
    synthesizer = fit(TABLE, METADATA)
    conditions = [Condition({"plan": "pro"}, 13), Condition({"age": 30}, 4)]
    results = {
        "a": synthesizer.sample(25, batch_size=10, output_folder_path=tmp_path / "a"),
        "b": synthesizer.sample_from_conditions(conditions, 9, 5, tmp_path / "b"),
    }
    for (folder, sampled), n_rows in zip(results.items(), (25, 17), strict=True):
        assert len(sampled["t"]) == n_rows
        assert (tmp_path / folder / "t.csv").read_text() == sampled["t"].to_csv(index=False)


def test_batches_come_one_by_one_with_unique_keys(fit):
    synthesizer = fit(TABLE, METADATA)
    batches = list(synthesizer.sample_batches(250, 100))
    assert list(map(len, batches)) == [100, 100, 50]
    assert pd.concat(batches)["key"].is_unique
    assert_frame_equal(rows_of(synthesizer, 0), TABLE[:0], check_index_type=False)


def test_losses_and_progress(fit, capsys):
    rows_of(fit(TABLE, METADATA))
    assert capsys.readouterr() == ("", "")
    synthesizer = fit(TABLE, METADATA, epochs=20, verbose=True)
    rows_of(synthesizer)
    progress = capsys.readouterr().err
    assert "Training: 100%" in progress
    assert "Sampling: 100%" in progress
    losses = synthesizer.get_loss_values()
    assert losses["Epoch"].tolist() == list(range(1, 21))
    assert losses["Validation Loss"].min() < losses["Validation Loss"][0]
    assert [line.name for line in synthesizer.get_loss_values_plot().data] == list(losses)[1:]


def test_a_time_limit_cuts_training_short(fit):
    assert len(fit(TABLE, METADATA, epochs=10**6, max_fit_seconds=0.001).get_loss_values()) == 1


def test_constraints_hold_with_and_without_conditions():
    table = customers(1_000).assign(cap=lambda t: t["age"] * 5 + 100, seats=lambda t: t["age"] * 10)
    table["left"] = table["joined"] + pd.to_timedelta(table["age"], "D")
    synthesizer = TRBDSynthesizer(describe(table), epochs=100, random_state=0)
    synthesizer.add_constraints(
        [
            Inequality("age", "cap"),
            Inequality("joined", "left"),
            FixedIncrements("seats", 10),
            FixedCombinations(["plan", "active"]),
        ]
    )
    synthesizer.fit(table)
    rows = rows_of(synthesizer, 5_000)
    synthesizer.validate_constraints(rows)
    pd.testing.assert_series_equal(rows.dtypes, table.dtypes)
    assert rows.loc[rows["plan"] == "free", "discount"].isna().mean() > 0.95
    for known in ({"age": 40}, {"age": 40, "cap": 300}, {"plan": "pro"}, {"seats": 400}):
        rows = synthesizer.sample_from_conditions([Condition(known, 50)])["t"]
        synthesizer.validate_constraints(rows)
        assert rows[list(known)].to_dict("records") == [known] * 50
    with pytest.raises(Exception, match="not valid for the given constraints"):
        synthesizer.sample_from_conditions([Condition({"age": 40, "cap": 3})])


@pytest.mark.filterwarnings("ignore:Replacing the default transformer")
@pytest.mark.parametrize("encoder", [ResBitEncoder, UniformEncoder])
def test_the_users_transformers_are_used(encoder):
    table = customers(1_000)
    synthesizer = TRBDSynthesizer(describe(table), random_state=0)
    synthesizer.auto_assign_transformers(table)
    numbers = FloatFormatter(learn_rounding_scheme=True, missing_value_generation="from_column")
    synthesizer.update_transformers(
        {"plan": encoder(), "discount": numbers, "joined": UnixTimestampEncoder()}
    )
    synthesizer.fit(table)
    assert isinstance(synthesizer.get_transformers()["plan"], encoder)
    pd.testing.assert_series_equal(rows_of(synthesizer).dtypes, table.dtypes)
    rows = synthesizer.sample_from_conditions([Condition({"plan": "pro"}, 200)])["t"]
    assert (rows["plan"] == "pro").all()
    assert rows["spend"].median() > 2 * table["spend"].median()
