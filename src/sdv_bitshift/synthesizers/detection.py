"""Detect a table's metadata by its values."""

from typing import Any

import pandas as pd
from sdv.metadata import Metadata

from sdv_bitshift.synthesizers.checks import Tables, check_table, only_table
from sdv_bitshift.synthesizers.detection_columns import Verdict, judge
from sdv_bitshift.synthesizers.detection_numbers import Neighbours
from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES


def detect_metadata(data: Tables, *, verbose: bool = True) -> Metadata:
    """Detect a table's metadata by what its columns hold. A title is only a hint.

    Numbers, dates and times are recognised however they are spelled. Names, contacts, ids and
    free text are recognised under any title, and made up in samples.

    Args:
        data: A DataFrame, which gets the name ``"table"``, or SDV's dict of one.
        verbose: Print what a dtype did not show, what will be made up, and what cannot be told.

    Examples:
        >>> table = pd.DataFrame({"city": ["Oslo", "Rome"] * 10, "to": ["a@example.org"] * 20})
        >>> table["paid"] = [f"{euros},50 €" for euros in range(20)]
        >>> metadata = detect_metadata(table)
        Changed 'city' from city to categorical: its places repeat.
        Read 'paid' as numbers.
        Anonymised: 'to' (email).
    """
    name = next(iter(data), "table") if isinstance(data, dict) else "table"
    table = only_table(data, name)
    check_table(table)
    table = table.rename(columns=str, copy=False).set_axis(range(len(table)), copy=False)
    hints, neighbours = _personal_titles(table.columns), Neighbours(table)
    verdicts = {
        title: judge(column, hints.get(title), neighbours) for title, column in table.items()
    }
    described: dict[str, Any] = {"columns": {title: v.description for title, v in verdicts.items()}}
    ids = (title for title, verdict in verdicts.items() if verdict.sdtype == "id")
    if key := next((t for t in ids if table[t].is_unique and not table[t].hasnans), None):
        described["primary_key"] = key
    if verbose:
        print("\n".join(_report(verdicts, hints, key)))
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
