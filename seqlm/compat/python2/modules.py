"""The standard modules that meant something else in Python 2."""

import io
import math
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial, partialmethod
from importlib import import_module
from types import MethodType, ModuleType
from typing import Any

from seqlm.compat.libraries import draws, pickling, scalars
from seqlm.compat.libraries.text import Bytes, as_bytes
from seqlm.compat.python2 import heaps, operators, streams
from seqlm.compat.views import Changes

_STRING_METHODS = """
    capitalize center count find index ljust lower lstrip replace rfind rindex rjust rsplit rstrip
    split strip swapcase translate upper zfill
"""


def _math(module: ModuleType) -> dict[str, object]:
    def as_float(function: Callable[[float], int], x: Any) -> float:
        x = scalars.single(x)
        return math.copysign(function(x), x) if math.isfinite(x) else float(x)

    rounding = {f.__name__: partial(as_float, f) for f in (math.ceil, math.floor)}
    return {**scalars.changes_of_math(module), **rounding}


def _json(module: ModuleType) -> dict[str, object]:
    """Text is Unicode already, and NumPy's default integer was an `int`."""

    def adapted(name: str, *arguments: Any, encoding: object = None, **options: Any) -> Any:
        if name.startswith("dump") and "cls" not in options:
            options.setdefault("default", operator.index)
        return getattr(module, name)(*arguments, **options)

    return {name: partial(adapted, name) for name in ("dump", "dumps", "load", "loads")}


def _load(file: Any, **options: Any) -> Any:
    loaded = pickling.load(file, **options)
    return loaded if options else _as_read_from_text(loaded, set())


def _as_read_from_text(value: Any, seen: set[int]) -> Any:
    """Strings load as Latin-1, for the sake of arrays, but a word must equal a UTF-8 file's."""
    if type(value) is str and not value.isascii():
        with suppress(UnicodeError):
            return value.encode("latin-1").decode()
    elif type(value) is tuple:
        return tuple(_as_read_from_text(item, seen) for item in value)
    elif isinstance(value, dict | list) and value and id(value) not in seen:
        seen.add(id(value))
        if isinstance(value, dict):
            items = [_as_read_from_text(item, seen) for item in value.items()]
            value.clear()
            for key, item in items:
                value[key] = item
        elif not isinstance(value[0], int | float):
            value[:] = [_as_read_from_text(item, seen) for item in value]
    return value


def _pickle(module: ModuleType) -> dict[str, object]:
    return pickling.NAMES | {"load": _load, "loads": lambda s: _load(io.BytesIO(as_bytes(s)))}


def _string(module: ModuleType) -> dict[str, object]:
    return {
        **{name: getattr(str, name) for name in _STRING_METHODS.split()},
        "atof": float,
        "atoi": int,
        "join": lambda words, separator=" ": separator.join(words),
        "maketrans": str.maketrans,
    }


def _urllib(module: ModuleType) -> dict[str, object]:
    moved = {
        "request": "pathname2url urlretrieve",
        "parse": "quote quote_plus unquote unquote_plus urlencode",
    }
    homes = {name: f"urllib.{home}" for home, names in moved.items() for name in names.split()}
    found = {name: getattr(import_module(home), name) for name, home in homes.items()}
    return {**found, "urlopen": streams.urlopen}


def _configparser(module: Any) -> dict[str, object]:
    """A later value replaced an earlier one, and a semicolon began a comment."""
    lenient = {"strict": False, "inline_comment_prefixes": ";"}

    def old(parser: Any) -> type:
        methods = {
            "__init__": partialmethod(parser.__init__, **lenient),
            "readfp": parser.read_file,
        }
        return type(parser.__name__, (parser,), methods)

    usual, raw = old(module.ConfigParser), old(module.RawConfigParser)
    return {"ConfigParser": usual, "SafeConfigParser": usual, "RawConfigParser": raw}


class _MethodType(type):
    """It took the class as a third argument."""

    def __call__(cls, function: Any, instance: Any, owner: Any = None) -> Any:
        return function if instance is None else MethodType(function, instance)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, MethodType)


def _taking_text(names: str, module: ModuleType) -> dict[str, object]:
    def adapted(name: str, *arguments: Any) -> Any:
        result = getattr(module, name)(*map(as_bytes, arguments))
        return Bytes(result) if isinstance(result, bytes) else result

    return {name: partial(adapted, name) for name in names.split()}


CHANGES: dict[str, Changes] = {
    **streams.CHANGES,
    **heaps.CHANGES,
    "base64": partial(_taking_text, "b64decode b64encode urlsafe_b64decode urlsafe_b64encode"),
    "cPickle": _pickle,
    "configparser": _configparser,
    "hashlib": partial(_taking_text, "md5 sha1 sha224 sha256 sha384 sha512"),
    "json": _json,
    "math": _math,
    "md5": partial(_taking_text, "md5 new"),
    "operator": lambda _: {"div": operators.divide, "idiv": operators.idivide},
    "pickle": _pickle,
    "random": draws.changes_of_python2,
    "string": _string,
    "struct": partial(_taking_text, "pack unpack"),
    "types": lambda _: {"MethodType": _MethodType("MethodType", (), {})},
    "urllib": _urllib,
    "zlib": partial(_taking_text, "adler32 compress crc32 decompress"),
}
