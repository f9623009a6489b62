"""Fit related tables: arrange each, tell the parents of their children, and train the stages."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from sdv_bitshift.related.arranging import Arranged, Source, arrange
from sdv_bitshift.related.choices import Choice
from sdv_bitshift.related.clusters import CLUSTER, find_clusters, partly_hidden
from sdv_bitshift.related.context import Rows, from_parents, of_history
from sdv_bitshift.related.goals import find_goals, goal_name
from sdv_bitshift.related.histories import Histories
from sdv_bitshift.related.model import TableModel
from sdv_bitshift.related.training import Trainer
from sdv_bitshift.related.values import Columns, Values, counted, labels
from sdv_bitshift.table.counts import MIN_TABLE_IDENTITIES
from sdv_bitshift.table.formats.reading import ColumnError, ColumnSpec, naming_column, read_column


def read_lookup(table: pd.DataFrame, specs: Mapping[str, ColumnSpec]) -> Rows:
    """The columns in ``specs`` of a table that is no secret."""
    columns = {}
    for name, spec in specs.items():
        with naming_column(name):
            format_, cells, is_number = read_column(table[name], spec)
        columns[name] = Values(cells, format_, is_number, is_public=True)
    return Rows(Histories(np.ones(len(table), dtype=np.int64)), {}, columns)


def fit_tables(
    sources: Mapping[str, Source],
    lookups: Mapping[str, Rows],
    trainer_of: Callable[[str], Trainer],
    rng: np.random.Generator,
) -> dict[str, TableModel]:
    """``sources`` list parents before their children. ``trainer_of`` is called in that order."""
    arranged: dict[str, Arranged] = {}
    ranks = {name: np.arange(len(rows)) for name, rows in lookups.items()}
    for name, source in sources.items():
        owner = source.schema.owner
        try:
            arranged[name] = own = arrange(source, ranks[owner.parent] if owner else None, rng)
        except ColumnError as error:
            is_catalogue = not owner and len(source.keys) < MIN_TABLE_IDENTITIES
            advice = " Or name it in 'lookup_tables', to keep it as it is." * is_catalogue
            raise ColumnError(f"Table {name!r}: {error}{advice}") from error
        ranks[name] = np.argsort(own.order)
        for reference, rows in own.rows.parents.items():
            rows[:] = np.append(ranks[reference.parent], -1)[rows]
    tables = {**lookups, **{name: own.rows for name, own in arranged.items()}}
    models = {name: own.model for name, own in arranged.items()}
    for own in arranged.values():
        _offer_history(own, tables, rng)
    chosen = {name: _learn_choices(own, tables, models, rng) for name, own in arranged.items()}
    for name, own in arranged.items():
        _train(own, chosen[name], tables, models, trainer_of(name))
    return models


def _offer_history(own: Arranged, tables: Mapping[str, Rows], rng: np.random.Generator) -> None:
    model, rows = own.model, own.rows
    if not model.schema.owner:
        return
    parent, histories = tables[model.schema.owner.parent], rows.histories
    offered = {model.count_name: counted(histories.counts)}
    if timeline := model.timeline:
        offered |= timeline.summarise(rows.columns[timeline.column.name], histories)
    for name in model.fixed:
        values = rows.columns[name]
        offered[model.fixed_name(name)] = replace(values, cells=histories.first(values.cells))
    varying = {name: rows.columns[name] for name in rows.columns if name not in model.given}
    goals = find_goals(varying, histories, rng)
    outline = {goal_name(name): Values(cells) for name, cells in goals.items()}
    if (clusters := find_clusters(varying, histories, own.identities, rng)) is not None:
        outline[CLUSTER] = replace(labels(clusters), is_leading=True)
    offered |= {model.outline_name(name): values for name, values in outline.items()}
    rows.outline = partly_hidden(outline, len(histories.counts), rng)
    is_public = bool(rows.columns) and all(values.is_public for values in rows.columns.values())
    for name, values in offered.items():
        cells = values.cells[: len(parent)]
        parent.offered[name] = replace(values, cells=cells, is_public=values.is_public or is_public)


def _learn_choices(
    own: Arranged,
    tables: Mapping[str, Rows],
    models: Mapping[str, TableModel],
    rng: np.random.Generator,
) -> Columns:
    """Returns what the rows draw to get their other parents."""
    model, rows, schema = own.model, own.rows, own.model.schema
    targets: Columns = {}
    known = [*filter(None, [schema.owner])]
    for reference in schema.references:
        parents, parent = rows.parents[reference], tables[reference.parent]
        earlier = {other: rows.parents[other] for other in known}
        choice = Choice.learn(
            reference, model.fixed_name(reference.title), parents, earlier, schema.key
        )
        groups, offered = choice.describe(
            parents,
            len(parent),
            rows.columns | from_parents(known, rows, tables, models),
            parent.columns,
            own.identities,
            rng,
            is_lookup=reference.parent not in models,
        )
        parent.offered |= offered
        targets |= choice.targets(parents, groups, rows.histories)
        model.choices.append(choice)
        known.append(reference)
    return targets


def _train(
    own: Arranged,
    chosen: Columns,
    tables: Mapping[str, Rows],
    models: Mapping[str, TableModel],
    trainer: Trainer,
) -> None:
    model, rows, schema, histories = own.model, own.rows, own.model.schema, own.rows.histories
    inputs = of_history(model, rows)
    of_owner = from_parents([*filter(None, [schema.owner])], rows, tables, models)
    if timeline := model.timeline:
        inherited = of_owner | {name: inputs[name] for name in model.fixed}
        times = rows.columns[timeline.column.name].at()
        timeline.fit_gaps(times, histories, inherited, own.owners, trainer)
    if chosen:
        model.choosing = trainer.briefly().fit(chosen, inputs, of_owner, histories, own.owners)
    targets = {name: values for name, values in rows.columns.items() if name not in model.given}
    if targets := targets | own.flags | rows.offered:
        inherited = from_parents(schema.all_references, rows, tables, models)
        model.values = trainer.fit(targets, inputs, inherited, histories, own.owners)
        model.layout.withheld += model.values.layout.withheld
