"""Say where in the user's graph, and in the user's code, a call failed."""

import traceback
from collections.abc import Sequence
from typing import Any

from aesara.graph import Apply

from seqlm.engine.runtime.program import Node


def annotate(error: BaseException, node: Node, shapes: Sequence[tuple[int, ...] | None]) -> None:
    """Add to the message, in the words that Aesara's own errors have. Only once, in a loop too."""
    if node.origin is None or not isinstance(error, Exception) or hasattr(error, "__op_instance__"):
        return
    apply = error.__op_instance__ = node.origin.node  # type: ignore[attr-defined]
    lines = [f"Apply node that caused the error: {apply}"]
    if shown := [shape for shape in shapes if shape is not None]:
        lines.append(f"Inputs shapes: {shown}")
    if trace := _trace_of(apply):
        frames = "".join(traceback.format_list(trace)).rstrip()
        lines += ["", "Backtrace when the node is created:", frames]
    if len(error.args) <= 1 and not isinstance(error, KeyError):
        error.args = ("\n".join([str(error), *lines]),)
    elif hasattr(error, "add_note"):
        error.add_note("\n".join(lines))


def users_line(node: Apply) -> str | None:
    """The file and the line that made a node."""
    return next((f"{file}:{line}" for file, line, *_ in _trace_of(node)[::-1]), None)


def _trace_of(node: Apply) -> list[Any]:
    traces = (getattr(x.tag, "trace", None) for x in (*node.outputs, *node.inputs))
    return next(filter(None, traces), [[]])[0]
