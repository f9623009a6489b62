"""The result of a comparison, as a table, figures and a page. Users' text is always escaped."""

import os
from dataclasses import dataclass
from html import escape

import pandas as pd
import plotly.express as px
from plotly.graph_objects import Bar, Figure, Scatter
from plotly.subplots import make_subplots

from sdv_bitshift.saving.files import replacing

REAL = "Real"
SCORES = {
    "Utility": "The share of the real rows' gain in prediction that is kept. 1 is best.",
    "AUROC": "Of a model trained on these rows, on held-out real rows.",
    "R2": "Of a model trained on these rows, on held-out real rows.",
    "Column Shapes": "How well single columns match. 1 is best.",
    "Pair Trends": "How well pairs of columns match. 1 is best.",
    "Detection": "AUROC of boosted trees that tell these rows from real ones. 0.5 is best.",
    "Coverage": "The share of each column's categories that appear, on average.",
    "Valid Links": "The share of rows whose linked columns form real combinations.",
    "Broken Rules": "The share of rows that break a rule which the real rows keep.",
    "Copied Rows": "The share of rows that equal a training row. Compare with Real.",
    "Closer to Training": "Whether rows lie nearer to training rows. 0.5 is chance; 1 is copying.",
    "Fit Seconds": "Time to fit.",
    "Sample Seconds": "Time to sample as many rows as were fitted.",
    "Peak MB": "The most memory in use, libraries included.",
}
_PAGE_COLUMNS = 40  # More figures make a browser slow.
_STYLE = """
body { font: 15px system-ui, sans-serif; margin: 2em auto; max-width: 1250px; padding: 0 1em }
table { border-collapse: collapse; font-size: 14px; border: 0 }
th, td { border: 0; border-bottom: 1px solid #ddd; padding: .4em .6em; text-align: right }
tbody th, td:last-child, th:last-child { text-align: left }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .2em 1em } dt { font-weight: 600 }
.columns { display: grid; grid-template-columns: repeat(auto-fit, minmax(480px, 1fr)) }
"""


@dataclass(repr=False)
class Comparison:
    """What ``compare`` found."""

    _scores: pd.DataFrame
    _distributions: dict[str, pd.DataFrame]
    samples: dict[str, pd.DataFrame]
    """Each synthesizer's rows, by label."""
    notes: list[str]
    """Reasons for caution that concern every row of the table."""

    def to_frame(self) -> pd.DataFrame:
        """A row for real data and for each synthesizer, and a column for each score."""
        return self._scores.copy()

    def plot_scores(self) -> Figure:
        """A panel for each score, with the synthesizers side by side."""
        scores = self._scores.drop(columns="Note").dropna(axis="columns", how="all")
        n_rows = (scores.shape[1] + 3) // 4
        figure = make_subplots(n_rows, 4, shared_yaxes=True, subplot_titles=list(scores))
        labels, colours = list(map(escape, scores.index)), list(map(self._colour, scores.index))
        for place, name in enumerate(scores):
            texts = [_number(value) for value in scores[name]]
            bars = Bar(x=scores[name], y=labels, orientation="h", marker_color=colours, text=texts)
            figure.add_trace(bars.update(name=name), place // 4 + 1, place % 4 + 1)
        figure.update_yaxes(autorange="reversed", type="category").update_annotations(font_size=14)
        height = 120 + n_rows * (70 + 24 * len(scores))
        return figure.update_layout(template="plotly_white", showlegend=False, height=height)

    def plot_quality_vs_time(self, score: str = "Detection") -> Figure:
        """One score against the time to fit and sample."""
        if score not in self._scores.columns[:-1]:
            raise ValueError(f"Unknown score {score!r}. Choose from {list(self._scores)[:-1]}.")
        seconds = (self._scores["Fit Seconds"] + self._scores["Sample Seconds"]).dropna()
        points = Scatter(
            x=seconds,
            y=self._scores.loc[seconds.index, score],
            text=list(map(escape, seconds.index)),
            marker={"size": 14, "color": list(map(self._colour, seconds.index))},
            mode="markers+text",
            textposition="top center",
            cliponaxis=False,
        )
        figure = Figure(points).update_xaxes(type="log", title="Seconds to fit and sample")
        if pd.notna(real := self._scores.loc[REAL, score]):
            figure.add_hline(real, line_dash="dot", annotation_text=REAL)
        return figure.update_layout(template="plotly_white", yaxis_title=score)

    def plot_column(self, name: str) -> Figure:
        """A column's distribution in the real rows, as bars, and in each sample, as a line."""
        if name not in self._distributions:
            raise ValueError(f"Unknown column {name!r}. Choose from {list(self._distributions)}.")
        shares = self._distributions[name]
        places, ticks = list(range(len(shares))), [escape(label[:30]) for label in shares.index]
        figure = Figure(Bar(x=places, y=shares[REAL], name=REAL, marker_color=self._colour(REAL)))
        for label in shares.columns[1:]:
            colour = self._colour(label)
            figure.add_scatter(x=places, y=shares[label], name=escape(label), line_color=colour)
        figure.update_xaxes(tickvals=places, ticktext=ticks).update_yaxes(tickformat=".0%")
        return figure.update_layout(template="plotly_white", title=escape(name), height=360)

    def save_html(self, filepath: str | os.PathLike[str]) -> None:
        """Write one page that needs no network. It shows each column's commonest real values."""
        overview = [self.plot_scores(), self.plot_quality_vs_time()]
        columns = map(self.plot_column, list(self._distributions)[:_PAGE_COLUMNS])
        scores, times, *shapes = (
            figure.to_html(full_html=False, include_plotlyjs=not place)
            for place, figure in enumerate([*overview, *columns])
        )
        terms = [f"<dt>{n}</dt><dd>{SCORES[n]}</dd>" for n in self._scores.columns[:-1]]
        page = (
            '<!doctype html><html lang="en"><meta charset="utf-8">'
            f"<title>Synthesizers compared</title><style>{_STYLE}</style>"
            f"<h1>Synthesizers compared</h1>{self._repr_html_()}<dl>{''.join(terms)}</dl>"
            f"<h2>Scores</h2>{scores}<h2>Quality against time</h2>{times}"
            f'<h2>Columns</h2><div class="columns">{"".join(shapes)}</div></html>'
        )
        with replacing(filepath) as path:
            path.write_text(page, encoding="utf-8")

    def __repr__(self) -> str:
        scores = self._scores.drop(columns="Note").T.rename_axis(columns=None)
        notes = [f"{label}: {note}" for label, note in self._scores["Note"].items() if note]
        return "\n".join([scores.to_string(float_format=_number, na_rep=""), *notes, *self.notes])

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            table = self._scores.to_html(float_format=_number, na_rep="", index_names=False)
        return table + "".join(f"<p><b>Note:</b> {escape(note)}</p>" for note in self.notes)

    def _colour(self, label: str) -> str:
        palette = px.colors.qualitative.D3
        return "#b8b8b8" if label == REAL else palette[(self._scores.index.get_loc(label) - 1) % 10]


def _number(value: float) -> str:
    return "" if pd.isna(value) else f"{value:,.{3 if value < 2 else 1 if value < 100 else 0}f}"
