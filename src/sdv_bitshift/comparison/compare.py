"""Fit several synthesizers on the same data, and score them side by side."""

import datetime
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import psutil
from sdv.errors import InvalidDataTypeError
from sdv.metadata import Metadata
from tqdm.auto import tqdm

from sdv_bitshift.comparison.contenders import build_contenders, default_synthesizers, run_contender
from sdv_bitshift.comparison.result import Comparison
from sdv_bitshift.comparison.running import Job, Run
from sdv_bitshift.comparison.schema import Schema
from sdv_bitshift.comparison.scores import REAL
from sdv_bitshift.comparison.splitting import Split, split_tables
from sdv_bitshift.comparison.summary import Summary
from sdv_bitshift.comparison.views import Views
from sdv_bitshift.evaluation.learners import check_learner
from sdv_bitshift.evaluation.utility import check_target
from sdv_bitshift.synthesizers.checks import Tables, check_table
from sdv_bitshift.synthesizers.host.view import check_columns

_LIBRARIES = ("sdv-bitshift", "sdv", "ctgan", "torch", "scikit-learn")

type Public = Iterable[str] | Mapping[str, Iterable[str]] | None


def compare(
    data: Tables,
    metadata: Metadata,
    target: str | tuple[str, str] | None = None,
    synthesizers: Iterable[Any] | Mapping[str, Any] | None = None,
    *,
    synthetic: Mapping[str, Tables] | None = None,
    holdout: float | Tables = 0.25,
    time_column: str | None = None,
    group_column: str | None = None,
    public_columns: Public = None,
    learner: Any = "boosting",
    time_limit: float = 300,
    memory_limit_mb: float | None = None,
    random_state: int = 0,
    verbose: bool = True,
) -> Comparison:
    """Split the data once, fit each synthesizer on one part, and judge it against the other.

    Args:
        data: The real table, a table of histories, or a dict of related tables.
        metadata: Its SDV metadata. A sequence key marks histories.
        target: The column that a model should predict. Without one, utility is left out. Of
            related tables, give ``(table, column)`` if several have that column.
        synthesizers: SDV classes, instances or class names, or a dict of them by label. Instances
            are copied, not fitted. Unless ``synthetic`` is given, the default is TRBD beside CTGAN,
            TVAE and GaussianCopula, beside PAR for histories, and beside HMA for related tables.
        synthetic: Tables that were made elsewhere, by label.
        holdout: The share to hold out, or your own held-out data. One person's rows, a history,
            and a row with its child rows each stay together.
        time_column: Hold out the latest rows by this column.
        group_column: Hold out whole groups of this column.
        public_columns: Columns whose rare values are no secret; of related tables, a dict of them
            by table. The privacy attacks and the synthesizers that are built here are told.
        learner: The model that predicts ``target``, as in ``TSTRReport``.
        time_limit: Seconds for each synthesizer to fit and sample. TRBD, CTGAN, TVAE and PAR train
            for as long as fits in it. Any other is stopped. A second run, with ``ResBitEncoder``
            on the columns that were too wide one-hot, gets as long again.
        memory_limit_mb: Megabytes for each synthesizer. By default, half of what is free.
        random_state: The seed of the split, the synthesizers and the scores.
        verbose: Show progress.
    """
    schema = Schema.of(metadata, data)
    if memory_limit_mb is None:
        memory_limit_mb = psutil.virtual_memory().available / 2**21
    if not (time_limit > 0 and memory_limit_mb > 0):
        raise ValueError("'time_limit' and 'memory_limit_mb' must be above 0.")
    check_learner(learner)
    tables, public, notes = schema.read(data), _public(public_columns, schema), []
    for name, table in tables.items():
        check_table(table)
        check_columns(metadata.get_table_metadata(name), table)
    if isinstance(holdout, int | float):
        split = split_tables(tables, schema, holdout, time_column, group_column, random_state)
        if synthetic:
            notes.append(
                "Tables made elsewhere may have been fitted on the rows that were held out here, "
                "which flatters them and hides their leaks. Pass rows that they have not seen as "
                "'holdout'."
            )
    elif time_column is None and group_column is None:
        split = Split(tables, schema.read(holdout), "the rows given for that")
    else:
        raise ValueError("With your own 'holdout', there is nothing to split by a column.")
    runs = {str(label): Run(schema.read(rows)) for label, rows in (synthetic or {}).items()}

    def views_of(runs: Iterable[Run]) -> Views:
        samples = [run.tables for run in runs if run.tables is not None]
        return Views.read(schema, [split.real, split.holdout, *samples], public)

    # Find what is wrong with the target or the given tables before the long work.
    views = views_of(runs.values())
    aim = None if target is None else _locate(target, views)
    if unjudged := [name for name in schema.given if name not in views.tables]:
        notes.append(
            f"The tables {unjudged} are not judged, for privacy either: they have no held-out "
            "rows of their own, or only keys."
        )
    if synthesizers is None:
        synthesizers = [] if runs else default_synthesizers(schema)
    offered = {
        "random_state": random_state,
        "target": aim and aim[1],
        "public_columns": public if len(schema.given) > 1 else public.get(schema.given[0]),
        "context_columns": schema.context,
        "verbose": False,
    }
    contenders = build_contenders(synthesizers, metadata, offered)
    if clash := {REAL} & {*runs, *contenders} or runs.keys() & contenders.keys():
        raise ValueError(f"The labels {sorted(clash)} are taken. Choose others.")

    n_sequences = len(next(iter(views.sets[0].values())))
    with tqdm(total=2 * len(contenders) + len(runs) + 1, disable=not verbose) as bar:
        for label, synthesizer in contenders.items():
            bar.set_description(f"Fitting {label}")
            job = Job(synthesizer, split.real, n_sequences, time_limit, random_state)
            runs[label] = _if_readable(run_contender(job, schema, memory_limit_mb), views)
            bar.update()
        views = views_of(runs.values()) if contenders else views
        facts = _facts(split, aim, f"{time_limit:g} s and {memory_limit_mb:,.0f} MB", random_state)
        facts = {name: fact for name, fact in facts.items() if contenders or name != "Limits"}
        summary = Summary.of(views, runs, facts, aim, learner, random_state, bar)
    summary.notes.extend(notes)
    for note in summary.notes:
        warnings.warn(note, stacklevel=2)
    samples = {
        label: run.tables if len(schema.given) > 1 else run.tables[schema.given[0]]
        for label, run in runs.items()
        if run.tables is not None
    }
    return Comparison(summary, {label: run.error for label, run in runs.items()}, samples)


def _public(public: Public, schema: Schema) -> dict[str, list[str]]:
    """By table."""
    if public is not None and not isinstance(public, Mapping):
        if len(schema.given) > 1:
            raise ValueError("Of related tables, 'public_columns' is a dict of columns by table.")
        public = {schema.given[0]: public}
    found = {t: [c] if isinstance(c, str) else list(map(str, c)) for t, c in (public or {}).items()}
    for table, names in found.items():
        if unknown := [name for name in names if name not in schema.columns.get(table, {})]:
            raise ValueError(f"The public columns {unknown} are not in the table {table!r}.")
    return found


def _locate(target: str | tuple[str, str], views: Views) -> tuple[str, str]:
    """The target's table and column."""
    given = views.schema.given
    tables, name = ([target[0]], target[1]) if isinstance(target, tuple) else (given, str(target))
    found = [t for t in tables if t in views.tables and name in views.schema.columns[t]]
    if not found:
        raise ValueError(f"The target {target!r} must be a column of {list(views.tables)}.")
    if len(found) > 1:
        raise ValueError(
            f"The tables {found} all have {name!r}. Give the target as (table, column)."
        )
    check_target(views.tables[found[0]].cells, name)
    return found[0], name


def _if_readable(run: Run, views: Views) -> Run:
    """One synthesizer's unusable rows must not cost the others their scores."""
    if run.tables is None:
        return run
    try:
        tables = views.schema.read(run.tables)
        Views.read(views.schema, [*views.sets[:2], tables], {})
    except (ValueError, InvalidDataTypeError) as error:
        return replace(run, tables=None, note="Its rows cannot be scored.", error=str(error))
    return replace(run, tables=tables)


def _facts(split: Split, target: tuple[str, str] | None, limits: str, seed: int) -> dict[str, str]:
    def sizes(tables: Mapping[str, Any]) -> str:
        named = (f"{len(t):,}" + f" of {name}" * (len(tables) > 1) for name, t in tables.items())
        return ", ".join(named)

    shapes = (f"{name} ({table.shape[1]} columns)" for name, table in split.real.items())
    return {
        "Table" + "s" * (len(split.real) > 1): ", ".join(shapes),
        "Target": "None" if target is None else ".".join(target[len(split.real) == 1 :]),
        "Rows": f"{sizes(split.real)} to fit on; {sizes(split.holdout)} held out",
        "Split": f"Held out: {split.description} (seed {seed})",
        "Limits": f"{limits} for each synthesizer",
        "Versions": ", ".join(f"{name} {version(name)}" for name in _LIBRARIES),
        "Date": datetime.date.today().isoformat(),
    }
