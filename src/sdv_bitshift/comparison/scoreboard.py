"""Turn the synthesizers' runs into a comparison."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from sdv_bitshift.comparison.distributions import distribution
from sdv_bitshift.comparison.result import REAL, SCORES, Comparison
from sdv_bitshift.comparison.running import Run
from sdv_bitshift.comparison.scoring import score_cells, share_breaking_rules
from sdv_bitshift.evaluation.cells import Cells
from sdv_bitshift.evaluation.resemblance import overlap_note
from sdv_bitshift.evaluation.utility import UtilityJudge
from sdv_bitshift.synthesizers.columns import column_specs, find_owners
from sdv_bitshift.table.learning import learn_layout


def score_runs(
    real: pd.DataFrame,
    held_out: pd.DataFrame,
    runs: dict[str, Run],
    columns: dict[str, dict[str, Any]],
    target: str | None,
    learner: Any,
    seed: int,
    bar: tqdm,
) -> Comparison:
    bar.set_description("Scoring real rows")
    runs = {label: _if_readable(run, real, columns) for label, run in runs.items()}
    samples = {label: run.rows for label, run in runs.items() if run.rows is not None}
    cells = Cells.read(real, held_out, list(samples.values()), columns)
    cells_of = dict(zip(samples, cells.synthetic, strict=True))
    judged = real[list(cells.real)].reset_index(drop=True)
    specs, owners = (
        column_specs(judged, columns, {}, rounding=True),
        list(find_owners(real, columns, None).values()),
    )
    layout, _ = learn_layout(judged, specs, owners, [], list(judged), np.random.default_rng(seed))
    judge = None if target is None else UtilityJudge(cells, target, learner, seed)

    # One half of the held-out rows stands in for a perfect synthesizer, judged by the other.
    halves = replace(cells, holdout=cells.holdout[::2])
    rows: dict[str, dict[str, Any]] = {REAL: {"Note": "Held-out rows. Utility: training rows."}}
    rows[REAL] |= score_cells(halves, cells.holdout[1::2], layout, seed)
    rows[REAL]["Broken Rules"] = share_breaking_rules(layout, held_out)
    if judge:
        rows[REAL] |= {"Utility": 1.0 if judge.has_score else np.nan, judge.main: judge.real_score}
    bar.update()
    for label, run in runs.items():
        bar.set_description(f"Scoring {label}")
        rows[label] = {
            "Fit Seconds": run.fit_seconds,
            "Sample Seconds": run.sample_seconds,
            "Peak MB": run.peak_megabytes,
            "Note": run.note,
        }
        if label in samples:
            rows[label] |= score_cells(cells, cells_of[label], layout, seed)
            rows[label]["Broken Rules"] = share_breaking_rules(layout, samples[label])
            if judge:
                utility = judge.judge([cells_of[label]])
                rows[label]["Utility"] = utility.score
                rows[label][judge.main] = utility.metrics.loc[judge.main, "Synthetic"]
        bar.update()

    unused = {"Utility", "AUROC", "R2"} - ({"Utility", judge.main} if judge else set())
    scores = pd.DataFrame(rows.values(), index=pd.Index(rows, name="Rows from"))
    scores = scores.reindex(columns=[*(name for name in SCORES if name not in unused), "Note"])
    tables = {REAL: cells.real, **cells_of}
    shapes = {
        column.name: distribution(column.name, tables, cells, column.format)
        for column in layout.columns
    }
    notes = [*filter(None, [overlap_note(cells)]), *(judge.notes if judge else [])]
    return Comparison(scores, shapes, samples, notes)


def _if_readable(run: Run, real: pd.DataFrame, columns: dict[str, dict[str, Any]]) -> Run:
    """One synthesizer's unusable rows must not cost the others their scores."""
    if run.rows is not None:
        try:
            Cells.read(real, real[:1], [run.rows], columns)
        except ValueError as error:
            return replace(run, rows=None, note=f"Its rows cannot be scored. {error}")
    return run
