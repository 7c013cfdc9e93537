"""The training loop and its loss terms: the only code that imports JAX."""

from liftline.models.neural.compiled.loop import Loop

__all__ = ["Loop"]
