"""Detect the metadata of a table, or of several, by their values."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sdv.metadata import Metadata

from sdv_bitshift.related.schema import MANY_PARENTS
from sdv_bitshift.synthesizers.checks import Tables, check_table, only_table
from sdv_bitshift.synthesizers.detection_columns import Verdict, judge
from sdv_bitshift.synthesizers.detection_keys import ForeignKey, find_foreign_keys
from sdv_bitshift.synthesizers.detection_numbers import Neighbours
from sdv_bitshift.synthesizers.relations import naming_table
from sdv_bitshift.synthesizers.withheld import list_losses
from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES
from sdv_bitshift.table.people import People
from sdv_bitshift.table.withholding import Withheld


def detect_metadata(data: Tables, *, verbose: bool = True) -> Metadata:
    """Detect metadata by what the columns hold. A title is only a hint.

    Numbers, dates and times are recognised however they are spelled. Names, contacts, ids and
    free text are recognised under any title, and made up in samples. Among several tables, foreign
    keys of one column are found too.

    Args:
        data: A DataFrame, which gets the name ``"table"``, or a dict of named tables.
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
    named = data if isinstance(data, Mapping) and data else {"table": data}
    tables = {name: _checked(table, name, len(named) > 1) for name, table in named.items()}
    hints = {name: _personal_titles(table.columns) for name, table in tables.items()}
    verdicts = {name: _judge(table, hints[name]) for name, table in tables.items()}
    foreign, cyclic = find_foreign_keys(tables, verdicts) if len(tables) > 1 else ([], [])
    for link in foreign:  # SDV wants the same sdtype at both ends.
        verdicts[link.child][link.column] = verdicts[link.parent][link.key] = Verdict("id")
    keys = {name: _own_key(table, verdicts[name]) for name, table in tables.items()}
    keys |= {own.parent: own.key for own in foreign}
    described = {name: _describe(verdicts[name], keys[name]) for name in tables}
    for name, table in tables.items() if verbose else ():
        people, own = People(table, described[name]["columns"]), verdicts[name]
        own |= {title: replace(own[title], made_up=True) for title in people.made_up}
        where = f", {name!r}" * (len(tables) > 1)
        lines = [*_report(own, hints[name], keys[name], where), *_losses(table, own, people)]
        lines += _report_keys(name, len(table), foreign, cyclic)
        print(f"Table {name!r}:\n  " + "\n  ".join(lines) if where else "\n".join(lines))
    relationships = [
        {
            "parent_table_name": own.parent,
            "parent_primary_key": own.key,
            "child_table_name": own.child,
            "child_foreign_key": own.column,
        }
        for own in foreign
    ]
    return Metadata.load_from_dict({"tables": described, "relationships": relationships})


def _checked(data: Any, name: str, is_one_of_many: bool) -> pd.DataFrame:
    table = only_table(data, name)
    with naming_table(name) if is_one_of_many else nullcontext():
        check_table(table)
    return table.set_axis(range(len(table)), copy=False)


def _judge(table: pd.DataFrame, hints: dict[str, str]) -> dict[str, Verdict]:
    neighbours = Neighbours(table)
    return {title: judge(column, hints.get(title), neighbours) for title, column in table.items()}


def _own_key(table: pd.DataFrame, verdicts: dict[str, Verdict]) -> str | None:
    ids = (title for title, verdict in verdicts.items() if verdict.sdtype == "id")
    return next((t for t in ids if table[t].is_unique and not table[t].hasnans), None)


def _describe(verdicts: dict[str, Verdict], key: str | None) -> dict[str, Any]:
    columns = {title: verdict.description for title, verdict in verdicts.items()}
    return {"columns": columns} | ({"primary_key": key} if key else {})


def _personal_titles(titles: pd.Index) -> dict[str, str]:
    """The sdtypes of personal data that SDV reads in these titles."""
    blank = {"t": pd.DataFrame(True, index=[0], columns=titles)}
    columns = Metadata.detect_from_dataframes(blank, infer_keys=None).tables["t"].columns
    return {title: column["sdtype"] for title, column in columns.items() if column.get("pii")}


def _report(
    verdicts: dict[str, Verdict], hints: dict[str, str], key: str | None, where: str
) -> list[str]:
    """``where`` names the table in a call, if that is needed."""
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
                + f"metadata.remove_primary_key({where[2:]}); " * (name == key)
                + f"metadata.update_column({name!r}{where}, {arguments})"
            )
    return [*lines, f"Anonymised: {', '.join(hidden) or 'nothing'}.", *doubts]


def _report_keys(
    name: str, n_rows: int, foreign: list[ForeignKey], cyclic: list[ForeignKey]
) -> list[str]:
    lines = []
    for own in (own for own in foreign + cyclic if own.child == name):
        line = f"{own.column!r} refers to {own.parent!r}."
        if own in cyclic:
            line += " That is a cycle, which cannot be modelled, so its values will name no row."
        elif own.n_orphans:
            line += (
                f" In {own.n_orphans:,} rows it names none there, which fit refuses: "
                "see sdv.utils.drop_unknown_references."
            )
        lines.append(line)
    if n_rows < MANY_PARENTS and any(own.parent == name for own in foreign):
        lines.append(f"If these {n_rows} rows are no secret, name the table in 'lookup_tables'.")
    return lines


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
