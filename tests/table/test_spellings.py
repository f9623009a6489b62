"""Each spelling is read as its value, is written back letter for letter, and refuses others."""

import datetime

import numpy as np
import pandas as pd
import pytest
from babel.dates import format_date
from babel.numbers import format_currency, format_decimal

from sdv_bitshift.saving.plain import from_plain, to_plain
from sdv_bitshift.table.formats.reading import ColumnSpec, read_column

RNG = np.random.default_rng(0)
N = 400
AMOUNTS = pd.Series((RNG.lognormal(7, 2, N) * RNG.choice([1, -1], N, p=[0.8, 0.2])).round(2))
DAYS = pd.Series(pd.Timestamp("2019-01-01") + pd.to_timedelta(RNG.integers(0, 1_800, N), "D"))
SECONDS = pd.Series(RNG.integers(0, 86_400, N))
TIMES = DAYS + pd.to_timedelta(SECONDS, "s")


def days(times):
    return (times - pd.Timestamp(0)) / pd.Timedelta(days=1)


def assert_round_trip(texts, expected, sdtype="categorical"):
    format_, cells, is_quantity = read_column(texts, ColumnSpec(sdtype))
    assert is_quantity
    np.testing.assert_allclose(cells, expected, rtol=1e-12)
    pd.testing.assert_series_equal(from_plain(to_plain(format_)).write(cells), texts)
    return format_


NUMBERS = {
    "decimal comma": lambda x: f"{x:.2f}".replace(".", ","),
    "brackets": lambda x: f"{x:.2f}" if x >= 0 else f"({-x:.2f})",
    "dollars in brackets": lambda x: f"${x:,.2f}" if x >= 0 else f"(${-x:,.2f})",
    "trailing minus": lambda x: f"{abs(x):,.2f}{'-' * (x < 0)}",
    "code after": "{:.2f} USD".format,
    "code before": "CHF {:.2f}".format,
    "leading space": " {:.2f}".format,
    "aligned": "{:12.2f}".format,
    "plus": "{:+.2f}".format,
    "unit": "{:.2f} kg".format,
    "percent": "{:.2f}%".format,
    "no trailing zeros": lambda x: format_decimal(x, locale="de"),
    **{
        locale: lambda x, c=currency, at=locale: format_currency(x, c, locale=at)
        for locale, currency in [
            ("en_US", "USD"),
            ("de_DE", "EUR"),
            ("fr_FR", "EUR"),
            ("de_CH", "CHF"),
            ("sv_SE", "SEK"),
            ("pt_BR", "BRL"),
            ("en_IN", "INR"),
            ("pl_PL", "PLN"),
        ]
    },
}


@pytest.mark.parametrize("name", NUMBERS)
@pytest.mark.parametrize("dtype", [object, "string"])
def test_numbers(name, dtype):
    assert_round_trip(AMOUNTS.map(NUMBERS[name]).astype(dtype), AMOUNTS)


@pytest.mark.parametrize("group", [",", ".", " "])
def test_thousands_are_told_from_decimals_by_the_numbers_without_any(group):
    whole = AMOUNTS.abs().round().clip(upper=999_999)
    assert_round_trip(whole.map(lambda x: f"{x:,.0f}".replace(",", group)), whole, "numerical")


@pytest.mark.parametrize("text", ["€5,00", "$3k", "5,00", "$1,23.00", "--5", "1 2", "5%", "free"])
def test_another_spelling_is_refused(text):
    dollars = assert_round_trip(AMOUNTS.map("${:.2f}".format), AMOUNTS)
    assert dollars.read(pd.Series(["($120.00)", "-$1,000", "7", 2.5])).tolist() == [
        -120,
        -1e3,
        7,
        2.5,
    ]
    with pytest.raises(ValueError, match=r"not spelled as its values are, such as '\$1234.50'"):
        dollars.read(pd.Series([text]))


@pytest.mark.parametrize(
    "codes",
    [
        [f"{n}.{end}" for n in range(250, 350) for end in ("0", "00", "1")],
        [f"{n / 10:.1f}" for n in range(2_500, 3_000)] * 4,
        [f"{n:05}" for n in range(400)],
        [f"E{n / 10:.1f}" for n in range(400)],
        [f"KX-{n}" for n in range(400)],
        ["$9.99", "$19.99", "$49.00"] * 20,
    ],
)
def test_codes_and_price_lists_stay_categories(codes):
    assert not read_column(pd.Series(codes), ColumnSpec("categorical"))[2]


@pytest.mark.parametrize(
    "spell",
    [
        *["%d/%m/%y", "%m/%d/%y", "%y-%m-%d", "%d-%b-%y", "%d.%m.%Y", "%B %d, %Y", "%Y年%m月%d日"],
        "%a, %d %b %Y",
        lambda day: day.strftime("%d%b%Y").upper(),
        lambda day: f"{day.month}/{day.day}/{day.year}",
        lambda day: f"{day:%b} {day.day}, {day.year}",
        *(lambda day, at=at: format_date(day, "long", at) for at in ("de", "es", "pl", "it")),
        lambda day: format_date(day, "medium", "fr"),
    ],
)
@pytest.mark.parametrize("dtype", [object, "string"])
def test_dates(spell, dtype):
    texts = DAYS.dt.strftime(spell) if isinstance(spell, str) else DAYS.map(spell)
    assert_round_trip(texts.astype(dtype), days(DAYS), "datetime")


@pytest.mark.parametrize(
    "spell",
    [
        *["%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S+01", "%Y-%m-%d %H:%M:%S UTC", "%Y%m%dT%H%M%S"],
        *["%d%b%Y:%H:%M:%S", "%a %b %d %H:%M:%S %Y", "%Y-%m-%d %H:%M:%S.000"],
        lambda t: f"{t.month}/{t.day}/{t.year} {(t.hour + 11) % 12 + 1}:{t:%M:%S %p}",
    ],
)
def test_timestamps(spell):
    texts = TIMES.dt.strftime(spell) if isinstance(spell, str) else TIMES.map(spell)
    assert_round_trip(texts, days(TIMES), "datetime")


def test_times_with_and_without_a_fraction():
    times = TIMES + pd.to_timedelta(SECONDS % 2 * 125, "ms")
    cells = read_column(times.map(pd.Timestamp.isoformat), ColumnSpec("datetime"))[1]
    np.testing.assert_allclose(cells, days(times), rtol=0, atol=1e-9)


def test_months_and_whole_numbers():
    months = DAYS.dt.to_period("M").dt.start_time
    for pattern in ("%Y-%m", "%b %Y", "%b-%y"):
        format_ = assert_round_trip(DAYS.dt.strftime(pattern), days(months), "datetime")
        assert format_.round(days(months).to_numpy() + 9).tolist() == days(months).tolist()
    assert_round_trip(
        DAYS.dt.strftime("%G-W%V"), days(DAYS.dt.to_period("W").dt.start_time), "datetime"
    )
    quarters = DAYS.dt.to_period("Q")
    assert_round_trip(quarters.astype(str), days(quarters.dt.start_time), "datetime")
    for pattern in ("%Y%m%d", "%d%m%Y"):
        assert_round_trip(DAYS.dt.strftime(pattern).astype(int), days(DAYS), "datetime")


def test_years_of_two_digits_stay_in_one_run():
    born = pd.Series(pd.date_range("1945-01-01", "2005-01-01", N).normalize())
    assert_round_trip(born.dt.strftime("%d/%m/%y"), days(born), "datetime")


def test_a_date_that_stands_for_never_is_a_date():
    texts = DAYS.dt.strftime("%Y-%m-%d").mask(SECONDS % 3 == 0, "9999-12-31")
    assert_round_trip(texts, days(DAYS).mask(SECONDS % 3 == 0, 2_932_896))


def test_dates_that_read_both_ways_are_refused_with_the_call():
    texts = DAYS[DAYS.dt.day <= 12].dt.strftime("%d/%m/%y")
    with pytest.raises(ValueError, match=r"any of \['%d/%m/%y', '%m/%d/%y'\].*update_column"):
        read_column(texts, ColumnSpec("datetime"))
    format_ = read_column(texts, ColumnSpec("datetime", "%d/%m/%y"))[0]
    assert format_.read(pd.Series(["05/02/23", datetime.date(2023, 2, 5)])).tolist() == [19_393] * 2
    for text in ("2023-02-05", "today", "31/02/23"):
        with pytest.raises(ValueError, match="such as '31/12/00'"):
            format_.read(pd.Series([text]))


@pytest.mark.parametrize(
    ("spell", "unit"),
    [
        (lambda s: f"{s // 3600:02}:{s // 60 % 60:02}:{s % 60:02}", 60),
        (
            lambda s: (
                f"{(s // 3600 + 11) % 12 + 1}:{s // 60 % 60:02}:{s % 60:02} {'ap'[s >= 43_200]}m"
            ),
            60,
        ),
        (lambda s: f"{s // 60}:{s % 60:02}", 86_400),
        (lambda s: str(pd.Timedelta(seconds=s)), 86_400),
        (lambda s: f"{s // 3600}h {s // 60 % 60}m {s % 60}s", 86_400),
        (lambda s: pd.Timedelta(seconds=s).isoformat(), 86_400),
        (lambda s: f"{s // 360}:{s // 6 % 60:02}:{s % 6}0", 8_640),
    ],
)
def test_times_of_day_and_durations(spell, unit):
    format_ = assert_round_trip(SECONDS.map(spell), SECONDS / unit)
    for text in ("12:75:00", "noon", "12"):
        with pytest.raises(ValueError, match="not spelled"):
            format_.read(pd.Series([text]))


@pytest.mark.parametrize(
    "column",
    [AMOUNTS, AMOUNTS.map("${:.2f}".format), DAYS, DAYS.dt.strftime("%d/%m/%Y"), TIMES.dt.time],
)
def test_common_placeholders_come_back_and_rare_ones_are_not_stored(column):
    column = column.astype(object)
    column[::10], column[1] = "unknown", "ask Ingrid"
    format_, cells, is_quantity = read_column(column, ColumnSpec("categorical"))
    assert is_quantity
    assert "Ingrid" not in repr(to_plain(format_))
    np.testing.assert_array_equal(format_.read(column), cells)
    written = format_.write(cells)
    assert written.drop(1).tolist() == column.drop(1).tolist()
    assert pd.isna(written[1])
