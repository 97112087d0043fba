"""Rewrites that change a result, or fail."""

from seqlm.engine.patches.rewrites import algebra, guard, indexing, loops, shapes, softmax  # noqa: F401
