"""Ids, phone numbers and other codes: a number in a frame, or characters position by position."""

import math
import re
import string
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np

from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.formats.made_up.maker import Draw, Maker
from sdv_bitshift.table.formats.texts import Values

_LAST_NUMBER = re.compile(r"(.*[^0-9]|)([0-9]{1,20})([^0-9]*)", re.DOTALL)
_PREFIX = re.compile(r"[^\W\d_]{2,}")
_MAX_FRAMES = 20  # More are no prefixes, but part of the code.
_NEARLY_ALL = 0.95  # Leaves room for typos and stray values.
_SPARSE = 1e-4  # A made-up number in a range that is this empty is hardly ever a real one.
_CROWDED = 0.02  # Here so many made-up numbers would be real that a digit more is better.
_MAX_SHUFFLED = 2**40  # Room for any sample. Characters beyond it are drawn freely.
_CHARACTER_KINDS = str.maketrans(
    string.digits + string.ascii_letters, "9" * 10 + "a" * 26 + "A" * 26
)
_ALPHABETS = (
    string.digits,
    "abcdef",
    "ABCDEF",
    string.ascii_lowercase[6:],
    string.ascii_uppercase[6:],
)


@dataclass(eq=False)
class SerialMaker(Maker, kind="serial maker"):
    """Such as ``KX-004217``. Where real numbers crowd their range, these come from above it."""

    frames: list[list[str]]
    """The texts before and after the number."""
    weights: list[int]
    width: int
    """Numbers are padded with zeros to this."""
    low: int
    size: int

    @classmethod
    def learn(cls, examples: Values, values: Values, limit: float) -> Self | None:
        """``examples`` has one value of each identity. No number may exceed ``limit``."""
        matches = [match for text in examples if (match := _LAST_NUMBER.fullmatch(text))]
        counts = Counter((match[1], match[3]) for match in matches).most_common(_MAX_FRAMES)
        frames = {frame: count for frame, count in sorted(counts) if count >= MIN_IDENTITIES}
        if sum(frames.values()) < max(_NEARLY_ALL * len(examples), 1):
            return None
        digits = [match[2] for match in matches]
        n_padded = sum(len(number) > 1 and number[0] == "0" for number in digits)
        lengths = sorted(map(len, digits))
        is_fixed = lengths[MIN_IDENTITIES - 1] == lengths[-MIN_IDENTITIES]
        numbers = sorted(int(m[2]) for text in values if (m := _LAST_NUMBER.fullmatch(text)))
        width = lengths[len(lengths) // 2] if n_padded >= MIN_IDENTITIES else 0
        low, high = _free_range(numbers, width, limit, is_fixed=is_fixed)
        return cls([*map(list, frames)], [*frames.values()], width, low, high - low)

    def make(self, draw: Draw) -> Values:
        numbers = draw.shuffle(self.size).tolist()
        frames = (self.frames[n] for n in draw.choose(self.weights).tolist())
        texts = [
            f"{before}{self.low + number:0{self.width}}{after}"
            for number, (before, after) in zip(numbers, frames, strict=True)
        ]
        return np.array(texts, dtype=object)


def _free_range(numbers: list[int], width: int, limit: float, *, is_fixed: bool) -> tuple[int, int]:
    """Where to draw from. Its ends are round, and follow from the fifth number at each end."""
    bottom, top = sorted((numbers[MIN_IDENTITIES - 1], numbers[-MIN_IDENTITIES]))
    n_digits = max(width, len(str(top)))
    step = 10 ** (len(str(top - bottom)) - 1)
    margin = 2 * MIN_IDENTITIES * (1 + (top - bottom) // len(numbers))
    low, high = bottom // step * step, (top + margin) // step * step + step
    low = max(low, 10 ** (n_digits - 1) if is_fixed and not width else 1)
    ceiling, density = int(min(10**n_digits, limit + 1)), len(numbers) / (high - low)
    if density > _SPARSE and ceiling - high >= len(numbers):
        return high, min(ceiling, high + 10 * (high - low))
    if density > _CROWDED and not is_fixed and 10 * ceiling <= limit:
        return max(high, ceiling), 10 * ceiling
    return min(low, ceiling - 1), min(high, ceiling)


@dataclass(eq=False)
class PatternMaker(Maker, kind="pattern maker"):
    """Such as ``(555) 010-4477`` or a UUID."""

    patterns: list[list[str]]
    """For each position of each pattern, the characters that it may have."""
    weights: list[int]

    @classmethod
    def learn(cls, examples: Values, type_: str | None, limit: float) -> Self:
        """Without a pattern that enough ``examples`` share, codes only have to fit the type."""
        prefixes = Counter(match[0] for text in examples if (match := _PREFIX.match(text)))
        least = max(MIN_IDENTITIES, len(examples) / _MAX_FRAMES)
        groups = defaultdict(list)
        for text, shape in zip(examples, _shapes(examples), strict=True):
            prefix = match[0] if (match := _PREFIX.match(text)) else ""
            groups[shape, prefix * (prefixes[prefix] >= least)].append(text)
        common = {
            key: texts for key, texts in sorted(groups.items()) if len(texts) >= MIN_IDENTITIES
        }
        # Without its prefix, a shape could make the same code as it does with one.
        prefixed = {shape for shape, prefix in common if prefix}
        kept = [
            texts for (shape, prefix), texts in common.items() if prefix or shape not in prefixed
        ]
        patterns = [
            [_alphabet(position) for position in zip(*texts, strict=True)] for texts in kept
        ]
        if max(map(_capacity, patterns), default=1) == 1:
            return cls([_plain_pattern(type_, limit)], [1])
        return cls(patterns, [*map(len, kept)])

    def make(self, draw: Draw) -> Values:
        capacities = np.array([_capacity(_shuffled_part(p)) for p in self.patterns])
        chosen = draw.choose(self.weights)
        if draw.unique:
            chosen[draw.serials >= capacities[chosen]] = capacities.argmax()
        texts = np.empty(len(draw), dtype=object)
        for place in np.unique(chosen):
            rows, pattern = chosen == place, self.patterns[place]
            texts[rows] = _fill(pattern, draw.shuffle(int(capacities[place]))[rows], draw.rng)
        return texts


def _shapes(examples: Values) -> list[str]:
    """Digits and letters have places of their own, as on number plates, unless they mix freely."""
    fine = [text.translate(_CHARACTER_KINDS) for text in examples]
    counts = (count for _, count in Counter(fine).most_common(_MAX_FRAMES))
    if sum(count for count in counts if count >= 2 * MIN_IDENTITIES) >= _NEARLY_ALL * len(fine):
        return fine
    return [re.sub(r"[^\W_]", "x", text) for text in examples]


def _plain_pattern(type_: str | None, limit: float) -> list[str]:
    if type_ == "int":
        return [string.digits[1:]] + [string.digits] * (int(math.log10(min(limit, 1e8))) - 1)
    if type_:  # A UUID, or bytes.
        return [string.digits + "abcdef"] * 32
    return [string.ascii_uppercase] * 2 + [string.digits] * 6


def _capacity(pattern: list[str]) -> int:
    return math.prod(map(len, pattern))


def _shuffled_part(pattern: list[str]) -> list[str]:
    ends = (pattern[start:] for start in range(max(len(pattern) - 64, 0), len(pattern) + 1))
    return next(end for end in ends if _capacity(end) <= _MAX_SHUFFLED)


def _fill(pattern: list[str], numbers: Values, rng: np.random.Generator) -> Values:
    """Spell each number in the pattern's last positions. What is left of it is appended."""
    left, n_free = numbers.astype(np.int64), len(pattern) - len(_shuffled_part(pattern))
    characters = np.empty((len(numbers), len(pattern)), dtype="U1")
    for position, alphabet in reversed(list(enumerate(pattern))):
        if position < n_free:
            places = rng.integers(len(alphabet), size=len(numbers))
        else:
            left, places = np.divmod(left, len(alphabet))
        characters[:, position] = np.array(list(alphabet))[places]
    texts = characters.view(f"U{len(pattern)}")[:, 0].astype(object)
    texts[left > 0] += left[left > 0].astype(str).astype(object)
    return texts


def _alphabet(characters: tuple[str, ...]) -> str:
    """The common characters if they are nearly all, and else the classes that are common."""
    counts = Counter(characters)
    common = sorted(character for character, count in counts.items() if count >= MIN_IDENTITIES)
    if sum(counts[character] for character in common) >= _NEARLY_ALL * len(characters):
        return "".join(common)
    classes = (a for a in _ALPHABETS if sum(counts[character] for character in a) >= MIN_IDENTITIES)
    return "".join(sorted({*common, *"".join(classes)})) or string.digits
