"""A backend that keeps its contract."""

from wrapping import OverGloo, register

register("passes_on", OverGloo)
