import numpy as np
import pandas as pd
import pytest
from sdv.cag import FixedCombinations, Inequality
from sdv.errors import SynthesizerInputError
from tables import customers, describe, fitted

from sdv_bitshift import TRBDSynthesizer

CITIES = {f"city {n}": f"country {n // 5}" for n in range(20)}


def orders(n_rows, seed):
    rng = np.random.default_rng([seed, 1])
    table = customers(n_rows, seed).drop(columns="discount")
    table["city"] = rng.choice(list(CITIES), n_rows).astype(object)
    table["country"] = table["city"].map(CITIES)
    table["shipping"] = rng.uniform(1, 60, n_rows).round(2)
    table["total"] = (table["spend"] + table["shipping"]).round(2)
    table["seats"] = np.where(table["plan"] == "free", np.nan, rng.integers(1, 300, n_rows))
    table["height"] = rng.normal(170, 10, n_rows).round(1)
    table["reach"] = (table["height"] + rng.normal(0, 5, n_rows)).round(1)
    return table


def hide(table, share=0.25):
    return table.mask(np.random.default_rng(7).random(table.shape) < share)


FRESH = orders(1_000, 1)
GAPPY = hide(FRESH)


@pytest.fixture(scope="module")
def synthesizer():
    return fitted(orders(3_000, 0))


@pytest.mark.parametrize("method", ["draw", "best"])
def test_gaps_are_filled_and_rules_hold(synthesizer, method):
    table = GAPPY.assign(note="x").iloc[:, ::-1].set_axis(np.arange(len(GAPPY)) // 2)
    before, filled = table.copy(), synthesizer.impute(table, method)
    pd.testing.assert_frame_equal(table, before)
    pd.testing.assert_series_equal(filled.dtypes, table.dtypes)
    pd.testing.assert_index_equal(filled.index, table.index)
    assert ((filled == table) | table.isna()).all(axis=None)
    assert filled.drop(columns="seats").notna().all(axis=None)
    assert (filled["seats"].isna() == (filled["plan"] == "free")).all()
    assert (filled["city"].map(CITIES) == filled["country"]).all()
    np.testing.assert_allclose(filled["spend"] + filled["shipping"], filled["total"], atol=0.011)


def test_the_missing_term_of_a_formula_is_solved(synthesizer):
    for name in ("spend", "shipping", "total"):
        filled = synthesizer.impute(FRESH.assign(**{name: np.nan}))
        np.testing.assert_allclose(filled[name], FRESH[name], atol=0.011)


@pytest.mark.parametrize(("name", "spread"), [("reach", 5), ("height", 20**0.5)])
def test_the_best_value_is_the_mean_and_draws_cover_the_truth(synthesizer, name, spread):
    table = FRESH.assign(**{name: np.nan})
    assert (synthesizer.impute(table, "best")[name] - FRESH[name]).std() < 1.12 * spread
    draws = np.array([synthesizer.impute(table)[name] for _ in range(9)])
    assert 0.72 < FRESH[name].between(draws.min(axis=0), draws.max(axis=0)).mean() < 0.88


def test_columns_limit_it_and_a_dict_gives_a_dict(synthesizer):
    filled = synthesizer.impute({"t": GAPPY}, columns=["age"])["t"]
    assert filled["age"].notna().all()
    pd.testing.assert_frame_equal(filled.drop(columns="age"), GAPPY.drop(columns="age"))
    pd.testing.assert_frame_equal(synthesizer.impute(FRESH[:0]), FRESH[:0])


def test_unseen_categories_stay_and_absent_columns_are_unknown(synthesizer):
    table = pd.DataFrame({"city": ["Atlantis", None], "plan": [np.nan] * 2, "country": [None] * 2})
    filled = synthesizer.impute(table)
    assert filled["city"][0] == "Atlantis"
    assert filled.notna().all(axis=None)
    assert set(filled["plan"]) <= set(FRESH["plan"])


def test_other_dtypes_stay(synthesizer):
    table = GAPPY.convert_dtypes().astype({"plan": "category", "height": "float32"})
    filled = synthesizer.impute(table)
    pd.testing.assert_series_equal(filled.dtypes, table.dtypes)
    assert filled.drop(columns="seats").notna().all(axis=None)


def test_a_model_of_a_table_with_no_complete_row():
    real = orders(2_400, 0)[["plan", "spend", "height", "reach"]]
    table = real.mask(np.eye(4, dtype=bool)[np.arange(len(real)) % 4])
    filled, gaps = fitted(table).impute(table, "best"), table.isna()
    assert (filled["plan"] == real["plan"])[gaps["plan"]].mean() > 0.75  # The mode gives 0.6.
    assert (filled["reach"] - real["reach"])[gaps["reach"]].std() < 7  # The mean gives 11.


def test_rows_that_no_value_can_mend_are_counted():
    cells = np.sort(np.random.default_rng(0).normal(size=(1_000, 3)), axis=1)
    table = pd.DataFrame(cells, columns=["low", "middle", "high"])
    rows = pd.DataFrame({"low": [1.0, 0.2], "middle": np.nan, "high": [-1.0, 0.3]})
    with pytest.warns(UserWarning, match="In 1 of 2 rows with gaps"):
        assert 0.2 <= fitted(table, epochs=2).impute(rows)["middle"][1] <= 0.3


def test_columns_under_constraints():
    table = orders(1_000, 0)[["city", "country", "spend", "total", "age"]]
    synthesizer = TRBDSynthesizer(describe(table), epochs=5, random_state=0)
    synthesizer.add_constraints(
        [FixedCombinations(["city", "country"]), Inequality("spend", "total")]
    )
    synthesizer.fit(table)
    filled = synthesizer.impute(gappy := hide(table[:40]))
    assert ((filled == gappy) | gappy.isna()).all(axis=None)
    assert (filled["city"].map(CITIES) == filled["country"]).all()
    assert (filled["spend"] <= filled["total"]).all()
    assert filled["age"].notna().all()
    with pytest.raises(SynthesizerInputError, match="hides"):
        synthesizer.impute(gappy, "best")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"table": GAPPY, "method": "mean"}, "method"),
        ({"table": GAPPY, "columns": ["nothing"]}, "nothing"),
        ({"table": GAPPY.add_prefix("x")}, "needs some of"),
    ],
)
def test_mistakes_are_named(synthesizer, arguments, message):
    with pytest.raises(SynthesizerInputError, match=message):
        synthesizer.impute(**arguments)
