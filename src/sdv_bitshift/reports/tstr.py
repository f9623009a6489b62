"""Train on synthetic, test on real, as an SDMetrics report."""

import html
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.express as px
from plotly.graph_objects import Figure
from sklearn.base import clone

from sdv_bitshift.evaluation.cells import Cells
from sdv_bitshift.evaluation.estimates import Regression, Z, compare_estimates, read_estimates
from sdv_bitshift.evaluation.learners import check_learner
from sdv_bitshift.evaluation.resemblance import coverage, overlap_note
from sdv_bitshift.evaluation.utility import UtilityJudge
from sdv_bitshift.reports.base import Inputs, Report, Tables

_PRINTED_TERMS = 10


class TSTRReport(Report):
    """How much of what real rows teach a model is kept when it learns from synthetic ones.

    ``get_score()`` is (synthetic - floor) / (real - floor), clipped to [0, 1], in AUROC or R².
    The floor is a constant prediction. Where the score is NaN, ``get_info()["notes"]`` says why.
    A model can predict well with the wrong effects, so read ``get_details("Estimates")`` too.

    Args:
        target: The column to predict. Its sdtype says whether that is regression.
        learner: ``"boosting"``, ``"catboost"``, ``"xgboost"``, ``"random_forest"``,
            ``"decision_tree"``, ``"mlp"``, ``"linear"``, or a scikit-learn estimator.
        random_state: The seed of the learner and of the bootstrap.
        analysis: A function from a table to estimates and their standard errors: two Series or
            dicts, or a DataFrame of those two columns. By default, a regression of the target.

    Examples:
        >>> table = pd.DataFrame({"x": np.arange(600) % 30, "y": np.arange(600) % 30 > 9})
        >>> metadata = {"columns": {"x": {"sdtype": "numerical"}, "y": {"sdtype": "boolean"}}}
        >>> report = TSTRReport(target="y")
        >>> report.generate(table[:200], table[200:400], metadata, table[400:], verbose=False)
        >>> report.get_score()
        1.0
    """

    analysis: Callable[[pd.DataFrame], Any] | None = None  # A saved report has none.

    def __init__(
        self,
        target: str,
        learner: Any = "boosting",
        random_state: int = 0,
        analysis: Callable[[pd.DataFrame], Any] | None = None,
    ) -> None:
        super().__init__()
        check_learner(learner)
        if not (analysis is None or callable(analysis)):
            raise TypeError(f"'analysis' must be a function of a table, not {analysis!r}.")
        self.analysis = analysis
        self.target = target
        self.learner = learner
        self.random_state = random_state
        self._properties = dict.fromkeys(["Utility", "Coverage", "Estimates"], pd.DataFrame())

    def generate(
        self,
        real_data: Tables,
        synthetic_data: Tables | Sequence[Tables],
        metadata: Any,
        real_validation_data: Tables | None = None,
        verbose: bool = True,
    ) -> None:
        """Train and test the learner.

        Args:
            real_data: The rows that the synthesizer was fitted on.
            synthetic_data: One sample, or a list of several.
            metadata: SDV's ``Metadata`` of one table, or its dict.
            real_validation_data: Real rows that the synthesizer has not seen. Required.
            verbose: Print the result.
        """
        inputs = Inputs.read(real_data, synthetic_data, metadata, real_validation_data)
        cells = Cells.read(inputs.real, inputs.holdout, inputs.samples, inputs.columns)
        judge = UtilityJudge(cells, self.target, self.learner, self.random_state)
        estimates, description, failures = self._estimates(inputs, cells)
        utility = judge.judge(cells.synthetic)
        metrics = utility.metrics.rename_axis("Metric").reset_index()
        metrics["Score"] = np.where(metrics["Metric"] == judge.main, utility.score, np.nan)
        covered = pd.concat([coverage(cells, sample) for sample in cells.synthetic], axis=1)
        covered = pd.DataFrame({"Column": covered.index, "Score": covered.mean(axis=1).to_numpy()})
        estimates["Score"] = estimates["Overlap"]
        self._properties = {"Utility": metrics, "Coverage": covered, "Estimates": estimates}
        notes = [*filter(None, [overlap_note(cells)]), *judge.notes, *failures]
        info = {"rare_class": judge.rare_class, "score_interval": utility.interval}
        self._finish(inputs, utility.score, notes, analysis=description, **info)
        if verbose:
            print(utility.metrics.round(4).to_string(), end="\n\n")
            low, high = utility.interval
            print(f"Gain kept: {utility.score:.1%} (95% interval {low:.1%} to {high:.1%})")
            _print_estimates(estimates, description)

    def get_properties(self) -> pd.DataFrame:
        """The scores of ``Utility``, which is the report's, ``Coverage`` and ``Estimates``."""
        self._check_report_generated()
        scores = [details["Score"].mean() for details in self._properties.values()]
        return pd.DataFrame({"Property": list(self._properties), "Score": scores})

    def get_visualization(self, property_name: str, table_name: str | None = None) -> Figure:
        """A Plotly chart of ``get_details``."""
        details = self.get_details(property_name, table_name)
        if property_name == "Estimates":
            return _plot_estimates(details)
        if property_name == "Coverage":
            details["Column"] = details["Column"].map(html.escape)
            figure = px.bar(details, x="Column", y="Score", range_y=[0, 1])
            return figure.update_layout(title="Share of real categories that appear")
        # RMSE is in the target's units, and would dwarf the rest.
        bars = details[details["Metric"] != "RMSE"].melt("Metric", ["Synthetic", "Real", "Floor"])
        figure = px.bar(bars, x="Metric", y="value", color="variable", barmode="group")
        title = f"Predicting {html.escape(self.target)} in held-out real rows"
        return figure.update_layout(title=title, legend_title="Trained on", yaxis_title=None)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        # A function may hold rows, as may a fitted learner.
        state["attributes"].pop("analysis", None)
        if not isinstance(self.learner, str):
            state["attributes"]["learner"] = clone(self.learner)
        return state

    def _estimates(self, inputs: Inputs, cells: Cells) -> tuple[pd.DataFrame, str, list[str]]:
        """The details, what was estimated, and notes."""
        if self.analysis is None:
            model = Regression(cells, self.target)
            real, *made = map(model.fit, [cells.real, *cells.synthetic])
            return compare_estimates(real, made), model.description, []
        real, made, notes = read_estimates(self.analysis(inputs.real.copy())), [], []
        for sample in inputs.samples:
            try:
                made.append(read_estimates(self.analysis(sample.copy())))
            except Exception as error:  # It ran on the real rows, so this is a finding.
                notes.append(f"The analysis fails on synthetic rows: {error!r}")
                made.append(real * np.nan)
        return compare_estimates(real, made), getattr(self.analysis, "__name__", "analysis"), notes


def _print_estimates(details: pd.DataFrame, description: str) -> None:
    is_lost = details["Significance Changed"] | (details["Overlap"] == 0)
    print(
        f"\n{description}: the intervals of {len(details)} terms overlap by "
        f"{details['Overlap'].mean():.0%} on average; {details['Sign Changed'].sum()} change sign "
        f"and {details['Significance Changed'].sum()} change significance."
    )
    if is_lost.any():
        worst = details[is_lost].nsmallest(_PRINTED_TERMS, "Overlap")
        print(worst.drop(columns=["Table", "Score"]).to_string(index=False, float_format="%.3g"))


def _plot_estimates(details: pd.DataFrame) -> Figure:
    """In real standard errors, so that terms of any units share an axis."""
    figure, terms, unit = Figure(), details["Term"].map(html.escape), details["Real Error"]
    for source in ("Real", "Synthetic"):
        margins = {"array": Z * details[f"{source} Error"] / unit}
        points = {"x": details[source] / unit, "y": terms, "error_x": margins, "mode": "markers"}
        figure.add_scatter(**points, name=source, orientation="h", offsetgroup=source)
    figure.update_yaxes(autorange="reversed", type="category").add_vline(0)
    title, height = "Estimates and 95% intervals, in real standard errors", 200 + 30 * len(terms)
    return figure.update_layout(title=title, scattermode="group", height=height)
