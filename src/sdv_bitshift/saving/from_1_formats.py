"""From format 1 to format 2: how columns are spelled."""

from sdv_bitshift.saving.plain import Plain


def _placeholders(old: Plain) -> Plain:
    texts = old.pop("strays")
    return old | {"kind": "format with placeholders", "placeholders": texts}


MIGRATION = {"format with strays": _placeholders}
