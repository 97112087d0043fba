"""Gradients that Aesara gets wrong, or cannot build."""

from seqlm.engine.patches.gradients import (  # noqa: F401
    broadcasting,
    extremes,
    logsumexp,
    loops,
    operations,
)
