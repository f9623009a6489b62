"""The ResBit code as an RDT transformer."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from rdt.errors import TransformerInputError
from rdt.transformers.base import BaseTransformer

from sdv_bitshift import resbit
from sdv_bitshift.saving.plain import from_plain, to_plain
from sdv_bitshift.saving.versions import FORMAT_VERSION, migrate
from sdv_bitshift.table.formats.categories import Categories


class ResBitEncoder(BaseTransformer):
    """Encode a category as a few bits, every pattern of which decodes to a fitted category.

    A missing value is one more category. A value that ``fit`` did not see is given a random
    category, with a warning, as in RDT's ``LabelEncoder``.

    Args:
        order: The categories, in the order in which to number them. By default they are sorted.

    Examples:
        >>> table = pd.DataFrame({"size": ["S", "L", "M", None]})
        >>> encoder = ResBitEncoder(order=["S", "M", "L"])
        >>> bits = encoder.fit_transform(table, "size")
        >>> bits
           size.bit0  size.bit1
        0        0.0        0.0
        1        1.0        0.0
        2        0.0        1.0
        3        1.0        1.0
        >>> encoder.reverse_transform(bits * 0.8 + 0.1)["size"].tolist()
        ['S', 'L', 'M', nan]
        >>> ResBitEncoder(order=["S", "M"]).fit(table, "size")
        Traceback (most recent call last):
        rdt.errors.TransformerInputError: Column 'size' has values that are not in 'order': ['L'].
    """

    INPUT_SDTYPE = "categorical"
    SUPPORTED_SDTYPES = ["categorical", "boolean", "ordinal", "id"]  # noqa: RUF012

    def __init__(self, order: Sequence[Any] | None = None) -> None:
        super().__init__()
        self.order = None if order is None else list(order)
        self._categories = Categories(np.empty(0, dtype=object), "object")
        self._n_codes = 0

    def _fit(self, data: pd.Series) -> None:
        if data.empty:
            raise TransformerInputError(f"Column {data.name!r} has no rows to fit.")
        categories = Categories.learn(data, self.order)
        if self.order is not None and (unlisted := categories.number(data) < 0).any():
            raise TransformerInputError(
                f"Column {data.name!r} has values that are not in 'order': "
                f"{_examples(data[unlisted])}."
            )
        self._categories = categories
        self._n_codes = len(categories) + bool(data.isna().any())
        self.output_properties = {
            f"bit{position}": {"sdtype": "float", "next_transformer": None}
            for position in range(resbit.code_width(self._n_codes))
        }

    def _transform(self, data: pd.Series) -> np.ndarray:
        numbers = self._categories.number(data)
        unseen = (numbers < 0) | (numbers >= self._n_codes)
        if unseen.any():
            warnings.warn(
                f"Column {data.name!r} contains new categories that 'fit' did not see, such as "
                f"{_examples(data[unseen])}. They get random codes; fit again to learn them.",
                stacklevel=2,
            )
            # RDT lends each transformer the global generator, set to that transformer's own seed.
            numbers[unseen] = np.random.randint(self._n_codes, size=unseen.sum())  # noqa: NPY002
        return resbit.encode(numbers, self._n_codes).astype(np.float32)

    def _reverse_transform(self, data: pd.Series | pd.DataFrame) -> pd.DataFrame:
        bits = pd.DataFrame(data).gt(0.5).to_numpy(dtype=bool, na_value=False)
        return self._categories.take(resbit.decode(bits, self._n_codes)).to_frame()

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(self.__dict__)
        generators = attributes.pop("random_states")
        return {
            "format_version": FORMAT_VERSION,
            "categories": to_plain(attributes.pop("_categories")),
            "n_codes": attributes.pop("_n_codes"),
            "random_states": {use: rng and rng.get_state() for use, rng in generators.items()},
            "host": attributes,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrate(state, "encoder")
        self.__dict__.update(state["host"])
        self._categories = from_plain(state["categories"])
        self._n_codes = state["n_codes"]
        self.random_states = dict.fromkeys(state["random_states"])
        for use, position in state["random_states"].items():
            if position is not None:
                self.random_states[use] = generator = np.random.RandomState()
                generator.set_state(position)


def _examples(values: pd.Series) -> list[Any]:
    return values.drop_duplicates().head(5).tolist()
