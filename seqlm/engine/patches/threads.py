"""Make threads take turns where Aesara keeps its work in one place."""

import os
from threading import RLock
from typing import Any
from weakref import WeakKeyDictionary

from aesara.compile.function import types
from aesara.compile.function.types import Function

from seqlm.engine.patches.patching import Original, around

COMPILING = RLock()
"""Held while a graph is rewritten or linked, which changes Aesara's settings for everyone."""

_calling: WeakKeyDictionary[Function, Any] = WeakKeyDictionary()

os.register_at_fork(
    before=COMPILING.acquire, after_in_parent=COMPILING.release, after_in_child=COMPILING.release
)
os.register_at_fork(after_in_child=_calling.clear)  # their holders are gone


def _lock_of(function: Function) -> Any:
    return _calling.get(function) or _calling.setdefault(function, RLock())


@around(types.FunctionMaker, "__init__")
@around(types.FunctionMaker, "create")
def _compile_alone(original: Original, *arguments: Any, **options: Any) -> Any:
    with COMPILING:
        return original(*arguments, **options)


@around(Function, "__call__")
def _call_alone(original: Original, function: Function, /, *inputs: Any, **named: Any) -> Any:
    """A function has one set of cells for its inputs and its intermediate results."""
    with _lock_of(function):
        return original(function, *inputs, **named)


@around(Function, "copy")
def _share_lock_with_cells(
    original: Original, function: Function, share_memory: bool = False, *rest: Any, **options: Any
) -> Function:
    copied = original(function, share_memory, *rest, **options)
    if share_memory:
        _calling[copied] = _lock_of(function)
    return copied
