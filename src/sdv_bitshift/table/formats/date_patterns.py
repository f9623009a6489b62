"""The ``strftime`` patterns and month names that a date's text may have."""

import re
import warnings
from collections.abc import Iterator
from functools import cache
from typing import Literal

from babel import Locale
from babel.dates import get_day_names, get_month_names
from pandas.tseries.api import guess_datetime_format

from sdv_bitshift.table.formats.texts import Values, known_locales

_WIDTHS: dict[Literal["abbreviated", "wide"], str] = {"abbreviated": "%b", "wide": "%B"}
_TIME = re.compile(
    r"(?<!\d)\d\d?:\d\d(?P<seconds>:\d\d(?:(?P<point>[.,])\d+)?)?"
    r"(?:(?P<space> ?)(?P<half>[AaPp][Mm]))?"
    r"(?:(?P<gap> ?)(?P<offset>Z|[+-]\d\d(?::?\d\d)?))?"
)
# A word of three letters beside a number, and a year. Other text is not worth loading Babel for.
_WITH_WORD = re.compile(r"(?=.{6,45}$)(?=.*[^\W\d_]{3})(?=.*(?<!\d)(\d\d|\d{4})(?!\d))")
_UNSEPARATED = {
    6: ["%Y%m", "%y%m%d"],
    8: ["%Y%m%d", "%d%m%Y", "%m%d%Y"],
    12: ["%Y%m%d%H%M"],
    14: ["%Y%m%d%H%M%S"],
}
QUARTERS = [f"Q{month // 3 + 1}" for month in range(12)]
"""A quarter is read as a name for its months."""

_QUARTER = re.compile(r"\d{4}[-/ ]?Q[1-4]|Q[1-4][-/ ]\d{4}")
_YEARS = {2: "%y", 4: "%Y"}


def words_regex(words: list[str]) -> re.Pattern[str]:
    choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return re.compile(rf"(?<![^\W\d_])(?:{choices})(?![^\W\d_])", re.IGNORECASE)


def find_months(texts: Values) -> tuple[str, list[str]] | None:
    """The directive and the twelve names, as these texts spell them, if most name a month."""
    if 2 * sum(map(bool, map(_QUARTER.fullmatch, texts))) > len(texts):
        return "%b", QUARTERS
    worded = [text for text in texts if _WITH_WORD.match(text)]
    if 2 * len(worded) <= len(texts):
        return None
    best, most = None, len(worded) // 2
    for directive, names, regex in _month_names():
        found = [match[0] for text in worded if (match := regex.search(text))]
        if len(found) > most:
            cases = ([case(n) for n in names] for case in (str, str.upper, str.lower, str.title))
            best = directive, max(cases, key=lambda case: sum(name in case for name in found))
            if (most := len(found)) == len(worded):
                break
    return best


@cache
def _month_names() -> list[tuple[str, list[str], re.Pattern[str]]]:
    lists = {}
    for locale in known_locales():
        for width, directive in _WIDTHS.items():
            for names in (get_month_names(width, c, locale) for c in ("format", "stand-alone")):
                ordered = [names[month] for month in range(1, 13)]
                lists[tuple(name.rstrip(".") for name in ordered)] = directive
                lists[tuple(ordered)] = directive
    worded = [names for names in lists if not any(map(str.isdigit, "".join(names)))]
    # Names with their dots come first, so that a dot is no part of the pattern.
    worded.sort(key=lambda names: "." not in "".join(names) and names[9][:3] != "Oct")
    return [(lists[names], list(names), words_regex(list(names))) for names in worded]


def guess_patterns(text: str, months: tuple[str, list[str]] | None) -> list[str]:
    """Every order of day, month and year that this text could have."""
    if week := re.fullmatch(r"\d{4}([- ]?W)\d\d", text):
        return [f"%G{week[1]}%V"]
    pattern = _TIME.sub(_time_pattern, text.strip().replace("%", "%%"), count=1)
    n_months = 0
    if months:
        pattern, n_months = words_regex(months[1]).subn(f"{{{months[0]}}}", pattern, count=1)
    for directive, regex in _weekdays():
        pattern = regex.sub(f"{{{directive}}}", pattern, count=1)
    literals, numbers = re.split(r"\d+", pattern), re.findall(r"\d+", pattern)
    if re.sub(r"{.*?}-?|[ ,.]", "", literals[0]):
        return []
    orders = _orders([len(number) for number in numbers], literals, has_month=bool(n_months))
    patterns = ["".join(map("".join, zip(literals, [*o, ""], strict=True))) for o in orders]
    if not patterns and len(numbers) > 1:
        with warnings.catch_warnings(action="ignore"):  # It warns of day-first dates.
            guess = guess_datetime_format(text) or ""
        patterns = [guess] * guess.startswith("%Y%m%d")
    return [re.sub("[{}]", "", pattern) for pattern in patterns]


def _orders(lengths: list[int], literals: list[str], *, has_month: bool) -> Iterator[list[str]]:
    if not lengths:
        return
    first, last = _YEARS.get(lengths[0]), _YEARS.get(lengths[-1])
    if has_month:
        if lengths == [4] or (lengths == [2] and literals[0].endswith("-")):
            yield [_YEARS[lengths[0]]]
        is_range = literals[1:2] == ["-"] and not literals[0].endswith("-")  # November 15-19
        if len(lengths) == 2 and last and lengths[0] <= 2 and not is_range:
            yield ["%d", last]
        if len(lengths) == 2 and first and lengths[1] <= 2 and "%b" in literals[1].lower():
            yield [first, "%d"]
    elif len(lengths) == 1:
        yield from ([pattern] for pattern in _UNSEPARATED.get(lengths[0], []))
    elif len(lengths) == 2 and sorted(lengths) in ([2, 4], [1, 4]) and literals[1] in "-/年":
        yield ["%Y", "%m"] if lengths[0] == 4 else ["%m", "%Y"]
    elif len(lengths) == 3 and (literals[1] == literals[2] != ", " or not literals[1].isascii()):
        if last and max(lengths[:2]) <= 2:
            yield from (["%d", "%m", last], ["%m", "%d", last])
        if first and max(lengths[1:]) <= 2:
            yield [first, "%m", "%d"]


@cache
def _weekdays() -> list[tuple[str, re.Pattern[str]]]:
    names = {width: get_day_names(width, locale=Locale("en")).values() for width in _WIDTHS}
    return [
        (_WIDTHS[w].replace("b", "a").replace("B", "A"), words_regex([*names[w]])) for w in names
    ]


def _time_pattern(time: re.Match[str]) -> str:
    parts = time.groupdict("")
    pattern = ("%I:%M" if parts["half"] else "%H:%M") + ":%S" * bool(parts["seconds"])
    for name, spelled in (("point", "{point}%f"), ("half", "{space}%p"), ("offset", "{gap}%z")):
        pattern += spelled.format(**parts) * bool(parts[name])
    return f"{{{pattern}}}"
