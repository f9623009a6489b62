"""A comparison as one page without scripts, which can be forwarded. Every text is escaped."""

from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files

import numpy as np

from sdv_bitshift.comparison.drawings import colours, draw_column, draw_pair
from sdv_bitshift.comparison.scores import QUESTIONS, REAL, leaders, spell
from sdv_bitshift.comparison.summary import Summary
from sdv_bitshift.evaluation.privacy.judge import CAVEAT
from sdv_bitshift.table.counts import MIN_IDENTITIES

_MAX_COLUMNS, _MAX_PAIRS = 40, 12  # Nobody reads more.
_FITTING_SOURCES = 6  # More need a table that scrolls sideways on a phone.
_TITLE = "Synthesizers compared"
_RESBIT = "<small>with ResBit</small>"


def render_page(summary: Summary) -> str:
    body = [
        f"<h1>{_TITLE}</h1>",
        _terms((name, [fact]) for name, fact in summary.facts.items()),
        _results(summary),
        *_pairs(summary),
        *_columns(summary),
        f"<p><small>This page names only categories that {MIN_IDENTITIES} or more people hold, "
        f"and shows numbers and dates in round ranges. {CAVEAT}</small></p>",
    ]
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f'<title>{_TITLE}</title>{_style()}</head><body class="compared">{"".join(body)}'
        "</body></html>"
    )


def render_results(summary: Summary) -> str:
    """The findings, scores and notes, for a notebook."""
    return f'{_style()}<div class="compared">{_results(summary)}</div>'


def _style() -> str:
    return f"<style>{files(__package__).joinpath('page.css').read_text(encoding='utf-8')}</style>"


def _results(summary: Summary) -> str:
    points = "".join(f"<li>{escape(point)}</li>" for point in [*summary.findings, *summary.notes])
    return (
        f"<h2>Findings</h2><ul>{points}</ul><h2>Scores</h2>{_scores(summary)}"
        "<p><small>The best synthesizer's value is in bold. Real is half of the held-out rows, a "
        "smaller sample, and shows what chance allows.</small></p>"
        f"<h2>Notes</h2>{_terms((label, _notes(summary, label)) for label in summary.scores.index)}"
    )


def _scores(summary: Summary) -> str:
    scores, groups = summary.scores, []
    heads = "".join(
        f'<th scope="col">{escape(label)}{_RESBIT * (label in summary.encoded)}</th>'
        for label in scores.index
    )
    for question, of_question in QUESTIONS.items():
        rows = []
        for name, score in of_question.items():
            if name not in scores or scores[name].isna().all():
                continue
            best = leaders(scores, name) if scores[name].drop(REAL).count() > 1 else []
            ideal = "as Real" if score.best is None else "low" if "cost" in question else score.best
            cells = "".join(_cell(value, label in best) for label, value in scores[name].items())
            rows.append(
                f'<tr><th scope="row">{name}<small>{escape(score.meaning)}</small></th>'
                f'<td class="ideal">{ideal}</td>{cells}</tr>'
            )
        if rows:
            title = f'<tr class="question"><th colspan="{len(scores) + 2}">{question}</th></tr>'
            groups.append(f"<tbody>{title}{''.join(rows)}</tbody>")
    return (
        f'<div class="{"scroll" * (len(scores) > _FITTING_SOURCES)}">'
        f'<table style="--sources: {len(scores)}"><thead><tr><td></td>'
        f'<th scope="col" class="ideal">Ideal</th>{heads}</tr></thead>'
        f"{''.join(groups)}</table></div>"
    )


def _cell(value: float | str, is_best: bool) -> str:
    style = "best" if is_best else value if isinstance(value, str) else ""
    return f'<td class="{style}">{spell(value)}</td>'


def _notes(summary: Summary, label: str) -> Iterator[str]:
    yield summary.scores.loc[label, "Note"]
    for name, scores in summary.by_table.items():
        auroc, clues = scores.loc[label, ["Detection", "Given Away By"]]
        table = f"In {name!r}, detection is {auroc:.2f}. " * (len(summary.by_table) > 1)
        yield "" if np.isnan(auroc) else table + f"Given away by: {clues}." * bool(clues)
    yield from summary.leaks.get(label, [])


def _terms(terms: Iterable[tuple[str, Iterable[str]]]) -> str:
    texts = ((term, "<br>".join(map(escape, filter(None, lines)))) for term, lines in terms)
    return (
        f"<dl>{''.join(f'<dt>{escape(t)}</dt><dd>{text}</dd>' for t, text in texts if text)}</dl>"
    )


def _pairs(summary: Summary) -> Iterator[str]:
    if summary.pairs:
        yield (
            "<h2>Pairs of columns</h2><p><small>Those that depend most on each other. Darker cells "
            f"hold more rows, and cells of fewer than {MIN_IDENTITIES} are blank.</small></p>"
        )
    for (down, across), shares in summary.pairs[:_MAX_PAIRS]:
        top = max(grid.fillna(0).max(axis=None) for grid in shares.values())
        drawn = {escape(label): draw_pair(label, grid, top) for label, grid in shares.items()}
        figures = "".join(
            f"<figure><figcaption>{c}</figcaption>{d}</figure>" for c, d in drawn.items()
        )
        title = f"{escape(down)} (up) against {escape(across)} (across)"
        yield f'<h3>{title}</h3><div class="pairs">{figures}</div>'


def _columns(summary: Summary) -> Iterator[str]:
    colour_of, shown = (
        colours(summary.scores.index),
        [*summary.distributions.items()][:_MAX_COLUMNS],
    )
    key = "".join(
        f'<span style="border-color: {colour_of[label]}">{escape(label)}</span>'
        for label in shown[0][1]
    )
    figures = "".join(
        f"<figure><h3>{escape(name)}</h3>{draw_column(name, shares, colour_of)}</figure>"
        for name, shares in shown
    )
    some = f"The first {len(shown)} of {len(summary.distributions)}. "
    yield (
        f"<h2>Columns</h2><p><small>{some * (len(shown) < len(summary.distributions))}A range is "
        "labelled by its start, and the outer ones take all beyond them.</small></p>"
        f'<div><div class="key">{key}</div><div class="columns">{figures}</div></div>'
    )
