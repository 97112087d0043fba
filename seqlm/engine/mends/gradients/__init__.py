"""Gradients that Aesara gets wrong, or cannot build."""

from seqlm.engine.mends.gradients import broadcasting, loops, operations  # noqa: F401
