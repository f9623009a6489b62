"""What the network says of each field of real rows, given the real fields before it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sdv_bitshift.arrays import Features, Flags, Ints
from sdv_bitshift.masked.conditionals import Conditionals
from sdv_bitshift.masked.distribution import class_probabilities
from sdv_bitshift.table.counts import RealRows


class Prediction(NamedTuple):
    field: int
    is_drawn: Flags
    """The rows in which a sampler would draw the field, and not solve it."""
    probabilities: Features
    """``(n_drawn, n_classes)``."""
    classes: Ints
    """The real ones of all the fields, ``(n_fields, n_rows)``."""
    known: list[int]


def predictions(conditionals: Conditionals, table: RealRows, rows: Ints) -> Iterator[Prediction]:
    """For each field that some row draws. Links are left out: their counts are exact."""
    plan, states = conditionals.plan, conditionals.blank(len(rows))
    layout, known, fresh = plan.layout, list[int](), plan.layout.context
    cells = table.cells(range(len(layout.fields)), rows)
    classes = np.array(
        [codec.classes(own) for codec, own in zip(layout.codecs, cells, strict=True)]
    )
    solved = layout.solved_rows(cells.__getitem__)
    for field in plan.order:
        for earlier in (f for f in fresh if f not in known):
            conditionals.reveal(states, earlier, cells[earlier])
            known.append(earlier)
        is_drawn = (classes[field] >= 0) & ~solved.get(field, np.False_)
        if field not in layout.combinations and is_drawn.any():
            probabilities = class_probabilities(conditionals.distributions(states, field)).cpu()
            yield Prediction(field, is_drawn, probabilities.numpy()[is_drawn], classes, known[:])
        fresh = plan.revealed_with(field)
