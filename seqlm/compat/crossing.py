"""Convert what Python 3 code passes to the functions of a Python 2 module, and gets back.

Old code that looks at the same modules and classes finds its functions as they are.
"""

import sys
from collections.abc import Callable, Iterator
from functools import wraps
from types import FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

from seqlm.compat.python2.border import to_python2, to_python3

VERSION = "__seqlm_python__"
"""Among the built-ins of old code: its version of Python."""

_SPECIAL = {f"__{name}__" for name in "init call contains getitem iter next setitem str".split()}


def open_to_python3(module: ModuleType) -> None:
    """Call this once a Python 2 module has run."""
    for kind in vars(module).values():
        if isinstance(kind, type) and kind.__module__ == module.__name__:
            for name, member in list(vars(kind).items()):
                is_called = name in _SPECIAL or not name.startswith("__")
                if is_called and isinstance(member, FunctionType | classmethod | staticmethod):
                    type.__setattr__(kind, name, _Method(member))
    if type(module) is ModuleType:
        module.__class__ = _Module


class _Module(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        return _as_seen(super().__getattribute__(name))


class _Method:
    def __init__(self, member: Any) -> None:
        self.__wrapped__ = member

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return _as_seen(self.__wrapped__.__get__(instance, owner))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)


def _as_seen(value: Any) -> Any:
    function = value.__func__ if type(value) is MethodType else value
    if type(function) is not FunctionType or _is_within_python2():
        return value
    if getattr(function, "__builtins__", {}).get(VERSION) != 2:
        return value
    crossing = _crossing(function)
    return crossing if function is value else MethodType(crossing, value.__self__)


def _is_within_python2() -> bool:
    frame: Any = sys._getframe(2)
    while frame and frame.f_builtins.get(VERSION) != 2:
        frame = frame.f_back
    return frame is not None


def _crossing(function: FunctionType) -> Callable[..., Any]:
    """The same object each time, since `pickle` looks a function up again."""

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        if _is_within_python2():
            return function(*arguments, **named)
        given = [*arguments, *named.values()]
        passed = to_python2(given)
        try:
            keywords = dict(zip(named, passed[len(arguments) :], strict=True))
            return _returned(function(*passed[: len(arguments)], **keywords))
        finally:
            for original, copy in zip(given, passed, strict=True):
                if copy is not original:
                    _take_changes(original, to_python3(copy))

    return vars(function).setdefault("__seqlm_crossing__", call)


def _returned(result: Any) -> Any:
    return _items(result) if type(result) is GeneratorType else _as_seen(to_python3(result))


def _items(generator: Iterator[Any]) -> Iterator[Any]:
    for item in generator:
        yield to_python3(item)


def _take_changes(original: Any, changed: Any) -> None:
    """A container went in as a copy, which the function may have changed."""
    if isinstance(original, dict):
        for key in original.keys() - set(changed):
            del original[key]
        for key in changed:
            original[key] = _kept(original.get(key), changed[key])
    elif isinstance(original, list):
        original[:] = [*map(_kept, original, changed), *changed[len(original) :]]
    elif isinstance(original, set):
        original.intersection_update(changed)
        original.update(changed)


def _kept(original: Any, changed: Any) -> Any:
    """The caller's own object, where that can stand for what came back."""
    if isinstance(original, bytes) and to_python3(to_python2(original)) == changed:
        return original
    for kind in (dict, list, set):
        if isinstance(original, kind) and isinstance(changed, kind) and original is not changed:
            _take_changes(original, changed)
            return original
    return changed
