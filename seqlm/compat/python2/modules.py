"""The standard modules that meant something else in Python 2."""

import math
from collections.abc import Callable
from functools import partial, partialmethod
from importlib import import_module
from multiprocessing import reduction
from types import MethodType, ModuleType
from typing import Any

from seqlm.compat.libraries import draws, promotion, scalars
from seqlm.compat.libraries.text import as_bytes, as_str
from seqlm.compat.python2 import (
    arrays,
    dicts,
    formats,
    heaps,
    methods,
    nltk2,
    operators,
    patterns,
    pickles,
    sets,
    streams,
)
from seqlm.compat.python2.strings import Unicode
from seqlm.compat.views import Changes

_STRING_METHODS = """
    capitalize center count find index ljust lower lstrip replace rfind rindex rjust rsplit rstrip
    split strip swapcase translate upper zfill
"""
_OPERATORS = {"div": operators.divide, "idiv": operators.idivide, "mod": operators.modulo}


def _math(module: ModuleType) -> dict[str, object]:
    def as_float(function: Callable[[float], int], x: Any) -> float:
        x = scalars.single(x)
        return math.copysign(function(x), x) if math.isfinite(x) else float(x)

    rounding = {f.__name__: partial(as_float, f) for f in (math.ceil, math.floor)}
    return {**scalars.changes_of_math(module), **rounding}


def _string(module: ModuleType) -> dict[str, object]:
    def as_function(name: str, string: str, *arguments: Any) -> Any:
        return (methods.old_attribute if name in methods.NAMES else getattr)(string, name)(
            *arguments
        )

    return {
        **{name: partial(as_function, name) for name in _STRING_METHODS.split()},
        "atof": float,
        "atoi": int,
        "join": lambda words, separator=" ": as_function("join", separator, words),
        "maketrans": partial(_with_bytes, bytes.maketrans),
        "whitespace": "\t\n\v\f\r ",
    }


def _multiprocessing(module: Any) -> dict[str, object]:
    """Another process of the script gets Python 2's types, where a file gets Python 3's."""
    for kind in (*dicts.STANDARD, *sets.STANDARD):
        reduction.register(kind, partial(_for_a_process, dicts if kind in dicts.STANDARD else sets))
    reduction.register(Unicode, lambda text: (_made, ("unicode", str(text))))
    return {"set_start_method": partial(module.set_start_method, force=True)}


def _for_a_process(module: Any, value: Any) -> tuple[Any, ...]:
    kind, arguments, *rest = module.recipe(value)
    return _made, (kind.__name__, *arguments), *rest


def _made(name: str, *arguments: Any) -> Any:
    [kind] = (kind for kind in (*dicts.STANDARD, *sets.STANDARD, Unicode) if kind.__name__ == name)
    return kind(*arguments)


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


def _with_bytes(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call a function that takes and gives bytes where Python 2's had `str`."""
    result = function(*map(as_bytes, arguments), **options)
    return tuple(map(as_str, result)) if type(result) is tuple else as_str(result)


def _of_bytes(names: str, module: ModuleType) -> dict[str, object]:
    return {name: partial(_with_bytes, getattr(module, name)) for name in names.split()}


def _with_checksums(checksums: str, others: str, module: ModuleType) -> dict[str, object]:
    """A checksum had a sign."""

    def signed(function: Callable[..., int], data: Any, *start: int) -> int:
        return (function(as_bytes(data), *(n % 2**32 for n in start)) + 2**31) % 2**32 - 2**31

    sums = {name: partial(signed, getattr(module, name)) for name in checksums.split()}
    return sums | _of_bytes(others, module)


def _base64(module: Any) -> dict[str, object]:
    names = "b16decode b16encode b32decode b32encode b64decode b64encode"
    return _of_bytes(f"{names} urlsafe_b64decode urlsafe_b64encode", module) | {
        "decodestring": partial(_with_bytes, module.decodebytes),
        "encodestring": partial(_with_bytes, module.encodebytes),
    }


def _array(module: Any) -> dict[str, object]:
    class array(module.array):
        def __new__(cls, code: str, *items: Any) -> Any:
            return super().__new__(cls, code, *(items if code == "u" else map(as_bytes, items)))

        def fromstring(self, data: str) -> None:
            self.frombytes(as_bytes(data))

        def tostring(self) -> str:
            return as_str(self.tobytes())

    return {"array": array}


def _unicodedata(module: Any) -> dict[str, object]:
    return {"normalize": lambda form, text: Unicode(module.normalize(form, text))}


CHANGES: dict[str, Changes] = {
    **formats.CHANGES,
    **heaps.CHANGES,
    **streams.CHANGES,
    "_pickle": lambda _: pickles.NAMES,
    "array": _array,
    "base64": _base64,
    "binascii": partial(
        _with_checksums, "crc32", "a2b_base64 a2b_hex b2a_base64 b2a_hex hexlify unhexlify"
    ),
    "bz2": lambda m: {**streams.CHANGES["bz2"](m), **_of_bytes("compress decompress", m)},
    "cPickle": lambda _: pickles.NAMES,
    "collections": lambda _: {"Counter": dicts.Counter, "defaultdict": dicts.DefaultDict},
    "configparser": _configparser,
    "hashlib": partial(_of_bytes, "md5 sha1 sha224 sha256 sha384 sha512"),
    "marshal": lambda m: {"loads": lambda data: m.loads(as_bytes(data))},
    "math": _math,
    "md5": partial(_of_bytes, "md5 new"),
    "multiprocessing": _multiprocessing,
    "nltk": nltk2.changes,
    "nltk.probability": nltk2.changes,
    "numpy": arrays.changes,
    "operator": lambda _: promotion.OPERATORS | _OPERATORS,
    "pickle": lambda _: pickles.NAMES,
    "random": draws.changes_of_python2,
    "re": patterns.changes,
    "sets": lambda _: {"ImmutableSet": sets.FrozenSet, "Set": sets.Set},
    "string": _string,
    "struct": partial(_of_bytes, "pack unpack unpack_from"),
    "types": lambda _: {
        "DictType": dicts.Dict,
        "MethodType": _MethodType("MethodType", (), {}),
        "StringTypes": (str, Unicode),
        "UnicodeType": Unicode,
    },
    "unicodedata": _unicodedata,
    "urllib": _urllib,
    "zlib": partial(_with_checksums, "adler32 crc32", "compress decompress"),
}
