"""What our reports share: their input, their details, and their saved form."""

import datetime
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import pandas as pd
from sdmetrics.reports.base_report import BaseReport

from sdv_bitshift.saving.files import replacing
from sdv_bitshift.saving.versions import FORMAT_VERSION, migrate

type Tables = pd.DataFrame | Mapping[str, pd.DataFrame]


class Inputs(NamedTuple):
    name: str
    columns: dict[str, dict[str, Any]]
    real: pd.DataFrame
    holdout: pd.DataFrame
    samples: list[pd.DataFrame]

    @classmethod
    def read(
        cls,
        real: Tables,
        synthetic: Tables | Sequence[Tables],
        metadata: Any,
        holdout: Tables | None,
    ) -> Self:
        if holdout is None:
            raise ValueError(
                "'real_validation_data' is required: real rows that the synthesizer has not seen. "
                "Only they can tell what it has learned from what it has copied."
            )
        name, columns = _only_table_of(metadata)
        samples = synthetic if isinstance(synthetic, Sequence) else [synthetic]
        if not samples:
            raise ValueError("'synthetic_data' is an empty list.")
        frames = [_frame(data, name) for data in (real, holdout, *samples)]
        return cls(name, columns, frames[0], frames[1], frames[2:])


class Report(BaseReport):
    """``_properties`` holds each property's details."""

    _properties: dict[str, pd.DataFrame]

    def get_details(self, property_name: str, table_name: str | None = None) -> pd.DataFrame:
        """One property's details, as a table."""
        self._validate_property_generated(property_name)
        names = {name for details in self._properties.values() for name in details["Table"]}
        if table_name not in (None, *names):
            raise ValueError(f"The report has no table {table_name!r}.")
        return self._properties[property_name].copy()

    def save(self, filepath: str | os.PathLike[str]) -> None:
        """Save for ``load``. An earlier file is replaced only when done."""
        with replacing(filepath) as path:
            super().save(path)

    def _finish(self, inputs: Inputs, score: float, notes: list[str], **info: Any) -> None:
        for details in self._properties.values():
            details.insert(0, "Table", inputs.name)
        self.report_info |= {
            "generated_date": datetime.date.today().isoformat(),
            "num_rows_real_data": len(inputs.real),
            "num_rows_real_validation_data": len(inputs.holdout),
            "num_rows_synthetic_data": [len(sample) for sample in inputs.samples],
            **info,
            "notes": notes,
        }
        self._overall_score, self.is_generated = score, True
        for note in notes:
            warnings.warn(note, stacklevel=3)

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(self.__dict__)
        details = {
            name: frame.to_dict("list") for name, frame in attributes.pop("_properties").items()
        }
        return {"format_version": FORMAT_VERSION, "details": details, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrate(state, "report")
        self.__dict__.update(state["attributes"])
        self._properties = {name: pd.DataFrame(frame) for name, frame in state["details"].items()}


def _only_table_of(metadata: Any) -> tuple[str, dict[str, dict[str, Any]]]:
    described = metadata if isinstance(metadata, Mapping) else metadata.to_dict()
    tables = described.get("tables", {"table": described})
    if len(tables) != 1:
        raise ValueError(f"The metadata must describe one table, not {list(tables)}.")
    [(name, table)] = tables.items()
    return name, table["columns"]


def _frame(data: Tables, name: str) -> pd.DataFrame:
    table = next(iter(data.values())) if isinstance(data, Mapping) and len(data) == 1 else data
    if not isinstance(table, pd.DataFrame):
        advice = " Call its to_pandas()." * hasattr(table, "to_pandas")
        raise TypeError(
            f"Expected a pandas DataFrame, or {{{name!r}: DataFrame}}, not {type(data)}.{advice}"
        )
    return table.rename(columns=str)
