import numpy as np
import pandas as pd
from tables import fitted, share_found

from sdv_bitshift import detect_metadata


def test_detection_is_corrected_and_says_so(capsys):
    rng = np.random.default_rng(0)
    n_rows = 3_000
    city, product = rng.integers(0, 60, (2, n_rows))
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(12, 900, n_rows), "D")
    table = pd.DataFrame(
        {
            "amount": [f"${cents / 100:.2f}" for cents in rng.permutation(90_000)[:n_rows]],
            "city": [f"City {number}" for number in city],
            "state": [f"State {number % 5}" for number in city],
            "zip": 10_000 + city,
            "product": rng.permutation(9_000)[product],
            "shelf": [f"S{number % 9}" for number in product],
            "age": rng.integers(18, 80, n_rows),
            "day": ["01/02/2020", *days.strftime("%d/%m/%Y")[1:]],
            "last_name": rng.choice(["Ek", "Oz"], n_rows),
            "email": [f"p{number}@real.org" for number in range(n_rows)],
        }
    )
    metadata = detect_metadata({"t": table})
    columns = metadata.tables["t"].columns
    assert {name: described["sdtype"] for name, described in columns.items()} == {
        **dict.fromkeys(["city", "state", "zip", "product", "shelf"], "categorical"),
        "amount": "categorical",
        "age": "numerical",
        "day": "datetime",
        "last_name": "last_name",
        "email": "email",
    }
    assert columns["day"]["datetime_format"] == "%d/%m/%Y"
    printed = capsys.readouterr().out
    assert "Changed 'city' from city to categorical" in printed
    assert "Anonymised: 'last_name' (last_name), 'email' (email)." in printed
    places = ["city", "state", "zip"]
    assert (
        share_found(fitted(table, metadata, epochs=1).sample(500)["t"][places], table[places]) == 1
    )


def test_places_that_single_people_out_stay_anonymised(capsys):
    table = pd.DataFrame({"city": [f"City {number // 2 * (number % 2)}" for number in range(100)]})
    assert detect_metadata(table, verbose=False).tables["table"].columns["city"]["sdtype"] == "city"
    assert capsys.readouterr().out == ""


def test_a_flag_with_a_personal_title_is_not_anonymised():
    table = pd.DataFrame({"voice_mail_plan": ["yes", "no"] * 10, "email": ["a@b.org", "no"] * 10})
    columns = detect_metadata(table, verbose=False).tables["table"].columns
    assert [column["sdtype"] for column in columns.values()] == ["categorical", "email"]
