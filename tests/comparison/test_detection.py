"""Flaws that trees on plain columns miss are found, and their columns named."""

import numpy as np
import pandas as pd
import pytest
from tables import describe

from sdv_bitshift.evaluation.cells import Cells
from sdv_bitshift.evaluation.detection import Detector, Side


def sales(seed, n_rows=700):
    rng = np.random.default_rng(seed)
    price, weight = rng.lognormal(3, 1, (2, n_rows)).round(2)
    net, tax = rng.normal(900, 200, (2, n_rows)).round(2)
    town = rng.integers(120, size=n_rows)
    columns = {
        "price": price,
        "weight": weight,
        "cost": (price * weight).round(2),
        "net": net,
        "tax": tax,
        "gross": net + tax,
        "loan": 25 * rng.integers(40, 40_000, n_rows),
        "day": pd.to_datetime(np.busday_offset("2020-01-01", rng.integers(2_000, size=n_rows))),
        "town": town,
        "county": town % 30,
    }
    return pd.DataFrame(columns)


def detect(sample, real, holdout, owners=None):
    sdtypes = dict.fromkeys(("town", "county"), "categorical")
    cells = Cells.read(real, holdout, [sample], describe(real, **sdtypes).tables["t"].columns)
    sides = (
        Side(rows, positions // (owners or 1), {})
        for rows, positions in zip(
            [cells.holdout, *cells.synthetic], cells.positions[1:], strict=True
        )
    )
    return Detector(cells, 0).detect(*sides)


REAL, FRESH, HOLDOUT = sales(0, 2_000), sales(1), sales(2)
NOISE = np.random.default_rng(3).normal(size=len(FRESH))


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("loan", FRESH["loan"] + (9 * NOISE).astype(int), "round values"),
        ("day", FRESH["day"] + np.timedelta64(2, "D"), "weekday"),
        ("gross", (FRESH["gross"] + NOISE).round(2), "relation"),
        ("cost", (FRESH["cost"] * (1 + NOISE / 50)).round(2), "relation in logarithms"),
        ("county", FRESH["county"].mask(NOISE > 0, np.roll(FRESH["county"], 1)), "combinations"),
    ],
)
def test_a_flaw_is_found_and_named(name, values, kind):
    auroc, [first, *_] = detect(FRESH.assign(**{name: values}), REAL, HOLDOUT)
    assert auroc > 0.65
    assert first.kind == kind
    assert name in first.columns


@pytest.mark.parametrize("sample", [FRESH, REAL], ids=["unseen", "training"])
def test_real_rows_are_not_told_apart(sample):
    assert detect(sample, REAL, HOLDOUT) == (pytest.approx(0.5, abs=0.05), [])


def test_an_owners_rows_do_not_give_each_other_away():
    sample, holdout = (rows.loc[rows.index[:150].repeat(4)] for rows in (FRESH, HOLDOUT))
    assert (
        detect(sample, REAL, holdout, owners=4).auroc
        < 0.6
        < 0.9
        < detect(sample, REAL, holdout).auroc
    )


@pytest.mark.parametrize("names", [["town"], ["net"], ["day"], ["net", "nothing", "zero", "rare"]])
def test_narrow_and_empty_columns(names):
    def narrow(rows):
        return rows.assign(nothing=np.nan, zero=0, rare=rows["tax"][:1])[names]

    assert detect(*map(narrow, (FRESH, REAL, HOLDOUT))).auroc == pytest.approx(0.5, abs=0.06)
