"""What one column holds, by its values. Its title only tips the balance."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sdv_bitshift.synthesizers.detection_numbers import Neighbours, counts_rows, looks_issued
from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.formats.dates import AmbiguousDatesError
from sdv_bitshift.table.formats.format import NumberFormat, fits_floats
from sdv_bitshift.table.formats.made_up.kinds import (
    MIN_OWNERS,
    PERSONAL_KINDS,
    find_kind,
    recognise,
)
from sdv_bitshift.table.formats.quantities import Quantities, find_quantities
from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES
from sdv_bitshift.table.formats.text_numbers import are_amounts
from sdv_bitshift.table.formats.texts import Values, are_text, distinct, spread
from sdv_bitshift.table.people import PLACE_SDTYPES

_MAX_LONELY_PLACES = 0.25  # Of the rows. Beyond it, a place singles people out.
_MAX_LONELY_CODES = 0.1  # Of the rows. Codes repeat.
_MIN_DATES = {6: 20, 8: 5, 12: 5, 14: 5}  # By digits: so many numbers are not all dates by chance.
_MIN_PERSONAL_DIGITS = 7  # Those of a local phone number.
_ID_WORDS = {"id", "uuid", "guid", "key", "pk", "rowid", "rownames", "identifier"}
_NUMBERING_WORDS = {"no", "nr", "num", "number", "index", "serial", "ref", "row", "obs", "code"}
_PERSON_WORDS = {
    *("customer", "client", "patient", "subject", "participant", "person", "individual"),
    *("user", "member", "employee", "account", "passport"),
}
_CODE_WORDS = {"zip", "code", "postal", "sku"}
_MEASURE = re.compile(
    r"t|time|age|(year|month|week|day|hour)s?|period|rank|lag|count|score|price|size|weight|pop\w*"
)
_ANSWERS = {"yes", "no", "y", "n", "true", "false", "0", "1"}


_MAX_RANKS = 300  # Fewer numbers that run on, but out of order, may be places in a ranking.
_MAX_THINGS = 50  # Taken for people, so few shops or plots would have all their traits withheld.
_MAX_LEVELS = 10  # As in SDV, so few whole numbers are ordinal.
_NOUNS = {"date": "dates", "time of day": "times of day", "duration": "durations"}

Doubt = tuple[str, dict[str, str]]
"""What else a column could be, and the description for that."""

_UNREAD: Doubt = ("codes. Amounts need one spelling, or fit refuses them", {"sdtype": "id"})
_QUANTITY: Doubt = ("a quantity", {"sdtype": "numerical"})


@dataclass(frozen=True)
class Verdict:
    sdtype: str
    read_as: str = ""
    """What the column holds, where its dtype does not show it."""
    datetime_format: str | None = None
    doubt: Doubt | None = None
    made_up: bool = False
    """Whether made-up values stand in for its rare categories."""

    @property
    def description(self) -> dict[str, Any]:
        """Without ranges, which are somebody's values, and would refuse next month's table."""
        described: dict[str, Any] = {"sdtype": self.sdtype}
        if self.sdtype not in (*MODELLED_SDTYPES, "id"):
            described["pii"] = True
        if self.datetime_format:
            described["datetime_format"] = self.datetime_format
        return described


@dataclass(frozen=True)
class _Column:
    cells: pd.Series
    values: Values
    counts: Values
    titled: str | None
    """The sdtype of personal data that SDV reads in the title."""
    neighbours: Neighbours

    @property
    def name(self) -> str:
        return self.cells.name

    @property
    def words(self) -> list[str]:
        return re.findall(r"[^\W\d_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", self.name).lower())

    @property
    def is_unique(self) -> bool:
        return len(self.values) >= max(0.95 * self.counts.sum(), MIN_IDENTITIES)

    @property
    def lonely_share(self) -> float:
        return float((self.counts == 1).sum() / self.counts.sum())

    @property
    def is_titled_id(self) -> bool:
        """Whether the title says id, and there are values enough to be ids."""
        words = self.words or [""]
        says_id = words[-1] in _ID_WORDS or words[0] in ("id", "unnamed")
        return says_id and (self.is_unique or len(self.values) >= MIN_OWNERS)

    @property
    def is_titled_person(self) -> bool:
        words = self.words or [""]
        says_person = words[0] in _PERSON_WORDS and set(words[1:]) <= _NUMBERING_WORDS
        return says_person and len(self.values) >= MIN_OWNERS

    @property
    def is_titled_numbering(self) -> bool:
        """Such as ``Row No``, ``patid``, or the index that pandas saved without a name."""
        last = (self.words or [""])[-1]
        return last in (*_NUMBERING_WORDS, "unnamed") or last.endswith(("id", "nr", "num"))

    def as_id(self) -> Verdict:
        is_common = np.median(self.counts) >= MIN_IDENTITIES
        is_thing = len(self.words) > 1 and _PERSON_WORDS.isdisjoint(self.words)
        if is_common and is_thing and len(self.values) < _MAX_THINGS:
            return Verdict("categorical", doubt=("an id of people", {"sdtype": "id"}))
        return Verdict("id", doubt=("a category", {"sdtype": "categorical"}) if is_common else None)


def judge(cells: pd.Series, titled: str | None, neighbours: Neighbours) -> Verdict:
    """``titled`` is the sdtype of personal data that the title suggests."""
    kind = cells.dtype.kind
    if kind in "bM" or cells.isna().all():
        return Verdict(
            "datetime" if kind == "M" else "numerical" if kind in "iuf" else "categorical"
        )
    codes, values = distinct(cells)
    column = _Column(cells, values, np.bincount(codes + 1)[1:], titled, neighbours)
    # A city's population is no city, but a postcode may be a number.
    is_place = titled == "postcode" or (titled in PLACE_SDTYPES and isinstance(values[0], str))
    if is_place and column.lonely_share <= _MAX_LONELY_PLACES:
        return Verdict("categorical", "places")
    if kind in "iuf":
        return _of_whole_numbers(column, values) or _of_levels(column, values)
    try:
        found = find_quantities(cells)
    except AmbiguousDatesError as error:
        # Dates that all repeat come back as they are, so their order need not be known.
        options = {"sdtype": "datetime", "datetime_format": error.patterns[0]}
        return Verdict(
            "categorical" if column.counts.min() >= MIN_IDENTITIES else "datetime",
            doubt=(f"dates as any of {error.patterns}. For the first", options),
        )
    return (found and _of_quantities(column, found)) or _of_labels(column)


def _of_levels(column: _Column, numbers: Values) -> Verdict:
    is_few = len(numbers) <= min(round(len(column.cells) / 10), _MAX_LEVELS)
    return Verdict("ordinal" if is_few and not (numbers % 1).any() else "numerical")


def _of_whole_numbers(column: _Column, numbers: Values) -> Verdict | None:
    """None unless they are ids, dates or codes."""
    if numbers.dtype.kind not in "iu":
        numbers = np.asarray(numbers.tolist())
        if (numbers % 1).any() or np.abs(numbers).max() >= 2**63:
            return None
        numbers = numbers.astype(np.int64)
    words, is_round = set(column.words), (numbers % 10 == 0).mean() > 0.5
    is_long = np.median(numbers) >= 10 ** (_MIN_PERSONAL_DIGITS - 1) and not is_round
    if dates := _of_date_numbers(column, numbers):
        return dates
    is_numbering = counts_rows(numbers) or len(str(numbers.min())) == len(str(numbers.max())) > 3
    if column.is_titled_person and is_numbering:
        return column.as_id()
    if column.is_titled_id and "unnamed" not in words:
        return column.as_id()
    if column.titled == "postcode" or (column.titled not in (None, *PLACE_SDTYPES) and is_long):
        return Verdict(column.titled or "")
    if is_round or any(map(_MEASURE.fullmatch, words)):
        return None
    if column.is_unique and is_numbering and column.is_titled_numbering:
        return Verdict("id")
    if _looks_like_key(column, numbers) and not column.neighbours.moves_with(column.name):
        return Verdict("id", doubt=_QUANTITY)
    if column.lonely_share > _MAX_LONELY_CODES or len(numbers) <= _MAX_LEVELS:
        return None
    if words & _CODE_WORDS or not fits_floats(numbers):
        return Verdict("categorical", "codes")
    if not column.neighbours.are_named_by(column.name):
        return None
    is_common = column.counts[column.counts >= MIN_IDENTITIES].sum() > column.counts.sum() / 2
    if is_common:
        return Verdict("categorical", "codes", doubt=_QUANTITY)
    return Verdict("id", doubt=_QUANTITY) if column.is_titled_numbering else None


def _looks_like_key(column: _Column, numbers: Values) -> bool:
    if column.is_unique and counts_rows(numbers):
        return len(numbers) > _MAX_RANKS or bool((np.diff(numbers) > 0).all())
    return bool(np.median(column.counts) < MIN_IDENTITIES) and looks_issued(numbers)


def _of_date_numbers(column: _Column, numbers: Values) -> Verdict | None:
    n_digits, numbers = len(str(numbers.max())), numbers[numbers != 0]
    if len(numbers) < _MIN_DATES.get(n_digits, np.inf) or numbers.min() < 10 ** (n_digits - 2):
        return None
    with suppress(AmbiguousDatesError):
        for part in (spread(numbers, _MIN_DATES[6]), numbers):
            found = find_quantities(pd.Series(part), "datetime")
            if not found or found.misfits.any():
                return None
        # Numbers that run on, such as 100101 to 100128, are the days of one month by chance.
        return _dates(found) if found and (n_digits > 6 or np.ptp(found.cells) > 62) else None
    return None


def _dates(found: Quantities) -> Verdict:
    pattern = getattr(found.format, "pattern", None)
    return Verdict("datetime", _read_as(found), pattern and pattern.replace("%-", "%"))


def _read_as(found: Quantities) -> str:
    noun, n_rows = (
        _NOUNS.get(found.format.measure or "", "numbers"),
        found.counts[found.misfits].sum(),
    )
    return noun + f", with other text in {n_rows:,} of its rows" * bool(n_rows)


def _of_quantities(column: _Column, found: Quantities) -> Verdict | None:
    """None if they are better taken as labels."""
    is_date, is_rare = found.format.measure == "date", np.median(column.counts) < MIN_IDENTITIES
    if getattr(found.format, "period", None) in ("Q", "W"):  # SDV has no format for these.
        return None if found.could_be_labels else Verdict("categorical", "dates")
    if is_date and not found.is_bare:
        # Rare dates of several spellings must be refused, or they would be made up digit by digit.
        is_dates = found.is_usable or (is_rare and len(column.values) >= MIN_OWNERS)
        return _dates(found) if is_dates else None
    if not found.is_usable or found.is_ambiguous:
        return None
    if is_date:
        verdict = _of_date_numbers(column, column.values[~found.misfits].astype(np.int64))
        return verdict and _dates(found)
    numbers, is_text = found.cells[~found.misfits], are_text(column.values).any()
    is_plain = found.is_bare or isinstance(found.format, NumberFormat)
    if is_plain and (verdict := _of_whole_numbers(column, numbers)):
        return (
            _dates(find_quantities(column.cells, "datetime") or found)
            if verdict.sdtype == "datetime"
            else verdict
        )
    if looks_issued(numbers) and find_kind(column.values) == "phone_number":
        return None
    if not is_text:
        return (
            _of_levels(column, numbers)
            if is_plain and not getattr(found.format, "scale", None)
            else Verdict("numerical")
        )
    if not found.could_be_labels:
        # Ours read such categories as numbers, and SDV's own tools take text only as categories.
        return Verdict("categorical", _read_as(found))
    if len(column.values) <= MIN_OWNERS and column.counts.min() >= 2:
        return None
    if found.is_bare and not found.misfits.any() and np.median(column.counts) >= 2:
        return Verdict("categorical", "codes", doubt=_QUANTITY)
    return Verdict("numerical", _read_as(found))


def _of_labels(column: _Column) -> Verdict:
    kind = recognise(column.cells)
    if kind == "code" and are_amounts(spread(column.values, 100)):
        return Verdict("numerical", doubt=_UNREAD)
    if kind in PERSONAL_KINDS and not (kind == "phone_number" and column.titled):
        return Verdict("ipv4_address" if kind == "ipv4" else kind)
    if column.titled and _suits_title(column):
        return Verdict(column.titled)
    is_titled = column.is_titled_id or column.is_titled_person
    if is_titled and (titled_kind := kind or find_kind(column.values)) == "code":
        return column.as_id()
    if column.is_titled_person and column.words[0] != "subject" and titled_kind.endswith("_name"):
        return Verdict(titled_kind)
    is_token = all(re.fullmatch(r"\S*\d\S*|\S{8,}", str(v)) for v in spread(column.values, 20))
    is_key = (kind == "code" and is_token) or (kind not in (None, "text") and column.is_titled_id)
    if column.is_unique and (is_key or (kind and not isinstance(column.values[0], str))):
        return Verdict("id")
    return Verdict("categorical")


def _suits_title(column: _Column) -> bool:
    texts = [str(value) for value in spread(column.values, 100)]
    if {text.lower() for text in texts} <= _ANSWERS:
        return False
    if column.titled == "email":
        return any("@" in text for text in texts)
    if column.titled in ("first_name", "last_name"):
        return column.name.lower().endswith("name") or len(texts) >= MIN_OWNERS
    return column.lonely_share > _MAX_LONELY_PLACES or len(texts) >= MIN_OWNERS
