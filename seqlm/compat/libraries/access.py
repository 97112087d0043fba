"""Indexing and attributes of arrays and HDF5 objects, whose classes a view cannot replace."""

from collections.abc import Iterable
from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from seqlm.compat.helpers import helper, name_of
from seqlm.compat.libraries import h5py2, numpy1
from seqlm.compat.libraries.promotion import ARITHMETIC
from seqlm.compat.libraries.shortcuts import PLAIN, shortcut

ATTRIBUTES = {"A", "attrs", "value", *numpy1.DRAWS, *numpy1.METHODS}
_, _add = ARITHMETIC["Add"]


@helper
def indexed(container: Any, bytes_are_text: bool = False) -> Any:
    """What takes the place of `container` in `container[index]`."""
    if type(container) in PLAIN:
        return container
    if isinstance(container, np.ndarray):
        return numpy1.Indexed(container)
    return (
        h5py2.Strings(container, bytes_are_text) if h5py2.is_a(container, "Dataset") else container
    )


@helper
def get_item(container: Any, index: Any, bytes_are_text: bool = False) -> Any:
    if type(container) is np.ndarray and type(index) is not list:
        try:
            return container[index]
        except (IndexError, TypeError):
            pass
    return indexed(container, bytes_are_text)[index]


@helper
def set_item(value: Any, container: Any, index: Any, bytes_are_text: bool = False) -> None:
    if type(container) is np.ndarray and type(index) is not list:
        try:
            container[index] = value
            return
        except (IndexError, TypeError, ValueError):
            pass
    if bytes_are_text and h5py2.is_a(container, "Group"):
        value = h5py2.to_store(value)
    indexed(container, bytes_are_text)[index] = value


@helper
def set_element(value: Any, container: Any, index: Any, bytes_are_text: bool = False) -> None:
    """`set_item` with an index that is written as a tuple, and so is likely an array's."""
    set_item(value, container, index, bytes_are_text)


@helper
def get_items(indices: Iterable[Any], container: Any, bytes_are_text: bool) -> list[Any]:
    """`[container[index] for index in indices]`, which is how words get their numbers."""
    if type(container) in PLAIN:
        return [*map(container.__getitem__, indices)]
    return [get_item(container, index, bytes_are_text) for index in indices]


@helper
def increment(container: Any, index: Any, step: int) -> None:
    """`container[index] += step`, which is how words are counted."""
    set_item(_add(get_item(container, index), step), container, index)


_COUNTING = f"a[b] = n + c if type(n := a[b]) is int else {name_of(_add)}(n, c)"
shortcut(increment, _COUNTING, a=PLAIN)
_AT_FIRST_AS_IT_IS = f"""
try:
    b[c] = a
except (IndexError, TypeError, ValueError):
    {name_of(set_item)}(a, b, c, d)
"""
shortcut(set_element, _AT_FIRST_AS_IT_IS, b={np.ndarray})
shortcut(get_item, "a[b]", a=PLAIN)
shortcut(set_item, "b[c] = a", b=PLAIN)


@helper
def attribute(owner: Any, name: str, bytes_are_text: bool = False) -> Any:
    """`owner.name`, for one of `ATTRIBUTES`."""
    if name == "value" and h5py2.is_a(owner, "Dataset"):
        return h5py2.Strings(owner, bytes_are_text)[()]
    if name in numpy1.METHODS and isinstance(owner, np.ndarray | np.generic):
        return MethodType(numpy1.METHODS[name], owner)
    if name in numpy1.DRAWS and type(owner) is np.random.RandomState:
        return partial(numpy1.draw, owner, name)
    if name == "A" and type(owner).__module__.startswith("scipy.sparse"):
        return owner.toarray()
    value = getattr(owner, name)
    return (
        h5py2.Attributes(value, bytes_are_text) if h5py2.is_a(value, "AttributeManager") else value
    )
