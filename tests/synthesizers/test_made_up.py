"""Ids, names, contacts and text are made up, in the form of the real ones."""

import pickle
import re
import uuid

import numpy as np
import pandas as pd
import pytest
from faker import Faker
from sdv.metadata import Metadata
from sdv.sampling import Condition
from tables import customers, describe, fitted, share_found, strings_in

from sdv_bitshift import SGNSynthesizer, WithheldWarning, detect_metadata

N = 400
RNG = np.random.default_rng(0)
NUMBERS = pd.Series(RNG.permutation(10**6)[:N])
BASE = customers(N)


def faked(function, locale="de_DE", n_rows=N):
    """German by default, so that no value that is made up in English is a real one by chance."""
    faker = Faker(locale)
    faker.seed_instance(0)
    return pd.Series([getattr(faker.unique, function)() for _ in range(n_rows)])


def plate(number):
    digits = f"{number:06}"
    return "N" + digits[:4] + (digits[4:] if number % 2 else "".join(RNG.choice([*"ABKLMPRT"], 2)))


def rows_of(table, metadata=None, n_rows=1_000, **options):
    metadata = metadata or detect_metadata({"t": table}, verbose=False)
    synthesizer = fitted(table, metadata, **({"epochs": 1} | options))
    return synthesizer, synthesizer.sample(n_rows)["t"]


@pytest.mark.parametrize(
    ("ids", "pattern"),
    [
        (10**7 + NUMBERS * 89, r"[1-9]\d{7}"),
        (pd.Series(range(1, N + 1)), r"[5-9]\d\d|\d{4}"),
        (pd.Series(range(N)).map("{:06}".format), r"00\d{4}"),
        (NUMBERS.map("KX-{:06}".format).astype("string"), r"KX-\d{6}"),
        (NUMBERS.map(lambda n: f"{['INV', 'CRN'][n % 2]}/{n:06}/A"), r"(INV|CRN)/\d{6}/A"),
        (NUMBERS.map(plate), r"N\d{4}(\d\d|[A-Z]{2})"),
        (faked("uuid4"), r"[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}"),
        (faked("uuid4").map(uuid.UUID), r"[-\da-f]{36}"),
        (NUMBERS.map(lambda n: RNG.bytes(8)), "b.*"),
    ],
)
def test_keys_are_new_and_unique_and_keep_their_form(ids, pattern):
    synthesizer, rows = rows_of(BASE.assign(x=ids))
    assert synthesizer.get_metadata().tables["t"].primary_key == "x"
    assert rows["x"].dtype == ids.dtype
    assert type(rows["x"][0]) is type(ids[0])
    assert rows["x"].map(str).str.fullmatch(pattern).all()
    assert pd.concat([rows, synthesizer.sample(20_000)["t"]])["x"].is_unique
    assert rows["x"].isin(ids).mean() < 0.005  # Where ids are scattered, 0.0004 is chance.


def test_keys_stay_unique_when_their_form_runs_out():
    ids = pd.Series([a + b for a in "ABCDEF" for b in "UVWXYZ"])
    table = BASE[:36].assign(x=ids)
    assert rows_of(table, describe(table, {"primary_key": "x"}, x="id"))[1]["x"].is_unique
    table = BASE[:100].assign(x=np.arange(100, dtype="int8"))
    with pytest.raises(ValueError, match=r"'x'.*wider dtype"):
        rows_of(table, describe(table, {"primary_key": "x"}, x="id"))


def test_made_up_values_follow_the_seed():
    table = BASE.assign(key=NUMBERS.map("K{:06}".format), mail=faked("email"))
    first, again, other, unseeded = (
        rows_of(table, random_state=seed)[1][["key", "mail"]] for seed in (0, 0, 1, None)
    )
    pd.testing.assert_frame_equal(first, again)
    assert all((first == rows).mean().max() < 0.01 for rows in (other, unseeded))


@pytest.mark.parametrize("spell", ["{0}.{1}", "{0:.1}{1}77", "{1}_{0}"])
def test_an_address_and_a_full_name_fit_their_row(spell):
    first, last = faked("first_name", "en_US"), faked("last_name", "en_US")
    mail = [spell.format(*names).lower() + "@real.org" for names in zip(first, last, strict=True)]
    table = BASE.assign(first_name=first, last_name=last, who=last + ", " + first, contact=mail)
    synthesizer, rows = rows_of(table)
    given = synthesizer.sample_from_conditions([Condition({"last_name": "Ek"}, 50)])["t"]
    for row in pd.concat([rows, given]).itertuples():
        expected = spell.format(row.first_name, row.last_name).lower().rstrip("7")
        assert re.fullmatch(re.escape(expected) + r"\d*@example\.(com|net|org)", row.contact)
        assert row.who == f"{row.last_name}, {row.first_name}"
    assert (given["last_name"] == "Ek").all()


def test_whether_personal_data_is_missing_follows_the_other_columns():
    table = BASE.assign(email=faked("email").where(BASE["plan"] != "free"))
    rows = rows_of(table, epochs=None)[1]
    assert (rows["email"].isna() == (rows["plan"] == "free")).mean() > 0.98


SECRETS = {
    "name": faked("name"),
    "Nachname": NUMBERS.map(lambda n: "Z" + "".join("aeioulmnrt"[int(d)] for d in str(n))),
    "mobil": faked("phone_number"),
    "where": faked("address"),
    "contact": faked("email"),
    "passport": NUMBERS.map("P{:08}".format),
    "notes": faked("sentence"),
    "名前": faked("name", "ja_JP"),
}


@pytest.mark.parametrize("source", ["ours", "SDV", "by hand"])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_no_real_name_contact_or_text_comes_back_or_is_saved(source, dtype):
    table = BASE.assign(**{name: column.astype(dtype) for name, column in SECRETS.items()})
    metadata = {
        "ours": detect_metadata({"t": table}, verbose=False),
        "SDV": Metadata.detect_from_dataframes({"t": table}),
        "by hand": describe(table),
    }[source]
    synthesizer, rows = rows_of(table, metadata)
    saved = strings_in(pickle.dumps((synthesizer, rows)))
    for name, real in SECRETS.items():
        assert not saved & set(real), name
        assert rows[name].dtype.name == table[name].dtype.name
        assert rows[name].nunique() > 400
    assert rows["contact"].str.contains("@").all()
    assert rows["notes"].str.fullmatch(r"[A-Z][\w ]*\.").all()


@pytest.mark.parametrize("n_bills", [3, 12])
@pytest.mark.parametrize("who", [SECRETS["name"], faked("last_name", "pl_PL")])
def test_a_persons_many_rows_give_away_no_profile(who, n_bills):
    people = BASE[:200].assign(who=who, salary=30_000 + NUMBERS % 60_000)
    table = people.loc[people.index.repeat(n_bills)].assign(bill=RNG.random(200 * n_bills))
    with pytest.warns(WithheldWarning, match="'who' loses 200 of its 200"):
        rows = rows_of(table, describe(table), epochs=30)[1]
    assert rows["who"].isin(who).mean() < 0.02  # Some surnames are Polish and English.
    assert share_found(rows, table[["salary"]]) < 0.03
    assert share_found(rows, table[["salary", "joined"]]) < 0.003


@pytest.mark.parametrize("cls", [None, SGNSynthesizer])
def test_common_values_of_a_text_column_keep_their_shares(cls):
    title = faked("job", "en_US").mask(BASE["plan"] == "plus", "nurse").mask(BASE["plan"] == "pro")
    table = BASE.assign(title=title)
    synthesizer, rows = rows_of(table, epochs=None, **({"cls": cls} if cls else {}))
    if cls:
        synthesizer.adapt(table[:100])
        rows = synthesizer.sample(1_000)["t"]
    assert set(rows["title"].dropna()) & set(title) == {"nurse"}
    assert (rows["title"] == "nurse").mean() == pytest.approx((title == "nurse").mean(), abs=0.08)
    assert ((rows["title"] == "nurse") == (rows["plan"] == "plus")).mean() > 0.95
    n_lost = (BASE["plan"] == "free").sum()
    assert synthesizer.get_withheld().to_numpy().tolist()[0] == [("title",), n_lost, 1, n_lost]
    given = synthesizer.sample_remaining_columns(table[["title"]])["t"]
    assert given["title"].fillna("").equals(title.fillna(""))


def test_a_form_that_few_people_have_is_not_stored():
    ids = NUMBERS.map("A-{:06}".format)
    ids[:40] = [f"SECRET-{n}" for n in range(40)]
    table = BASE.assign(order=ids, customer_id=np.arange(N).clip(39))
    saved = pickle.dumps(rows_of(table, describe(table, order="id", customer_id="id")))
    assert b"SECRET" not in saved


def test_amounts_and_dates_as_categories_get_new_levels():
    table = BASE.assign(
        spend=BASE["spend"].map("${:.2f}".format), joined=BASE["joined"].astype(str)
    )
    table = table.astype({"spend": "category", "joined": "category"})
    synthesizer, rows = rows_of(table)
    assert (rows.dtypes[["spend", "joined"]] == "category").all()
    assert rows["spend"].str.fullmatch(r"\$\d+\.\d\d").all()
    assert not strings_in(pickle.dumps(synthesizer)) & {*table["spend"], *table["joined"]}


@pytest.mark.parametrize(("locales", "letters"), [("ja_JP", r"[^\x00-\x7f]"), (None, "[a-z]")])
def test_locales_are_taken_as_sdv_takes_them(locales, letters):
    synthesizer, rows = rows_of(BASE.assign(name=SECRETS["name"]), locales=locales)
    assert rows["name"].str.contains(letters).all()
    assert synthesizer.get_parameters()["locales"] == locales


def test_notes_are_made_up_though_most_rows_have_a_default():
    notes = faked("sentence").where(np.arange(N) % 5 == 0, "none")
    _, rows = rows_of(BASE.assign(x=notes))
    assert (rows["x"] == "none").mean() == pytest.approx(0.8, abs=0.03)
