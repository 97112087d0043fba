"""The order of dicts and sets in 64-bit CPython 2.7, by which old code numbered words."""

from collections.abc import Iterable
from typing import TypeVar

from seqlm.core.python2.table import Table

Item = TypeVar("Item")


def set_order(items: Iterable[Item]) -> list[Item]:
    """`list(set(items))`, which is also the order of a dict that got these keys one by one.

    Give a Python 2 `str` as bytes, and a `unicode` as text.
    """
    table = Table()
    table.add(list(dict.fromkeys(items)))
    return table.keys()
