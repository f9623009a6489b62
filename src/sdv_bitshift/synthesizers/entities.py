"""Tell the user of a single-table synthesizer that a table holds histories."""

import warnings

import pandas as pd

from sdv_bitshift.synthesizers.columns import OWNER_SUFFIX
from sdv_bitshift.table.people import Described

_LEAST_REPEATS = 0.1
"""Of the rows. Fewer are duplicates, or namesakes."""
_SHARED_SDTYPES = ("first_name", "last_name", "company", "job")
"""Strangers have these in common."""


class RepeatedEntitiesWarning(UserWarning):
    """The table has several rows for each person or thing, which the synthesizer takes apart."""


def warn_of_entities(processed: pd.DataFrame, naming: list[str], columns: Described) -> None:
    """``naming`` are the columns that say whose each row is."""
    counts = {
        name: processed[name + OWNER_SUFFIX].nunique()
        for name in naming
        if name + OWNER_SUFFIX in processed and columns[name]["sdtype"] not in _SHARED_SDTYPES
    }
    name = min(counts, key=counts.__getitem__, default=None)
    if name is not None and counts[name] <= (1 - _LEAST_REPEATS) * len(processed):
        warnings.warn(
            f"Entities repeat in this table: {counts[name]:,} values of {name!r} have "
            f"{len(processed):,} rows, which will come back as unrelated rows. To keep their "
            f"histories, call metadata.set_sequence_key({name!r}) and use "
            "sdv.sequential.TRBDSequentialSynthesizer.",
            RepeatedEntitiesWarning,
            stacklevel=2,
        )
