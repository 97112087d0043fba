"""`hash` as in 64-bit CPython 2.7. The functions that tables use give it as an unsigned number."""

import builtins
import math
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

_MASK = 2**64 - 1
_MULTIPLIER = 1000003
_MANY = 48  # from this many strings on, NumPy is quicker than a loop
_STRINGS = {str}
_KEPT = 2**18

_of_strings: dict[str, int] = {}
_asking = threading.local()


class ByAddressError(Exception):
    """The hash came from where the object lay in memory, so no order by it was repeatable."""


def hash(value: object) -> int:
    try:
        number = unsigned_hash(value)
    except ByAddressError:
        return builtins.hash(value)
    return number - 2**64 if number >> 63 else number


def hash_in_method(value: object) -> int:
    """`hash` inside a `__hash__`. An object that equals a string must find it in a real dict."""
    return unsigned_hash(value) if getattr(_asking, "depth", 0) else builtins.hash(value)


def unsigned_hash(value: Any) -> int:
    method = type(value).__hash__
    if getattr(method, "__builtins__", {}).get("hash") is hash:
        number = _by_own_method(value)
    elif isinstance(value, str | bytes):
        number = _of_string(value)
    elif isinstance(value, int | np.integer | np.bool_):
        number = _of_integer(int(value))
    elif isinstance(value, float | np.floating):
        number = _of_float(float(value))
    elif isinstance(value, tuple):
        number = _of_tuple(value)
    elif isinstance(value, frozenset):
        number = _of_frozenset(value)
    elif isinstance(value, complex):
        number = unsigned_hash(value.real) + _MULTIPLIER * unsigned_hash(value.imag)
    else:
        raise ByAddressError
    return min(number & _MASK, _MASK - 1)  # -1 stood for an error


def unsigned_hashes(values: Sequence[Any]) -> list[int]:
    kinds = set(map(type, values))
    if kinds == _STRINGS and len(values) < _MANY:
        with suppress(KeyError):
            return [*map(_of_strings.__getitem__, values)]
    if kinds == {int} and min(values) >= 0 and max(values) < 2**63:
        return list(values)
    if not all(kind.__hash__ is str.__hash__ for kind in kinds):
        return [*map(unsigned_hash, values)]
    if len(values) > _KEPT // 64:
        return _of_many_strings(values)
    known = _of_strings if len(_of_strings) < _KEPT else _forget()
    if new := [value for value in values if value not in known]:
        known.update(zip(new, _of_many_strings(new), strict=True))
    return [*map(known.__getitem__, values)]


def _forget() -> dict[str, int]:
    global _of_strings
    _of_strings = {}
    return _of_strings


def _by_own_method(value: Any) -> int:
    _asking.depth = getattr(_asking, "depth", 0) + 1
    try:
        number = value.__hash__()
    finally:
        _asking.depth -= 1
    if number == id(value):
        raise ByAddressError
    return _of_integer(int(number))


def _of_integer(number: int) -> int:
    folded = (abs(number) - 1) % _MASK + 1 if number else 0
    return -folded if number < 0 else folded


def _of_float(number: float) -> int:
    if not math.isfinite(number):
        return 0 if math.isnan(number) else 314159 if number > 0 else -271828
    if number.is_integer():
        return _of_integer(int(number))
    mantissa, exponent = math.frexp(number)
    low, high = math.modf(mantissa * 2**31)
    return int(high) + int(low * 2**31) + (exponent << 15)


def _of_tuple(items: tuple[Any, ...]) -> int:
    number, factor = 0x345678, _MULTIPLIER
    for position, item in enumerate(items, 1):
        number = (number ^ unsigned_hash(item)) * factor & _MASK
        factor += 82520 + 2 * (len(items) - position)
    return number + 97531


def _of_frozenset(items: frozenset[Any]) -> int:
    number = 1927868237 * (len(items) + 1)
    for part in map(unsigned_hash, frozenset.__iter__(items)):
        number ^= (part ^ part << 16 ^ 89869747) * 3644798167
    return number * 69069 + 907133923


def _of_string(string: str | bytes) -> int:
    """A lone surrogate stands for a byte."""
    codes = list(string) if isinstance(string, bytes) else [*map(ord, str.__iter__(string))]
    if not string.isascii():
        codes = [code & 0xFF if 0xDC80 <= code <= 0xDCFF else code for code in codes]
    return _continued(codes[0] << 7, codes) ^ len(codes) if codes else 0


def _continued(number: int, codes: list[int]) -> int:
    for code in codes:
        number = number * _MULTIPLIER & _MASK ^ code
    return number


def _of_many_strings(strings: Sequence[str]) -> list[int]:
    """Hash the first characters of all strings at once, then the second ones, and so on."""
    if len(strings) < _MANY:
        return [*map(unsigned_hash, strings)]
    text = "".join((*strings, "\0")).encode("utf-32-le", "surrogatepass")
    codes = np.frombuffer(text, "<u4").copy()
    codes[(codes >= 0xDC80) & (codes <= 0xDCFF)] &= 0xFF
    lengths = np.fromiter(map(len, strings), np.int64, len(strings))
    starts = lengths.cumsum() - lengths
    numbers = np.where(lengths, codes[starts], 0).astype(np.uint64) << np.uint64(7)
    done, left = 0, lengths.nonzero()[0]
    while len(left) >= _MANY:
        numbers[left] = numbers[left] * np.uint64(_MULTIPLIER) ^ codes[starts[left] + done]
        done += 1
        left = left[lengths[left] > done]
    for row in left:
        rest = codes[starts[row] + done : starts[row] + lengths[row]]
        numbers[row] = _continued(int(numbers[row]), rest.tolist())
    return np.minimum(numbers ^ lengths.astype(np.uint64), np.uint64(_MASK - 1)).tolist()
