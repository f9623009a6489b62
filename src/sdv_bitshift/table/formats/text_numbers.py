"""Numbers stored as text: ``$134.09``, ``1.544,86 €``, ``(244.74)``, ``12%``, ``+3 kg``."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache
from numbers import Real
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from babel.numbers import get_decimal_symbol, get_group_symbol, is_currency

from sdv_bitshift.arrays import Floats
from sdv_bitshift.table.formats.dtypes import PlainDtype
from sdv_bitshift.table.formats.format import Format
from sdv_bitshift.table.formats.spelled import SAMPLE_SIZE, SpelledFormat
from sdv_bitshift.table.formats.texts import Values, are_text, by_shape, cut, known_locales, spread

_MAX_DIGITS = 15  # What a float holds exactly. Longer runs of digits are codes.
_SHAPE = re.compile(
    r"(?P<lead>[^0]*?)(?P<body>(?:(?<!\w)[.,])?0(?:[0.,'\u2019\s]*0)?)"
    r"(?P<exponent>[eE][+-]0+)?(?P<trail>[^0]*)"
)
_SIGNS = {"": 1, "+": 1, "-": -1, "\u2212": -1, "\u2013": -1, "()": -1}
_SIGN_OR_SPACE = re.compile(r"[-+\u2212\u2013()\s]")
_UNIT = re.compile(r"[%‰]|°?[^\W\d_]{0,12}(?:/[^\W\d_]{1,4})?[²³.]?")
# People type a space and an apostrophe for their typographic forms.
_AS_TYPED = str.maketrans("\xa0\u202f\u2009\u2019", "   '")


class _Shape(NamedTuple):
    """A number's text in parts, with a zero for each digit."""

    lead: str
    body: str
    exponent: str
    trail: str

    @classmethod
    def split(cls, shape: str) -> Self | None:
        match = _SHAPE.fullmatch(shape)
        parts = cls(*match.groups("")) if match else None
        return parts if parts and parts.sign else None

    @property
    def sign(self) -> int | None:
        return _SIGNS.get("".join("".join(_SIGN_OR_SPACE.findall(self.lead + self.trail)).split()))

    @property
    def unit(self) -> tuple[str, str]:
        return _unit([self.lead, self.trail])


@dataclass(eq=False)
class TextNumberFormat(SpelledFormat, kind="text number format"):
    """Reads a number with this unit or none, any usual sign, and these separators.

    Examples:
        >>> dollars = TextNumberFormat.learn(np.array(["$5.00", "$1,200.50"], object), "object")
        >>> dollars.read(pd.Series(["($120.00)", "7.5", 3])).tolist()
        [-120.0, 7.5, 3.0]
        >>> dollars.read(pd.Series(["€5,00", "$3k"]))
        Traceback (most recent call last):
        ValueError: ['€5,00', '$3k'] are not spelled as its values are, such as '$1,234.50'
    """

    measure = "number"
    example = 1234.5

    positive: list[str]
    """The text before and after a positive number."""
    negative: list[str]
    point: str
    group: str
    decimals: int
    min_decimals: int
    """Trailing zeros beyond these are left out."""
    grouping: int = 0
    """The digits in each group above the thousands: 3, or 2 as in India. 0 for no groups."""
    width: int = 0
    """Shorter texts are padded on the left."""

    @classmethod
    def learn(cls, values: Values, dtype: PlainDtype) -> Self | None:
        """The spelling that fits the most values, if they have a unit that numbers have."""
        shapes = Counter[_Shape]()
        for shape, places in by_shape(values):
            if parts := _Shape.split(shape):
                shapes[parts] += len(places)
        units = Counter[tuple[str, str]]()
        for parts, count in shapes.items():
            units[parts.unit] += count
        if not units or not _is_unit(*(unit := units.most_common(1)[0][0])):
            return None
        shapes = Counter({parts: count for parts, count in shapes.items() if parts.unit == unit})
        sample = spread(values, SAMPLE_SIZE)

        def merit(format_: Self) -> tuple[int, int]:
            # 1,234 fits either way. Beside 950 it has thousands, and beside 950,000 either will do.
            fitting = sum(count for parts, count in shapes.items() if format_._fits(parts))
            return fitting, format_.reproduces(sample)

        formats = [cls._with(shapes, dtype, *pair, sample) for pair in _separators(shapes)]
        best = max(formats, key=merit)
        return best if merit(best)[0] else None

    @classmethod
    def _with(
        cls, shapes: Counter[_Shape], dtype: PlainDtype, point: str, group: str, sample: Values
    ) -> Self:
        frames = {parts.sign: [parts.lead, parts.trail] for parts, _ in shapes.most_common()[::-1]}
        lead, trail = frames.get(1) or _unit(frames[-1])
        negative = frames.get(-1) or ["-" + lead.replace("+", "").lstrip(), trail]
        learned = cls(dtype, [lead, trail], negative, point, group, 0, 0)
        fitting = [parts for parts in shapes if learned._fits(parts)] or [_Shape("", "0", "", "")]
        decimals = [len(parts.body.partition(point)[2]) for parts in fitting]
        learned.decimals, learned.min_decimals = max(decimals), min(decimals)
        if any(parts.exponent for parts in fitting) or learned.decimals > _MAX_DIGITS:
            n_whole = max(parts.body.partition(point)[0].count("0") for parts in fitting)
            learned.decimals = _MAX_DIGITS - n_whole
        if len({len(parts.lead) - len(parts.lead.lstrip()) for parts in fitting}) > 1:
            learned.width = Counter(len("".join(parts)) for parts in fitting).most_common(1)[0][0]
            learned.positive[0], learned.negative[0] = lead.lstrip(), negative[0].lstrip()
        has_groups = any(group in parts.body for parts in fitting)
        return (
            replace(learned, grouping=3).styled(sample, grouping=[2, 0]) if has_groups else learned
        )

    @property
    def is_bare(self) -> bool:
        """Whether pandas would have read such text as numbers, had it not been meant as text."""
        return self.positive == ["", ""] and self.point == "." and not (self.grouping or self.width)

    def parse(self, values: Values) -> Floats:
        cells = np.full(len(values), np.nan)
        for place in np.flatnonzero(~are_text(values)):
            if isinstance(values[place], Real | Decimal) and not isinstance(values[place], bool):
                cells[place] = values[place]
        for shape, places in by_shape(values):
            if (parts := _Shape.split(shape)) and self._fits(parts):
                cells[places] = self._numbers(values[places], parts)
        return np.where(np.isfinite(cells), cells, np.nan)

    def spell(self, cells: Floats) -> Values:
        return np.array([*map(self._text, cells.tolist())], dtype=object)

    def round(self, cells: Floats) -> Floats:
        return cells.round(self.decimals) + 0.0

    def widen(self, column: pd.Series) -> Format:
        cells = self.read(column)
        enough = (
            decimals
            for decimals in range(self.decimals, _MAX_DIGITS)
            if np.allclose(cells.round(decimals), cells, rtol=1e-12, atol=0, equal_nan=True)
        )
        return replace(self, decimals=next(enough, _MAX_DIGITS))

    def _fits(self, parts: _Shape) -> bool:
        point, group = (re.escape(mark.translate(_AS_TYPED)) for mark in (self.point, self.group))
        whole = rf"0{{0,{_MAX_DIGITS}}}|0{{1,3}}(?:{group}000)+|00?(?:{group}00)+{group}000"
        is_number = re.fullmatch(rf"(?:{whole})(?:{point}0+)?", parts.body.translate(_AS_TYPED))
        return bool(is_number) and parts.unit in (_unit(self.positive), ("", ""))

    def _numbers(self, texts: Values, parts: _Shape) -> Floats:
        start, end = len(parts.lead), len(parts.lead + parts.body)
        digits = [start + at for at, mark in enumerate(parts.body) if mark == "0"]
        whole, _, fraction = parts.body.partition(self.point)
        powers = np.full(len(texts), -len(fraction))
        if parts.exponent:
            powers += cut(texts, range(end + 1, end + len(parts.exponent))).astype(np.int64)
        with np.errstate(over="ignore", invalid="ignore"):
            scales, numbers = 10.0 ** np.abs(powers), cut(texts, digits).astype(np.float64)
            numbers = np.where(powers < 0, numbers / scales, numbers * scales) * (parts.sign or 1)
        # A leading zero marks a code.
        return np.where((len(whole) > 1) & (cut(texts, [start]) == "0"), np.nan, numbers)

    def _text(self, number: float) -> str:
        grouped = "," if self.grouping else ""
        whole, _, fraction = f"{abs(number):{grouped}.{self.decimals}f}".partition(".")
        if self.grouping == 2:
            whole = re.sub(r"(?<=\d)(?=(\d\d)*\d{3}$)", ",", whole.replace(",", ""))
        fraction = fraction.rstrip("0").ljust(self.min_decimals, "0")
        lead, trail = self.negative if number < 0 else self.positive
        body = whole.replace(",", self.group) + (fraction and self.point + fraction)
        return f"{lead}{body}{trail}".rjust(self.width)


def are_amounts(values: Values) -> bool:
    """Whether nearly all are sums of money, though perhaps of several currencies or scales."""
    shapes = ((_Shape.split(shape), len(places)) for shape, places in by_shape(values))
    n_amounts = sum(n for parts, n in shapes if parts and any(map(_has_sign, parts.unit)))
    return n_amounts > 0.9 * len(values)


def _unit(frame: list[str]) -> tuple[str, str]:
    return _SIGN_OR_SPACE.sub("", frame[0]), _SIGN_OR_SPACE.sub("", frame[1])


def _is_unit(before: str, after: str) -> bool:
    """A currency may come first, and any short word last. Other letters in front make a code."""
    is_money = before in ("", "%") or _is_money(before)
    return is_money and (_UNIT.fullmatch(after) is not None or _is_money(after))


def _has_sign(text: str) -> bool:
    return any(unicodedata.category(character) == "Sc" for character in text)


def _is_money(text: str) -> bool:
    if len(text) > 4:
        return False
    has_sign = _has_sign(text)
    return has_sign or (len(text) > 1 and (is_currency(text) or text.rstrip(".") in _money_words()))


@cache
def _money_words() -> set[str]:
    """Such as ``kr`` and ``zł``. Capitals alone are too often the prefix of a code."""
    signs = (sign for locale in known_locales() for sign in locale.currency_symbols.values())
    return {sign.rstrip(".") for sign in signs if not sign.isupper()}


def _separators(shapes: Counter[_Shape]) -> Iterator[tuple[str, str]]:
    """The decimal points and group marks that may be in use, English first."""
    marks = sorted(set("".join(parts.body for parts in shapes)) - {"0"})
    yield ".", ","
    if any(not re.fullmatch(r"0*(\.0+)?", p.body) or p.body.endswith(".000") for p in shapes):
        pairs = {(get_decimal_symbol(at), get_group_symbol(at)) for at in known_locales()}
        # The SI writes a space with either point, though no locale here does.
        for point, group in sorted(pairs - {(".", ",")} | {(".", " ")}):
            typed = [m for m in marks if m.translate(_AS_TYPED) == group.translate(_AS_TYPED)]
            if typed or point in marks:
                yield point, [*typed, group][0]
