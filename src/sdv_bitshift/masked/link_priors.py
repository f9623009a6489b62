"""What the counts alone say of a link's class, given some of its columns.

These priors are added to the link's logits in training. So the network learns only what the rest
of the row adds, and a sampler multiplies that by the exact counts.
"""

import numpy as np
import torch
from torch import Tensor

from sdv_bitshift.arrays import Ints
from sdv_bitshift.masked.plan import Plan
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.table.counts import RealRows

_MAX_SINGLE_KEYS = 6
"""Each key costs an entry for every training row, and few links have more columns."""


class LinkPriors:
    """Priors for a few *keys* of each link: no column, those of earlier links, and single ones."""

    def __init__(self, plan: Plan, table: RealRows, rows: Ints, hardware: Hardware) -> None:
        layout = plan.layout
        n_links, n_keys = len(layout.combinations), _MAX_SINGLE_KEYS + 2
        n_classes = [len(layout.codecs[field].class_shares) for field in layout.combinations]
        width = max(n_classes, default=1)
        tables = [np.zeros((1, width), dtype=np.float16)]
        entries = np.zeros((len(rows), n_links, n_keys), dtype=np.int32)
        signs = np.zeros((len(layout.codecs), n_links, n_keys), dtype=np.float32)
        sizes = np.full((n_links, n_keys), np.inf, dtype=np.float32)
        earlier: set[int] = set()
        for number, (field, drawn) in enumerate(layout.combinations.items()):
            link, codec = drawn.link, drawn.codec
            combination = table.tallies[field].codes[rows] - 1
            shared = tuple(p for p, column in enumerate(link.columns) if column in earlier)
            singles = sorted(range(len(link.columns)), key=link.n_values)[:_MAX_SINGLE_KEYS]
            for slot, indices in enumerate(dict.fromkeys([(), shared, *zip(singles)])):
                keys = link.match(np.empty((len(indices), 0)), list(indices))[0]
                counts = codec.class_weights(keys, np.arange(len(keys)), int(keys.max()) + 1)
                shares = np.log(counts / counts.max(axis=1, keepdims=True) + 1e-9)
                entries[:, number, slot] = sum(map(len, tables)) + keys[combination]
                tables.append(
                    np.pad(shares.astype(np.float16), ((0, 0), (0, width - n_classes[number])))
                )
                # The signs of the known columns add up to the size only for exactly this key.
                signs[link.columns, number, slot] = -1
                signs[[link.columns[index] for index in indices], number, slot] = 1
                sizes[number, slot] = len(indices)
            earlier.update(link.columns)
        self._table = hardware.tensor(np.concatenate(tables))
        self._entries = hardware.tensor(entries)
        self._signs, self._sizes = hardware.tensor(signs).flatten(1), hardware.tensor(sizes)
        self._used = hardware.tensor(np.flatnonzero(np.arange(width) < np.c_[n_classes]))

    def known_keys(self, known: Tensor) -> Tensor:
        """Which key, if any, the known fields form: ``(n_rows, n_links, n_keys)``."""
        return (known.float() @ self._signs).view(len(known), *self._sizes.shape) == self._sizes

    def entries(self, rows: Tensor, known_keys: Tensor) -> Tensor:
        """Which prior each row has for each link."""
        return (self._entries.index_select(0, rows) * known_keys).sum(dim=2)

    def logits(self, entries: Tensor) -> Tensor:
        """``(n_link_classes, n_rows)``."""
        priors = torch.nn.functional.embedding(entries, self._table).flatten(1)
        return priors.T.index_select(0, self._used).float()
