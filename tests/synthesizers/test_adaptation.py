"""SGN follows a new domain, uses what the source knows, and keeps none of the new rows."""

import copy
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from columns import CATEGORIES, COLUMNS, FLOATS
from fixtures.make import orders
from pandas.testing import assert_frame_equal
from rdt.transformers import FloatFormatter
from scipy.stats import ks_2samp
from sdv.cag import FixedCombinations, Inequality
from sdv.errors import InvalidDataError, NotFittedError, SamplingError, SynthesizerInputError
from sdv.metadata import Metadata
from sdv.sampling import Condition
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from tables import describe, fitted, share_found

from sdv_bitshift import SGNSynthesizer, WithheldWarning
from sdv_bitshift.sgn.summary import AdaptationSummary


def patients(n_rows, seed, older=0, ward="abc"):
    """Illness follows two readings in a way that a hundred rows cannot show."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["p", "q", "noise"])
    table["age"] = rng.uniform(20, 40, n_rows).round(2) + older
    table["ward"] = pd.Categorical(rng.choice(list(ward), n_rows))
    table["risk"] = np.sin(2 * table["p"]) * table["q"] + rng.normal(0, 0.1, n_rows)
    return table.assign(ill=np.where(table["risk"] > 0.1, "yes", "no").astype(object))


SOURCE = patients(3_000, 0).drop(columns="risk")
FEW = patients(100, 4, older=50, ward="cd").drop(columns="risk")


def sgn(table, metadata=None, **options):
    """These epochs train the label's predictor in full, and the source model only briefly."""
    return fitted(table, metadata, SGNSynthesizer, **{"epochs": 25, **options})


def rows_of(synthesizer, n_rows=2_000):
    return synthesizer.sample(n_rows)["t"]


@cache
def trained_by(recipe):
    metadata = Metadata.detect_from_dataframes({"t": SOURCE}, infer_keys=None)
    return sgn(SOURCE, metadata, target="ill", recipe=recipe)


@pytest.fixture
def trained():
    return trained_by("default")


@pytest.fixture(params=["default", "paper"])
def either(request):
    return copy.deepcopy(trained_by(request.param))


@pytest.fixture
def synthesizer(trained):
    return copy.deepcopy(trained)


def test_rows_follow_new_ranges_categories_and_label_shares(either):
    either.adapt({"t": FEW})
    rows = rows_of(either)
    assert rows["age"].between(60, 100).mean() > 0.99
    assert rows["age"].mean() == pytest.approx(
        FEW["age"].mean(), abs=5 if either.recipe == "paper" else 1.5
    )
    assert rows["ward"].cat.categories.tolist() == list("abcd")
    assert (rows["ward"] == "d").mean() == pytest.approx((FEW["ward"] == "d").mean(), abs=0.05)
    assert rows["ward"].isin(["a", "b"]).mean() < 0.02
    assert (rows["ill"] == "yes").mean() == pytest.approx((FEW["ill"] == "yes").mean(), abs=0.001)
    either.get_metadata().validate_data({"t": rows})


def test_adapting_changes_no_weight_and_can_be_undone_or_redone(synthesizer):
    before, source_rows = pickle.dumps(synthesizer.__getstate__()["model"]), rows_of(synthesizer)
    synthesizer.adapt(FEW)
    adapted_rows = rows_of(synthesizer)
    assert pickle.dumps(synthesizer.__getstate__()["model"]) == before
    synthesizer.adapt(patients(60, 2, older=-19, ward="xy").drop(columns="risk"))
    assert rows_of(synthesizer)["age"].mean() < 15
    synthesizer.adapt(FEW.iloc[:, ::-1].set_axis([0] * 100))
    assert_frame_equal(rows_of(synthesizer), adapted_rows)
    synthesizer.adapt(None)
    assert_frame_equal(rows_of(synthesizer), source_rows)
    assert source_rows["age"].max() <= 40


@pytest.mark.parametrize(
    ("target", "other", "learner"),
    [
        ("ill", "risk", HistGradientBoostingClassifier),
        ("risk", "ill", HistGradientBoostingRegressor),
    ],
)
def test_what_the_source_knows_carries_over(target, other, learner):
    source, few, test = (
        patients(*arguments).drop(columns=other)
        for arguments in [(3_000, 0), (100, 1, 50), (2_000, 2, 50)]
    )

    def score(rows):
        model = learner(random_state=0).fit(rows.drop(columns=target), rows[target])
        return model.score(test.drop(columns=target), test[target])

    synthesizer = sgn(source, target=target)
    synthesizer.adapt(few)
    assert score(rows_of(synthesizer, 3_000)) > max(0.85, score(few) + 0.1)


def test_labels_are_as_noisy_as_real_ones_at_a_sharpness_of_one():
    def noisy(n_rows, seed):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["x", "other"])
        return table.assign(y=np.where((table["x"] > 0) == (rng.random(n_rows) < 0.8), "a", "b"))

    def agreement(rows):
        return ((rows["x"] > 0) == (rows["y"] == "a")).mean()

    synthesizer, few = sgn(noisy(3_000, 0), target="y"), noisy(400, 1)
    synthesizer.adapt(few)
    assert agreement(rows_of(synthesizer)) == pytest.approx(agreement(few), abs=0.04)
    synthesizer.label_sharpness = 1.5
    assert agreement(rows_of(synthesizer)) > agreement(few) + 0.02


def test_a_move_that_changes_the_label_shares_leaves_each_rows_label_true():
    def table(n_rows, shift):
        rng = np.random.default_rng(shift)
        rows = pd.DataFrame(rng.normal(size=(n_rows, 9)), columns=list("abcdefghi"))
        rows["a"] += shift
        return rows.assign(y=np.where(rows.sum(axis=1) + rng.logistic(0, 0.4, n_rows) > 1, *"+-"))

    synthesizer, few = sgn(table(3_000, 0), target="y"), table(100, 2)
    synthesizer.adapt(few)
    rows = rows_of(synthesizer, 10_000)
    is_high, sums = rows["y"] == "+", rows.drop(columns="y").sum(axis=1)
    assert is_high.mean() == pytest.approx((few["y"] == "+").mean(), abs=0.01)
    assert is_high[sums.between(0.7, 1.3)].mean() == pytest.approx(0.5, abs=0.15)


def test_a_relation_that_has_flipped_follows_the_new_rows():
    def table(n_rows, sign):
        x = np.random.default_rng(n_rows).normal(size=(n_rows, 3))
        return pd.DataFrame(x, columns=list("abc")).assign(y=sign * x[:, 0] + x[:, 1] / 3 > 0)

    synthesizer = sgn(table(2_000, 1), target="y")
    synthesizer.adapt(table(100, -1))
    rows = rows_of(synthesizer)
    assert rows["a"].corr(rows["y"]) < -0.6
    assert synthesizer.get_adaptation_summary().helped


def test_the_summary_names_what_moved_and_nothing_else(synthesizer):
    with pytest.raises(NotFittedError, match="adapt"):
        synthesizer.get_adaptation_summary()
    synthesizer.adapt(FEW)
    summary = synthesizer.get_adaptation_summary()
    changes = summary.columns["Change"]
    assert changes[changes != ""].to_dict() == {
        "age": "moved",
        "ward": "reweighted, new values",
        "ill": "reweighted",
    }
    assert summary.columns["Distance"]["age"] == 1
    assert list(summary.scores.index) == [
        "Source",
        "Representative",
        "Pooled",
        "Flagged",
        "Adapted",
    ]
    assert "Flagged" in repr(summary)


def test_rows_of_the_same_domain_leave_the_label_shares_to_the_source(synthesizer):
    few = patients(100, 13).drop(columns="risk")
    own, of_source = ((table["ill"] == "yes").mean() for table in (few, SOURCE))
    assert abs(own - of_source) > 0.04
    synthesizer.adapt(few)
    assert (rows_of(synthesizer)["ill"] == "yes").mean() == pytest.approx(of_source, abs=0.02)


def test_label_shares_with_and_without_rows(either):
    for rows in (FEW, None):
        either.adapt(rows, label_shares={"yes": 9, "no": 1})
        assert (rows_of(either)["ill"] == "yes").sum() == 1_800
    loaded = pickle.loads(pickle.dumps(either))
    assert_frame_equal(rows_of(loaded), rows := rows_of(either))
    assert (np.sin(2 * rows["p"]) * rows["q"] > 0)[rows["ill"] == "yes"].mean() > 0.6


def test_labels_with_one_row_none_or_no_source(either):
    few = FEW[FEW["ill"] == "no"].copy()
    few.iloc[0, -1], few.iloc[1:9, -1] = "alone", "new"
    with pytest.raises(InvalidDataError, match=r"lacks 1 of the labels of 'ill'.*8 rows of each"):
        either.adapt(few, label_shares={"alone": 1, "no": 1})
    with pytest.warns(WithheldWarning, match="'ill' loses 1 of its 3 classes"):
        either.adapt(few, label_shares=dict.fromkeys(["new", "no", "yes"], 1))
    rows = rows_of(either, 1_500)
    assert rows["ill"].value_counts().tolist() == [500] * 3
    assert (rows.groupby("ill")["age"].mean() > 60).all()
    assert share_found(rows, few) == 0


@pytest.mark.parametrize("n_rows", [1, 2, 11])
def test_very_few_rows_are_refused_unless_public_and_are_not_copied(synthesizer, n_rows):
    if n_rows < 10:
        with pytest.raises(InvalidDataError, match="too few to protect anyone"):
            synthesizer.adapt(pd.concat([FEW[:n_rows]] * 3))
        synthesizer.public_columns = list(FEW)
    synthesizer.adapt(FEW[:n_rows])
    rows = rows_of(synthesizer)
    assert rows["age"].median() > 60
    assert not rows["p"].isin(FEW["p"]).any()


def test_what_few_of_the_new_rows_hold_is_not_sampled(either):
    few = FEW.assign(ward=pd.Categorical(["hermitage"] * 4 + [*FEW["ward"][4:]]))
    few.loc[50, "age"] = 900
    with pytest.warns(WithheldWarning, match=r"'ward' loses 1 of its 3 classes \(4 rows"):
        either.adapt(few)
    rows = rows_of(either, 5_000)
    assert b"hermitage" not in pickle.dumps((rows, either.get_metadata().to_dict()))
    assert rows["age"].max() < 110
    assert either.get_withheld().to_numpy().tolist() == [[("ward",), 1, 2, 4]]


def test_one_persons_many_new_rows_count_once():
    source = SOURCE.assign(who=np.arange(3_000) // 3)
    synthesizer = sgn(source, describe(source, who="id"), target="ill", epochs=1)
    few = FEW.assign(ward=["c"] * 88 + ["hermitage"] * 12)
    few["who"] = np.where(few["ward"] == "hermitage", 99, np.arange(100) % 11)
    synthesizer.adapt(few)
    assert "hermitage" not in set(rows_of(synthesizer)["ward"])


def test_no_mix_has_one_rows_whole_profile_but_the_papers_which_says_so():
    def table(n_rows, labels):
        rng = np.random.default_rng(n_rows)
        states = pd.DataFrame(rng.choice(list("abcd"), (n_rows, 12)), dtype=object).add_prefix("s")
        return states.assign(x=rng.normal(size=n_rows), y=rng.choice(labels, n_rows).astype(object))

    # The source lacks the label, so every row is a mix.
    source, few = table(500, ["a", "b"]), table(100, ["c"])
    synthesizer = sgn(source, target="y", epochs=1)
    synthesizer.adapt(few)
    assert share_found(rows_of(synthesizer), few.drop(columns="x")) == 0
    synthesizer = sgn(source, target="y", epochs=1, recipe="paper")
    with pytest.warns(UserWarning, match="can give their people away"):
        synthesizer.adapt(few)
    assert share_found(rows_of(synthesizer), few.drop(columns="x")) == 1


def test_a_saved_file_holds_nothing_of_the_new_rows_and_refuses_to_sample(synthesizer):
    source_state = synthesizer.__getstate__()
    few = FEW.assign(ward="secret ward")
    synthesizer.adapt(few)
    saved = pickle.dumps(synthesizer)
    assert b"secret" not in saved
    assert abs(len(saved) - len(pickle.dumps(source_state))) < 300
    loaded = pickle.loads(saved)
    for use in (lambda: loaded.sample(1), lambda: loaded.sample_remaining_columns(FEW[["age"]])):
        with pytest.raises(SamplingError, match="Call 'adapt'"):
            use()
    loaded.adapt(few)
    assert_frame_equal(rows_of(loaded), rows_of(synthesizer))


def test_fitting_again_returns_to_the_source_unless_it_fails():
    synthesizer = sgn(SOURCE, target="ill", epochs=1)
    expected = rows_of(synthesizer)
    synthesizer.adapt(FEW)
    with pytest.raises(InvalidDataError):
        synthesizer.fit(SOURCE.drop(columns="p"))
    assert rows_of(synthesizer)["age"].mean() > 60
    synthesizer.fit(SOURCE)
    assert_frame_equal(rows_of(synthesizer), expected)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((FEW[:0],), InvalidDataError, "empty"),
        ((FEW.drop(columns="p"),), InvalidDataError, r"lack.*'p'"),
        ((FEW.assign(other=1),), InvalidDataError, "'other'"),
        ((FEW.assign(age="old"),), InvalidDataError, "'age'"),
        ((FEW.assign(age=np.inf),), InvalidDataError, "'age'"),
        ((FEW, {"maybe": 1}), InvalidDataError, "maybe"),
        ((FEW, {"yes": -1}), SynthesizerInputError, "label_shares"),
        ((None, {"yes": 0}), SynthesizerInputError, "label_shares"),
    ],
)
def test_a_bad_adaptation_is_refused_and_the_earlier_one_stays(
    synthesizer, arguments, error, message
):
    synthesizer.adapt(FEW)
    with pytest.raises(error, match=message):
        synthesizer.adapt(*arguments)
    assert "d" in set(rows_of(synthesizer)["ward"])


@pytest.mark.parametrize(
    "options",
    [
        {"target": "nobody"},
        {"eta": 2},
        {"eta": None},
        {"spec": "x"},
        {"recipe": "x"},
        {"mixed_share": 2},
        {"mixed_share": 0.5, "recipe": "paper"},
    ],
)
def test_a_bad_argument_is_named(options):
    with pytest.raises(SynthesizerInputError, match=next(iter(options))):
        SGNSynthesizer(describe(SOURCE), **options)


def test_conditions_in_the_new_domain(either):
    either.adapt(FEW)
    for values in ({"ward": "d"}, {"age": 85.5, "ill": "yes"}, {"ill": "no"}):
        rows = either.sample_from_conditions([Condition(values, 300)])["t"]
        assert rows[list(values)].to_dict("records") == [values] * 300
        assert rows["age"].mean() > 70
    with pytest.raises(ValueError, match="'ward'"):
        either.sample_from_conditions([Condition({"ward": "z"})])


def test_conditioned_rows_are_like_the_free_rows_that_meet_the_condition(synthesizer):
    synthesizer.adapt(FEW.assign(p=FEW["p"] + 2 * (FEW["ward"] == "d")))
    free = rows_of(synthesizer, 4_000).query("ward == 'd' and ill == 'yes'")
    condition = Condition({"ward": "d", "ill": "yes"}, 1_000)
    rows = synthesizer.sample_from_conditions([condition])["t"]
    for column in ("p", "q", "age"):
        assert ks_2samp(rows[column], free[column]).pvalue > 0.001


@pytest.mark.parametrize(
    ("values", "query"),
    [
        ({"ill": "yes"}, "ill == 'yes'"),
        ({"p": slice(0.6, 1), "q": slice(0.5, None)}, "0.6 <= p <= 1 and q >= 0.5"),
        ({"age": slice(72, 74), "ill": "no"}, "72 <= age <= 74 and ill == 'no'"),
    ],
)
def test_a_changed_label_follows_a_rare_condition_as_in_free_rows(synthesizer, values, query):
    few = patients(100, 4, older=50).drop(columns="risk")
    synthesizer.adapt(few.assign(ill=np.where(few["p"] > 0.8, "yes", "no").astype(object)))
    free = rows_of(synthesizer, 40_000).query(query)
    rows = synthesizer.sample_from_conditions([Condition(values, 2_000)])["t"]
    assert len(rows.query(query)) == len(rows.drop_duplicates()) == 2_000
    assert (rows["ill"] == "yes").mean() == pytest.approx((free["ill"] == "yes").mean(), abs=0.05)
    assert rows["p"].mean() == pytest.approx(free["p"].mean(), abs=0.08)


def test_rows_that_are_sampled_one_by_one_are_relabelled_too(synthesizer):
    synthesizer.adapt(FEW.assign(ill=np.where(FEW["p"] > 0, "yes", "no").astype(object)))
    rows = pd.concat([rows_of(synthesizer, 1) for _ in range(40)])
    assert ((rows["p"] > 0) == (rows["ill"] == "yes")).mean() > 0.75


def test_a_label_too_rare_for_the_new_rows_to_show_keeps_its_share():
    source = SOURCE.assign(ill=SOURCE["ill"].mask(SOURCE["noise"] > 2.3, "gravely"))
    synthesizer = sgn(source, target="ill", epochs=5)
    synthesizer.adapt(patients(100, 4, older=50).drop(columns="risk"))
    assert (rows_of(synthesizer)["ill"] == "gravely").mean() == pytest.approx(0.01, abs=0.005)


def test_an_order_outlasts_a_margin_that_the_new_rows_break():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.integers(18, 65, 600)})
    table["worked"] = rng.integers(0, table["age"] - 17)
    synthesizer = sgn(table, epochs=5)
    synthesizer.adapt(table[:100].assign(worked=table["worked"][:100] + 18))
    assert synthesizer.get_adaptation_summary().dropped_rules == ["worked + 18 <= age"]
    rows = rows_of(synthesizer)
    assert 0 <= (rows["age"] - rows["worked"]).min() < 10


def test_a_mixed_share_that_is_given_is_used(synthesizer):
    def accuracy(share):
        synthesizer.mixed_share = share
        synthesizer.adapt(FEW)
        assert synthesizer.get_adaptation_summary().mixed_share == share
        rows = rows_of(synthesizer)
        return ((np.sin(2 * rows["p"]) * rows["q"] > 0.1) == (rows["ill"] == "yes")).mean()

    # Mixes cannot know a relation that only the source shows.
    assert accuracy(0) > accuracy(1) + 0.05


@pytest.mark.parametrize(
    ("gains", "helped", "words"),
    [
        ([0.2, 0.2, 0.2], True, "Adapting helped"),
        ([0.2, 0.2, 0.01], None, "cannot tell"),
        ([0.2, 0.2, -0.01], None, "cannot tell"),
        ([0.2, 0.2, -0.2], False, "did not help"),
    ],
)
def test_helping_is_beating_every_baseline_beyond_chance(gains, helped, words):
    scores = 0.5 - pd.Series([*gains, 0], ["Source", "Pooled", "Flagged", "Adapted"])
    summary = AdaptationSummary(pd.DataFrame(), scores, scores * 0 + 0.05, 0.0, [])
    assert summary.helped is helped
    assert words in repr(summary)


def test_the_label_follows_given_columns(synthesizer):
    synthesizer.adapt(FEW)
    test = patients(1_000, 3, older=50)
    rows = synthesizer.sample_remaining_columns(test[["p", "q", "age"]])["t"]
    assert (rows["ill"] == test["ill"]).mean() > 0.8


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_rules_are_kept_but_for_those_that_the_new_rows_break(recipe):
    table = orders(3_100)
    few = table[3_000:].assign(
        net=lambda t: t["net"] * 10, gross=lambda t: (t["net"] + t["tax"]).round(2)
    )
    few["shipped"] -= pd.Timedelta(days=30)
    few.iloc[:30, :2] = "X1", "X"
    synthesizer = sgn(table[:3_000], target="paid", recipe=recipe, epochs=5)
    synthesizer.adapt(few)
    dropped = synthesizer.get_adaptation_summary().dropped_rules
    assert "ordered <= shipped" in dropped
    assert not synthesizer.get_learned_rules()["Rule"].isin(dropped).any()
    given = synthesizer.sample_remaining_columns(few[["town", "gross"]])["t"]
    for rows in (rows_of(synthesizer), given):
        assert (rows["town"].str[0] == rows["region"]).all()
        assert (rows["town"] == "X1").mean() == pytest.approx(0.3, abs=0.05)
        np.testing.assert_allclose(rows["net"] + rows["tax"], rows["gross"])
        assert rows["net"].median() > 5 * table["net"].median()
        assert (rows["tip"].notna() == rows["paid"]).all()
        assert pd.to_datetime(rows[["year", "month", "day"]]).notna().all()
        assert (rows["clock"] % 100 < 60).all()


@pytest.mark.filterwarnings("ignore:Replacing the default transformer")
def test_constraints_and_transformers_hold_without_clipping_back():
    source, few = (
        t.assign(cap=t["age"] + t["noise"].abs(), wing=t["ward"].str.upper()) for t in (SOURCE, FEW)
    )
    synthesizer = SGNSynthesizer(describe(source), "ill", epochs=2, random_state=0)
    synthesizer.add_constraints([Inequality("age", "cap"), FixedCombinations(["ward", "wing"])])
    synthesizer.auto_assign_transformers(source)
    synthesizer.update_transformers(
        {"p": FloatFormatter(learn_rounding_scheme=True, enforce_min_max_values=True)}
    )
    synthesizer.fit(source)
    synthesizer.adapt(few.assign(p=few["p"] + 20))
    rows = rows_of(synthesizer)
    assert (rows["cap"] >= rows["age"]).all()
    assert rows[["cap", "p"]].median().tolist() == pytest.approx([81, 20], abs=2)
    assert set(zip(rows["ward"], rows["wing"], strict=True)) >= {("c", "C"), ("d", "D")}
    with pytest.raises(Exception, match="inequality"):
        synthesizer.adapt(few.assign(cap=0.0))


def test_rows_with_a_gap_or_a_stray_text_keep_their_share():
    def table(n_rows, scale):
        rng = np.random.default_rng(n_rows)
        amounts = pd.Series(rng.lognormal(3, 0.3, n_rows) * scale).map("${:.2f}".format)
        amounts[::4], amounts[1::10] = None, "n/a"
        return pd.DataFrame(
            {"amount": amounts, "kind": rng.choice(["a", "b"], n_rows).astype(object)}
        )

    source = table(1_000, 1).assign(key=range(1_000))
    synthesizer = sgn(source, describe(source, key="id"), epochs=3, entity_column="key")
    synthesizer.adapt(table(100, 10))
    amounts = rows_of(synthesizer)["amount"]
    assert [amounts.isna().mean(), (amounts == "n/a").mean()] == pytest.approx(
        [0.25, 0.1], abs=0.04
    )
    assert amounts[amounts != "n/a"].str[1:].astype(float).dropna().between(50, 800).all()


def test_dtypes_widen_only_as_far_as_the_new_rows_need():
    small = pd.Series(np.arange(300) % 100, dtype="int8")
    table = pd.DataFrame(
        {
            "same": small,
            "large": small[::-1].to_numpy(),
            "gaps": small * 7 % 50,
            "flag": small % 3 > 0,
        }
    )
    synthesizer = sgn(table, epochs=1, learn_rules=False)
    few = table[:90].astype(float).assign(flag=[True, False, None] * 30)
    synthesizer.adapt(few.assign(large=few["large"] + 1_000, gaps=few["gaps"].mask(few.index < 30)))
    rows = rows_of(synthesizer)
    assert rows.dtypes.tolist() == ["int8", "int64", "float64", "object"]
    assert rows["large"].median() > 1_000
    assert rows[["gaps", "flag"]].isna().mean().tolist() == pytest.approx([1 / 3] * 2, abs=0.05)


@pytest.mark.parametrize(
    ("target", "recipe"), [("x", "default"), ("y", "default"), (None, "default"), ("x", "paper")]
)
@pytest.mark.parametrize("name", COLUMNS)
def test_each_kind_of_column_adapts_and_can_be_the_target(name, target, recipe):
    table = pd.DataFrame({"x": COLUMNS[name], "y": FLOATS[::-1].to_numpy()})
    public = ["x"] if name == "unique" else None  # Or else its values are made up.
    synthesizer = sgn(table[:240], target=target, recipe=recipe, epochs=1, public_columns=public)
    few = table[240:].assign(y=table["y"] + 1_000)
    synthesizer.adapt(few)
    rows = rows_of(synthesizer, 200)
    pd.testing.assert_series_equal(rows.dtypes, table.dtypes)
    # The paper's decoder, trained this briefly, goes only about half of the way.
    assert rows["y"].median() > (900 if recipe == "default" else 300)
    assert table["x"].isna().any() or rows["x"].notna().all()
    assert name not in CATEGORIES or set(rows["x"].dropna()) <= set(table["x"].dropna())
    given = synthesizer.sample_remaining_columns(few[["x"]])["t"]
    assert_frame_equal(given[["x"]].dropna(), few[["x"]].dropna())
    assert repr(synthesizer.get_adaptation_summary())
