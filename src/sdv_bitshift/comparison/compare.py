"""Fit several synthesizers on one table, and score them side by side."""

import inspect
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import psutil
import sdv.single_table
from sdv.metadata import Metadata
from tqdm.auto import tqdm

from sdv_bitshift.comparison.result import REAL, Comparison
from sdv_bitshift.comparison.running import Run, run_limited
from sdv_bitshift.comparison.scoreboard import score_runs
from sdv_bitshift.comparison.splitting import split
from sdv_bitshift.evaluation.cells import Cells
from sdv_bitshift.evaluation.learners import check_learner
from sdv_bitshift.evaluation.utility import check_target
from sdv_bitshift.synthesizers.checks import Tables, check_table, only_table, only_table_of
from sdv_bitshift.synthesizers.host.view import check_columns

_DEFAULTS = ("TRBDSynthesizer", "CTGANSynthesizer", "TVAESynthesizer", "GaussianCopulaSynthesizer")


def compare(
    data: Tables,
    metadata: Metadata,
    target: str | None = None,
    synthesizers: Iterable[Any] | Mapping[str, Any] | None = None,
    *,
    synthetic: Mapping[str, Tables] | None = None,
    holdout: float | Tables = 0.25,
    time_column: str | None = None,
    group_column: str | None = None,
    public_columns: list[str] | None = None,
    learner: Any = "boosting",
    time_limit: float = 300,
    memory_limit_mb: float | None = None,
    random_state: int = 0,
    verbose: bool = True,
) -> Comparison:
    """Split the table once, fit each synthesizer on one part, and judge it against the other.

    Args:
        data: The real table.
        metadata: Its SDV metadata.
        target: The column that a model should predict. Without one, utility is left out.
        synthesizers: SDV classes, instances or class names, or a dict of them by label. Instances
            are copied, not fitted. By default TRBD, CTGAN, TVAE and GaussianCopula, unless
            ``synthetic`` is given.
        synthetic: Tables that were made elsewhere, by label.
        holdout: The share of rows to hold out, or your own held-out table.
        time_column: Hold out the latest rows by this column.
        group_column: Hold out whole groups of this column.
        public_columns: Passed to the synthesizers that are built here and take it.
        learner: The model that predicts ``target``, as in ``TSTRReport``.
        time_limit: Seconds for each synthesizer to fit and sample. TRBD, CTGAN and TVAE train for
            as long as fits in it. Any other is stopped.
        memory_limit_mb: Megabytes for each synthesizer. By default, half of what is free.
        random_state: The seed of the split, the synthesizers and the scores.
        verbose: Show progress.
    """
    name, columns = only_table_of(metadata)
    if memory_limit_mb is None:
        memory_limit_mb = psutil.virtual_memory().available / 2**21
    if not (time_limit > 0 and memory_limit_mb > 0):
        raise ValueError("'time_limit' and 'memory_limit_mb' must be above 0.")
    check_learner(learner)
    real = only_table(data, name)
    check_table(real)
    check_columns(metadata, real)
    notes = []
    if isinstance(holdout, int | float):
        real, held_out = split(real, columns, holdout, time_column, group_column, random_state)
        if synthetic:
            notes.append(
                "Tables made elsewhere may have been fitted on the rows that were held out here, "
                "which flatters them. Pass rows that they have not seen as 'holdout'."
            )
    elif time_column is None and group_column is None:
        held_out = only_table(holdout, name)
    else:
        raise ValueError("With your own 'holdout', there is nothing to split by a column.")
    runs = {label: Run(only_table(rows, name)) for label, rows in (synthetic or {}).items()}
    if synthesizers is None:
        synthesizers = [] if runs else _DEFAULTS
    offered = {"random_state": random_state, "target": target, "public_columns": public_columns}
    contenders = _contenders(synthesizers, metadata, offered)
    if clash := {REAL} & {*runs, *contenders} or runs.keys() & contenders.keys():
        raise ValueError(f"The labels {sorted(clash)} are taken. Choose others.")

    # Find what is wrong with the target or the given tables before the long work.
    given = [run.rows for run in runs.values()]
    cells = Cells.read(real, held_out, given, columns)
    if target is not None:
        check_target(cells, target)
    with tqdm(total=2 * len(contenders) + len(runs) + 1, disable=not verbose) as bar:
        for label, synthesizer in contenders.items():
            bar.set_description(f"Fitting {label}")
            limits = time_limit, memory_limit_mb
            runs[label] = run_limited(synthesizer, {name: real}, *limits, random_state)
            bar.update()
        comparison = score_runs(real, held_out, runs, columns, target, learner, random_state, bar)
    comparison.notes += notes
    for note in comparison.notes:
        warnings.warn(note, stacklevel=2)
    return comparison


def _contenders(
    synthesizers: Iterable[Any] | Mapping[str, Any],
    metadata: Metadata,
    offered: dict[str, Any],
) -> dict[str, Any]:
    def build(entry: Any) -> Any:
        found: Any = getattr(sdv.single_table, entry, None) if isinstance(entry, str) else entry
        if not (hasattr(found, "fit") and hasattr(found, "sample")):
            raise TypeError(f"{entry!r} is not an SDV synthesizer, its class, or its class's name.")
        if not callable(found):
            return found
        accepted = inspect.signature(found).parameters
        # A copy, since SDV clears its note that the metadata is yet to be saved.
        own = Metadata.load_from_dict(metadata.to_dict())
        return found(own, **{key: value for key, value in offered.items() if key in accepted})

    if isinstance(synthesizers, Mapping):
        return {label: build(entry) for label, entry in synthesizers.items()}
    contenders, seen = {}, Counter[str]()
    for synthesizer in map(build, synthesizers):
        label = type(synthesizer).__name__.removesuffix("Synthesizer")
        seen[label] += 1
        contenders[label if seen[label] == 1 else f"{label} {seen[label]}"] = synthesizer
    return contenders
