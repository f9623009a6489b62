"""Put a real table's rows into histories, and find what holds throughout a history."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.related.context import Rows
from sdv_bitshift.related.histories import Histories
from sdv_bitshift.related.model import TableModel, missing_name, repeat_name
from sdv_bitshift.related.schema import Reference, TableSchema, choose_time
from sdv_bitshift.related.timeline import Timeline
from sdv_bitshift.related.values import Columns, Values, labels
from sdv_bitshift.table.codes import join, join_all
from sdv_bitshift.table.context import Context
from sdv_bitshift.table.counts import Identities, RealRows, Tally
from sdv_bitshift.table.fields.field import Column
from sdv_bitshift.table.fields.grids import round_units
from sdv_bitshift.table.fields.number_codec import NumberCodec
from sdv_bitshift.table.formats.reading import ColumnError, ColumnSpec
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.learning import lay_out
from sdv_bitshift.table.reading import read_table

_LEAST_EVIDENCE = 12
"""The exceptions that chance would give. None at all then happens once in 160,000 columns."""
_LEAST_REPEATS = 0.02
"""Fewer rows that repeat the made-up value before them are not worth a field."""
_NEARLY_ALL = 0.99


@dataclass(frozen=True)
class Source:
    """A real table."""

    schema: TableSchema
    table: pd.DataFrame
    """The columns to model."""
    specs: Mapping[str, ColumnSpec]
    public: Collection[str]
    keys: pd.DataFrame
    """Its keys and made-up columns, as they are."""
    parents: Mapping[Reference, Ints]
    owners: list[Ints]


@dataclass(frozen=True)
class Arranged:
    model: TableModel
    rows: Rows
    """Their ``parents`` are still numbered as in the sources."""
    order: Ints
    flags: Columns
    """Further targets, which say how to finish a row."""
    owners: list[Ints]

    @property
    def identities(self) -> Identities:
        return _identities(self.owners, len(self.order))


def arrange(source: Source, parent_ranks: Ints | None, rng: np.random.Generator) -> Arranged:
    """``parent_ranks`` give the place of each row of the owning table, once that is arranged."""
    schema, n_rows = source.schema, len(source.keys)
    layout, columns = _read(source, rng)
    model, history = TableModel(schema, layout), np.full(n_rows, -1)
    if schema.owner and parent_ranks is not None:
        history = np.append(parent_ranks, -1)[source.parents[schema.owner]]
    n_parents, model.n_parentless = (
        0 if parent_ranks is None else len(parent_ranks),
        int((history < 0).sum()),
    )
    history[history < 0] = n_parents + np.arange(model.n_parentless)
    histories = Histories(np.bincount(history, minlength=n_parents))
    order, flags, time = np.argsort(history, kind="stable"), {}, None
    if schema.owner and (histories.counts.max() > 1 or schema.time):
        time = schema.time or choose_time(_taken(columns, order), histories)
    if time:
        times = _times(time, columns, order, histories)
        if (is_missing := np.isnan(columns[time].cells)).any():
            flags[missing_name(time)] = labels(is_missing)
        columns[time] = Values(times, columns[time].format, is_public=columns[time].is_public)
        order = np.lexsort([times, history])
    columns, flags = _taken(columns, order), _taken(flags, order)
    keys, owners = source.keys.take(order), [owner[order] for owner in source.owners]
    if time:
        model.timeline = _timeline(model, time, columns[time], histories, owners, rng)
    _find_counter(model, keys)
    if schema.owner:
        flags |= _find_habits(model, columns, keys, histories, rng)
    parents = {reference: rows[order] for reference, rows in source.parents.items()}
    return Arranged(model, Rows(histories, parents, columns), order, flags, owners)


def _read(source: Source, rng: np.random.Generator) -> tuple[Layout, Columns]:
    names = list(source.table)
    if not names:
        return Layout([], [], [], len(source.keys), []), {}
    formats, real, withheld = read_table(
        source.table, source.specs, source.owners, source.public, rng
    )
    columns = {
        name: Values(
            tally.cells,
            format_,
            is_number := index in real.quantities,
            is_public=index in real.public,
            is_vetted=not is_number,
            withheld=tally.values[~tally.storable & (not is_number)],
        )
        for index, (name, format_, tally) in enumerate(
            zip(names, formats, real.tallies, strict=True)
        )
    }
    # One column at a time, since nothing here is to say how they depend on each other.
    fields = [
        lay_out([name], [formats[index]], _only(real, index), Context(), None, rng)[0].fields[0]
        for index, name in enumerate(names)
    ]
    return Layout(fields, [], [], len(real), withheld), columns


def _only(real: RealRows, column: int) -> RealRows:
    is_number = frozenset([0] * (column in real.quantities))
    return RealRows([real.tallies[column]], real.identities, frozenset(), is_number)


def _taken(columns: Columns, order: Ints) -> Columns:
    return {name: replace(values, cells=values.cells[order]) for name, values in columns.items()}


def _times(name: str, columns: Columns, order: Ints, histories: Histories) -> Floats:
    """A row without a time stays beside the row before it."""
    if (
        name not in columns
        or not columns[name].format.measure
        or np.isnan(columns[name].cells).all()
    ):
        raise ColumnError(
            f"The sequence index {name!r} must hold only dates or numbers, and no constraint or "
            "transformer may replace it."
        )
    times = pd.Series(columns[name].cells[order], order)
    if times.hasnans:
        times = (
            times.groupby(histories.of_row)
            .ffill()
            .groupby(histories.of_row)
            .bfill()
            .ffill()
            .bfill()
        )
    return times.sort_index().to_numpy()


def _timeline(
    model: TableModel,
    name: str,
    times: Values,
    histories: Histories,
    owners: list[Ints],
    rng: np.random.Generator,
) -> Timeline:
    tally = Tally.of_cells(times.cells, _identities(owners, len(histories)), rng)
    tally = replace(tally, storable=tally.storable | times.is_public)
    codec = NumberCodec.learn(tally, 2, round_units(times.format.measure))
    return Timeline.learn(
        Column(codec, name, times.format), model.fixed_name(name), tally, histories
    )


def _identities(owners: list[Ints], n_rows: int) -> Identities:
    return Identities(np.ones(n_rows, dtype=bool), owners, np.arange(n_rows))


def _find_counter(model: TableModel, keys: pd.DataFrame) -> None:
    schema = model.schema
    taken = {column for reference in schema.all_references for column in reference.columns}
    taken.update([model.timeline.column.name] if model.timeline else [])
    for name in [name for name in schema.key if name not in taken] * (len(schema.key) > 1):
        if keys[name].dtype.kind in "iuf" and not keys[name].hasnans:
            groups = join_all([pd.factorize(keys[n])[0] + 1 for n in schema.key if n != name])
            numbers = pd.Series(keys[name].to_numpy(float))
            ranks = numbers.groupby(groups).rank(method="first")
            for start in (1, 0):
                if (numbers == ranks - 1 + start).mean() >= _NEARLY_ALL:
                    model.counter, model.counter_start = name, start
                    return


def _find_habits(
    model: TableModel,
    columns: Columns,
    keys: pd.DataFrame,
    histories: Histories,
    rng: np.random.Generator,
) -> Columns:
    """Set what never changes and what never repeats. Returns flags for made-up values that do."""
    schema, later = model.schema, histories.place > 0
    time = model.timeline.column.name if model.timeline else None
    shuffled = rng.permutation(len(histories))

    def n_repeated(codes: Ints) -> int:
        return int((pd.Index(join(histories.of_row, codes + 1)).duplicated() & (codes >= 0)).sum())

    for name, values in columns.items():
        cells = values.cells
        if name in (time, model.counter):
            continue
        if histories.repeats(cells)[later].all() and not model.n_parentless:
            is_telling = (later & ~histories.repeats(cells[shuffled])).sum() >= _LEAST_EVIDENCE
            model.fixed += [name] * bool(is_telling or name in schema.fixed)
        elif not values.is_number and name not in schema.made_up:
            codes = pd.factorize(cells)[0]
            if not n_repeated(codes) and n_repeated(codes[shuffled]) >= _LEAST_EVIDENCE:
                model.distinct.append([name])
    rest = [name for name in schema.key if schema.owner and name not in schema.owner.columns]
    is_drawn = set(rest) <= set(columns) - {model.counter, *schema.made_up}
    if is_drawn and set(rest) - {time, *model.fixed} and len(rest) < len(schema.key):
        model.distinct += [rest] * (rest not in model.distinct)
    flags = {}
    for name in [name for name in schema.made_up if name != model.counter and later.any()]:
        repeats = histories.repeats(
            np.where(keys[name].isna(), np.nan, pd.factorize(keys[name])[0])
        )
        if repeats[later].all():
            model.lasting.append(name)
        elif (repeats := repeats & keys[name].notna().to_numpy()).mean() >= _LEAST_REPEATS:
            flags[repeat_name(name)] = labels(repeats)
    return flags
