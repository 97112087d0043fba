"""From an Aesara graph to a program: one rule for each class of Op."""

from seqlm.engine.runtime.lowering import (  # noqa: F401
    arithmetic,
    images,
    indexing,
    loops,
    shaping,
    softmax,
)
from seqlm.engine.runtime.lowering.graph import Lowering, lowers

__all__ = ["Lowering", "lowers"]
