"""From a user's representative rows and label shares to what ``adapt`` samples from."""

import warnings
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sdv.errors import InvalidDataError, SynthesizerInputError

from sdv_bitshift.adaptation.domain import Adaptation
from sdv_bitshift.adaptation.learning import Adapter
from sdv_bitshift.adaptation.protection import are_rare, are_unknown
from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.sgn.model import SGNModel
from sdv_bitshift.synthesizers.checks import as_invalid_data, check_table
from sdv_bitshift.synthesizers.host.view import Host
from sdv_bitshift.synthesizers.host.widening import widen_host
from sdv_bitshift.synthesizers.withheld import warn_of
from sdv_bitshift.table.codes import sorted_codes
from sdv_bitshift.table.counts import MIN_TABLE_IDENTITIES, Identities
from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.people import number_owners
from sdv_bitshift.table.withholding import Withheld


class Domain(NamedTuple):
    """What ``adapt`` makes. It holds the representative rows, so it is never saved."""

    adaptation: Adaptation
    host: Host
    rows: pd.DataFrame | None
    withheld: list[Withheld]


def learn_domain(
    host: Host,
    model: SGNModel,
    table: pd.DataFrame | None,
    shares: dict[Any, float] | None,
    hardware: Hardware,
    rng: np.random.Generator,
) -> Domain:
    """``host`` is the source's, and is not changed."""
    options, layout = host.synthesizer, model.layout
    public = {c for c, name in enumerate(layout.names) if name in (options.public_columns or ())}
    cells = np.empty((len(layout.names), 0))
    identities = Identities(np.empty(0, dtype=bool), [], np.empty(0, dtype=np.int64))
    if table is not None:
        completed = _completed(host, table)
        with as_invalid_data():
            host, layout, cells = widen_host(host, layout, completed)
        identities = _identities(host, layout, cells, completed, rng)
        if (total := identities.total()) < MIN_TABLE_IDENTITIES and len(public) < len(cells):
            raise InvalidDataError(
                [
                    f"The representative rows are too few to protect anyone: they are {total} "
                    f"distinct rows or people, and {MIN_TABLE_IDENTITIES} are needed. If they hold "
                    "no secret, fit with all the columns in 'public_columns'."
                ]
            )
    by_cell = None if shares is None else _read_shares(layout, model.label, shares)
    kept, withheld = np.arange(cells.shape[1]), list[Withheld]()
    if table is not None and model.label in layout.categories and model.label not in public:
        kept, withheld = _without_rare_labels(model, cells, identities, by_cell or {}, rng)
    adapter = Adapter(model, layout, hardware, rng, options.recipe == "paper", options.mixed_share)
    shown = by_cell and {cell: share for cell, share in by_cell.items() if share}
    adaptation, replaced = adapter.adapt(cells[:, kept], identities.select(kept), public, shown)
    withheld += replaced
    if withheld:
        _drop_levels(host, model.layout, layout, adaptation.rows)
    warn_of(withheld)
    if table is not None and options.recipe == "paper" and len(public) < len(cells):
        warnings.warn(
            "With recipe='paper', each sampled row lies between two representative rows and has "
            "all the categories of one. That can give their people away. Use the default recipe "
            "unless those rows are no secret.",
            stacklevel=4,
        )
    return Domain(adaptation, host, table, withheld)


def _completed(host: Host, table: pd.DataFrame) -> pd.DataFrame:
    """The rows with all the source's columns, of which keys and PII may have been left out."""
    check_table(table)
    modelled = [name for name, own in host.columns.items() if own["sdtype"] in MODELLED_SDTYPES]
    if lacking := [name for name in modelled if name not in table]:
        raise InvalidDataError([f"The representative rows lack the columns {lacking}."])
    if extra := [name for name in table if name not in host.columns]:
        raise InvalidDataError([f"The columns {extra} are not in the metadata."])
    return table.reset_index(drop=True).reindex(columns=list(host.dtypes))


def _identities(
    host: Host, layout: Layout, cells: Floats, table: pd.DataFrame, rng: np.random.Generator
) -> Identities:
    """By the columns that named people in the source, however few they name here."""
    naming = (name for name in host.naming_columns if table[name].notna().any())
    owners = [number_owners(table[name]) for name in naming]
    is_number = [column in layout.numbers for column in range(len(cells))]
    return Identities.find([*map(sorted_codes, cells)], is_number, owners, rng)


def _without_rare_labels(
    model: SGNModel,
    cells: Floats,
    identities: Identities,
    shares: dict[float, float],
    rng: np.random.Generator,
) -> tuple[Ints, list[Withheld]]:
    """The rows to keep. A label that the source lacks is made of its own rows alone."""
    assert model.label is not None
    labels, name = cells[model.label], model.layout.names[model.label]
    is_lost = are_unknown(model.layout, model.label, labels) & are_rare(
        labels[None], identities, rng
    )
    lost = set(labels[is_lost])
    if any(shares.get(label) for label in lost) or is_lost.all():
        raise InvalidDataError(
            [
                f"The source lacks {len(lost)} of the labels of {name!r}, and too few "
                "representative rows hold them to sample them without giving those rows away. "
                f"Bring 8 rows of each, give them no share, or fit with public_columns=[{name!r}]."
            ]
        )
    counts = len(lost), len(set(labels[~is_lost])), int(is_lost.sum())
    return np.flatnonzero(~is_lost), [Withheld([name], *counts)] * bool(lost)


def _drop_levels(host: Host, source: Layout, layout: Layout, rows: Floats) -> None:
    """A category's dtype would still list the values that were withheld."""
    for column, old, cells in zip(layout.columns, source.columns, rows, strict=True):
        dtype = host.dtypes.get(column.name)
        if isinstance(dtype, pd.CategoricalDtype) and dtype.categories is not None:
            shown = [*old.format.write(np.empty(0)).cat.categories, *column.format.write(cells)]
            levels = dtype.categories[dtype.categories.isin(shown)]
            host.retype({column.name: pd.CategoricalDtype(levels, dtype.ordered)})


def _read_shares(layout: Layout, label: int | None, shares: dict[Any, float]) -> dict[float, float]:
    if label not in layout.categories:
        raise SynthesizerInputError("'label_shares' needs a 'target' that has classes.")
    sizes = list(shares.values())
    if not all(isinstance(s, Real) and 0 <= float(s) < np.inf for s in sizes) or not any(sizes):
        raise SynthesizerInputError(
            f"'label_shares' must be numbers of at least 0, and not all 0, but is {shares}."
        )
    labels = pd.DataFrame({layout.names[label]: pd.Series(list(shares), dtype=object)})
    with as_invalid_data():
        return dict(zip(layout.read(labels)[label].tolist(), sizes, strict=True))
