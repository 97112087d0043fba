"""Make threads take turns where Aesara keeps its work in one place."""

import os
from threading import RLock
from typing import Any
from weakref import WeakKeyDictionary

from aesara.compile.function import types
from aesara.compile.function.types import Function
from aesara.graph.op import HasInnerGraph

from seqlm.engine.patches.patching import FAULTS, Original

COMPILING = RLock()
"""Held while a graph is rewritten or linked, which changes Aesara's settings for everyone."""

_calling: WeakKeyDictionary[Function, Any] = WeakKeyDictionary()

os.register_at_fork(
    before=COMPILING.acquire, after_in_parent=COMPILING.release, after_in_child=COMPILING.release
)
os.register_at_fork(after_in_child=_calling.clear)  # their holders are gone


def _lock_of(function: Function) -> Any:
    return _calling.get(function) or _calling.setdefault(function, RLock())


@FAULTS.around(
    types.FunctionMaker,
    "__init__ create",
    test="test_threads_can_compile_at_once_and_leave_the_settings_alone",
)
def _compile_alone(original: Original, *arguments: Any, **options: Any) -> Any:
    """Compiling changes Aesara's settings for every thread, so threads take turns."""
    with COMPILING:
        return original(*arguments, **options)


@FAULTS.around(Function, "__call__", test="test_threads_can_share_a_function_and_its_copies")
def _call_alone(original: Original, function: Function, /, *inputs: Any, **named: Any) -> Any:
    """A function has one place for each input and intermediate result, so threads take turns."""
    with _lock_of(function):
        return original(function, *inputs, **named)


@FAULTS.around(Function, "copy", test="test_threads_can_share_a_function_and_its_copies")
def _share_lock_with_cells(
    original: Original, function: Function, share_memory: bool = False, *rest: Any, **options: Any
) -> Function:
    """A copy takes turns with the original if they share memory, as they do that of any loop."""
    copied = original(function, share_memory, *rest, **options)
    nodes = function.maker.fgraph.apply_nodes
    if share_memory or any(isinstance(node.op, HasInnerGraph) for node in nodes):
        _calling[copied] = _lock_of(function)
    return copied
