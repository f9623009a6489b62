"""The result of a comparison, as a table, figures and a page. Users' text is always escaped."""

import os
from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd
from plotly.graph_objects import Bar, Figure, Scatter
from plotly.subplots import make_subplots

from sdv_bitshift.comparison.drawings import colours
from sdv_bitshift.comparison.page import render_page, render_results
from sdv_bitshift.comparison.scores import REAL, TEXTS, spell
from sdv_bitshift.comparison.summary import Summary
from sdv_bitshift.saving.files import replacing


@dataclass(repr=False)
class Comparison:
    """What ``compare`` found."""

    _summary: Summary
    _errors: dict[str, str]
    samples: dict[str, Any]
    """Each synthesizer's rows, by label: a DataFrame, or a dict of them for related tables."""

    @property
    def findings(self) -> list[str]:
        """The outcome in a few sentences."""
        return self._summary.findings

    @property
    def notes(self) -> list[str]:
        """Reasons for caution that concern every row of the table."""
        return self._summary.notes

    def to_frame(self, table_name: str | None = None) -> pd.DataFrame:
        """A row for real data and for each synthesizer, and a column for each score.

        Of related tables, it has the mean scores, and the worst of detection and privacy. Give
        ``table_name`` for one table's.
        """
        tables = self._summary.by_table
        if table_name is not None and table_name not in tables:
            raise ValueError(
                f"The table {table_name!r} was not judged. Choose from {list(tables)}."
            )
        scores = self._summary.scores if table_name is None else tables[table_name]
        notes = [f"{note} {self._errors.get(label, '')}" for label, note in scores["Note"].items()]
        return scores.assign(Note=[note.strip() for note in notes])

    def plot_scores(self) -> Figure:
        """A panel for each score, with the synthesizers side by side."""
        scores = self._summary.scores.select_dtypes("number").dropna(axis="columns", how="all")
        n_rows = (scores.shape[1] + 3) // 4
        figure = make_subplots(n_rows, 4, shared_yaxes=True, subplot_titles=list(scores))
        labels, colour = list(map(escape, scores.index)), list(colours(scores.index).values())
        for place, name in enumerate(scores):
            texts = [spell(value) for value in scores[name]]
            bars = Bar(x=scores[name], y=labels, orientation="h", marker_color=colour, text=texts)
            figure.add_trace(bars.update(name=name), place // 4 + 1, place % 4 + 1)
        figure.update_yaxes(autorange="reversed", type="category").update_annotations(font_size=14)
        height = 120 + n_rows * (70 + 24 * len(scores))
        return figure.update_layout(template="plotly_white", showlegend=False, height=height)

    def plot_quality_vs_time(self, score: str = "Detection") -> Figure:
        """One score against the time to fit and sample."""
        scores = self._summary.scores.select_dtypes("number")
        if score not in scores:
            raise ValueError(f"Unknown score {score!r}. Choose from {list(scores)}.")
        seconds = (scores["Fit Seconds"] + scores["Sample Seconds"]).dropna()
        points = Scatter(
            x=seconds,
            y=scores.loc[seconds.index, score],
            text=list(map(escape, seconds.index)),
            marker={"size": 14, "color": list(map(colours(scores.index).get, seconds.index))},
            mode="markers+text",
            textposition="top center",
            cliponaxis=False,
        )
        figure = Figure(points).update_xaxes(type="log", title="Seconds to fit and sample")
        if pd.notna(real := scores.loc[REAL, score]):
            figure.add_hline(real, line_dash="dot", annotation_text=REAL)
        return figure.update_layout(template="plotly_white", yaxis_title=score)

    def plot_column(self, name: str) -> Figure:
        """A column's distribution in the real rows, as bars, and in each sample, as a line.

        Of related tables, name it as ``"table.column"``.
        """
        known, colour_of = self._summary.distributions, colours(self._summary.scores.index)
        if name not in known:
            raise ValueError(f"Unknown column {name!r}. Choose from {list(known)}.")
        shares = known[name]
        places, ticks = list(range(len(shares))), [escape(label[:30]) for label in shares.index]
        figure = Figure(Bar(x=places, y=shares[REAL], name=REAL, marker_color=colour_of[REAL]))
        for label in shares.columns[1:]:
            colour = colour_of[label]
            figure.add_scatter(x=places, y=shares[label], name=escape(label), line_color=colour)
        figure.update_xaxes(tickvals=places, ticktext=ticks).update_yaxes(tickformat=".0%")
        return figure.update_layout(template="plotly_white", title=escape(name), height=360)

    def save_html(self, filepath: str | os.PathLike[str]) -> None:
        """Write one page to forward. It needs no network, and has no script or rare value."""
        page = render_page(self._summary)
        with replacing(filepath) as path:
            path.write_text(page, encoding="utf-8")

    def __repr__(self) -> str:
        frame = self.to_frame()
        scores = frame.drop(columns=TEXTS).dropna(axis="columns", how="all").map(spell)
        lines = [scores.T.rename_axis(columns=None).to_string(), ""]
        for label, (clues, note) in frame[TEXTS].iterrows():
            said = " ".join(filter(None, [note, f"Given away by: {clues}." * bool(clues)]))
            lines += [f"{label}: {said}"] * bool(said)
        return "\n".join([*lines, "", *self.findings, *self.notes])

    def _repr_html_(self) -> str:
        return render_results(self._summary)
