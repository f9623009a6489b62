"""From format 1 to format 2: codecs and layouts.

Format 1 left the features' scales to the code. The arithmetic here is that of its release, and
must not follow later changes to the codecs.
"""

import numpy as np

from sdv_bitshift import resbit
from sdv_bitshift.arrays import Features, Floats
from sdv_bitshift.saving.plain import Plain


def _class_codes(rows: Floats, n_rows: float) -> Features:
    bits = resbit.encode(np.arange(len(rows)), len(rows)).astype(np.float32) * 2 - 1
    has_indicator = (rows >= np.clip(25 * (30_000 / n_rows) ** 2, 25, 500)) & (len(rows) > 2)
    return np.hstack([bits, 2.5 * np.eye(len(rows), dtype=np.float32)[:, has_indicator]])


def _category_codec(old: Plain) -> Plain:
    classes = old["class_of_value"]
    rows = np.bincount(classes, old["weights"])
    return old | {
        "codes": _class_codes(np.where(np.bincount(classes) == 1, rows, 0.0), float(rows.sum()))
    }


def _number_codec(old: Plain) -> Plain:
    classes, weights, n_missing = old["class_of_piece"], old["weights"], old["n_missing"]
    is_spike = (np.bincount(classes)[classes] == 1) & (old["lows"] == old["highs"])
    rows = np.concatenate([[0], weights[is_spike], [n_missing] * bool(n_missing)])
    middles = (old["lows"] + old["highs"]) / 2
    centre = float(np.average(middles, weights=weights))
    return old | {
        "codes": _class_codes(rows, weights.sum() + n_missing)[:, : None if len(rows) > 1 else 0],
        "centre": centre,
        "spread": float(1.25 * np.average(np.abs(middles - centre), weights=weights)) or 1.0,
        "n_ramps": int(min((classes[-1] + 1 + bool(n_missing)) // 4, 16)),
        "score_limit": 5.0,
        "grids": np.zeros((1, 2)),
        "grid_shares": np.ones((len(weights), 1)),
    }


def _sum(old: Plain) -> Plain:
    terms = [{"kind": "term", "columns": [column]} for column in old["columns"]]
    return old | {
        "kind": "formula",
        "target": terms.pop(),
        "terms": terms,
        "factors": -old["factors"][:-1],
        "relative_tolerance": 0.0,
        "period": 0.0,
        "subgroup": np.empty(0),
        "subgroup_words": [],
    }


def _layout(old: Plain) -> Plain:
    formats = old["formats"]
    fields = [
        {"kind": "column", "name": name, "format": format_}
        for name, format_ in zip(old["names"], formats, strict=True)
    ]
    for gap in old["gaps"]:
        added = {"spikes": np.empty(0), "is_tie": False}
        fields.append({"kind": "residual", "equation": gap | {"tolerance": 1e-9}, **added})
    fields += [{"kind": "combination", "link": link} for link in old["links"]]
    fields = [field | {"codec": codec} for field, codec in zip(fields, old["codecs"], strict=True)]
    added = {"fields": fields, "withheld": []}
    return {name: old[name] for name in ("kind", "rules", "implied", "n_rows")} | added


MIGRATION = {
    "category codec": _category_codec,
    "number codec": _number_codec,
    "sum rule": _sum,
    "layout": _layout,
}
