"""Synthesizers for SDV."""

# The host loads our modules as it imports, so it must start before any of them does.
import sdv  # noqa: F401
