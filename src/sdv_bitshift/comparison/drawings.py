"""Small charts as inline SVG, which need no script. Every text is escaped."""

from html import escape

import numpy as np
import pandas as pd
from plotly.colors import qualitative

from sdv_bitshift.comparison.scores import REAL

_WIDTH, _HEIGHT, _LEFT, _TOP = 300, 110, 36, 8
"""Of a chart's bars, and the room round them."""
_GRID, _GRID_LEFT = 110, 58
_LABEL_ROOM, _LABEL_LETTERS = 62, 11


def colours(labels: pd.Index) -> dict[str, str]:
    palette = qualitative.D3
    made = {label: palette[n % len(palette)] for n, label in enumerate(labels.drop(REAL))}
    return {REAL: "#b8b8b8", **made}


def draw_column(name: str, shares: pd.DataFrame, colour_of: dict[str, str]) -> str:
    """The real rows as bars, and each sample as a line."""
    step, top = _WIDTH / len(shares), shares.max(axis=None)
    middles = _LEFT + step * (np.arange(len(shares)) + 0.5)
    levels = _TOP + _HEIGHT * (1 - shares / top)
    parts = [_text(_LEFT - 4, _TOP + 4, f"{top:.0%}"), _text(_LEFT - 4, _TOP + _HEIGHT, "0%")]
    for x, y, (label, share) in zip(middles, levels[REAL], shares[REAL].items(), strict=True):
        box = x - 0.45 * step, y, 0.9 * step, _TOP + _HEIGHT - y
        parts.append(_rectangle(box, colour_of[REAL], 1, f"{label}: {share:.1%}"))
        parts.append(_text(x + 3, _TOP + _HEIGHT + 9, label, is_turned=True))
    for label in shares.columns.drop(REAL):
        points = [f"{x:.1f},{y:.1f}" for x, y in zip(middles, levels[label], strict=True)]
        # A line needs two points to show, and a column may have a single bar.
        line = " ".join([points[0], *points])
        parts.append(f'<polyline points="{line}" stroke="{colour_of[label]}"/>')
    return _svg(_LEFT + _WIDTH + 2, _TOP + _HEIGHT + _LABEL_ROOM, name, parts)


def draw_pair(title: str, shares: pd.DataFrame, top: float) -> str:
    """A heat map, with the first row lowest. ``top`` is the share that is darkest."""
    height, width = _GRID / shares.shape[0], _GRID / shares.shape[1]
    parts = [_rectangle((_GRID_LEFT, 0, _GRID, _GRID), "#f3f5f7", 1, title)]
    for row, label in enumerate(shares.index):
        y = _GRID - (row + 1) * height
        parts.append(_text(_GRID_LEFT - 3, y + height / 2 + 3, label))
        for column, (other, share) in enumerate(shares.iloc[row].items()):
            if pd.notna(share):
                box, hint = (_GRID_LEFT + column * width, y, width, height), f"{label}, {other}"
                parts.append(
                    _rectangle(box, "#0b4a82", (share / top) ** 0.5, f"{hint}: {share:.1%}")
                )
    for column, label in enumerate(shares.columns):
        parts.append(
            _text(_GRID_LEFT + (column + 0.5) * width + 3, _GRID + 9, label, is_turned=True)
        )
    return _svg(_GRID_LEFT + _GRID + 2, _GRID + _LABEL_ROOM, title, parts)


def _svg(width: float, height: float, title: str, parts: list[str]) -> str:
    opening = f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="{escape(title)}">'
    return f"{opening}{''.join(parts)}</svg>"


def _rectangle(box: tuple[float, ...], colour: str, opacity: float, hint: str) -> str:
    place = 'x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"'.format(*box)
    paint = f'fill="{colour}" opacity="{opacity:.2f}"'
    return f"<rect {place} {paint}><title>{escape(hint)}</title></rect>"


def _text(x: float, y: float, text: str, *, is_turned: bool = False) -> str:
    short = text if len(text) <= _LABEL_LETTERS else text[: _LABEL_LETTERS - 1] + "…"
    place = f"translate({x:.1f} {y:.1f})" + " rotate(-65)" * is_turned
    return f'<text transform="{place}">{escape(short)}</text>'
