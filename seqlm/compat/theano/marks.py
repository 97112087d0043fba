"""Tell old code's graphs from plain Aesara's, so that only they get Theano's meanings.

What `theano` makes has a marked type, and so has every result that is computed from it. The mark
takes no part in comparing types, so the two kinds of variable mix freely.
"""

import copy
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from types import FunctionType
from typing import ParamSpec, TypeVar

from aesara.tensor import TensorType
from aesara.tensor.basic import Alloc

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

# Where the functions that build graphs are at home.
_BUILDERS = re.compile(
    r"aesara\.(gradient|ifelse|sandbox|scan|sparse|tensor)\."
    r"|seqlm\.compat\.theano\.(compiling\.(clone|shared)|utilities\.verify_grad"
    r"|convolution|distributions|gpu\.(dnn_conv|dnn_pool|stay_on_the_cpu)|loops|nnet|tensor)"
)

_in_old_call = ContextVar("in_old_call", default=False)
_published: dict[Callable[..., object], Callable[..., object]] = {}


def is_old(thing: object = None) -> bool:
    """Whether a type or an Op is marked, or `theano` is being called."""
    return getattr(thing, "from_theano", False) or _in_old_call.get()


def marked(thing: Value, mark: bool = True) -> Value:
    """A copy of a type or an Op."""
    copied = copy.copy(thing)
    vars(copied)["from_theano"] = mark
    return copied


@contextmanager
def old_call(is_on: bool = True) -> Iterator[None]:
    """Within the block, every new variable is marked."""
    token = _in_old_call.set(is_on)
    try:
        yield
    finally:
        _in_old_call.reset(token)


def as_old_call(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    @wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Value:
        with old_call():
            return function(*arguments, **options)

    return call


def published(module: str, name: str, value: object) -> object:
    """What one of Theano's modules gives old code for one of Aesara's names, or of ours."""
    if isinstance(value, TensorType | Alloc):  # as `T.fvector` and `T.alloc`, they start a graph
        return marked(value)
    if not isinstance(value, FunctionType | partial) or not _builds_graphs(value):
        return value
    if value not in _published:
        call = _published[value] = as_old_call(value)
        # `pickle` finds a function by these names, and `getargspec` looks through no wrapper.
        call.__module__, call.__qualname__ = module, name
        vars(call)["__signature__"] = inspect.signature(value)
    return _published[value]


def _builds_graphs(value: Callable[..., object]) -> bool:
    function = getattr(value, "func", value)
    return bool(_BUILDERS.match(f"{function.__module__}.{getattr(function, '__name__', '')}"))
