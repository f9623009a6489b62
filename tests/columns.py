"""A column of each kind that users hold."""

import datetime
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa

N = 300
RNG = np.random.default_rng(0)
INTEGERS = pd.Series(RNG.integers(0, 120, N))
FLOATS = pd.Series(RNG.lognormal(3, 1, N))
DAYS = pd.Series(pd.Timestamp("1960-01-01") + pd.to_timedelta(RNG.integers(0, 9_000, N), "D"))
TIMES = DAYS + pd.to_timedelta(RNG.integers(0, 86_400, N), "s")
LABELS = pd.Series(RNG.choice(["NA", "None", "", " a", "a", "日本語", "ß"], N), dtype=object)
DECIMALS = FLOATS.map(lambda x: Decimal(f"{x:.2f}"))
FLAGS = pd.Series(RNG.random(N) < 0.3)


def gappy(column):
    return column.mask(np.arange(len(column)) % 5 == 0)


CATEGORIES = {
    "object": gappy(LABELS),
    "string": gappy(LABELS.astype("string")),
    "string[pyarrow]": gappy(LABELS.astype("string[pyarrow]")),
    "arrow text": gappy(LABELS.astype(pd.ArrowDtype(pa.string()))),
    "category": gappy(LABELS.astype(pd.CategoricalDtype([*sorted(set(LABELS)), "spare"], True))),
    "number category": (INTEGERS % 4).astype("category"),
    "mixed": pd.Series([1, "1", 2.5] * (N // 3)),
    "bool": FLAGS,
    "boolean": gappy(FLAGS.astype("boolean")),
    "object bool": gappy(FLAGS.astype(object)),
    "arrow bool": gappy(FLAGS.astype("bool[pyarrow]")),
    "constant": pd.Series(["x"] * N),
    "unique": pd.Series(range(N)).map("v{}".format),
    "bands": gappy(pd.cut(FLOATS, [0, 10, 30, 1e6])),
    "intervals": pd.cut(FLOATS, [0, 10, 30, 1e6]).astype("interval[float64, right]"),
    "UUID": gappy((INTEGERS % 5).map(lambda n: uuid.UUID(int=n))),
    "bytes": gappy(LABELS.str.encode("utf-8")),
    "arrow bytes": gappy(LABELS.str.encode("utf-8").astype(pd.ArrowDtype(pa.binary()))),
    "arrow dictionary": LABELS.astype(pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))),
    "huge codes": (INTEGERS % 9 - 4) * (2**60 + 1),
}
QUANTITIES = {
    "int8": INTEGERS.astype("int8"),
    "uint64": pd.Series(RNG.integers(2**63, 2**64 - 1, N, dtype="uint64")),
    "above 2**53": 2**60 + pd.Series(RNG.integers(0, 10_000, N)),
    "Int64": gappy(INTEGERS.astype("Int64")),
    "Float64": gappy(FLOATS.astype("Float64")),
    "float32": gappy(FLOATS.round(2).astype("float32")),
    "arrow int": gappy(INTEGERS.astype("int32[pyarrow]")),
    "arrow float": gappy(FLOATS.astype("double[pyarrow]")),
    "object numbers": gappy(FLOATS.astype(object)),
    "object integers": gappy(INTEGERS.astype(object)),
    "tiny": FLOATS * 1e-12,
    "vast": FLOATS * 1e15,
    **{f"datetime64[{u}]": gappy(TIMES.dt.as_unit(u)) for u in ("s", "ms", "us", "ns")},
    "nanoseconds": TIMES + pd.to_timedelta(INTEGERS, "ns"),
    "zoned": gappy(TIMES.dt.tz_localize("UTC").dt.tz_convert("America/New_York")),
    "dates": gappy(DAYS.dt.date),
    "datetime objects": gappy(TIMES.astype(object)),
    "arrow times": gappy(TIMES.astype("timestamp[us][pyarrow]")),
    "arrow dates": gappy(DAYS.dt.date.astype("date32[pyarrow]")),
    "arrow zoned": gappy(TIMES.dt.tz_localize("UTC").astype("timestamp[s, tz=UTC][pyarrow]")),
    "far dates": DAYS.dt.date.mask(FLAGS, datetime.date(9999, 12, 31)),
    "python times": pd.Series([time.to_pydatetime() for time in TIMES], dtype=object),
    "months": gappy(DAYS.dt.to_period("M")),
    "weeks": DAYS.dt.to_period("W"),
    "Decimal": gappy(DECIMALS),
    "arrow decimal": gappy(DECIMALS.astype(pd.ArrowDtype(pa.decimal128(9, 2)))),
    "times of day": gappy(TIMES.dt.time),
    "arrow times of day": gappy(TIMES.dt.time.astype(pd.ArrowDtype(pa.time64("us")))),
    "timedelta": gappy(TIMES - DAYS[0]),
    "python timedelta": pd.Series([d.to_pytimedelta() for d in TIMES - DAYS], dtype=object),
    "arrow duration": gappy((TIMES - DAYS).astype("duration[s][pyarrow]")),
    "float16": FLOATS.astype("float16"),
    "sparse": FLOATS.where(FLAGS, 0).astype(pd.SparseDtype(float, 0)),
}
EMPTY = {
    "no numbers": pd.Series([np.nan] * N),
    "no integers": pd.Series([None] * N, dtype="Int64"),
    "no text": pd.Series([None] * N, dtype=object),
    "arrow null": pd.Series([None] * N, dtype=pd.ArrowDtype(pa.null())),
    "no dates": pd.Series([pd.NaT] * N),
}
COLUMNS = CATEGORIES | QUANTITIES | EMPTY
