"""Sorting as NumPy 1 did. Which of two equal counts comes first decides a word's number.

NumPy now sorts the usual types with vector instructions, which leave ties in another order. It
still has the old algorithm for long doubles, and those hold any of the others exactly.
"""

from typing import Any

import numpy as np


def _widened(values: Any) -> Any:
    array = np.asanyarray(values)
    return array.astype(np.longdouble) if array.dtype.kind in "iuf" else array


def argsort(a: Any, *arguments: Any, **options: Any) -> Any:
    """An object with a method of this name, such as a Theano variable, sorts itself."""
    is_array = isinstance(a, np.ndarray) or not hasattr(a, "argsort")
    return np.argsort(_widened(a) if is_array else a, *arguments, **options)


def argpartition(a: Any, *arguments: Any, **options: Any) -> Any:
    return np.argpartition(_widened(a), *arguments, **options)


def partition(a: Any, *arguments: Any, **options: Any) -> Any:
    return np.partition(_widened(a), *arguments, **options).astype(np.asanyarray(a).dtype)
