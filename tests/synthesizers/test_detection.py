import io
import re
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sdv.errors import InvalidDataError, InvalidDataTypeError
from sdv.single_table import GaussianCopulaSynthesizer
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


RNG = np.random.default_rng(0)
N = 400
DAYS = pd.Series(pd.Timestamp("2019-01-01") + pd.to_timedelta(RNG.integers(0, 1_800, N), "D"))
AMOUNTS = pd.Series(RNG.lognormal(6, 1, N).round(2))
SALARIES = pd.Series(30_000 + RNG.permutation(60_000)[:N])


def detected(name, values):
    table = pd.DataFrame({name: values, "other": RNG.random(len(values))})
    return detect_metadata(table, verbose=False).tables["table"].columns[name]["sdtype"]


def sample_of(table, n_rows=1_000, **options):
    metadata = detect_metadata({"t": table}, verbose=False)
    return fitted(table, metadata, **({"epochs": 1} | options)).sample(n_rows)["t"]


@pytest.mark.parametrize(
    ("name", "values", "sdtype"),
    [
        ("salary", SALARIES, "numerical"),
        ("x", range(1900, 2020), "numerical"),
        ("day", range(N), "numerical"),
        ("x", 1_600_000_000 + RNG.permutation(10**6)[:N], "numerical"),
        ("x", RNG.permutation(80), "numerical"),
        ("test_id", ["covid", "flu"] * 200, "categorical"),
        ("league_id", [1, 2] * 200, "ordinal"),
        ("sent_email", [0.0, 1.0] * 200, "ordinal"),
        ("email_kind", ["work", "home"] * 200, "categorical"),
        ("city_population", SALARIES * 37, "numerical"),
        ("latitude", RNG.normal(50, 1, N), "numerical"),
        ("x", range(1, N), "id"),
        ("Unnamed: 0", RNG.permutation(100), "id"),
        ("Kundennummer", RNG.integers(10**7, 10**8, N), "id"),
        ("x", SALARIES.map("KX-{:06}".format), "id"),
        ("x", SALARIES.map("{:07}".format), "id"),
        ("x", [uuid.UUID(bytes=RNG.bytes(16)) for _ in range(N)], "id"),
        ("shop_id", [*range(25)] * 16, "categorical"),
        ("patient_id", [*range(25)] * 16, "id"),
        ("customer_id", [*range(100)] * 4, "id"),
        ("contact", SALARIES.map("p{}@real.org".format), "email"),
        ("mobil", SALARIES.map("+47 912 {}".format), "phone_number"),
        ("x", DAYS.dt.strftime("%Y%m%d").astype(int), "datetime"),
        ("x", DAYS.dt.strftime("%Y%m%d").astype(float).mask(AMOUNTS < 99), "datetime"),
        ("x", DAYS.dt.strftime("%d%b%Y").str.upper().astype("string"), "datetime"),
        ("x", DAYS.astype(object).mask(DAYS.index == 5, "tbd"), "datetime"),
        ("x", RNG.integers(18, 80, N).astype(str).tolist() + ["?"] * 9, "numerical"),
    ],
)
def test_values_decide_and_a_title_only_hints(name, values, sdtype):
    assert detected(name, list(values) if isinstance(values, range) else values) == sdtype


def test_what_cannot_be_told_is_named_with_the_call_that_settles_it(capsys):
    days = DAYS[DAYS.dt.day <= 12].reset_index(drop=True)
    table = pd.DataFrame({"n": range(len(days)), "day": days.dt.strftime("%d/%m/%y")})
    metadata = detect_metadata({"t": table})
    with pytest.raises(InvalidDataError, match=r"'day'.*any of"):
        fitted(table, metadata)
    calls = re.findall(r"metadata\..*\)", capsys.readouterr().out)
    assert len(calls) == 2
    exec("\n".join(calls))
    rows = fitted(table, metadata, epochs=1).sample(100)["t"]
    assert pd.to_datetime(rows["day"], format="%d/%m/%y").between(days.min(), days.max()).all()


@pytest.mark.parametrize(
    ("column", "pattern"),
    [
        (SALARIES, r"[3-8]\d{4}"),
        (AMOUNTS.map(lambda x: f"{x:,.2f}".translate({44: 46, 46: 44})), r"(\d+\.)?\d{1,3},\d\d"),
        (AMOUNTS.map("({:.2f})".format), r"\(\d+\.\d\d\)"),
        (AMOUNTS.astype(object).mask(AMOUNTS.index % 10 == 0, "-"), r"\d+\.\d\d?|-"),
        (
            DAYS.dt.strftime("%Y%m%d").astype(int).mask(AMOUNTS < 200, 0),
            r"0|20\d\d(0\d|1[0-2])[0-3]\d",
        ),
        (DAYS.dt.strftime("%d-%b-%y"), r"\d\d-[A-Z][a-z]{2}-(19|2[0-3])"),
        (DAYS.dt.strftime("%Y%m%d").astype(int), r"20\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])"),
        (DAYS.dt.strftime("%Y-%m-%d").mask(AMOUNTS < 200, "9999-12-31"), r"20[-\d]{8}|9999-12-31"),
        (DAYS.dt.strftime("%d/%m/%Y").mask(AMOUNTS < 200, "unknown"), r"\d\d/\d\d/20\d\d|unknown"),
    ],
)
def test_quantities_get_new_values_in_their_spelling(column, pattern):
    sampled = sample_of(column.to_frame("x"))["x"]
    assert sampled.dtype == column.dtype
    assert sampled.astype(str).str.fullmatch(pattern).all()
    assert sampled.isin(column).mean() < 0.6


def test_amounts_of_several_spellings_are_refused():
    amounts = AMOUNTS.map(lambda x: f"{'$€'[int(x) % 2]}{x:.2f}")
    with pytest.raises(InvalidDataError, match=r"'x'.*not spelled as numbers of one kind"):
        sample_of(amounts.to_frame("x"))


def test_coordinates_stay_near_their_towns():
    towns = np.array([[59.9, 10.7], [41.9, 12.5], [52.5, 13.4], [40.4, -3.7], [48.9, 2.3]])
    points = towns[RNG.integers(5, size=2_000)] + RNG.normal(0, 0.05, (2_000, 2))
    table = pd.DataFrame(points.round(5), columns=["latitude", "longitude"])
    rows = sample_of(table, epochs=None)
    distances = np.linalg.norm(rows.to_numpy()[:, None] - towns, axis=2).min(axis=1)
    assert (distances < 0.5).mean() > 0.85
    assert share_found(rows, table) == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b;c\n" + "1;x;2\n" * 5, "sep=';'"),
        ("a;b;c\n" + "1,5;x;2,5\n" * 5, "sep=';'"),
        ("a\tb\n" + "1\tx\n" * 5, r"sep='\\t'"),
        ("sep=,\na,b,c\n" + "1,x,2\n" * 5, "skiprows=1"),
        (",,,\n,a,b,c\n" + ",1,x,2\n" * 5, "header=1"),
        ("Sales 2024,,\n,,\na,b,c\n" + "1,x,2\n" * 5, "header=2"),
    ],
)
def test_a_file_that_pandas_misread_is_refused_with_the_cause(text, message):
    with pytest.raises(InvalidDataError, match=message):
        detect_metadata(pd.read_csv(io.StringIO(text)))


def test_a_frame_of_another_library_is_refused_with_the_call():
    with pytest.raises(InvalidDataTypeError, match=r"pyarrow. Call its to_pandas\(\)"):
        detect_metadata(pa.table({"x": [1, 2]}))


def test_the_metadata_suits_the_hosts_own_synthesizers_and_holds_no_value():
    table = pd.DataFrame(
        {"fee": AMOUNTS.map("${:.2f}".format), "stars": SALARIES % 5, "n": SALARIES}
    )
    metadata = detect_metadata(table.assign(day=DAYS), verbose=False)
    assert not re.search(r"\d\d", str(metadata.to_dict()))
    synthesizer = GaussianCopulaSynthesizer(metadata)
    synthesizer.fit({"table": table.assign(day=DAYS)})
    assert set(synthesizer.sample(200)["table"]["stars"]) == set(range(5))
