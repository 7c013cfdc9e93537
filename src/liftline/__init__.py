"""Uplift modelling from event data to targeting decisions."""

__version__ = "0.1.0"
