"""Names that Python and setuptools have removed. They are put back where they are missing."""

import argparse
import builtins
import collections.abc
import errno
import fractions
import functools
import hashlib
import heapq
import importlib
import inspect
import io
import itertools
import locale
import math
import multiprocessing
import os
import pickle
import queue
import string
import sys
import threading
import time
import types
import unittest
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple

from seqlm.compat.libraries import packaging, pickling, sklearn0, text

_RENAMED_MODULES = {
    "BaseHTTPServer": "http.server",
    "ConfigParser": "configparser",
    "HTMLParser": "html.parser",
    "Image": "PIL.Image",
    "Queue": "queue",
    "SocketServer": "socketserver",
    "UserList": "collections",
    "__builtin__": "builtins",
    "commands": "subprocess",
    "copy_reg": "copyreg",
    "exceptions": "builtins",
    "httplib": "http.client",
    "sklearn.externals.joblib": "joblib",
    "sklearn.grid_search": "sklearn.model_selection",
    "sklearn.preprocessing.label": "sklearn.preprocessing",
    "thread": "_thread",
    "urllib2": "urllib.request",
    "urlparse": "urllib.parse",
}
_RENAMED_ASSERTIONS = {
    "assertEquals": "assertEqual",
    "assertNotEquals": "assertNotEqual",
    "assertAlmostEquals": "assertAlmostEqual",
    "assertItemsEqual": "assertCountEqual",
    "assertRaisesRegexp": "assertRaisesRegex",
    "assertRegexpMatches": "assertRegex",
    "assert_": "assertTrue",
}


def restore(run_file: Callable[[str, dict[str, Any]], None]) -> None:
    """Supply the removed names. `run_file` executes a file of old code in a namespace."""

    def execfile(path: str, namespace: dict[str, Any] | None = None, *_: object) -> None:
        run_file(os.fspath(path), sys._getframe(1).f_globals if namespace is None else namespace)

    _supply(builtins, execfile=execfile)
    _restore_attributes()
    modules: dict[str, Callable[[], ModuleType]] = {
        old: functools.partial(import_module, new) for old, new in _RENAMED_MODULES.items()
    }
    contents: dict[str, dict[str, object]] = {
        "StringIO": {"StringIO": io.StringIO},
        "UserDict": {"DictMixin": collections.abc.MutableMapping, "UserDict": collections.UserDict},
        "cPickle": {name: getattr(pickle, name) for name in pickle.__all__} | pickling.NAMES,
        "cStringIO": {"StringIO": io.StringIO},
        "md5": {"md5": hashlib.md5, "new": hashlib.md5},
        "imp": {"load_source": load_source, "new_module": ModuleType, "reload": importlib.reload},
        "pkg_resources": packaging.NAMES,
        "sets": {"Set": set, "ImmutableSet": frozenset},
    }
    for name, names in contents.items():
        modules[name] = functools.partial(_new_module, name, names)
    modules["sklearn.cross_validation"] = lambda: _new_module(
        "sklearn.cross_validation", sklearn0.cross_validation()
    )
    sys.meta_path.append(_LastResort(modules))


def load_source(name: str, path: str, file: object = None) -> ModuleType:
    """That of `imp`, which Python has until 3.12, would translate nothing."""
    return _run_as_module(name, path)


def changes_of_imp(imp: ModuleType) -> dict[str, object]:
    def load_module(name: str, file: object, path: str, details: tuple[object, ...]) -> ModuleType:
        if details[2] == imp.PKG_DIRECTORY:
            return _run_as_module(name, f"{path}/__init__.py", __path__=[path])
        if details[2] == imp.PY_SOURCE:
            return _run_as_module(name, path)
        return imp.load_module(name, file, path, details)

    return {"load_source": load_source, "load_module": load_module}


def _run_as_module(name: str, path: str, **attributes: object) -> ModuleType:
    """With the `execfile` of the old code, which called this function's caller."""
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(attributes, __file__=path)
    sys._getframe(2).f_builtins["execfile"](path, vars(module))
    return module


def fork_workers() -> None:
    """A new interpreter would lack all that `restore` supplies."""
    if sys.platform == "linux" and sys.version_info >= (3, 14):
        multiprocessing.set_start_method("fork", force=True)


def _restore_attributes() -> None:
    _supply(
        builtins,
        StandardError=Exception,
        basestring=str,
        cmp=lambda a, b: int(a > b) - int(a < b),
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
    _supply(fractions, gcd=math.gcd)
    _supply(inspect, getargspec=lambda function: _ArgSpec(*inspect.getfullargspec(function)[:4]))
    _supply(
        itertools,
        ifilter=filter,
        ifilterfalse=itertools.filterfalse,
        imap=map,
        izip=zip,
        izip_longest=itertools.zip_longest,
    )
    _supply(locale, format=locale.format_string)
    _supply(os, errno=errno, getcwdu=os.getcwd)
    _supply(queue, deque=collections.deque, heapq=heapq)
    _supply(
        string,
        letters=string.ascii_letters,
        lowercase=string.ascii_lowercase,
        uppercase=string.ascii_uppercase,
    )
    _supply(sys, maxint=sys.maxsize, exc_clear=lambda: None)
    _supply(sys, setdefaultencoding=functools.partial(setattr, text.DEFAULT, "encoding"))
    _supply(time, clock=time.process_time)
    kinds = bool, dict, float, int, list, tuple
    _supply(types, **{f"{kind.__name__.title()}Type": kind for kind in kinds})
    _supply(types, BooleanType=bool, LongType=int, StringType=str, StringTypes=(str,))
    _supply(types, ClassType=type, ObjectType=object, TypeType=type, UnicodeType=str)
    if hasattr(argparse.ArgumentParser, "_check_help"):  # a stray % once spoilt only --help
        setattr(argparse._ActionsContainer, "_check_help", lambda *_: None)  # noqa: B010
    threading.Thread.isAlive = threading.Thread.is_alive  # type: ignore[attr-defined]
    for old, new in _RENAMED_ASSERTIONS.items():
        setattr(unittest.TestCase, old, getattr(unittest.TestCase, new))


class _ArgSpec(NamedTuple):
    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[Any, ...] | None


def _supply(module: ModuleType, **names: object) -> None:
    for name, value in names.items():
        vars(module).setdefault(name, value)


def _new_module(name: str, names: dict[str, object]) -> ModuleType:
    module = ModuleType(name)
    _supply(module, **names, __file__=__file__)
    return module


class _LastResort(Loader):
    """Provides modules under names that nothing else answers to, a project's own files included."""

    def __init__(self, modules: Mapping[str, Callable[[], ModuleType]]) -> None:
        self._modules = modules

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self._modules else None

    def exec_module(self, module: ModuleType) -> None:
        found = sys.modules[module.__name__] = self._modules[module.__name__]()
        found.__spec__ = found.__spec__ or module.__spec__
