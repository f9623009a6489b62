"""Attacks on synthetic rows, as an SDMetrics report."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.express as px
from plotly.graph_objects import Figure

from sdv_bitshift.evaluation.cells import Cells
from sdv_bitshift.evaluation.privacy.judge import CAVEAT, KINDS, PrivacyJudge
from sdv_bitshift.reports.base import Inputs, Report, Tables

_DETAILS = ["Attack", "Columns", "Training", "Control", "Risk", "Low", "High", "Limit", "Verdict"]
_COLOURS = {"pass": "#2e7d32", "unsure": "#b26a00", "fail": "#c62828"}


class PrivacyReport(Report):
    """Whether synthetic rows give away the people in the training rows. A pass is no guarantee.

    Each attack runs on training identities and, as a control, on held-out ones. Its risk is the
    difference. ``get_score()`` is 1 less the largest lower end of a risk's interval, since a risk
    from a few trials can be anything. Go by ``get_verdict()``.

    Args:
        sensitive_columns: The columns that an attacker tries to infer from all the others. By
            default, each of the first 60.
        entity_column: The column that says whose row each is. By default, an id or PII column
            that repeats, or else each row is an identity.
        public_columns: Columns whose rare values are no secret, such as product codes.
        random_state: The seed of the attacks.

    Examples:
        >>> values = np.random.default_rng(0).normal(size=(1_500, 4))
        >>> table = pd.DataFrame(values, columns=list("abcd"))
        >>> metadata = {"columns": {name: {"sdtype": "numerical"} for name in table}}
        >>> real, holdout, unseen = table[:500], table[500:1_000], table[1_000:]
        >>> report = PrivacyReport()
        >>> report.generate(real, unseen, metadata, holdout, verbose=False)
        >>> report.get_verdict()
        'pass'
        >>> report.generate(real, real + 0.001, metadata, holdout, verbose=False)
        >>> report.get_verdict()
        'fail'
    """

    def __init__(
        self,
        sensitive_columns: Iterable[str] | None = None,
        entity_column: str | None = None,
        public_columns: Iterable[str] | None = None,
        random_state: int = 0,
    ) -> None:
        super().__init__()
        self.sensitive_columns = _names(sensitive_columns)
        self.entity_column = entity_column
        self.public_columns = _names(public_columns)
        self.random_state = random_state
        self._properties = dict.fromkeys(KINDS, pd.DataFrame())

    def generate(
        self,
        real_data: Tables,
        synthetic_data: Tables | Sequence[Tables],
        metadata: Any,
        real_validation_data: Tables | None = None,
        verbose: bool = True,
    ) -> None:
        """Run the attacks.

        Args:
            real_data: The rows that the synthesizer was fitted on.
            synthetic_data: All the rows that you will share. A list of samples is judged as one.
            metadata: SDV's ``Metadata`` of one table, or its dict.
            real_validation_data: Real rows that the synthesizer has not seen, held out at random.
                Required.
            verbose: Print the result.
        """
        inputs = Inputs.read(real_data, synthetic_data, metadata, real_validation_data)
        sample, tables = pd.concat(inputs.samples), (inputs.real, inputs.holdout)
        cells = Cells.read(*tables, [sample], inputs.columns)
        judge = PrivacyJudge(
            cells,
            tables,
            inputs.columns,
            self.random_state,
            sensitive=self.sensitive_columns,
            entity_column=self.entity_column,
            public=self.public_columns or (),
        )
        audit = judge.judge(0, sample)
        for kind in KINDS:
            rows = [
                (
                    r.attack,
                    ", ".join(r.columns),
                    r.training,
                    r.control,
                    r.value,
                    r.low,
                    r.high,
                    r.limit,
                    verdict,
                )
                for r, verdict in audit.risks.get(kind, [])
            ]
            details = pd.DataFrame(rows, columns=_DETAILS)
            details = details.sort_values(["Verdict", "Low"], ascending=False, key=_gravity)
            self._properties[kind] = details.reset_index(drop=True)
        self._rows = audit.rows.to_dict("list")
        risks = pd.Series([risk.low for found in audit.risks.values() for risk, _ in found])
        self._finish(
            inputs,
            1 - float(np.clip(risks.astype(float).max(), 0, 1)),
            audit.notes,
            verdict=audit.verdict,
            findings=audit.findings,
            entity_column=judge.entity,
            caveat=CAVEAT,
        )
        if verbose:
            print(self.get_properties().drop(columns="Score").round(3).to_string(index=False))
            print(f"\nVerdict: {audit.verdict}.", *audit.findings, CAVEAT, sep="\n")

    def get_verdict(self) -> str:
        """``"pass"``, ``"fail"``, or ``"unsure"``, for which ``get_info()["notes"]`` says why."""
        self._check_report_generated()
        return self.report_info["verdict"]

    def get_properties(self) -> pd.DataFrame:
        """Each kind of risk, with its gravest attack. ``get_details`` has all of them."""
        self._check_report_generated()
        rows = [
            {"Property": kind, "Score": 1 - np.clip(details["Low"].max(), 0, 1)}
            | details.loc[0, ["Attack", "Risk", "Low", "High", "Limit", "Verdict"]].to_dict()
            if len(details)
            else {"Property": kind}
            for kind, details in self._properties.items()
        ]
        return pd.DataFrame(rows)

    def get_rows_at_fault(self) -> pd.DataFrame:
        """The synthetic rows behind a failure, and the training row that each gives away.

        Rows are positions, as for ``iloc``. Membership and inference concern the whole sample.
        """
        self._check_report_generated()
        return pd.DataFrame(self._rows)

    def get_visualization(self, property_name: str, table_name: str | None = None) -> Figure:
        """Each attack's risk, with its interval."""
        details = self.get_details(property_name, table_name)
        details["Attack"] = details["Attack"].map(html.escape)
        figure = px.scatter(
            details,
            x="Risk",
            y="Attack",
            error_x=details["High"] - details["Risk"],
            error_x_minus=details["Risk"] - details["Low"],
            color="Verdict",
            color_discrete_map=_COLOURS,
        )
        figure.update_yaxes(autorange="reversed", type="category", title=None)
        return figure.add_vline(0).update_layout(title=property_name, template="plotly_white")


def _names(columns: Iterable[str] | None) -> list[str] | None:
    if columns is None:
        return None
    return [columns] if isinstance(columns, str) else list(map(str, columns))


def _gravity(column: pd.Series) -> pd.Series:
    return column.map(list(_COLOURS).index) if column.name == "Verdict" else column
