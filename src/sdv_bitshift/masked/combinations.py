"""Draw a link's combinations, given some of its columns."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.conditionals import Conditionals
from sdv_bitshift.masked.distribution import Distributions
from sdv_bitshift.sampling.ranges import Ranges
from sdv_bitshift.table.draws import GroupedChoice, even_uniforms_within
from sdv_bitshift.table.rules.links import Link


def combinations_within(link: Link, ranges: Ranges) -> Flags:
    pairs = zip(link.columns, link.combinations, strict=True)
    inside = [ranges[column].contains(cells) for column, cells in pairs if column in ranges]
    return np.all([np.ones(link.combinations.shape[1], dtype=bool), *inside], axis=0)


def draw_combinations(
    conditionals: Conditionals,
    field: int,
    cells: Floats,
    indices: list[int],
    is_option: Flags,
    distributions: Callable[[Ints], Distributions] | None,
    rng: np.random.Generator,
    tilt: Floats | float = 1.0,
) -> Ints:
    """For each row, a combination that agrees with its cells, or -1 if there is none.

    A combination's probability is its count, times how much likelier its class becomes, by the
    network, through the rest of what is known.

    Args:
        conditionals: The network.
        field: The link's.
        cells: Of the link's columns at ``indices``.
        indices: Which of the link's columns are known.
        is_option: Which combinations may be drawn.
        distributions: The field's, in some of the rows. None if nothing else is known.
        rng: The source of the draws.
        tilt: Further factors on the classes.
    """
    combination, chosen = conditionals.plan.layout.combinations[field], np.full(cells.shape[1], -1)
    key_of_combination, keys = combination.link.match(cells, indices)
    has_options = np.append(np.bincount(key_of_combination, is_option) > 0, False)
    if not len(rows := np.flatnonzero(has_options[keys])):
        return chosen
    keys, asked = pd.factorize(keys[rows])
    key_of_combination = pd.Index(asked).get_indexer(key_of_combination)
    options, codec = np.flatnonzero((key_of_combination >= 0) & is_option), combination.codec
    group_of_option, groups = key_of_combination[options], keys
    if distributions and len(options) > len(asked):
        counts = codec.class_weights(group_of_option, options, len(asked)) * tilt
        uniforms = even_uniforms_within(keys, rng)
        classes, _ = conditionals.draw(distributions(rows), field, uniforms, counts, keys)
        group_of_option = group_of_option * counts.shape[1] + codec.class_of_value[options]
        groups = keys * counts.shape[1] + classes
    positions = even_uniforms_within(pd.factorize(groups)[0], rng)
    tilts = np.broadcast_to(tilt, len(codec.class_shares))[codec.class_of_value[options]]
    choice = GroupedChoice(group_of_option, codec.weights[options] * tilts)
    chosen[rows] = options[choice.draw(groups, positions)]
    return chosen
