"""The ``target`` argument: the column that a model treats as its label."""

from collections.abc import Collection

from sdv.errors import SynthesizerInputError

from sdv_bitshift.synthesizers.checks import check_argument
from sdv_bitshift.synthesizers.host.view import Host
from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES
from sdv_bitshift.table.layout import Layout


def check_target(target: str | None, host: Host) -> None:
    check_argument("target", target, str)
    if target is not None and host.columns.get(target, {}).get("sdtype") not in MODELLED_SDTYPES:
        raise SynthesizerInputError(
            f"The 'target' {target!r} must be a column of the metadata, and no key or PII."
        )


def find_target(target: str | None, layout: Layout, made_up: Collection[str]) -> int | None:
    """Its column in the layout. Raises if the model never sees that column."""
    if target is None:
        return None
    if target in layout.names:
        return layout.names.index(target)
    if target in made_up:
        raise SynthesizerInputError(
            f"The 'target' {target!r} hardly repeats, so its values are made up. "
            "Choose another, or name it in 'public_columns'."
        )
    raise SynthesizerInputError(
        f"A constraint or transformer replaces the 'target' {target!r}. "
        "Remove that, or choose another target."
    )
