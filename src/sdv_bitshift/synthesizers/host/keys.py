"""SDV's default keys, made from row numbers, as files of format 1 have them.

Faker makes them one by one, and remembers them all to keep them unique. These need no memory, and
any stretch of them can be made on its own.
"""

import math
import string
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from rdt.transformers import AnonymizedFaker

from sdv_bitshift.arrays import Ints
from sdv_bitshift.table.stand_ins import MARK

_MIN_KEYS = 1_000_000
"""A smaller range is the user's own choice, and is left to SDV."""
_MAX_KEYS = 2**32
"""Keeps a row's number times the stride within 63 bits."""
_LETTERS = np.array(list(string.ascii_letters))


def key_maker(transformer: Any) -> Callable[[range], np.ndarray] | None:
    """What gives the keys of these row numbers. None if the transformer is not SDV's default."""
    if not isinstance(transformer, AnonymizedFaker) or transformer.cardinality_rule != "unique":
        return None
    options, seed = transformer.function_kwargs, transformer.random_seed
    if transformer.function_name == "bothify" and options == {"text": "sdv-id-??????"}:
        return lambda rows: _spell(_scramble(rows, len(_LETTERS) ** 6, seed))
    if transformer.function_name == "random_int" and options.keys() == {"min", "max"}:
        size = int(options["max"]) + 1
        if options["min"] == 0 and size >= _MIN_KEYS:
            return lambda rows: _scramble(rows, size, seed)
    return None


def make_keys(processor: Any, rows: range) -> pd.DataFrame:
    """The keys of these rows. SDV's own generators just continue where they were."""
    hyper, keys = processor._hyper_transformer, pd.DataFrame(index=range(len(rows)))
    for name in processor._keys:
        if (transformer := hyper.field_transformers[name]) is None:
            keys[name] = MARK
        elif make := key_maker(transformer):
            keys[name] = make(rows)
        else:
            keys[name] = hyper.create_anonymized_columns(len(rows), [name])[name]
    return keys


def _scramble(rows: range, size: int, seed: int) -> Ints:
    """The first ``size`` rows get those numbers in a scattered order, and later ones their own."""
    if rows.stop > _MAX_KEYS:
        raise ValueError(f"There is room for {_MAX_KEYS:,} keys. Give the key a 'regex_format'.")
    stride = next(n for n in count(int(0.618 * min(size, 2**31))) if math.gcd(n, size) == 1)
    numbers = np.arange(rows.start, rows.stop, rows.step)
    return np.where(numbers < size, (numbers * stride + seed) % size, numbers)


def _spell(numbers: Ints) -> np.ndarray:
    letters = _LETTERS[numbers[:, None] // len(_LETTERS) ** np.arange(6) % len(_LETTERS)]
    return np.strings.add("sdv-id-", letters.view("U6")[:, 0]).astype(object)
