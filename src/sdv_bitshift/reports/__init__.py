"""Reports for SDMetrics."""

# The host loads our modules as it imports, so it must start before any of them does.
import sdmetrics  # noqa: F401
