"""Transformers for RDT."""

# The host loads our modules as it imports, so it must start before any of them does.
import rdt  # noqa: F401
