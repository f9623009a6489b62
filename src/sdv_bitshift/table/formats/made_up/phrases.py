"""Names, e-mail addresses and free text. Their words are Faker's, or the row's own made-up ones."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.formats.made_up.maker import DEFAULT_LOCALE, Draw, Maker, numbered
from sdv_bitshift.table.formats.texts import Values

WORD = re.compile(r"[^\W\d_]+(?:['\u2019][^\W\d_]+)?")
_CASES = ("title", "lower", "upper", "capitalize")
_FIELD = re.compile(r"{(\w+)")
_FIXED_WORD_SHARE = 0.2  # A word in this many values, such as "user" or "Dr", is part of the form.
_DOMAINS = ("example.com", "example.net", "example.org")  # Reserved, so no mail reaches anybody.
_DEFAULT_FORMS = {"email": "{first}.{last}", "name": "{first} {last}", "first_name": "{first}"}


@dataclass(eq=False)
class NameMaker(Maker, kind="name maker"):
    """Names, and what is built from them. A form is such as ``{first:.1}.{w0}{digits:.2}``."""

    forms: list[str]
    weights: list[int]
    sources: list[tuple[str, int]]
    """For each field ``w0``, ``w1`` and so on, another column and the place of a word in it."""
    case: str
    is_email: bool

    @classmethod
    def learn(cls, examples: Values, kind: str, others: Mapping[str, Values]) -> Self:
        """``others`` has the same rows' values in the columns that these may be built from."""
        is_email = kind == "email"
        texts = [text.partition("@")[0] for text in examples] if is_email else list(examples)
        sources, words = find_sources(texts, others)
        counts = Counter(word for text in texts for word in set(WORD.findall(text)))
        least = max(MIN_IDENTITIES, _FIXED_WORD_SHARE * len(texts))
        is_name = kind in ("first_name", "last_name")
        fixed = {word for word, count in counts.items() if count >= least and not is_name}
        forms = Counter(
            _form(text, [column[row] for column in words], fixed, kind)
            for row, text in enumerate(texts)
        )
        kept = {f: n for f, n in sorted(forms.items()) if n >= MIN_IDENTITIES and _FIELD.search(f)}
        kept = kept or {_DEFAULT_FORMS.get(kind, "{last}"): 1}
        return cls([*kept], [*kept.values()], sources, _case(texts), is_email)

    def make(self, draw: Draw) -> Values:
        names = sorted({name for form in self.forms for name in _FIELD.findall(form)})
        fields = [self._field(name, draw) for name in names]
        rows = (dict(zip(names, row, strict=True)) for row in zip(*fields, strict=True))
        forms = (self.forms[place] for place in draw.choose(self.weights).tolist())
        texts = np.array([f.format_map(row) for f, row in zip(forms, rows, strict=True)], object)
        if self.is_email:
            texts += "@" + draw.rng.choice(np.array(_DOMAINS, dtype=object), len(draw))
        if not draw.unique:
            return texts
        # Digits of its own would run into the serial, and could make two values equal.
        texts = np.array([re.sub(r"\d+(?=@|$)", "", text) for text in texts], dtype=object)
        return numbered(texts, draw, " " * (" " in self.forms[0]))

    def _field(self, name: str, draw: Draw) -> Values:
        if name == "digits":
            return draw.rng.integers(10**17, 10**18, len(draw)).astype(str)
        function = "last_name" if name == "last" else "first_name"
        if name.startswith("w"):
            column, place = self.sources[int(name[1:])]
            codes, texts = pd.factorize(draw.columns[column])
            words = np.array([*(_word(text, place) for text in texts), ""], dtype=object)[codes]
        else:
            words = draw.fake(function)
        codes, distinct = pd.factorize(words)
        spelled = map(fold, distinct) if self.is_email else distinct
        spelled = spelled if self.case == "title" else map(getattr(str, self.case), spelled)
        words = np.array([*spelled], dtype=object)[codes]
        if self.is_email and self.case == "title":
            words = np.array([word.title() for word in words], dtype=object)
        if (is_empty := words == "").any():  # A missing name, or one with no Latin letters.
            spare = replace(draw, locales=[DEFAULT_LOCALE]).fake(function, is_empty.sum())
            words[is_empty] = [getattr(word, self.case)() for word in spare]
        return words


def fold(text: str) -> str:
    """In the small ASCII letters that an address would use."""
    return re.sub("[^a-z]", "", unicodedata.normalize("NFKD", text.casefold()))


def find_sources(
    texts: list[str], others: Mapping[str, Values]
) -> tuple[list[tuple[str, int]], list[list[str]]]:
    """The first or last words of other columns that these texts hold, and those words by row."""
    folded, sources, words = [*map(fold, texts)], [], list[list[str]]()
    for name, values in others.items():
        for place in (0, -1):
            if _share_held(folded[:50], [fold(_word(v, place)) for v in values[:50]]) > 0.2:
                found = [fold(_word(value, place)) for value in values]
                if found not in words:
                    sources.append((name, place))
                    words.append(found)
    if sources:  # In jsmith, the first name shows only by its initial.
        for name, values in others.items():
            found = [fold(_word(value, 0)) for value in values]
            starts = [text[:1] == word[:1] for text, word in zip(folded, found, strict=True)]
            if found not in words and np.mean(starts) > 0.5:
                sources.append((name, 0))
                words.append(found)
    return sources, words


def _share_held(texts: list[str], words: list[str]) -> float:
    return float(np.mean([len(w) > 1 and w in t for t, w in zip(texts, words, strict=True)]))


def _word(text: object, place: int) -> str:
    words = WORD.findall(text) if isinstance(text, str) else []
    return words[place] if words else ""


def _form(text: str, own_words: list[str], fixed: set[str], kind: str) -> str:
    """The text with a field for each word and number."""
    parts = re.split(rf"({WORD.pattern}|\d+)", text)
    places = [
        n for n in range(1, len(parts), 2) if not parts[n].isdigit() and parts[n] not in fixed
    ]
    roles = ["first", *["middle"] * (len(places) - 2), "last"]
    roles = roles[::-1] if "," in text else roles
    if len(places) == 1:
        roles = ["first" if kind == "first_name" else "last"]
    form = [part.replace("{", "{{").replace("}", "}}") for part in parts]
    for n in range(1, len(parts), 2):
        if parts[n].isdigit():
            form[n] = f"{{digits:.{len(parts[n])}}}"
        elif built := _from_words(fold(parts[n]), own_words):
            form[n] = built
        elif n in places:
            form[n] = f"{{{roles[places.index(n)]}{':.1' * (len(parts[n]) == 1)}}}"
    return "".join(form)


def _from_words(letters: str, words: list[str]) -> str | None:
    """The fields that spell these letters with whole words and initials, each used once."""
    for length, cut in ((None, ""), (1, ":.1")):
        for n, word in enumerate(words):
            if word and letters.startswith(start := word[:length]):
                left, field = letters[len(start) :], f"{{w{n}{cut}}}"
                if not left:
                    return field
                if rest := _from_words(left, [*words[:n], "", *words[n + 1 :]]):
                    return field + rest
    return None


def _case(texts: list[str]) -> str:
    return max(_CASES, key=lambda case: sum(getattr(text, case)() == text for text in texts))


@dataclass(eq=False)
class TextMaker(Maker, kind="text maker"):
    """Filler words. Real ones, however common, could be put together into somebody's own text."""

    lengths: list[int]
    """Equally likely numbers of words."""
    case: str
    ending: str

    @classmethod
    def learn(cls, examples: Values) -> Self:
        lengths = np.sort([len(text.split()) for text in examples])
        groups = np.array_split(lengths, np.clip(len(lengths) // MIN_IDENTITIES, 1, 20))
        # One word alone would too often be a real value.
        medians = [max(int(np.median(group)), 2) for group in groups if len(group)] or [2]
        has_stops = 2 * sum(text.endswith(".") for text in examples) > len(examples)
        return cls(medians, _case(list(examples)), "." * has_stops)

    def make(self, draw: Draw) -> Values:
        ends = draw.rng.choice(self.lengths, len(draw)).cumsum().tolist()
        # Faker's English words are so common that two of them are often somebody's job title.
        latin = replace(draw, locales=["la" if at[:2] == "en" else at for at in draw.locales])
        words, case = latin.fake("word", ends[-1] if ends else 0).tolist(), getattr(str, self.case)
        spans = zip([0, *ends], ends, strict=False)
        texts = np.array([case(" ".join(words[a:b])) + self.ending for a, b in spans], dtype=object)
        return numbered(texts, draw, " ") if draw.unique else texts
