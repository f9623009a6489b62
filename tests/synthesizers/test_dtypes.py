"""Every dtype passes through detection, and comes back as it went in."""

import io

import numpy as np
import pandas as pd
import pytest
from columns import CATEGORIES, COLUMNS, FLOATS, QUANTITIES
from tables import customers, fitted

from sdv_bitshift import detect_metadata


def sample_like(table, n_rows=300):
    rows = fitted(table, detect_metadata({"t": table}, verbose=False), epochs=1).sample(n_rows)["t"]
    pd.testing.assert_series_equal(rows.dtypes, table.dtypes)
    return rows


@pytest.mark.parametrize("name", [name for name in COLUMNS if name != "unique"])
def test_each_kind_of_column_is_detected(name):
    real = COLUMNS[name]
    sampled = sample_like(pd.DataFrame({"x": real, "y": FLOATS[::-1].to_numpy()}))["x"].dropna()
    assert set(map(type, sampled)) == set(map(type, real.dropna()))
    if name in CATEGORIES:
        assert set(sampled) == set(real.dropna())
    elif name in QUANTITIES:
        assert sampled.nunique() > 60


def test_numbers_that_were_once_single_precision_stay_so():
    doubles = np.random.default_rng(0).lognormal(size=(2, 500))
    table = pd.DataFrame({"x": doubles[0], "y": doubles[1].astype("f4").astype("f8")})
    synthesizer = fitted(pd.read_csv(io.StringIO(table.to_csv(index=False))), epochs=1)
    rows = synthesizer.sample(300)["t"]
    assert (rows.astype("f4") == rows).mean().tolist() == [0, 1]
    given = pd.DataFrame({"y": [1.1, 0.7]})
    assert synthesizer.sample_remaining_columns(given)["t"]["y"].tolist() == [1.1, 0.7]


def test_a_file_that_arrow_read():
    text = customers(200).to_csv(index=False)
    rows = sample_like(pd.read_csv(io.StringIO(text), dtype_backend="pyarrow"))
    assert set(rows["plan"]) == {"free", "plus", "pro"}
    assert pd.to_datetime(rows["joined"].astype(object), format="%Y-%m-%d").nunique() > 200
