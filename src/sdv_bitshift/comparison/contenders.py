"""Build the synthesizers to compare, and give each a run that it can finish."""

import copy
import inspect
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import sdv.multi_table
import sdv.sequential
import sdv.single_table
from rdt.transformers import OneHotEncoder
from sdv.metadata import Metadata

from sdv_bitshift.comparison.running import Job, Run, run_limited
from sdv_bitshift.comparison.schema import Schema
from sdv_bitshift.synthesizers.trbd import TRBDSynthesizer

_WIDE = 100
"""Categories. One-hot, such a column is wider than the rest of most tables."""
_BYTES_PER_CELL = 16
"""CTGAN and TVAE hold each one-hot column in float64, and a copy while they join the columns."""


def default_synthesizers(schema: Schema) -> list[str]:
    if schema.is_history:
        return ["TRBDSequentialSynthesizer", "PARSynthesizer"]
    if len(schema.given) > 1:
        return ["TRBDMultiTableSynthesizer", "HMASynthesizer"]
    return ["TRBDSynthesizer", "CTGANSynthesizer", "TVAESynthesizer", "GaussianCopulaSynthesizer"]


def build_contenders(
    synthesizers: Iterable[Any] | Mapping[str, Any], metadata: Metadata, offered: dict[str, Any]
) -> dict[str, Any]:
    """By label. A class gets those of the ``offered`` arguments that it takes."""

    def build(entry: Any) -> Any:
        found = entry
        if isinstance(entry, str):
            homes = (sdv.single_table, sdv.sequential, sdv.multi_table)
            found = next((getattr(home, entry) for home in homes if hasattr(home, entry)), None)
        if not (hasattr(found, "fit") and hasattr(found, "sample")):
            raise TypeError(f"{entry!r} is not an SDV synthesizer, its class, or its class's name.")
        if not callable(found):
            return found
        accepted = set(inspect.signature(found).parameters)
        if isinstance(found, type) and issubclass(found, TRBDSynthesizer):
            accepted.discard("target")  # It is for the paper's recipe, and the default refuses it.
        # A copy, since SDV clears its note that the metadata is yet to be saved.
        own = Metadata.load_from_dict(metadata.to_dict())
        return found(own, **{key: value for key, value in offered.items() if key in accepted})

    if isinstance(synthesizers, Mapping):
        return {str(label): build(entry) for label, entry in synthesizers.items()}
    contenders, seen = {}, Counter[str]()
    for synthesizer in map(build, synthesizers):
        label = type(synthesizer).__name__.removesuffix("Synthesizer")
        seen[label] += 1
        contenders[label if seen[label] == 1 else f"{label} {seen[label]}"] = synthesizer
    return contenders


def run_contender(job: Job, schema: Schema, megabytes: float) -> Run:
    """A peer that hits a limit with wide one-hot columns runs again, with those in ResBit code."""
    wide = _wide_columns(job, schema)
    needed = _BYTES_PER_CELL * sum(wide.values()) * max(map(len, job.tables.values())) / 2**20
    if needed > megabytes:
        first = Run(note=f"It would need {needed:,.0f} MB.", is_over_limit=True)
    else:
        first = run_limited(job, megabytes)
    if not (wide and first.is_over_limit):
        return first
    second = run_limited(job._replace(encoded=tuple(wide)), megabytes)
    names = ", ".join(map(repr, wide))
    note = f"One-hot: {first.note} Run with ResBitEncoder on {names}. {second.note}"
    return replace(second, note=note.strip(), encoded=tuple(wide))


def _wide_columns(job: Job, schema: Schema) -> dict[str, int]:
    """The columns of many categories that a peer would hold one-hot, with their widths."""
    is_ours = any(c.__module__.startswith("sdv_bitshift.") for c in type(job.synthesizer).__mro__)
    if is_ours or len(job.tables) > 1:
        return {}
    [(name, table)] = job.tables.items()
    widths = {
        column: width
        for column, described in schema.columns[name].items()
        if described["sdtype"] in ("categorical", "ordinal")
        and column not in (schema.context or ())
        if (width := table[column].nunique()) > _WIDE
    }
    if not widths:
        return {}
    try:
        with warnings.catch_warnings(action="ignore"):
            probe = copy.deepcopy(job.synthesizer)
            probe.auto_assign_transformers(job.tables)
            transformers = probe.get_transformers()
    except Exception:  # Whatever is wrong will show in its run, and cost only its own row.
        return {}
    # SDV assigns no transformer where the model has a one-hot code of its own.
    return {
        c: w for c, w in widths.items() if isinstance(transformers.get(c, 0), OneHotEncoder | None)
    }
