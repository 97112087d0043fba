"""The standard modules that meant something else in Python 2."""

import io
import math
import operator
import random
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from seqlm.compat.libraries import pickling, scalars
from seqlm.compat.python2 import operators, streams
from seqlm.compat.python2.strings import Bytes, as_bytes
from seqlm.compat.views import Changes

_STRING_METHODS = "count find lower lstrip replace rfind rstrip split strip upper zfill"


class Random(random.Random):
    """The same seed shuffles and chooses as it did."""

    def _randbelow(self, n: int) -> int:
        return int(self.random() * n)

    def randrange(self, *limits: Any) -> int:
        return super().randrange(
            *(int(limit) if limit == int(limit) else limit for limit in limits)
        )

    def sample(self, population: Any, k: int) -> list[Any]:  # type: ignore[override]
        return super().sample(population if isinstance(population, range) else list(population), k)


def _random(module: ModuleType) -> dict[str, object]:
    shared: Any = Random()
    shared.random = module.random
    names = "choice", "randint", "randrange", "sample", "shuffle"
    return {"Random": Random, **{name: getattr(shared, name) for name in names}}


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
        "request": "urlopen urlretrieve",
        "parse": "quote quote_plus unquote unquote_plus urlencode",
    }
    homes = {name: f"urllib.{home}" for home, names in moved.items() for name in names.split()}
    return {name: getattr(import_module(home), name) for name, home in homes.items()}


def _taking_text(names: str, module: ModuleType) -> dict[str, object]:
    def adapted(name: str, *arguments: Any) -> Any:
        result = getattr(module, name)(*map(as_bytes, arguments))
        return Bytes(result) if isinstance(result, bytes) else result

    return {name: partial(adapted, name) for name in names.split()}


CHANGES: dict[str, Changes] = {
    **streams.CHANGES,
    "cPickle": _pickle,
    "hashlib": partial(_taking_text, "md5 sha1 sha224 sha256 sha384 sha512"),
    "json": _json,
    "math": _math,
    "operator": lambda _: {"div": operators.divide, "idiv": operators.idivide},
    "pickle": _pickle,
    "random": _random,
    "string": _string,
    "struct": partial(_taking_text, "pack unpack"),
    "urllib": _urllib,
    "zlib": partial(_taking_text, "adler32 compress crc32 decompress"),
}
