"""The built-in functions that meant something else in Python 2."""

import ast
import builtins
import sys
from collections.abc import Callable, Iterable
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cmp_to_key, lru_cache
from itertools import zip_longest
from math import isfinite
from types import CodeType, FrameType
from typing import Any

from seqlm.compat.helpers import name_of
from seqlm.compat.libraries.text import as_bytes, as_str
from seqlm.compat.python2 import (
    classes,
    dicts,
    files,
    formatting,
    methods,
    operators,
    printing,
    sets,
    strings,
)
from seqlm.compat.python2.rewriting import Python2
from seqlm.core.python2 import hashing

_FULLY_ORDERED = {str}, {int}, {strings.Unicode}
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)


def range(*limits: int) -> list[int]:
    return list(builtins.range(*limits))


def zip(*sequences: Iterable[Any]) -> list[tuple[Any, ...]]:
    return list(builtins.zip(*sequences, strict=False))


def map(function: Callable[..., Any] | None, *sequences: Iterable[Any]) -> list[Any]:
    function = classes.as_called(function)
    if function is not None and len(sequences) == 1:
        return list(builtins.map(function, *sequences))
    rows = zip_longest(*sequences)
    if function is None:
        return list(rows if len(sequences) > 1 else sequences[0])
    return [function(*row) for row in rows]


def filter(function: Callable[[Any], Any] | None, sequence: Iterable[Any]) -> Any:
    kept = builtins.filter(function, sequence)
    if isinstance(sequence, str):
        return strings.join(sequence[:0], kept)
    return tuple(kept) if isinstance(sequence, tuple) else list(kept)


def round(number: float, ndigits: int = 0) -> float:
    """A half goes away from zero, and the result is a float."""
    if not isfinite(number):
        return float(number)
    return float(_EXACT.quantize(Decimal(float(number)), Decimal(f"1e{-ndigits}")))


def sorted(iterable: Iterable[Any], cmp: Any = None, key: Any = None, reverse: bool = False) -> Any:
    if cmp is None and key is None and type(iterable) in (dicts.Dict, sets.Set):
        standard: Any = classes.STANDARD[type(iterable)]
        if {*builtins.map(type, items := list(standard.__iter__(iterable)))} in _FULLY_ORDERED:
            return builtins.sorted(items, reverse=reverse)  # their old order does not matter
    items = list(iterable)
    methods.sort(items, cmp, key, reverse)
    return items


def _extreme(choose: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(*values: Any, key: Any = None) -> Any:
        items = list(values[0]) if len(values) == 1 else values
        try:
            return choose(items, key=key) if key else choose(items)
        except TypeError:  # None, as a rule, beside numbers
            order = cmp_to_key(operators.cmp)
            return choose(items, key=(lambda item: order(key(item))) if key else order)

    return extreme


def hasattr(owner: object, name: str) -> bool:
    """Scripts ask for `__iter__` to tell a list from a string."""
    if name == "__iter__" and isinstance(owner, str):
        return False
    try:
        (methods.old_attribute if name in methods.NAMES else getattr)(owner, name)
    except AttributeError:
        return False
    return True


def vars(*owner: object) -> Any:
    return classes.attributes(*owner) if owner else sys._getframe(1).f_locals


@lru_cache
def _compiled(source: bytes, mode: str, true_division: bool) -> CodeType:
    from seqlm.compat.python2.syntax import parse_as_python2

    text = (source.strip() if mode == "eval" else source).decode()
    module: Any = parse_as_python2(text, "<string>", "utf-8")
    if mode == "eval" and [type(statement) for statement in module.body] != [ast.Expr]:
        raise SyntaxError(f"not an expression: {text!r}")
    tree: Any = ast.Expression(module.body[0].value) if mode == "eval" else module
    return compile(Python2(with_shortcuts=False).rewrite(tree, true_division), "<string>", mode)


def _run(caller: FrameType, mode: str, code: Any, outer: Any = None, inner: Any = None) -> Any:
    if outer is None:
        outer, inner = caller.f_globals, caller.f_locals if inner is None else inner
    namespace = outer.setdefault("__builtins__", caller.f_builtins)
    code = code.read() if isinstance(code, files.File) else code
    # Translated code needs its helpers, which built-ins of the script's own making would lack.
    has_helpers = isinstance(namespace, dict) and name_of(operators.divide) in namespace
    if has_helpers and isinstance(code, str | bytes):
        code = _compiled(as_bytes(code), mode, "division" in caller.f_globals)
    return (
        builtins.eval(code, outer, inner) if mode == "eval" else builtins.exec(code, outer, inner)
    )


BUILTINS: dict[str, object] = {
    **{
        function.__name__: function
        for function in (filter, hasattr, map, range, round, sorted, vars, zip)
    },
    **strings.BUILTINS,
    "apply": lambda function, arguments=(), named=None: function(*arguments, **named or {}),
    "buffer": lambda data: memoryview(as_bytes(data)),
    "cmp": operators.cmp,
    "dict": dicts.Dict,
    "eval": lambda *arguments: _run(sys._getframe(1), "eval", *arguments),
    "exec": lambda *arguments: _run(sys._getframe(1), "exec", *arguments),
    "file": files.File,
    "format": formatting.format_value,
    "frozenset": sets.FrozenSet,
    "hash": hashing.hash,
    "intern": lambda string: sys.intern(str(string)),
    "input": lambda *prompt: _run(sys._getframe(1), "eval", input(*prompt)),
    "isinstance": classes.isinstance_,
    "issubclass": classes.issubclass_,
    "max": _extreme(max),
    "min": _extreme(min),
    "open": files.open,
    "print": printing.print_function,
    "raw_input": lambda *prompt: as_str(input(*prompt)),
    "repr": formatting.representation,
    "set": sets.Set,
}
