"""NumPy as it was in Theano's years, up to 1.16."""

import math
import sys
import warnings
from collections.abc import Callable, ItemsView, Iterator, KeysView, ValuesView
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from seqlm.compat.libraries import promotion, sorting
from seqlm.compat.libraries.pickling import binary
from seqlm.compat.libraries.scalars import single
from seqlm.compat.libraries.text import as_bytes

_VIEWS = (KeysView, ValuesView, ItemsView)
_ONLY_IF_NEEDED = None if np.lib.NumpyVersion(np.__version__) >= "2.0.0" else False
_RENAMED = {
    "all": "alltrue",
    "any": "sometrue",
    "asmatrix": "mat",
    "bool_": "bool8",
    "bytes_": "string_",
    "complex128": "cfloat complex_",
    "cumprod": "cumproduct",
    "float64": "float_",
    "inf": "Inf Infinity PINF infty",
    "intp": "int0",
    "longdouble": "longfloat",
    "nan": "NAN NaN",
    "ndim": "rank",
    "prod": "product",
    "round": "round_",
    "sctypeDict": "typeDict",
    "str_": "unicode_",
    "vstack": "row_stack",
}
_EXCEPTIONS = "AxisError", "ComplexWarning", "VisibleDeprecationWarning"
# These took rows of several lengths, floats for sizes, and iterators for sequences.
_RAGGED = """
    append array_split copy delete insert ndim repeat roll save savez savez_compressed shape
    size sort split take tile
"""
_SIZED = "empty", "eye", "identity", "ones", "zeros"
_JOINING = "column_stack", "dstack", "hstack", "stack", "sum", "vstack"
DRAWS = "binomial", "choice", "normal", "permutation", "rand", "randint", "randn", "uniform"
# `from numpy import *` left the built-ins of these names alone.
_BUILT_IN = {"abs", "bool", "max", "min", "pow", "round"}


def changes(numpy: ModuleType) -> dict[str, object]:
    names: dict[str, object] = {
        **{old: getattr(np, new) for new, olds in _RENAMED.items() for old in olds.split()},
        **{name: getattr(np.exceptions, name) for name in _EXCEPTIONS},
        **{name: _Ragged(getattr(np, name)) for name in _RAGGED.split()},
        **{name: partial(_with_whole_sizes, getattr(np, name)) for name in _SIZED},
        **{name: partial(_with_a_sequence, getattr(np, name)) for name in _JOINING},
        **{f.__name__: f for f in (array, concatenate, fromstring, histogram, issubdtype)},
        **{f.__name__: f for f in (linspace, load, reshape, set_printoptions, unique)},
        **promotion.FUNCTIONS,
        "argpartition": sorting.argpartition,
        "argsort": _Ragged(sorting.argsort),
        "partition": sorting.partition,
        "NINF": -math.inf,
        "NZERO": -0.0,
        "PZERO": 0.0,
        "alen": len,
        "asanyarray": partial(_as_array, subok=True),
        "asarray": _as_array,
        "asfarray": _as_floats,
        "asscalar": lambda a: a.item(),
        "cast": _Casts(),
        "in1d": lambda a, *rest, **options: np.isin(a, *rest, **options).ravel(),
        "msort": partial(np.sort, axis=0),
        "trapz": vars(np).get("trapezoid") or vars(np)["trapz"],
    }
    exported = sorted({*numpy.__all__, *names} - _BUILT_IN)
    aliases = {kind.__name__: kind for kind in (bool, complex, float, int, object, str)}
    modules = {"math": math, "warnings": warnings}
    return {**names, **aliases, **modules, "long": int, "unicode": str, "__all__": exported}


def changes_of_random(random: ModuleType) -> dict[str, object]:
    return {name: partial(draw, random, name) for name in DRAWS}


def draw(state: Any, name: str, *arguments: Any, **options: Any) -> Any:
    """Call one of `DRAWS`, whose last argument may be a size in floats."""
    method = _Ragged(getattr(state, name))
    try:
        return method(*arguments, **options)
    except TypeError:
        if "size" in options:
            return method(*arguments, **{**options, "size": whole(options["size"])})
    first_size = 0 if name in ("rand", "randn") else -1
    return method(*arguments[:first_size], *whole(arguments[first_size:]), **options)


def _is_raggedness(error: ValueError) -> bool:
    return "inhomogeneous" in str(error)


def _objects(rows: Any) -> np.ndarray:
    """An array of objects, with as many axes as the rows agree on."""
    with suppress(ValueError):  # NumPy fails if arrays differ only after their first axis
        return np.array(rows, object)
    return np.fromiter(rows, object, len(rows))


def array(object: Any, *arguments: Any, copy: bool | None = True, **options: Any) -> np.ndarray:
    copy = copy or _ONLY_IF_NEEDED
    if isinstance(object, _VIEWS):
        object = list(object)
    try:
        return np.array(object, *arguments, copy=copy, **options)
    except OverflowError:  # an integer that did not fit its type wrapped around
        wide = np.array(object, np.int64)
        return np.array(wide, *arguments, **options)
    except ValueError as error:
        if not _is_raggedness(error) or arguments or options.get("dtype"):
            raise
    return _objects(object)


def _as_array(a: Any, dtype: Any = None, order: Any = None, **options: Any) -> np.ndarray:
    return array(a, dtype=dtype, order=order or "K", **{"copy": False, **options})


def concatenate(arrays: Any, *arguments: Any, **options: Any) -> np.ndarray:
    return np.concatenate([*map(_if_ragged, arrays)], *arguments, **options)


def histogram(*arguments: Any, normed: bool | None = None, **options: Any) -> Any:
    return np.histogram(*arguments, **{"density": normed, **options})


def unique(ar: Any, *arguments: Any, **options: Any) -> Any:
    """Without an axis, the inverse was flat."""
    values = _if_ragged(ar)
    whole_array = len(arguments) < 4 and options.get("axis") is None
    return np.unique(np.ravel(values) if whole_array else values, *arguments, **options)


def issubdtype(dtype: Any, kind: Any) -> bool:
    """Python's own types stood for all the widths of their kind."""
    kinds = {int: np.signedinteger, float: np.floating, complex: np.complexfloating}
    return np.issubdtype(dtype, kinds.get(kind, kind) if isinstance(kind, type) else kind)


class _Ragged:
    """A function that takes rows of several lengths as an array of objects."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__, self.__name__ = function, function.__name__

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        try:
            return self.__wrapped__(*arguments, **options)
        except ValueError as error:
            if not _is_raggedness(error):
                raise
        options = {name: _if_ragged(value) for name, value in options.items()}
        return self.__wrapped__(*map(_if_ragged, arguments), **options)


def _if_ragged(value: Any) -> Any:
    return array(value) if isinstance(value, list | tuple) else value


def whole(size: Any) -> Any:
    """A size or an index, with its floats cut to integers."""
    if isinstance(size, tuple):
        return tuple(map(whole, size))
    if isinstance(size, slice):
        return slice(*whole((size.start, size.stop, size.step)))
    return int(size) if isinstance(size, float | np.floating) else size


def _with_whole_sizes(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    return function(*map(whole, arguments), **{k: whole(v) for k, v in options.items()})


def _with_a_sequence(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    listed = (
        list(a) if isinstance(a, Iterator | KeysView | ValuesView | ItemsView) else a
        for a in arguments
    )
    return function(*listed, **options)


def linspace(start: Any, stop: Any, num: float = 50, *arguments: Any, **options: Any) -> Any:
    start, stop = (end.item() if isinstance(end, np.generic) else end for end in (start, stop))
    return np.linspace(start, stop, int(num), *arguments, **options)


def reshape(a: Any, newshape: Any, order: Any = "C") -> np.ndarray:
    return np.reshape(a, whole(newshape), order=_as_order(order))


def _reshaped(array: np.ndarray, *shape: Any, order: Any = "C", **options: Any) -> np.ndarray:
    return array.reshape(*whole(shape), order=_as_order(order), **options)


def _as_order(order: Any) -> Any:
    """Anything true but a string asked for Fortran's."""
    return order if isinstance(order, str | bytes) else "F" if order else "C"


def fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> np.ndarray:
    if sep:
        return np.fromstring(string, dtype, count, sep=sep)
    return np.frombuffer(as_bytes(string), dtype, count).copy()


def load(
    file: Any,
    mmap_mode: Any = None,
    allow_pickle: bool = True,
    fix_imports: bool = True,
    encoding: Any = "latin1",
) -> Any:
    return np.load(binary(file), mmap_mode, allow_pickle, fix_imports, encoding)


def set_printoptions(*arguments: Any, **options: Any) -> None:
    if str(options.get("threshold")) == "nan":  # the usual way to say "print everything"
        options["threshold"] = sys.maxsize
    np.set_printoptions(*arguments, **options)


def _as_floats(a: Any, dtype: Any = float) -> np.ndarray:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else float)


class _Casts:
    def __getitem__(self, dtype: Any) -> Callable[[Any], np.ndarray]:
        return lambda value: np.asarray(value).astype(dtype)


class Indexed:
    """An array, for indices that NumPy now refuses or reads in another way."""

    __slots__ = ("_array",)

    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    def __getitem__(self, index: Any) -> Any:
        index = _as_axes(index) if type(index) is list else index
        try:
            return self._array[index]
        except (IndexError, TypeError):
            index = whole(index)
        return self._array[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        index = _as_axes(index) if type(index) is list else whole(index)
        self._array[index] = value if self._array.dtype.hasobject else single(value)


def _as_axes(index: list[Any]) -> Any:
    """A short list that held slices or sequences had one item for each axis, as a tuple has."""
    several = len(index) < 32 and any(
        item is None or item is ... or isinstance(item, slice) or np.ndim(item) for item in index
    )
    return tuple(index) if several else index


def _set_item(array: np.ndarray, *arguments: Any) -> None:
    *index, value = arguments
    if len(index) == 1 and not isinstance(index[0], tuple):
        array.flat[index[0]] = value
    else:
        array[index[0] if len(index) == 1 else tuple(index)] = value


METHODS: dict[str, Callable[..., Any]] = {
    "argpartition": sorting.argpartition,
    "argsort": sorting.argsort,
    "clip": promotion.clip,
    "itemset": _set_item,
    "newbyteorder": lambda a, order="S": a.view(a.dtype.newbyteorder(order)),
    "flatten": lambda a, order="C": a.flatten(_as_order(order)),
    "ptp": np.ptp,
    "reshape": _reshaped,
    "tostring": lambda a, *order: a.tobytes(*order),
}
