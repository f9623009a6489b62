"""Tell names, contacts, codes and free text by their values."""

import re
import uuid
from collections.abc import Callable, Collection
from functools import cache
from importlib import import_module

import numpy as np
import pandas as pd
from babel import Locale

from sdv_bitshift.arrays import Ints
from sdv_bitshift.table.counts import MIN_IDENTITIES, USUAL_THRESHOLD
from sdv_bitshift.table.formats.made_up.phrases import WORD
from sdv_bitshift.table.formats.reading import read_quantities
from sdv_bitshift.table.formats.texts import Values, distinct, spread

PERSONAL_KINDS = frozenset({"email", "phone_number", "name", "address", "street_address", "ipv4"})
"""Each value of these kinds is one person's, however many rows hold it."""
MIN_OWNERS = 20
"""A handful of values are branches, devices or labels, and not people."""

_SCREENED_VALUES = 200  # Gives a share to within a few points.
_MIN_RARE_ROWS = 0.25  # Even in a large table, this many surnames are rare.
_MIN_WITHHELD_CODES = 0.5  # Products have long tails too. With more, kept codes would double.
_MAX_NAME_LETTERS = 20  # A longer word is a sentence in a script without spaces.
_NAME_LOCALES = (
    "en_US en_IN de_DE fr_FR es_ES it_IT pt_BR nl_NL sv_SE no_NO fi_FI pl_PL cs_CZ hu_HU tr_TR "
    "el_GR ru_RU ar_AA he_IL hi_IN ja_JP ko_KR zh_CN"
)
_STREET = r"(\d{1,5}\w? \S+ [^\W\d]\S+( \S+){0,3}|[^\W\d]\D{6,} \d{1,4}\w?)"
_FORMS = {
    "email": r"[^@\s]+@[^@\s]+\.\w+",
    "url": r"(https?://|www\.)\S+",
    "ipv4": r"(\d{1,3}\.){3}\d{1,3}",
    # Nine digits or more, which are set apart, and are no date.
    "phone_number": r"(?=(\D*\d){9})(?=[+(0]|.*[- .]\d+[- .])(?!.*\d[-./]\d\d?[-./]\d\d? )"
    r"\+?[-\d ()./]{9,22}(x\d+)?",
    # A line with a number and a word, and a later one with a postcode.
    "address": r"(?=.*[^\W\d]{3})[^,\n]*\d[^,\n]*[,\n].{0,50}\b\d{4,6}\b.{0,30}"
    r"|(?=.{10,120}$)(?=.*\d).*\n.*\d.*",
}


def as_text(values: Values) -> Values:
    """Values of any type as text, from which ``MadeUpColumn`` can build that type again."""
    if pd.api.types.infer_dtype(values) == "string":
        return values
    return np.array([*map(_text, values.tolist())], dtype=object)


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.hex()
    return f"{value:.0f}" if isinstance(value, float) and value.is_integer() else str(value)


def find_kind(values: Values) -> str:
    """What most of these distinct values are: an sdtype of SDV, ``"code"`` or ``"text"``."""
    texts = [text.strip()[:200] for text in as_text(spread(values, _SCREENED_VALUES))]

    def share(test: Callable[[str], object]) -> float:
        return sum(map(bool, map(test, texts))) / max(len(texts), 1)

    for kind, form in _FORMS.items():
        if share(re.compile(form, re.DOTALL).fullmatch) > 0.6:
            return kind
    # "Product 12" has the form of a street too, but not its variety.
    streets = {re.sub(r"\d", "", text) for text in texts if re.fullmatch(_STREET, text)}
    if len(streets) > 0.6 * len(texts) or (share(_is_street) > 0.6 and len(streets) > 2):
        return "street_address"
    if (
        share(
            lambda text: (
                re.search(r"\d", text) and len(WORD.findall(text)) <= 2 + 9 * (" " not in text)
            )
        )
        > 0.5
    ):
        return "code"
    if share(lambda text: text.isupper() and len(text) <= 4) > 0.5:
        return "code"
    if share(lambda text: text.title() in _countries()) > 0.5:
        return "country"
    given, family = _names()
    # Chinese and Korean names are one short word, which starts with the family's.
    if share(lambda text: len(text) in (2, 3) and text[0] in family and not text.isascii()) > 0.85:
        return "name"
    if share(lambda text: " " not in text and len(text) <= _MAX_NAME_LETTERS) > 0.8:
        n_given, n_family = (share(lambda t, n=n: t.casefold() in n) for n in (given, family))  # type: ignore[misc]
        is_word = share(lambda text: text in (text.title(), text.lower(), text.upper())) > 0.5
        return ("first_name" if n_given > n_family else "last_name") if is_word else "code"
    return "name" if share(_is_full_name) > 0.4 else "text"


def are_names(values: Values) -> bool:
    """Whether most of these distinct values are known given or family names."""
    texts, (given, family) = spread(values, _SCREENED_VALUES), _names()
    words = [text.strip().casefold() for text in texts if isinstance(text, str)]
    return sum(word in given or word in family for word in words) > 0.6 * len(texts)


def _is_street(text: str) -> bool:
    return re.fullmatch(_STREET, text) is not None and text.split()[-1].rstrip(".") in _streets()


def _is_full_name(text: str) -> bool:
    words, (given, family) = WORD.findall(text.casefold()), _names()
    if not 2 <= len(words) <= 5 or not (text.istitle() or len(words) <= 3):
        return False
    words = words[::-1] if "," in text else words
    is_given = [word in given or (len(word) == 1 and len(words) == 2) for word in words]
    if words[0] in given or (words[0] in family and is_given[-1]):
        return True
    return words[-1] in family and any(is_given[:-1])


@cache
def _countries() -> set[str]:
    return set(Locale("en").territories.values())


@cache
def _streets() -> set[str]:
    suffixes = import_module("faker.providers.address.en_US").Provider.street_suffixes
    return {*suffixes, "St", "Rd", "Ave", "Blvd", "Dr", "Ln"}


@cache
def _names() -> tuple[set[str], set[str]]:
    """Given names and family names."""
    given, family = set[str](), set[str]()
    for locale in _NAME_LOCALES.split():
        for title, names in vars(
            import_module(f"faker.providers.person.{locale}").Provider
        ).items():
            if isinstance(names, Collection) and re.search("(first|last)_names", title):
                (given if "first" in title else family).update(map(str.casefold, names))
    return given, family


def recognise(column: pd.Series, count: Callable[[Ints], Ints] = np.bincount) -> str | None:
    """The kind of a column of categories that holds names, contacts, ids or free text.

    ``count`` says how many identities hold each of the rows' codes. By default each row is one.
    """
    if column.dtype.kind not in "OUSV":
        return None
    codes, values = distinct(column)
    if not len(values) or not isinstance(values[0], str | bytes | uuid.UUID):
        return None
    rows = np.bincount(codes + 1)[1:]
    is_many = len(values) >= MIN_OWNERS or len(values) >= max(0.9 * rows.sum(), MIN_IDENTITIES)
    if not is_many and "@" not in str(values[0]):
        return None
    kind = find_kind(values)
    is_personal = kind in PERSONAL_KINDS
    least, share = (
        (USUAL_THRESHOLD, _MIN_WITHHELD_CODES)
        if kind == "code"
        else (MIN_IDENTITIES, _MIN_RARE_ROWS)
    )
    # What most rows have, such as "none", stands for a gap.
    n_filled = rows.sum() - rows.max() * (2 * rows.max() > rows.sum())
    is_rare = is_many and rows[count(codes + 1)[1:] < least].sum() > share * n_filled
    return kind if (is_personal or is_rare) and not read_quantities(column, "categorical") else None
