"""Stands in for the file that BasicSR writes as it is installed."""

__version__ = __gitsha__ = "unknown"
