"""What a program may expect of any SDV synthesizer."""

import datetime
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from rdt.transformers import AnonymizedFaker, UnixTimestampEncoder
from sdv.cag import Inequality, SingleTableProgrammableConstraint
from sdv.errors import SynthesizerInputError
from sdv.metadata import Metadata
from sdv.sampling import Condition
from tables import customers, describe, fitted

from sdv_bitshift import TRBDSynthesizer, detect_metadata

RNG = np.random.default_rng(0)
TABLE = customers(600)
SALES = TABLE[["plan", "age"]].assign(price=TABLE["spend"], key=range(600))
SALES["paid"] = (SALES["price"] * RNG.uniform(0.1, 1, 600)).round(2)


class PaidWithinPrice(SingleTableProgrammableConstraint):
    """Stores other quantities under the same names."""

    def get_updated_metadata(self, metadata):
        return metadata

    def transform(self, data):
        return data.assign(price=np.log(data["price"]), paid=data["paid"] / data["price"])

    def reverse_transform(self, data):
        price = np.exp(data["price"])
        return data.assign(price=price, paid=data["paid"] * price)

    def is_valid(self, data):
        return pd.Series((data["paid"] <= data["price"]).to_numpy())


class Sorting(PaidWithinPrice):
    def transform(self, data):
        return data.sort_values("paid", ignore_index=True)

    def reverse_transform(self, data):
        return data.sort_values("price", ignore_index=True)


def constrained(table, constraints, metadata=None, **options):
    synthesizer = TRBDSynthesizer(metadata or describe(table), random_state=0, **options)
    synthesizer.add_constraints(constraints)
    synthesizer.fit(table)
    return synthesizer


@pytest.mark.parametrize("constraint", [PaidWithinPrice, Sorting])
def test_no_row_breaks_a_programmable_constraint_or_a_condition(constraint):
    metadata = describe(SALES, {"primary_key": "key"}, key="id")
    synthesizer = constrained(SALES, [constraint()], metadata)
    rows = synthesizer.sample_from_conditions([Condition({"price": 50}, 50)])["t"]
    assert (rows["price"] == 50).all()
    assert rows["paid"].between(0, 50).all()
    for names in (["plan"], ["plan", "age"], ["price", "age"], ["price", "paid"]):
        rows = synthesizer.sample_remaining_columns(SALES[names])["t"]
        pd.testing.assert_frame_equal(rows[names], SALES[names], check_exact=True)
        assert (rows["paid"] <= rows["price"]).all()
        assert rows["key"].is_unique
        # The other columns are those of the same row.
        assert rows.loc[rows["plan"] == "pro", "price"].median() > 2 * SALES["price"].median()
    with pytest.raises(ValueError, match=r"Unable to sample 1 of 1 rows|impossible"):
        synthesizer.sample_from_conditions([Condition({"price": 20, "paid": 21})], 3)


def test_a_constraint_costs_no_learned_rule():
    table = pd.DataFrame({"net": TABLE["spend"], "tax": (TABLE["age"] / 7).round(2)})
    table["gross"] = (table["net"] + table["tax"]).round(2)
    synthesizer = constrained(table, [Inequality("net", "gross", strict_boundaries=True)])
    given = synthesizer.sample_from_conditions([Condition({"gross": 40.0}, 100)])["t"]
    for rows in (synthesizer.sample(2_000)["t"], given):
        np.testing.assert_allclose(rows["net"] + rows["tax"], rows["gross"])
        assert (rows["net"] < rows["gross"]).all()


def test_threads_share_a_synthesizer():
    synthesizer = fitted(SALES, describe(SALES, {"primary_key": "key"}, key="id"), epochs=1)

    def sample(number):
        if number % 2:
            return synthesizer.sample_from_conditions([Condition({"age": 30}, 50)])["t"]
        return pickle.dumps(synthesizer) and synthesizer.sample(50)["t"]

    with ThreadPoolExecutor(4) as pool:
        rows = pd.concat(pool.map(sample, range(60)))
    assert rows["key"].nunique() == len(rows) == 3_000


def test_whole_numbers_as_column_names():
    table = TABLE.set_axis([5, 4, 3, "discount", 1, 0], axis=1)
    synthesizer = fitted(table, detect_metadata({"t": table}, verbose=False), epochs=1)
    for rows in (
        synthesizer.sample(0)["t"],
        synthesizer.sample_remaining_columns(table[[5]][:9])["t"],
        synthesizer.sample_from_conditions([Condition({4: 30}, 5)])["t"],
        pickle.loads(pickle.dumps(synthesizer)).sample(5)["t"],
        synthesizer.to_dask(5).compute(),
    ):
        pd.testing.assert_series_equal(rows.dtypes, table.dtypes)


def test_an_unknown_locale_is_named():
    with pytest.raises(SynthesizerInputError, match="'locales'"):
        TRBDSynthesizer(describe(TABLE), locales=["klingon"])


def test_copy_on_write():
    with pd.option_context("mode.copy_on_write", True):
        table = SALES.assign(fee=SALES["price"].map("${:.2f}".format).mask(SALES["age"] < 25, "-"))
        synthesizer = fitted(table, detect_metadata({"t": table}, verbose=False), epochs=1)
        rows = synthesizer.sample_from_conditions([Condition({"age": 30}, 2)])["t"]
    assert rows["age"].tolist() == [30, 30]


def test_a_condition_is_read_in_its_columns_spelling():
    table = TABLE.assign(spend=(TABLE["spend"] - 130).map("${:.2f}".format))
    synthesizer = fitted(table, epochs=1)
    rows = synthesizer.sample_from_conditions([Condition({"spend": "($120.00)"})])["t"]
    assert rows["spend"].tolist() == ["$-120.00"]
    for text in ("€5,00", "$3k"):
        with pytest.raises(ValueError, match=r"'spend'.*not spelled"):
            synthesizer.sample_from_conditions([Condition({"spend": text})])


def test_dask_writes_objects_that_are_not_text(tmp_path):
    table = TABLE.assign(
        active=TABLE["active"].astype(object).where(TABLE["age"] > 25, None),
        joined=TABLE["joined"].dt.date,
        spend=TABLE["spend"].map(lambda x: Decimal(f"{x:.2f}")),
        mail=pd.Categorical([f"p{n}@real.org" for n in range(600)]),
    )
    synthesizer = fitted(table, detect_metadata({"t": table}, verbose=False), epochs=1)
    synthesizer.to_dask(900, 300).to_parquet(tmp_path)
    rows = pd.read_parquet(tmp_path)
    assert set(rows["active"].dropna()) == {True, False}
    assert (type(rows["joined"][0]), type(rows["spend"][0])) == (datetime.date, Decimal)
    assert rows["mail"].str.contains("@example").all()


def test_refitting_a_loaded_synthesizer_warns_of_no_range():
    synthesizer = fitted(TABLE, Metadata.detect_from_dataframes({"t": TABLE}), epochs=1)
    loaded = pickle.loads(pickle.dumps(synthesizer))
    loaded.fit(TABLE)  # A warning would fail the test.
    pd.testing.assert_frame_equal(loaded.sample(50)["t"], synthesizer.sample(50)["t"])


def test_a_transformers_gaps_survive_its_range():
    table = TABLE[["joined"]][:100].mask(lambda t: t.assign(joined=t.index % 5 == 0))
    synthesizer = TRBDSynthesizer(describe(table), random_state=0)
    synthesizer.auto_assign_transformers(table)
    encoder = UnixTimestampEncoder(
        missing_value_generation="from_column", enforce_min_max_values=True
    )
    synthesizer.update_transformers({"joined": encoder})
    synthesizer.fit(table)
    assert synthesizer.sample(2_000)["t"]["joined"].isna().mean() == pytest.approx(0.2, abs=0.04)


def test_the_users_own_generator_wins_and_follows_the_seed():
    def jobs(seed):
        table = TABLE.assign(job=[f"j{n}" for n in range(600)])
        synthesizer = TRBDSynthesizer(describe(table, job="job"), epochs=1, random_state=seed)
        synthesizer.auto_assign_transformers(table)
        synthesizer.update_transformers({"job": AnonymizedFaker("color", "hex_color")})
        synthesizer.fit(table)
        return synthesizer.sample(50)["t"]["job"]

    assert jobs(0).str.startswith("#").all()
    assert jobs(0).equals(jobs(0))
    assert not jobs(0).equals(jobs(1))


def test_wholly_empty_rows_make_no_partly_empty_ones():
    table = SALES.join(TABLE[["active", "joined"]]).reindex(range(660))
    missing = fitted(table, detect_metadata({"t": table}, verbose=False)).sample(3_000)["t"].isna()
    assert (missing.any(axis=1) == missing.all(axis=1)).all()
    assert missing.all(axis=1).mean() == pytest.approx(60 / 660, abs=0.02)
