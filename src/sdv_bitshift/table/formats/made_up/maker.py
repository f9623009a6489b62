"""What every maker of values is given, and the words that they draw on."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from faker import Faker

from sdv_bitshift.arrays import Ints
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.formats.texts import Values

DEFAULT_LOCALE = "en_US"
_ENGLISH = ("en", "en_US", "en_GB", "en_IE", "en_NZ")
_POOL_SIZE = 5_000  # Faker makes values one by one, so larger batches draw from this many.
_FAKER_LOCK = threading.Lock()


@dataclass(frozen=True)
class Draw:
    """The rows that need a value."""

    serials: Ints
    """Each row's number in the whole stream of rows. No two are equal."""
    seed: int
    """The same for the whole stream, so that different serials give different codes."""
    rng: np.random.Generator
    locales: Sequence[str]
    columns: Mapping[str, pd.Series]
    """The rows' other values."""
    unique: bool = False

    def __len__(self) -> int:
        return len(self.serials)

    def choose(self, weights: Sequence[float]) -> Ints:
        return self.rng.choice(len(weights), len(self), p=np.divide(weights, sum(weights)))

    def shuffle(self, size: int) -> Values:
        """Each of ``size`` numbers once. After that they repeat, or unique rows get their own."""
        rng = np.random.default_rng(self.seed)
        offset, start = (int(size * share) for share in (rng.random(), rng.uniform(0.55, 0.7)))
        stride = next(n for n in count(start) if math.gcd(n, size) == 1)
        serials = self.serials.astype(object if size > 2**31 else np.int64)
        numbers = (serials % size * stride + offset) % size
        return np.where(self.serials < size, numbers, serials) if self.unique else numbers

    def fake(self, function: str, size: int | None = None) -> Values:
        """Values of a Faker function, in the locales that have it."""
        size = len(self) if size is None else size
        if function in ("first_name", "last_name") and [*self.locales] == [DEFAULT_LOCALE]:
            return self.rng.choice(_english_names(function), size)
        with _FAKER_LOCK:
            fakers = [faker for faker in map(_faker, self.locales) if hasattr(faker, function)]
            fakers = fakers or [_faker(DEFAULT_LOCALE)]
            for faker in fakers:
                faker.seed_instance(int(self.rng.integers(2**63)))
            calls = [getattr(faker, function) for faker in fakers]
            made = (calls[n]() for n in self.rng.integers(len(calls), size=min(size, _POOL_SIZE)))
            pool = np.fromiter(made, dtype=object)
        return pool if size == len(pool) else pool[self.rng.integers(len(pool), size=size)]


@dataclass(eq=False)
class Maker(Saved, ABC):
    @abstractmethod
    def make(self, draw: Draw) -> Values: ...


@dataclass(eq=False)
class FakerMaker(Maker, kind="faker maker"):
    function: str
    one_line: bool = True

    def make(self, draw: Draw) -> Values:
        values = draw.fake(self.function)
        if self.one_line and len(values) and isinstance(values[0], str):
            values = np.array([value.replace("\n", ", ") for value in values], dtype=object)
        return numbered(values, draw, " ") if draw.unique else values


def numbered(values: Values, draw: Draw, separator: str) -> Values:
    """Made unique by each row's serial, which in an e-mail address comes before the @."""
    parts = (str(value).partition("@") for value in values)
    texts = [
        f"{head}{'' if at else separator}{serial + 1}{at}{tail}"
        for (head, at, tail), serial in zip(parts, draw.serials.tolist(), strict=True)
    ]
    return np.array(texts, dtype=object)


@cache
def _english_names(function: str) -> Values:
    """The default locale has so few names that a large table has many of its full names."""
    people = (import_module(f"faker.providers.person.{locale}").Provider for locale in _ENGLISH)
    names = {name for provider in people for name in getattr(provider, function + "s")}
    return np.array(
        sorted(name for name in names if name.isascii() and name.isalpha()), dtype=object
    )


@cache
def _faker(locale: str) -> Any:
    # Weighted by frequency, names would be slower to draw, and more often a real person's.
    return Faker(locale, use_weighting=False)
