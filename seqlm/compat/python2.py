"""Names that Python, NumPy and setuptools have removed since old scripts were written."""

import builtins
import collections.abc
import functools
import importlib.metadata
import inspect
import io
import itertools
import pickle
import string
import sys
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

_RENAMED_MODULES = {
    "ConfigParser": "configparser",
    "Queue": "queue",
    "__builtin__": "builtins",
    "copy_reg": "copyreg",
}


def restore_names() -> None:
    """Put back the removed modules, built-ins and attributes that have a plain equivalent."""
    import numpy as np

    _supply(
        builtins,
        basestring=str,
        cmp=lambda a, b: int(a > b) - int(a < b),
        execfile=_execfile,
        file=open,
        intern=sys.intern,
        long=int,
        raw_input=input,
        reduce=functools.reduce,
        reload=importlib.reload,
        unichr=chr,
        unicode=str,
        xrange=range,
    )
    _supply(collections, **{name: vars(collections.abc)[name] for name in collections.abc.__all__})
    _supply(inspect, getargspec=lambda function: _ArgSpec(*inspect.getfullargspec(function)[:4]))
    _supply(
        itertools,
        ifilter=filter,
        ifilterfalse=itertools.filterfalse,
        imap=map,
        izip=zip,
        izip_longest=itertools.zip_longest,
    )
    _supply(
        string,
        letters=string.ascii_letters,
        lowercase=string.ascii_lowercase,
        uppercase=string.ascii_uppercase,
    )
    _supply(sys, maxint=sys.maxsize)
    _supply(time, clock=time.process_time)
    _supply(np, bool=bool, complex=complex, float=float, int=int, long=int, object=object, str=str)
    _supply(np, unicode=str, alen=len, asscalar=lambda array: array.item(), rank=np.ndim)

    for old, new in _RENAMED_MODULES.items():
        if _is_missing(old):
            sys.modules[old] = import_module(new)
    _supply_module("StringIO", StringIO=io.StringIO)
    _supply_module("cStringIO", StringIO=io.StringIO)
    _supply_module("pkg_resources", get_distribution=importlib.metadata.distribution)
    names = {name: getattr(pickle, name) for name in pickle.__all__}
    _supply_module("cPickle", **{**names, "dump": _dump, "load": _load})


class _ArgSpec(NamedTuple):
    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[Any, ...] | None


def _supply(module: ModuleType, **names: Any) -> None:
    for name, value in names.items():
        vars(module).setdefault(name, value)


def _supply_module(name: str, **names: Any) -> None:
    if _is_missing(name):
        sys.modules[name] = ModuleType(name)
        _supply(sys.modules[name], **names, __file__=__file__)
        sys.modules[name].__spec__ = importlib.machinery.ModuleSpec(name, None)


def _is_missing(module: str) -> bool:
    return module not in sys.modules and find_spec(module) is None


def _execfile(path: str, *namespaces: dict[str, Any]) -> None:
    caller = sys._getframe(1)
    code = compile(Path(path).read_bytes(), path, "exec")
    exec(code, *(namespaces or (caller.f_globals, caller.f_locals)))


# Python 2 had no difference between text and binary files, so scripts seldom open with "b".
def _dump(obj: Any, file: Any, protocol: int | None = None) -> None:
    pickle.dump(obj, getattr(file, "buffer", file), protocol)


def _load(file: Any, **options: Any) -> Any:
    return pickle.load(getattr(file, "buffer", file), **options)
