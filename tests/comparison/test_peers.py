"""A peer that cannot hold a column one-hot gets it in ResBit code."""

import numpy as np
import pytest
from sdv.single_table import GaussianCopulaSynthesizer, TVAESynthesizer
from tables import customers, describe

from sdv_bitshift import compare

TABLE = customers(800)[["plan", "active"]].assign(shop=np.arange(800) % 120)
METADATA = describe(TABLE, shop="categorical")

pytestmark = pytest.mark.usefixtures("run_here")


class Cramped(TVAESynthesizer):
    def _fit(self, processed_data):
        if "shop" in processed_data:
            raise MemoryError
        super()._fit(processed_data)


class Full(GaussianCopulaSynthesizer):
    def fit(self, data):
        raise MemoryError("at shop number 98765")


def test_a_peer_runs_again_and_is_marked(tmp_path):
    peers = {"Cramped": Cramped(METADATA, epochs=1), "Roomy": TVAESynthesizer(METADATA, epochs=1)}
    result = compare(TABLE, METADATA, None, peers | {"Full": Full}, verbose=False)
    scores = result.to_frame()
    assert scores["Note"][1:].tolist() == [
        "One-hot: Failed: MemoryError. Run with ResBitEncoder on 'shop'.",
        "",
        "Failed: MemoryError. at shop number 98765",
    ]
    assert scores["Detection"].notna().tolist() == [True, True, True, False]
    assert result.samples["Cramped"]["shop"].isin(TABLE["shop"]).all()
    result.save_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.count("with ResBit<") == page.count("Cramped<small>with ResBit<") == 1
    assert "no scores for Full" in page
    assert "98765" not in page


def test_a_one_hot_run_that_cannot_fit_is_not_tried():
    peers = [TVAESynthesizer(METADATA, epochs=1)]
    scores = compare(TABLE, METADATA, None, peers, memory_limit_mb=0.5, verbose=False).to_frame()
    assert scores.loc["TVAE", "Note"].startswith("One-hot: It would need 1 MB. Run with ResBit")
