import pandas as pd
import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal
from tables import customers, describe, fitted

from sdv_bitshift import SGNSynthesizer

NAMES = {name: [f"{name}{i}" for i in range(400)] for name in ("text", "coded", "mail")}
TABLE = customers(400).assign(number=range(400), **NAMES)
KEYS = {"primary_key": "text", "alternate_keys": ["number", "coded"]}
CODED = {"sdtype": "id", "regex_format": "[A-Z]{4}"}
METADATA = describe(TABLE, KEYS, text="id", number="id", coded=CODED, mail="email")


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_cluster_writes_the_rows_that_one_thread_makes(tmp_path):
    synthesizer = fitted(TABLE, METADATA, epochs=2)
    frame = synthesizer.to_dask(2_500, partition_rows=1_000)
    rows = frame.compute(scheduler="synchronous")
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, dashboard_address=None) as cluster,
        Client(cluster),
    ):
        frame.to_parquet(tmp_path, write_index=False)
    assert_frame_equal(pd.read_parquet(tmp_path), rows)
    assert_frame_equal(synthesizer.to_dask(2_500, 1_000).compute(scheduler="threads"), rows)
    pd.testing.assert_series_equal(rows.dtypes, TABLE.dtypes)
    assert all(rows[name].is_unique for name in ("text", "number", "coded"))
    for name in ("spend", "mail"):
        assert (rows[name][:1_000].to_numpy() == rows[name][1_000:2_000].to_numpy()).mean() < 0.01


def test_a_vast_frame_makes_only_the_partition_that_is_asked_for():
    table = TABLE.drop(columns=["coded", "number"])
    metadata = describe(table, {"primary_key": "text"}, text="id", mail="email")
    frame = fitted(table, metadata, epochs=1).to_dask(10**9 + 3, partition_rows=10**6)
    assert frame.partitions[-1].compute().index.tolist() == [10**9, 10**9 + 1, 10**9 + 2]


def test_an_adapted_synthesizer_stays_adapted():
    table = customers(400)
    synthesizer = fitted(table, cls=SGNSynthesizer, target="plan", epochs=1)
    synthesizer.adapt(table[:50].assign(age=table["age"] + 100))
    assert synthesizer.to_dask(200, 100).compute()["age"].median() > 100
