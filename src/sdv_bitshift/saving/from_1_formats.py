"""From format 1 to format 2: how columns are spelled."""

from sdv_bitshift.saving.plain import Plain


def _placeholders(old: Plain) -> Plain:
    texts = old.pop("strays")
    return old | {"kind": "format with placeholders", "placeholders": texts}


def _text_numbers(old: Plain) -> Plain:
    prefix, suffix = old["prefix"], old["suffix"]
    return {
        "kind": old["kind"],
        "dtype": old["dtype"],
        "positive": [prefix, suffix],
        "negative": ["-" + prefix if old["sign_first"] else prefix + "-", suffix],
        "point": ".",
        "group": ",",
        "decimals": old["decimals"],
        "min_decimals": old["decimals"],
        "grouping": 3 * old["grouped"],
    }


MIGRATION = {"format with strays": _placeholders, "text number format": _text_numbers}
