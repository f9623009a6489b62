import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from rdt import HyperTransformer
from sdv.single_table import CTGANSynthesizer, GaussianCopulaSynthesizer, TVAESynthesizer
from tables import describe, strings_in

from sdv_bitshift import ResBitEncoder

COLUMNS = {
    "constant": pd.Series(["a"] * 3),
    "all missing": pd.Series([np.nan] * 3),
    "text": pd.Series(["NA", "None", "", " a", "a", "日本", np.nan]),
    "mixed": pd.Series([1, "1", True, 0, False, 2.5, (1, 2), datetime.date(2020, 1, 1), np.nan]),
    "bool": pd.Series([True, False, True]),
    "boolean": pd.Series([True, None, False], dtype="boolean"),
    "huge": pd.Series([2**63 + 1, 2**63 + 2, 0], dtype="uint64"),
    "Int64": pd.Series([2**53 + 1, None, 3], dtype="Int64"),
    "float32": pd.Series([0.1, np.nan, 0.2], dtype="float32"),
    "string": pd.Series(["a", None, "b"], dtype="string"),
    "string[pyarrow]": pd.Series(["a", None, "b"], dtype="string[pyarrow]"),
    "int32[pyarrow]": pd.Series([1, None, 2], dtype="int32[pyarrow]"),
    "category": pd.Series(["b", None, "a"], dtype=pd.CategoricalDtype(["c", "b", "a"], True)),
    "intervals": pd.Series(pd.cut([1, 5, 9], 3)),
    "zoned": pd.Series(pd.to_datetime(["2020-01-01", None])).dt.tz_localize("Asia/Tokyo"),
    "many": pd.Series(np.arange(70_000)[::-1]).astype(str),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_round_trips_are_exact_and_survive_pickling(name):
    table = COLUMNS[name].to_frame("x").rename(index=lambda i: i // 2)
    encoder = ResBitEncoder()
    bits = encoder.fit_transform(table, "x")
    restored = pickle.loads(pickle.dumps(encoder)).reverse_transform(bits)
    pd.testing.assert_frame_equal(restored, table, check_exact=True)
    assert list(map(type, restored["x"])) == list(map(type, table["x"]))


def test_the_codes_are_the_papers():
    bits = ResBitEncoder().fit_transform(pd.DataFrame({"x": range(49, -1, -1)}), "x")
    assert bits.iloc[49 - 38].tolist() == [1, 1, 1, 1, 1, 0, 1, 1, 1, 0, 0]


def test_any_floats_decode_to_fitted_categories():
    table = pd.DataFrame({"x": [f"c{i}" for i in range(50)]})
    encoder = ResBitEncoder()
    names = encoder.fit_transform(table, "x").columns
    noise = np.random.default_rng(0).choice([-np.inf, -3, 0.4, 0.6, 1e9, np.nan], (5_000, 11))
    assert encoder.reverse_transform(pd.DataFrame(noise, columns=names))["x"].isin(table["x"]).all()


def test_unseen_values_warn_and_get_fitted_categories():
    encoder = ResBitEncoder()
    encoder.fit(pd.DataFrame({"x": ["a", "b", "c"]}), "x")
    with pytest.warns(UserWarning, match="new categories.*'z'"):
        bits = encoder.transform(pd.DataFrame({"x": ["b", *["z", None] * 20]}))
    restored = encoder.reverse_transform(bits)["x"]
    assert restored[0] == "b"
    assert set(restored[1:]) == {"a", "b", "c"}


def test_in_a_hyper_transformer():
    table = pd.DataFrame({"a": list("xyzx"), "b": [1.0, 2, 3, 4], "c": list("pppp")})
    hyper = HyperTransformer()
    hyper.detect_initial_config(table)
    hyper.update_transformers_by_sdtype("categorical", transformer_name="ResBitEncoder")
    numbers = hyper.fit_transform(table)
    assert set(numbers) == {"a.bit0", "a.bit1", "b", "c.bit0"}
    pd.testing.assert_frame_equal(hyper.reverse_transform(numbers), table)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cls", [CTGANSynthesizer, TVAESynthesizer, GaussianCopulaSynthesizer])
def test_in_sdvs_own_synthesizers(cls):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"town": rng.integers(0, 50, 300).astype(str), "x": rng.random(300)})
    options = {} if cls is GaussianCopulaSynthesizer else {"epochs": 1}
    synthesizer = cls(describe(table), **options)
    synthesizer.auto_assign_transformers({"t": table})
    synthesizer.update_transformers({"town": ResBitEncoder()})
    synthesizer.fit({"t": table})
    assert synthesizer.sample(200)["t"]["town"].isin(table["town"]).all()


def test_a_pickle_names_no_inner_class_and_holds_no_rows():
    def pickled(n_rows):
        encoder = ResBitEncoder()
        encoder.fit(pd.DataFrame({"x": list("abc") * n_rows}), "x")
        return pickle.dumps(encoder)

    modules = {text for text in strings_in(pickled(9)) if text.startswith("sdv_bitshift")}
    assert modules == {"sdv_bitshift.transformers.resbit"}
    assert len(pickled(9)) == len(pickled(9_000))
