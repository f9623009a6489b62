"""Detect a table's metadata by its values."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sdv.metadata import Metadata

from sdv_bitshift.synthesizers.checks import Tables, check_table, only_table
from sdv_bitshift.synthesizers.detection_columns import Verdict, judge
from sdv_bitshift.synthesizers.detection_numbers import Neighbours
from sdv_bitshift.synthesizers.withheld import list_losses
from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES
from sdv_bitshift.table.people import People
from sdv_bitshift.table.withholding import Withheld


def detect_metadata(data: Tables, *, verbose: bool = True) -> Metadata:
    """Detect a table's metadata by what its columns hold. A title is only a hint.

    Numbers, dates and times are recognised however they are spelled. Names, contacts, ids and
    free text are recognised under any title, and made up in samples.

    Args:
        data: A DataFrame, which gets the name ``"table"``, or SDV's dict of one.
        verbose: Print what a dtype did not show, what will be made up or withheld, and what
            cannot be told.

    Examples:
        >>> table = pd.DataFrame({"city": ["Oslo", "Rome"] * 10, "tier": [1] * 18 + [2] * 2})
        >>> table["paid"] = [f"{euros},50 €" for euros in range(20)]
        >>> table["to"] = [f"{number}@example.org" for number in range(20)]
        >>> metadata = detect_metadata(table)
        Changed 'city' from city to categorical: its places repeat.
        Read 'paid' as numbers.
        Anonymised: 'to' (email).
        Too rare to sample: 'tier' loses 1 of its 2 classes (2 rows).
        Values with up to 7 holders may go too. Name what is no secret in 'public_columns'.
    """
    name = next(iter(data), "table") if isinstance(data, dict) else "table"
    table = only_table(data, name)
    check_table(table)
    table = table.set_axis(range(len(table)), copy=False)
    hints, neighbours = _personal_titles(table.columns), Neighbours(table)
    verdicts = {
        title: judge(column, hints.get(title), neighbours) for title, column in table.items()
    }
    described: dict[str, Any] = {"columns": {title: v.description for title, v in verdicts.items()}}
    ids = (title for title, verdict in verdicts.items() if verdict.sdtype == "id")
    if key := next((t for t in ids if table[t].is_unique and not table[t].hasnans), None):
        described["primary_key"] = key
    if verbose:
        people = People(table, described["columns"])
        verdicts |= {title: replace(verdicts[title], made_up=True) for title in people.made_up}
        print("\n".join([*_report(verdicts, hints, key), *_losses(table, verdicts, people)]))
    return Metadata.load_from_dict({"tables": {name: described}})


def _personal_titles(titles: pd.Index) -> dict[str, str]:
    """The sdtypes of personal data that SDV reads in these titles."""
    blank = {"t": pd.DataFrame(True, index=[0], columns=titles)}
    columns = Metadata.detect_from_dataframes(blank, infer_keys=None).tables["t"].columns
    return {title: column["sdtype"] for title, column in columns.items() if column.get("pii")}


def _report(verdicts: dict[str, Verdict], hints: dict[str, str], key: str | None) -> list[str]:
    lines, hidden, doubts = [], [], []
    for name, verdict in verdicts.items():
        if verdict.sdtype not in MODELLED_SDTYPES:
            hidden.append(f"{name!r} ({verdict.sdtype})")
        elif verdict.made_up:
            hidden.append(f"{name!r} (rare values)")
        elif name in hints:
            why = "its places repeat" if verdict.read_as == "places" else "its values say so"
            lines.append(f"Changed {name!r} from {hints[name]} to {verdict.sdtype}: {why}.")
        elif verdict.read_as:
            lines.append(f"Read {name!r} as {verdict.read_as}.")
        if verdict.doubt:
            what, options = verdict.doubt
            arguments = ", ".join(f"{key}={value!r}" for key, value in options.items())
            doubts.append(
                f"Check {name!r}, taken as {verdict.sdtype}. It could be {what}: "
                + "metadata.remove_primary_key(); " * (name == key)
                + f"metadata.update_column({name!r}, {arguments})"
            )
    return [*lines, f"Anonymised: {', '.join(hidden) or 'nothing'}.", *doubts]


def _losses(table: pd.DataFrame, verdicts: dict[str, Verdict], people: People) -> list[str]:
    """The categories that ``fit`` is sure to withhold."""
    withheld = []
    for name, verdict in verdicts.items():
        is_label = verdict.read_as in ("", "codes", "places")
        if verdict.sdtype in ("categorical", "ordinal") and is_label:
            codes = pd.factorize(table[name])[0] + 1
            is_rare = people.holders(codes)[1:] < MIN_IDENTITIES
            counts = is_rare.sum(), (~is_rare).sum(), np.bincount(codes)[1:][is_rare].sum()
            withheld += [Withheld([name], *map(int, counts))] * bool(is_rare.any())
    advice = "Values with up to 7 holders may go too. Name what is no secret in 'public_columns'."
    return [f"Too rare to sample: {list_losses(withheld)}.", advice] if withheld else []
