"""Sample related tables, parents first."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.related.clusters import CLUSTER
from sdv_bitshift.related.context import Rows, from_parents, of_history
from sdv_bitshift.related.drawing import Demands, Sampler, draw_rows, target_names
from sdv_bitshift.related.finishing import finish, key_columns
from sdv_bitshift.related.goals import goal_name
from sdv_bitshift.related.histories import Histories
from sdv_bitshift.related.model import TableModel, missing_name
from sdv_bitshift.related.schema import joint_codes
from sdv_bitshift.related.timeline import Spans
from sdv_bitshift.related.values import Columns, Values, filled, through, whole
from sdv_bitshift.table.draws import repeat_by


class Writer(Protocol):
    """Turns a model's rows into the user's, without their foreign keys."""

    def write(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Under the same index, and without the rows that break a constraint."""

    @property
    def judge(self) -> Callable[[pd.DataFrame], Flags] | None:
        """What says which rows keep the constraints, if there are any."""


@dataclass(frozen=True)
class Past:
    """Rows with which the histories begin."""

    histories: Histories
    cells: Mapping[str, Floats]


@dataclass(frozen=True)
class Request:
    """What is asked of one table."""

    scale: float = 1.0
    n_rows: int | None = None
    length: int | None = None
    """Of every history, or of what follows the ``past``."""
    given: Mapping[str, Floats] = field(default_factory=dict)
    """Cells of a root table, by the names that its model has."""
    past: Past | None = None


class Database:
    """The tables that are sampled so far."""

    def __init__(
        self,
        models: Mapping[str, TableModel],
        lookups: Mapping[str, tuple[Rows, pd.DataFrame]],
        sampler: Sampler,
    ) -> None:
        self._models, self._sampler, self._rng = models, sampler, sampler.rng
        self.tables = {name: rows for name, (rows, _) in lookups.items()}
        self.frames = {name: frame for name, (_, frame) in lookups.items()}
        self.n_dropped: dict[str, int] = {}
        """The rows that could not keep a key or a constraint."""

    def add(self, name: str, request: Request, writer: Writer) -> None:
        """Its parents must be there. The rows of a ``past`` are left out of the frame."""
        model = self._models[name]
        rows, is_past = self._begin(model, request)
        is_lost = self._choose_parents(model, rows)
        drawn = self._draw_values(model, rows, request, is_past, writer)
        rows.columns |= {
            column: drawn.pop(column) for column in model.layout.names if column in drawn
        }
        rows.offered = drawn
        frame = writer.write(
            self._write(model, rows.columns | drawn, np.flatnonzero(~is_lost & ~is_past))
        )
        frame = finish(model, frame, rows, self.frames)
        self.n_dropped[name] = int((~is_past).sum()) - len(frame)
        if len(frame) < len(rows):
            kept = frame.index.to_numpy()
            counts = np.bincount(rows.histories.of_row[kept], minlength=len(rows.histories.counts))
            parents = {reference: own[kept] for reference, own in rows.parents.items()}
            rows = Rows(
                Histories(counts), parents, through(rows.columns, kept), through(drawn, kept)
            )
        self.tables[name], self.frames[name] = rows, frame.reset_index(drop=True)

    def _begin(self, model: TableModel, request: Request) -> tuple[Rows, Flags]:
        """The rows with their owners, fixed columns and times, and which of them are past."""
        owner, n_loose = model.schema.owner, round(model.n_parentless * request.scale)
        if not owner:
            counts = np.ones(
                max(n_loose, 1) if request.n_rows is None else request.n_rows, dtype=np.int64
            )
            return Rows(Histories(counts), {}, {}), counts == 0
        parent = self.tables[owner.parent]
        n_loose = min(n_loose, request.n_rows or n_loose)
        index = np.append(np.arange(len(parent)), np.full(n_loose, -1))
        offered = through(parent.offered, index)
        counts = np.nan_to_num(offered[model.count_name].at(), nan=1).round().astype(np.int64)
        most = self._most_rows(model)
        counts, spans = counts.clip(0, most), None
        if timeline := model.timeline:
            spans, counts = timeline.plan(offered, counts, self._rng)
        wanted = counts
        if request.length is not None:
            wanted = np.full(len(counts), request.length) + (
                request.past.histories.counts if request.past else 0
            )
            if wanted.max() > most:
                raise ValueError(
                    f"No history can have more than {most:,} rows, as it repeats no value of "
                    f"{model.distinct}."
                )
        elif request.n_rows is not None:
            wanted = np.append(
                _fit_total(counts[index >= 0], request.n_rows - n_loose, most, self._rng),
                counts[index < 0],
            )
        histories, past = Histories(wanted), request.past
        parent.offered[model.count_name] = whole(wanted[index >= 0])
        rows = Rows(histories, {owner: index[histories.of_row]}, {})
        is_past = histories.place < (past.histories.counts[histories.of_row] if past else 0)
        for name in (CLUSTER, *map(goal_name, model.layout.names)):
            if values := offered.get(model.outline_name(name)):
                rows.outline[name] = Values(values.at() * (np.nan if past else 1))
        for name in model.fixed:
            codec = model.layout.codecs[model.layout.names.index(name)]
            cells = offered[model.fixed_name(name)].at()
            has_gaps = codec.classes(np.array([np.nan]))[0] >= 0
            cells = cells if has_gaps or past else filled(cells, codec, self._rng)
            rows.columns[name] = Values(cells, index=histories.of_row)
        if timeline and spans:
            spans = timeline.stretch(spans, counts, wanted)
            rows.columns[timeline.column.name] = Values(
                self._draw_times(model, rows, spans, request, is_past)
            )
        return rows, is_past

    def _most_rows(self, model: TableModel) -> int:
        """A history cannot have more rows than there are values that it must not repeat."""
        owner, layout, limits = model.schema.owner, model.layout, [2**31]
        limits += [1] * bool(owner and set(owner.columns) == set(model.schema.key))
        limits += [
            len(self.tables[c.reference.parent]) for c in model.choices if c.is_unique_in(owner)
        ]
        for name, *others in model.distinct:
            codec = layout.categories.get(layout.names.index(name))
            limits += (
                [len(codec.values)]
                if codec and not others and not np.isnan(codec.values[-1])
                else []
            )
        return min(limits)

    def _draw_times(
        self, model: TableModel, rows: Rows, spans: Spans, request: Request, is_past: Flags
    ) -> Floats:
        timeline, histories = model.timeline, rows.histories
        assert timeline is not None
        inherited = self._from_owner(model, rows) | rows.columns
        if not (past := request.past):
            return timeline.draw(spans, histories, inherited, self._sampler)
        times, known = np.empty(len(rows)), past.cells[timeline.column.name]
        onward = np.flatnonzero(histories.place >= past.histories.counts[histories.of_row] - 1)
        spans = timeline.resume(known, past.histories, request.length or 0, self._rng)
        from_last = Histories(histories.counts - past.histories.counts + 1)
        times[onward] = timeline.draw(spans, from_last, through(inherited, onward), self._sampler)
        times[is_past] = known
        return times

    def _choose_parents(self, model: TableModel, rows: Rows) -> Flags:
        """Sets the rows' other parents, and returns the rows for which one could not be had."""
        is_lost = np.zeros(len(rows), dtype=bool)
        if not model.choosing:
            return is_lost
        distinct = [
            group for choice in model.choices for group in choice.distinct(model.schema.owner)
        ]
        earlier = {reference.title: own for reference, own in rows.parents.items()}
        settled = list(rows.parents)
        inputs = self._from_owner(model, rows) | of_history(model, rows)
        drawn = draw_rows(
            model.choosing,
            rows.histories,
            inputs,
            replace(self._sampler, report=float),
            Demands(distinct),
            _pauses(model, rows),
        )
        # Rows know the schema's references. In a loaded model, those of the choices are copies.
        for choice, reference in zip(model.choices, model.schema.references, strict=True):
            frame = self.frames[reference.parent]
            known = key_columns(settled, rows, self.frames)
            shared = dict(zip(reference.columns, reference.parent_columns, strict=True))
            if (
                (timeline := model.timeline)
                and (name := timeline.column.name) in shared.keys() - known.keys()
                and len(frame)
            ):
                times = _nearest(
                    rows.columns[name].at(), timeline.column.format.read(frame[shared[name]])
                )
                rows.columns[name], known[name] = Values(times), timeline.column.format.write(times)
            pairs = [(known[own], frame[theirs]) for own, theirs in shared.items() if own in known]
            strata = (
                joint_codes(pairs) if pairs else (is_lost * 0, np.zeros(len(frame), dtype=np.int64))
            )
            offered = self.tables[reference.parent].offered
            chosen, failed = choice.match(
                drawn, rows.histories, offered, strata, earlier, self._rng
            )
            rows.parents[reference] = earlier[reference.title] = chosen
            is_lost |= failed
            settled.append(reference)
        return is_lost

    def _draw_values(
        self, model: TableModel, rows: Rows, request: Request, is_past: Flags, writer: Writer
    ) -> Columns:
        if not model.values:
            self._sampler.report(len(rows))
            return {}
        names, judge = target_names(model.values), writer.judge
        inputs = from_parents(
            model.schema.all_references, rows, self.tables, self._models
        ) | of_history(model, rows)

        def accepts(own: Ints, cells: Floats) -> Flags:
            assert judge is not None
            columns = through(rows.columns, own) | dict(zip(names, map(Values, cells), strict=True))
            return judge(self._write(model, columns, np.arange(len(own))))

        demands = Demands(
            model.distinct,
            accepts if judge else None,
            request.given,
            is_beyond=request.length is not None,
        )
        if past := request.past:
            known = {name: np.zeros(len(rows)) for name in names}
            for name in known.keys() & past.cells.keys():
                known[name][is_past] = past.cells[name]
            demands = replace(demands, past=known, is_past=is_past)
        return draw_rows(
            model.values, rows.histories, inputs, self._sampler, demands, _pauses(model, rows)
        )

    def _from_owner(self, model: TableModel, rows: Rows) -> Columns:
        owner = [*filter(None, [model.schema.owner])]
        return from_parents(owner, rows, self.tables, self._models)

    @staticmethod
    def _write(model: TableModel, columns: Columns, rows: Ints) -> pd.DataFrame:
        cells = np.empty((len(model.layout.names), len(rows)))
        for own, name in zip(cells, model.layout.names, strict=True):
            own[:] = columns[name].at(rows)
            if flags := columns.get(missing_name(name)):
                own[flags.at(rows) == 1] = np.nan
        return model.layout.write(cells).reindex(range(len(rows))).set_axis(rows)


def _pauses(model: TableModel, rows: Rows) -> Flags | None:
    timeline = model.timeline
    return rows.histories.changes(rows.columns[timeline.column.name].at()) > 0 if timeline else None


def _nearest(times: Floats, options: Floats) -> Floats:
    options = np.unique(options[~np.isnan(options)])
    return options[np.searchsorted(options[:-1] / 2 + options[1:] / 2, times)]


def _fit_total(counts: Ints, total: int, most: int, rng: np.random.Generator) -> Ints:
    """Counts that add up to the total, as far as ``most`` allows. Zeros and ones move last."""
    counts, total = counts.copy(), min(total, most * len(counts))
    while missing := total - int(counts.sum()):
        has_room = (counts < most).astype(np.int64)
        options = [counts * has_room, has_room] if missing > 0 else [counts - 1, counts]
        weights = next(own.clip(min=0) for own in options if (own > 0).any())
        n_moved = abs(missing) if missing > 0 else min(-missing, int(weights.sum()))
        moves = np.bincount(repeat_by(weights, n_moved, rng), minlength=len(counts))
        counts = (counts + np.sign(missing) * moves).clip(0, most)
    return counts
