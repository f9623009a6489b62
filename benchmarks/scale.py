"""Time large generated tables. Each case needs a process of its own, for its peak memory."""

import resource
import sys
import time

import numpy as np
import pandas as pd

from sdv_bitshift import ResBitEncoder, TRBDSynthesizer, detect_metadata


def mixed(n_rows: int, n_columns: int) -> pd.DataFrame:
    """Numbers and categories by turns, all following a few hidden factors."""
    rng = np.random.default_rng(0)
    factors, columns = rng.normal(size=(n_rows, 5)), {}
    labels = np.array(list("abcdefghi"), dtype=object)
    for place in range(n_columns):
        values = factors @ rng.normal(size=5) / 2 + rng.normal(size=n_rows)
        columns[f"c{place}"] = (
            values if place % 2 else labels[(values + 4.5).clip(0, 8).astype(int)]
        )
    return pd.DataFrame(columns)


def main(case: str, n_rows: int, size: int) -> None:
    """``table ROWS COLUMNS`` fits and samples. ``encoder ROWS CATEGORIES`` encodes and decodes."""
    if case == "table":
        table = mixed(n_rows, size)
        synthesizer = TRBDSynthesizer(detect_metadata(table, verbose=False), random_state=0)
        start = time.perf_counter()
        synthesizer.fit(table)
        middle = time.perf_counter()
        synthesizer.sample(min(n_rows, 100_000))
    else:
        table = pd.DataFrame({"x": np.random.default_rng(0).integers(size, size=n_rows)}).astype(
            str
        )
        encoder = ResBitEncoder()
        start = time.perf_counter()
        bits = encoder.fit_transform(table, "x")
        middle = time.perf_counter()
        encoder.reverse_transform(bits)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"{middle - start:.1f} s, then {time.perf_counter() - middle:.1f} s, {megabytes} MB")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
