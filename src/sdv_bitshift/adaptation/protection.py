"""The representative rows are people too. What few hold, and the source lacks, is replaced."""

from collections.abc import Collection

import numpy as np

from sdv_bitshift.adaptation.space import Space
from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.table.codes import join_all, sorted_codes
from sdv_bitshift.table.counts import Identities, may_store
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.rules.links import Link
from sdv_bitshift.table.withholding import Withheld

_LOOSE = 0.25
"""To replace more of the rows' combinations would lose more than to part their columns."""


def are_rare(cells: Floats, identities: Identities, rng: np.random.Generator) -> Flags:
    """Whether too few identities hold each row's combination of these ``(n_columns, n_rows)``."""
    codes = join_all([sorted_codes(column)[0] for column in cells])
    return ~may_store(identities.count(codes), rng)[codes]


def are_unknown(layout: Layout, column: int, cells: Floats) -> Flags:
    """Whether the source lacks each value. A gap is no value."""
    if numbers := layout.numbers.get(column):
        return ~numbers.covers(cells) & ~np.isnan(cells)
    return (layout.codecs[column].classes(cells) < 0) & ~np.isnan(cells)


def find_loose_links(
    source: Layout,
    layout: Layout,
    rows: Floats,
    identities: Identities,
    public: Collection[int],
    rng: np.random.Generator,
) -> list[Link]:
    """The dropped links whose combinations would mostly be withheld. Their columns adapt apart."""
    kept = [link.columns for link in layout.links]
    dropped = (
        k for k in source.links if k.columns not in kept and not set(k.columns) <= set(public)
    )
    return [
        link
        for link in dropped
        if (~link.holds(own := rows[link.columns]) & are_rare(own, identities, rng)).mean() > _LOOSE
    ]


def replace_rare(
    space: Space,
    rows: Floats,
    identities: Identities,
    public: Collection[int],
    rng: np.random.Generator,
) -> tuple[Floats, list[Withheld]]:
    """The rows with another row's states, or else the source's, in place of their rare new ones."""
    rows, withheld, layout = rows.copy(), [], space.layout
    for bundle in space.bundles if rows.size else []:
        states = [column for column in bundle if column not in space.free]
        if set(states) <= set(public):
            continue
        is_new = np.any([are_unknown(layout, column, rows[column]) for column in states], axis=0)
        for link in (link for link in space.links if link.columns[0] in bundle):
            is_new |= ~link.holds(rows[link.columns])
        if not (is_lost := is_new & are_rare(rows[states], identities, rng)).any():
            continue
        codes = join_all([sorted_codes(rows[column])[0] for column in states])
        counts = len(set(codes[is_lost])), len(set(codes[~is_lost])), int(is_lost.sum())
        withheld.append(Withheld([layout.names[column] for column in states], *counts))
        # Too few donors would spread their own values over all the rows.
        donors = rows[:, ~is_lost] if is_lost.mean() < 0.5 else space.pool
        same = space.labels(donors) == space.labels(rows[:, is_lost])[:, None]
        chosen = (same + rng.random(same.shape)).argmax(axis=1)
        states = [column for column in states if column != space.class_column]
        rows[np.ix_(states, is_lost)] = donors[np.ix_(states, chosen)]
    return rows, withheld
