"""From SDV's metadata and the user's tables, to what ``related`` learns from."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd
from sdv.errors import InvalidDataError, InvalidDataTypeError, SynthesizerInputError

from sdv_bitshift.arrays import Ints
from sdv_bitshift.related.arranging import Source
from sdv_bitshift.related.context import Rows
from sdv_bitshift.related.learning import read_lookup
from sdv_bitshift.related.schema import MANY_PARENTS, Reference, TableSchema, choose_owner
from sdv_bitshift.synthesizers.checks import check_table, only_table
from sdv_bitshift.synthesizers.columns import column_specs, split_owners
from sdv_bitshift.synthesizers.host.parts import ENTITY, ROW, Part
from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES
from sdv_bitshift.table.people import PLACE_SDTYPES, Described, is_anonymised, number_owners

Frames = dict[str, pd.DataFrame]
_RAW = "#raw "
"""Before the name of a key or made-up column that goes with the processed ones as it is."""


def read_schemas(metadata: Mapping[str, Any], lookups: Collection[str]) -> dict[str, TableSchema]:
    """Parents come before their children. No table has an owner yet."""
    tables = metadata["tables"]
    if unknown := [name for name in lookups if name not in tables]:
        raise SynthesizerInputError(f"'lookup_tables' names {unknown}, which the metadata lacks.")
    schemas = {
        name: TableSchema(
            name,
            _listed(own.get("primary_key")),
            [],
            name in lookups,
            time=own.get("sequence_index"),
        )
        for name, own in tables.items()
    }
    for link in metadata.get("relationships", []):
        parent, child = link["parent_table_name"], link["child_table_name"]
        if child in lookups and parent not in lookups:
            raise SynthesizerInputError(
                f"The lookup table {child!r} refers to {parent!r}, whose rows will be made up. "
                "Name both in 'lookup_tables', or neither."
            )
        keys = _listed(link["child_foreign_key"]), _listed(link["parent_primary_key"])
        schemas[child].references.append(Reference(parent, *keys))
    graph = {name: [r.parent for r in own.references] for name, own in schemas.items()}
    return {name: schemas[name] for name in TopologicalSorter(graph).static_order()}


def as_tables(data: Any, metadata: Mapping[str, Any]) -> Frames:
    """Raises unless these are the metadata's tables, with its columns."""
    names = list(metadata["tables"])
    if not isinstance(data, Mapping) or set(data) != set(names):
        found = list(data) if isinstance(data, Mapping) else type(data).__name__
        raise InvalidDataTypeError(f"Expected a dict of the tables {names}, but got {found}.")
    for name, described in metadata["tables"].items():
        table = only_table(data[name], name)
        with naming_table(name):
            check_table(table)
            if differing := sorted(set(table).symmetric_difference(described["columns"])):
                raise InvalidDataError([f"Only it or the metadata has the columns {differing}."])
    return dict(data)


@contextmanager
def naming_table(name: str) -> Iterator[None]:
    try:
        yield
    except InvalidDataError as error:
        raise InvalidDataError([f"Table {name!r}: {own}" for own in error.errors]) from error


def find_parents(schemas: Mapping[str, TableSchema], tables: Frames) -> dict[Reference, Ints]:
    """Each row's parent, for every reference. Raises for repeated keys and for orphans."""
    parents, problems = {}, []
    for name, schema in schemas.items():
        keys = tables[name][schema.key]
        if schema.key and (n_bad := (keys.duplicated() | keys.isna().all(axis=1)).sum()):
            problems.append(
                f"Table {name!r}: its key {schema.key} repeats or is missing in {n_bad:,} rows."
            )
        for reference in schema.references:
            parents[reference], orphans = reference.resolve(tables[name], tables[reference.parent])
            if orphans.any():
                problems.append(
                    f"Table {name!r}: in {orphans.sum():,} rows, the first at index "
                    f"{tables[name].index[orphans].tolist()[0]!r}, {reference.columns} names "
                    f"no row of {reference.parent!r}. Drop them with "
                    "sdv.utils.drop_unknown_references, or make those keys missing."
                )
    if problems:
        raise InvalidDataError(problems)
    return parents


def with_owner(
    schema: TableSchema,
    table: pd.DataFrame,
    parents: Mapping[Reference, Ints],
    metadata: Mapping[str, Any],
    lookups: Collection[str],
) -> TableSchema:
    """A sequence key says whose history the rows are. Else the rows do."""
    options = {r: parents[r] for r in schema.references if r.parent not in lookups}
    named = metadata["tables"][schema.name].get("sequence_key")
    options = {r: rows for r, rows in options.items() if named in r.columns} or options
    if not options:
        return schema
    people = {
        name
        for name, described in metadata["tables"].items()
        for column in described["columns"].values()
        if is_anonymised(column) and column["sdtype"] not in {"id", "unknown", *PLACE_SDTYPES}
    }
    owner = choose_owner(table, schema.key, options, people)
    return replace(schema, owner=owner, references=[r for r in schema.references if r is not owner])


def process_table(
    schema: TableSchema, part: Part, table: pd.DataFrame, entities: Ints | None
) -> pd.DataFrame:
    """Through the table's constraints and transformers, with its keys and owners alongside."""
    part.synthesizer.entity_column = part.synthesizer.entity_column if entities is None else ENTITY
    with naming_table(schema.name):
        [processed] = part.synthesizer.preprocess(
            part.framed(table, 0 if entities is None else entities)
        ).values()
    foreign = [name for reference in schema.all_references for name in reference.columns]
    schema.made_up = [name for name in part.made_up if name not in foreign]
    raw = table[list(dict.fromkeys([*schema.key, *foreign, *schema.made_up]))].take(processed[ROW])
    return pd.concat(
        [processed.reset_index(drop=True), raw.reset_index(drop=True).add_prefix(_RAW)], axis=1
    )


def entities_of(processed: pd.DataFrame, part: Part) -> Ints:
    """Whose each row is, by the coarsest way of counting."""
    owners = split_owners(processed, part.columns)[1]
    return min(owners, key=np.max, default=np.arange(len(processed)))


def inherit_entities(entities: Ints, rows: Ints) -> Ints:
    """Those of the rows' parents. A row without one is an entity of its own."""
    return number_owners(pd.Series(np.append(entities, -1)[rows]).where(rows >= 0))


def read_sources(
    schemas: Mapping[str, TableSchema], parts: Mapping[str, Part], processed: Frames
) -> dict[str, Source]:
    keys, entities, sources = dict(processed), {}, {}
    for name, schema in ((n, own) for n, own in schemas.items() if not own.is_lookup):
        part, rows = parts[name], processed[name]
        raw = [title for title in rows if title.startswith(_RAW)]
        keys[name] = rows[raw].rename(columns=lambda title: title.removeprefix(_RAW))
        found = {r: r.resolve(keys[name], keys[r.parent]) for r in schema.all_references}
        # A constraint's protection may have dropped a parent.
        is_kept = ~np.any(
            [np.zeros(len(rows), dtype=bool), *(lost for _, lost in found.values())], axis=0
        )
        rows, keys[name] = (own if is_kept.all() else own[is_kept] for own in (rows, keys[name]))
        parents = {reference: own[is_kept] for reference, (own, _) in found.items()}
        entities[name] = entities_of(rows, part)
        table, owners = split_owners(rows.drop(columns=[*raw, ROW, ENTITY]), part.columns)
        for reference in schema.references:
            if reference.parent in entities:
                theirs = inherit_entities(entities[reference.parent], parents[reference])
                owners += [theirs] * bool(theirs.max() >= MANY_PARENTS)
        synthesizer = part.synthesizer
        transformers, rounding = synthesizer.get_transformers(), synthesizer.enforce_rounding
        specs = column_specs(table, part.processed_columns, transformers, rounding=rounding)
        public = synthesizer._protection().public_processed()
        sources[name] = Source(schema, table, specs, public, keys[name], parents, owners)
    return sources


def lookup_rows(table: pd.DataFrame, columns: Described) -> Rows:
    names = [name for name, own in columns.items() if own["sdtype"] in MODELLED_SDTYPES]
    return read_lookup(table, column_specs(table[names], columns, {}, rounding=True))


def _listed(key: str | list[str] | None) -> list[str]:
    return [key] if isinstance(key, str) else list(key or [])


def cast_key(column: pd.Series, dtype: Any) -> pd.Series:
    """A foreign key in its real dtype, unless that cannot hold the parent's made-up keys."""
    try:
        cast = column.astype(dtype)
    except TypeError, ValueError, OverflowError:
        return column
    return cast if cast.dtype.kind not in "iuf" or cast.eq(column)[column.notna()].all() else column
