"""Tables and shortcuts that several test modules share."""

import pickletools

import numpy as np
import pandas as pd
from sdv.metadata import Metadata

from sdv_bitshift import TRBDSynthesizer
from sdv_bitshift.table.formats.reading import ColumnSpec
from sdv_bitshift.table.learning import learn_layout


def sdtype_of(column):
    values = column.dropna().infer_objects()
    if pd.api.types.infer_dtype(values) in ("date", "datetime", "datetime64"):
        return "datetime"
    kinds = {"b": "boolean", "i": "numerical", "u": "numerical", "f": "numerical", "M": "datetime"}
    return kinds.get(values.dtype.kind, "categorical")


def describe(table, keys=None, **columns):
    """Metadata by dtype, but for ``columns``, which give an sdtype or a whole description."""
    described = {name: columns.get(name) or sdtype_of(table[name]) for name in table}
    described = {n: {"sdtype": d} if isinstance(d, str) else d for n, d in described.items()}
    return Metadata.load_from_dict({"tables": {"t": {"columns": described, **(keys or {})}}})


def fitted(table, metadata=None, cls=TRBDSynthesizer, **options):
    synthesizer = cls(metadata or describe(table), **{"random_state": 0, **options})
    synthesizer.fit(table)
    return synthesizer


def layout_of(table, owners=(), ignored=(), public=()):
    specs = {name: ColumnSpec(sdtype_of(table[name])) for name in table}
    return learn_layout(table, specs, list(owners), ignored, public, np.random.default_rng(0))[0]


def rules_of(table, **options):
    return {rule: exceptions for rule, _, _, exceptions in layout_of(table, **options).list_rules()}


def customers(n_rows, seed=0):
    """Spending follows the plan, and only paying customers have a discount."""
    rng = np.random.default_rng(seed)
    plan = rng.choice(["free", "plus", "pro"], n_rows, p=[0.6, 0.3, 0.1])
    level = pd.Series(plan).map({"free": 0, "plus": 1, "pro": 2}).to_numpy()
    return pd.DataFrame(
        {
            "plan": plan.astype(object),
            "age": rng.integers(18, 80, n_rows),
            "spend": np.exp(rng.normal(3 + level, 0.4)).round(2),
            "discount": np.where(rng.random(n_rows) < level / 2.5, rng.random(n_rows), np.nan),
            "active": rng.random(n_rows) < 0.3 + 0.25 * level,
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(0, 1_500, n_rows), "D"),
        }
    )


def share_found(rows, known):
    return len(rows.merge(known.drop_duplicates())) / len(rows)


def strings_in(pickled):
    return {argument for _, argument, _ in pickletools.genops(pickled) if isinstance(argument, str)}


def leaves(state):
    if isinstance(state, dict | list | tuple):
        for item in state.values() if isinstance(state, dict) else state:
            yield from leaves(item)
    else:
        yield state
