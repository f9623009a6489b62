"""Constraints and transformers store what they are fitted on, so they get no rare value."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from sdv.cag import FixedCombinations

from sdv_bitshift.synthesizers.columns import column_specs, find_owners
from sdv_bitshift.synthesizers.host.bounds import clippers, constraints, date_ranges, draw_in
from sdv_bitshift.synthesizers.host.view import Host
from sdv_bitshift.table.codes import join_all
from sdv_bitshift.table.counts import RealRows, Tally
from sdv_bitshift.table.fields.grids import round_units
from sdv_bitshift.table.fields.pieces import find_pieces
from sdv_bitshift.table.formats.format import Format
from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES, ColumnError
from sdv_bitshift.table.hot_deck import find_donors
from sdv_bitshift.table.reading import read_table
from sdv_bitshift.table.withholding import Withheld


class Protection:
    def __init__(self, host: Host, public: Collection[str], entity_column: str | None) -> None:
        self._host, self._public, self._entity_column = host, set(public), entity_column
        self._rng = np.random.default_rng(host.synthesizer.random_state)

    def withhold(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[Withheld]]:
        """The table without the rare categories and combinations that SDV would store."""
        host, withheld = self._host, []
        if not (groups := [group for group in self._groups() if not set(group) <= self._public]):
            return table, []
        host.check_table(table)
        for group in groups:
            names, _, real = self._read(table, table)
            columns = [names.index(name) for name in group if name in names]
            codes = join_all([pd.factorize(table[name])[0] + 1 for name in group])
            tally = Tally.of(codes, np.arange(codes.max() + 1.0), real.identities, self._rng)
            tally.storable[codes[table[group].isna().all(axis=1)]] = True
            if not (n_lost := int((~tally.storable).sum())):
                continue
            if not tally.storable[codes[table[group].notna().any(axis=1)]].any():
                raise ColumnError(
                    f"Too few identities share any values of {group}, which a constraint or "
                    "transformer would store. Remove that, or name them in 'public_columns'."
                )
            others = [
                (t, c in real.quantities) for c, t in enumerate(real.tallies) if c not in columns
            ]
            rows, is_lost = np.arange(len(table)), ~tally.storable[codes]
            rows[is_lost] = find_donors(tally, others, self._rng)
            donated = table[group].take(rows).set_axis(table.index)
            table = table.assign(**{name: _without_unused(own) for name, own in donated.items()})
            withheld.append(Withheld(group, n_lost, len(tally.values) - n_lost, int(is_lost.sum())))
        # A donated value may break another constraint.
        return (host.keep_lawful(table).reset_index(drop=True) if withheld else table), withheld

    def draw_in_bounds(self, table: pd.DataFrame) -> None:
        """Have SDV clip to the range that the model would give a column, not to its extremes."""
        synthesizer, stages = self._host.synthesizer, [table]
        bounded = {name for name, _ in clippers(synthesizer)}.union(*date_ranges(synthesizer))
        if not (bounded := bounded - self._public):
            return
        for constraint in synthesizer._chained_constraints:
            stages.append(constraint.transform(stages[-1]))
        columns = {name: column for stage in stages[::-1] for name, column in stage.items()}
        names, formats, real = self._read(pd.DataFrame(columns), table)
        for name, format_, tally in zip(names, formats, real.tallies, strict=True):
            low, high = tally.values[0], np.nanmax(tally.values, initial=-np.inf)
            if name in bounded and low < high:
                pieces = find_pieces(tally, round_units(format_.measure))
                ends = format_.round(np.array([pieces.lows[0], pieces.highs[-1]]))
                draw_in(synthesizer, name, tuple((ends - low) / (high - low)))

    def public_processed(self) -> set[str]:
        """The public columns, and those that constraints and transformers make of them alone."""
        public, synthesizer = set(self._public), self._host.synthesizer
        for constraint in constraints(synthesizer):
            if isinstance(constraint, FixedCombinations) and set(constraint.column_names) <= public:
                public.add(constraint._joint_column)
        for name, transformer in synthesizer.get_transformers().items():
            public.update(
                transformer.get_output_columns() if transformer and name in public else []
            )
        return public

    def _groups(self) -> list[list[str]]:
        synthesizer, described = self._host.synthesizer, self._host.columns
        transformers = synthesizer._data_processor._hyper_transformer.field_transformers
        fixed = [
            c.column_names for c in constraints(synthesizer) if isinstance(c, FixedCombinations)
        ]
        return fixed + [
            [name]
            for name, transformer in transformers.items()
            if transformer and not transformer.is_generator() and name in described
            if described[name]["sdtype"] not in ("numerical", "datetime")
        ]

    def _read(
        self, table: pd.DataFrame, original: pd.DataFrame
    ) -> tuple[list[str], list[Format], RealRows]:
        described = {**self._host.processed_columns, **self._host.columns}
        names = [n for n in table if described.get(n, {}).get("sdtype") in MODELLED_SDTYPES]
        specs = column_specs(table[names], described, {}, rounding=True)
        owners = list(find_owners(original, self._host.columns, self._entity_column).values())
        return names, *read_table(table[names], specs, owners, (), self._rng)[:2]


def _without_unused(column: pd.Series) -> pd.Series:
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    return column.cat.remove_unused_categories() if is_categorical else column
