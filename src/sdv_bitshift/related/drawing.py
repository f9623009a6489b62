"""Draw a stage's columns for all the rows of a table, each given its context."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.model import MaskedModel
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.related.goals import headings
from sdv_bitshift.related.histories import Histories
from sdv_bitshift.related.inputs import at_own_pace, memory_name
from sdv_bitshift.related.values import Columns, Values
from sdv_bitshift.related.walk import MEMORIES, walk
from sdv_bitshift.sampling.loop import MIN_RETRY_ROWS, Leniency, Report, retry, sample_cells
from sdv_bitshift.sampling.partial_rows import limits
from sdv_bitshift.table.fields.field import Residual
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.rules.order import Order

_LADDER = [Leniency.STRICT] * 2 + [Leniency.RELAXED] * 2
"""A row cannot change its context, so one that fails for long is taken as it is."""
_ROUNDS = 8
"""For a row that must also be accepted. The last ones try it hundreds of times."""
_COUNT_ROUNDS = 6
"""A parent keeps its counts for so many. One with many children breaks a rule more often, so
drawing it all again would lose children."""
_MAX_BATCH_ROWS = 50_000
"""Bounds the memory of a proposal whose rows are wide."""
_LANE_ROWS, _CARRYING_LANE_ROWS = 64, 1_024
"""A step costs milliseconds however few rows it has. Where a column goes on from its last value,
the seams between lanes show, so those are longer."""
_FLOAT_NOISE = 1e-5
"""Of a column's spread: a few roundings in single precision."""

Accepts = Callable[[Ints, Floats], Flags]
"""From rows and the cells that are proposed for them, to whether each will do."""


@dataclass(frozen=True)
class Sampler:
    hardware: Hardware
    rng: np.random.Generator
    report: Report = float


@dataclass(frozen=True)
class Demands:
    """What is asked of the rows, beyond the model's own rules."""

    distinct: Sequence[Sequence[str]] = ()
    """Groups of targets and inputs whose cells occur at most once in a history."""
    accepts: Accepts | None = None
    given: Mapping[str, Floats] = field(default_factory=dict)
    """Of a model without context."""
    past: Mapping[str, Floats] = field(default_factory=dict)
    """Every target's cells in the rows that ``is_past`` marks, which are not drawn."""
    is_past: Flags | None = None
    is_beyond: bool = False
    """Whether histories may be longer than real ones, and their totals larger."""


def target_names(model: MaskedModel) -> list[str]:
    return model.layout.names[: len(model.layout.names) - len(model.layout.context)]


def draw_rows(
    model: MaskedModel,
    histories: Histories,
    inputs: Columns,
    sampler: Sampler,
    demands: Demands,
    pauses: Flags | None = None,
) -> Columns:
    """``pauses`` mark the rows that come some time after the row before."""
    layout, names = model.layout, target_names(model)
    seen = [_Seen(group, names, inputs, histories) for group in demands.distinct]
    past = np.array([demands.past[name] for name in names if demands.past])
    first_round = _LADDER.index(Leniency.RELAXED) * demands.is_beyond
    is_done = np.zeros(len(histories), dtype=bool)

    def step(rows: Ints, memory: Floats) -> Floats:
        cells, is_new = np.empty((len(names), len(rows))), np.ones(len(rows), dtype=bool)
        if demands.is_past is not None:
            is_new = ~demands.is_past[rows]
            cells[:, ~is_new] = past[:, rows[~is_new]]
        if len(new := rows[is_new]):
            given = context_of(model, new, memory[:, :, is_new], inputs)
            given |= {names.index(name): own[new] for name, own in demands.given.items()}
            cells[:, is_new] = draw_step(new, given)
        for of_group in seen:
            of_group.add(rows, cells)
        sampler.report(int((~is_done[new]).sum()))
        is_done[new] = True
        return cells

    def draw_step(rows: Ints, given: dict[int, Floats]) -> Floats:
        checks = [of_group.lacks for of_group in seen] + [*filter(None, [demands.accepts])]
        cells, failed = draw(model, rows, given, sampler, checks, first_round)
        for of_group in seen if len(failed) else []:
            # The model hardly ever proposes the last few values that a history has left.
            stuck = failed[~of_group.lacks(rows[failed], cells[:, failed])]
            if len(stuck) and (left := of_group.unused(rows[stuck], layout, sampler.rng)):
                own = {column: cells[stuck] for column, cells in given.items()} | left
                cells[:, stuck] = draw(model, rows[stuck], own, sampler, checks[len(seen) :])[0]
        return cells

    carried, totals = _carried(layout, names, keeps_ranges=not demands.is_beyond)
    cuts = histories.cuts(_CARRYING_LANE_ROWS if carried else _LANE_ROWS, pauses)
    is_whole = bool(seen) or demands.is_past is not None
    cells = walk(histories, len(names), step, None if is_whole else cuts, totals)
    for column in totals:
        cells[column] = layout.round(column, cells[column])
    return {name: Values(own) for name, own in zip(names, cells, strict=True)}


def context_of(
    model: MaskedModel, rows: Ints, memory: Floats, inputs: Columns
) -> dict[int, Floats]:
    memory = at_own_pace(memory, inputs, rows)
    memories = {
        memory_name(kind, name): cells
        for kind, of_kind in zip(MEMORIES, memory, strict=True)
        for name, cells in zip(target_names(model), of_kind, strict=True)
    }
    memories |= headings(dict(zip(target_names(model), memory[0], strict=True)), inputs, rows)
    names = {column: model.layout.names[column] for column in model.layout.context}
    return {c: memories[n] if n in memories else inputs[n].at(rows) for c, n in names.items()}


def draw(
    model: MaskedModel,
    rows: Ints,
    given: Mapping[int, Floats],
    sampler: Sampler,
    checks: Collection[Accepts] = (),
    first_round: int = 0,
    n_rounds: int = _ROUNDS,
) -> tuple[Floats, Ints]:
    """The targets' cells, and the indices of the rows that never passed the ``checks``."""
    layout, propose = model.layout, model.proposer(sampler.hardware, sampler.rng)
    cells = np.empty((len(target_names(model)), len(rows)))
    counts = [c for c, name in enumerate(target_names(model)) if name.startswith("count(")]

    def attempt(tried: Ints, number: int) -> Flags:
        own = {column: known[tried] for column, known in given.items()}
        if 0 < number < _COUNT_ROUNDS:
            own = {c: cells[c, tried] for c in counts if not np.isnan(cells[c, tried]).any()} | own
        if layout.context or (counts and number < _COUNT_ROUNDS):
            rung = min(first_round + number, len(_LADDER))
            leniency = [*_LADDER, Leniency.FORCED][rung] if layout.context else Leniency.STRICT
            made, is_good = propose(tried, own, leniency)
            is_good = (is_good & _follow_formulas(layout, made)) | (leniency == Leniency.FORCED)
        else:
            made, is_good = sample_cells(layout, propose, len(tried), own), tried >= 0
        made = _on_own_values(layout, made)[: len(cells)]
        cells[:, tried] = made
        for check in checks:
            is_good[is_good] = check(rows[tried[is_good]], made[:, is_good])
        cells[:, tried[is_good]] = made[:, is_good]
        return is_good

    batches = np.array_split(np.arange(len(rows)), len(rows) // _MAX_BATCH_ROWS + 1)
    return cells, np.concatenate(
        [retry(b, attempt, n_rounds, room=MIN_RETRY_ROWS) for b in batches]
    )


def _follow_formulas(layout: Layout, cells: Floats) -> Flags:
    """False where a row did without a near formula that applies to it.

    Its column was then drawn as for a first row, which would be a jump in the history.
    """
    follows = np.ones(cells.shape[1], dtype=bool)
    for number, own in layout.derived.items():
        if isinstance(own, Residual) and not own.is_tie:
            follows &= ~np.isnan(cells[number]) | np.isnan(layout.derive(number, cells))
    return follows


def _on_own_values(layout: Layout, cells: Floats) -> Floats:
    """In place. Sums of floats such as twelfths miss a column's values, and more with each row."""
    for column in {own.column for own in layout.derived.values() if isinstance(own, Residual)}:
        if (codec := layout.numbers.get(column)) and not codec.grids[0, 0]:
            nearest = codec.snap(cells[column])
            is_noise = np.abs(nearest - cells[column]) <= _FLOAT_NOISE * codec.spread
            cells[column, is_noise] = nearest[is_noise]
    return cells


class _Seen:
    """The cells that each history has had in a group of columns."""

    def __init__(
        self, group: Sequence[str], targets: list[str], inputs: Columns, histories: Histories
    ) -> None:
        self._targets = [targets.index(name) for name in group if name in targets]
        self._inputs = [inputs[name] for name in group if name not in targets]
        self._histories, self._keys = histories, set[tuple[float, ...]]()

    def add(self, rows: Ints, cells: Floats) -> None:
        self._keys.update(self._keys_of(rows, cells[self._targets]))

    def lacks(self, rows: Ints, cells: Floats) -> Flags:
        return self._lacks(rows, cells[self._targets])

    def unused(self, rows: Ints, layout: Layout, rng: np.random.Generator) -> dict[int, Floats]:
        """For a group with one category to draw, a value that each row may still have."""
        if len(self._targets) > 1 or not (codec := layout.categories.get(self._targets[0])):
            return {}
        options, chosen = codec.values[None], []
        for row in rows:
            is_free = self._lacks(np.full(options.shape[1], row), options)
            chosen.append(np.argmax(is_free * codec.weights / rng.exponential(size=len(is_free))))
        return {self._targets[0]: codec.values[chosen]}

    def _lacks(self, rows: Ints, cells: Floats) -> Flags:
        return np.array([key not in self._keys for key in self._keys_of(rows, cells)], dtype=bool)

    def _keys_of(self, rows: Ints, cells: Floats) -> list[tuple[float, ...]]:
        """No two NaNs are equal here, so gaps may repeat."""
        parts = [self._histories.of_row[rows], *cells, *(own.at(rows) for own in self._inputs)]
        return list(zip(*(part.tolist() for part in parts), strict=True))


def _carried(
    layout: Layout, names: list[str], *, keeps_ranges: bool
) -> tuple[list[int], dict[int, Floats]]:
    """The columns that go on from their previous value, and the bounds of those that add up."""
    carried, totals = [], {}
    ties = [f.equation for f in layout.derived.values() if isinstance(f, Residual) and f.is_tie]
    for column, name in enumerate(names):
        if (before := memory_name("previous", name)) not in layout.names:
            continue
        pair = {column, layout.names.index(before)}
        own = [e for e in layout.equations if e.columns[-1] == column and e not in ties]
        goes_one_way = any(isinstance(r, Order) and {*r.columns} == pair for r in layout.rules)
        if any(pair <= {*e.columns} for e in own) or (goes_one_way and not own):
            carried.append(column)
            if goes_one_way or any(e in layout.rules for e in own):
                # Held at a bound, a total that goes one way would stand still.
                is_held = keeps_ranges and not goes_one_way
                totals[column] = limits(layout, column, keeps_ranges=is_held)
    return carried, totals
