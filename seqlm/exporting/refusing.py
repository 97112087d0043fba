"""The error for a node that a target cannot have."""

from seqlm.core.errors import ExportError
from seqlm.engine.runtime.errors import users_line
from seqlm.engine.runtime.program import Node


def refusal(node: Node, reason: str) -> ExportError:
    if node.origin is None:
        return ExportError(reason)
    line = users_line(node.origin.node)
    return ExportError(f"{node.origin.node.op}{f' (from {line})' if line else ''}: {reason}")
