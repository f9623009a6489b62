"""Train on synthetic, test on real, as an SDMetrics report."""

import datetime
import html
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import plotly.express as px
from plotly.graph_objects import Figure
from sdmetrics.reports.base_report import BaseReport
from sklearn.base import clone

from sdv_bitshift.evaluation.cells import Cells
from sdv_bitshift.evaluation.learners import check_learner
from sdv_bitshift.evaluation.resemblance import coverage, overlap_note
from sdv_bitshift.evaluation.utility import UtilityJudge
from sdv_bitshift.saving.files import replacing
from sdv_bitshift.saving.versions import FORMAT_VERSION, migrate

Tables: TypeAlias = pd.DataFrame | Mapping[str, pd.DataFrame]


class TSTRReport(BaseReport):
    """How much of what real rows teach a model is kept when it learns from synthetic ones.

    ``get_score()`` is (synthetic - floor) / (real - floor), clipped to [0, 1], in AUROC or R².
    The floor is a constant prediction. Where the score is NaN, ``get_info()["notes"]`` says why.

    Args:
        target: The column to predict. Its sdtype says whether that is regression.
        learner: ``"boosting"``, ``"catboost"``, ``"xgboost"``, ``"random_forest"``,
            ``"decision_tree"``, ``"mlp"``, ``"linear"``, or a scikit-learn estimator.
        random_state: The seed of the learner and of the bootstrap.

    Examples:
        >>> table = pd.DataFrame({"x": np.arange(600) % 30, "y": np.arange(600) % 30 > 9})
        >>> metadata = {"columns": {"x": {"sdtype": "numerical"}, "y": {"sdtype": "boolean"}}}
        >>> report = TSTRReport(target="y")
        >>> report.generate(table[:200], table[200:400], metadata, table[400:], verbose=False)
        >>> report.get_score()
        1.0
    """

    def __init__(self, target: str, learner: Any = "boosting", random_state: int = 0) -> None:
        super().__init__()
        check_learner(learner)
        self.target = target
        self.learner = learner
        self.random_state = random_state
        self._properties = dict.fromkeys(["Utility", "Coverage"], pd.DataFrame())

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
        if real_validation_data is None:
            raise ValueError(
                "'real_validation_data' is required: real rows that the synthesizer has not seen. "
                "Testing on its training rows would reward copying them."
            )
        name, columns = _only_table_of(metadata)
        samples = synthetic_data if isinstance(synthetic_data, Sequence) else [synthetic_data]
        if not samples:
            raise ValueError("'synthetic_data' is an empty list.")
        real, holdout, *synthetic = (
            _frame(data, name) for data in (real_data, real_validation_data, *samples)
        )
        cells = Cells.read(real, holdout, synthetic, columns)
        judge = UtilityJudge(cells, self.target, self.learner, self.random_state)
        utility = judge.judge(cells.synthetic)
        metrics = utility.metrics.rename_axis("Metric").reset_index()
        metrics["Score"] = np.where(metrics["Metric"] == judge.main, utility.score, np.nan)
        covered = pd.concat([coverage(cells, sample) for sample in cells.synthetic], axis=1)
        covered = pd.DataFrame({"Column": covered.index, "Score": covered.mean(axis=1).to_numpy()})
        self._properties = {"Utility": metrics, "Coverage": covered}
        for details in self._properties.values():
            details.insert(0, "Table", name)
        notes = [*filter(None, [overlap_note(cells)]), *judge.notes]
        self.report_info |= {
            "generated_date": datetime.date.today().isoformat(),
            "num_rows_real_data": len(real),
            "num_rows_real_validation_data": len(holdout),
            "num_rows_synthetic_data": [len(sample) for sample in synthetic],
            "rare_class": judge.rare_class,
            "score_interval": utility.interval,
            "notes": notes,
        }
        self._overall_score, self.is_generated = utility.score, True
        for note in notes:
            warnings.warn(note, stacklevel=2)
        if verbose:
            print(utility.metrics.round(4).to_string(), end="\n\n")
            low, high = utility.interval
            print(f"Gain kept: {utility.score:.1%} (95% interval {low:.1%} to {high:.1%})")

    def get_properties(self) -> pd.DataFrame:
        """The scores of ``Utility``, which is the report's, and of ``Coverage``."""
        self._check_report_generated()
        scores = [details["Score"].mean() for details in self._properties.values()]
        return pd.DataFrame({"Property": list(self._properties), "Score": scores})

    def get_details(self, property_name: str, table_name: str | None = None) -> pd.DataFrame:
        """``Utility`` has a row for each metric, and ``Coverage`` for each column of categories."""
        self._validate_property_generated(property_name)
        details = self._properties[property_name]
        if table_name not in (None, self._properties["Utility"]["Table"][0]):
            raise ValueError(f"The report has no table {table_name!r}.")
        return details.copy()

    def get_visualization(self, property_name: str, table_name: str | None = None) -> Figure:
        """A Plotly bar chart of ``get_details``."""
        details = self.get_details(property_name, table_name)
        if property_name == "Coverage":
            details["Column"] = details["Column"].map(html.escape)
            figure = px.bar(details, x="Column", y="Score", range_y=[0, 1])
            return figure.update_layout(title="Share of real categories that appear")
        # RMSE is in the target's units, and would dwarf the rest.
        bars = details[details["Metric"] != "RMSE"].melt("Metric", ["Synthetic", "Real", "Floor"])
        figure = px.bar(bars, x="Metric", y="value", color="variable", barmode="group")
        title = f"Predicting {html.escape(self.target)} in held-out real rows"
        return figure.update_layout(title=title, legend_title="Trained on", yaxis_title=None)

    def save(self, filepath: str | os.PathLike[str]) -> None:
        """Save for ``TSTRReport.load``. An earlier file is replaced only when done."""
        with replacing(filepath) as path:
            super().save(path)

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(self.__dict__)
        details = {
            name: frame.to_dict("list") for name, frame in attributes.pop("_properties").items()
        }
        if not isinstance(self.learner, str):
            attributes["learner"] = clone(self.learner)  # A fitted one may hold rows.
        return {"format_version": FORMAT_VERSION, "details": details, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrate(state, "report")
        self.__dict__.update(state["attributes"])
        self._properties = {name: pd.DataFrame(frame) for name, frame in state["details"].items()}


def _only_table_of(metadata: Any) -> tuple[str, dict[str, dict[str, Any]]]:
    described = metadata if isinstance(metadata, Mapping) else metadata.to_dict()
    tables = described.get("tables", {"table": described})
    if len(tables) != 1:
        raise ValueError(f"The metadata must describe one table, not {list(tables)}.")
    [(name, table)] = tables.items()
    return name, table["columns"]


def _frame(data: Tables, name: str) -> pd.DataFrame:
    table = next(iter(data.values())) if isinstance(data, Mapping) and len(data) == 1 else data
    if not isinstance(table, pd.DataFrame):
        advice = " Call its to_pandas()." * hasattr(table, "to_pandas")
        raise TypeError(
            f"Expected a pandas DataFrame, or {{{name!r}: DataFrame}}, not {type(data)}.{advice}"
        )
    return table.rename(columns=str)
