"""Fast, faithful tabular synthesis for SDV."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sdv_bitshift.comparison.compare import compare
    from sdv_bitshift.comparison.tuning import tune, tune_learner
    from sdv_bitshift.reports.privacy import PrivacyReport
    from sdv_bitshift.reports.tstr import TSTRReport
    from sdv_bitshift.sgn.images import SGNImageGenerator
    from sdv_bitshift.synthesizers.detection import detect_metadata
    from sdv_bitshift.synthesizers.entities import RepeatedEntitiesWarning
    from sdv_bitshift.synthesizers.multi_table import TRBDMultiTableSynthesizer
    from sdv_bitshift.synthesizers.sequential import TRBDSequentialSynthesizer
    from sdv_bitshift.synthesizers.sgn import SGNSynthesizer
    from sdv_bitshift.synthesizers.trbd import TRBDSynthesizer
    from sdv_bitshift.synthesizers.withheld import WithheldWarning
    from sdv_bitshift.transformers.resbit import ResBitEncoder

__all__ = [
    "PrivacyReport",
    "RepeatedEntitiesWarning",
    "ResBitEncoder",
    "SGNImageGenerator",
    "SGNSynthesizer",
    "TRBDMultiTableSynthesizer",
    "TRBDSequentialSynthesizer",
    "TRBDSynthesizer",
    "TSTRReport",
    "WithheldWarning",
    "compare",
    "detect_metadata",
    "tune",
    "tune_learner",
]

# The hosts import this package while they load, so importing them here would be circular.
_HOMES = {
    "PrivacyReport": "reports.privacy",
    "RepeatedEntitiesWarning": "synthesizers.entities",
    "ResBitEncoder": "transformers.resbit",
    "SGNImageGenerator": "sgn.images",
    "SGNSynthesizer": "synthesizers.sgn",
    "TRBDMultiTableSynthesizer": "synthesizers.multi_table",
    "TRBDSequentialSynthesizer": "synthesizers.sequential",
    "TRBDSynthesizer": "synthesizers.trbd",
    "TSTRReport": "reports.tstr",
    "WithheldWarning": "synthesizers.withheld",
    "compare": "comparison.compare",
    "detect_metadata": "synthesizers.detection",
    "tune": "comparison.tuning",
    "tune_learner": "comparison.tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
