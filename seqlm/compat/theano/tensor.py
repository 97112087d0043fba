"""What `theano.tensor` had, and Aesara dropped or changed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import aesara.tensor as at
from aesara.tensor import io, slinalg
from aesara.tensor.shape import specify_broadcastable
from aesara.tensor.shape import unbroadcast as forget_length_one

from seqlm.compat.theano.classes import TensorType

__all__ = [
    "DiffOp",
    "Flatten",
    "Rebroadcast",
    "addbroadcast",
    "choose",
    "div_proxy",
    "dot",
    "flatten",
    "hashtype",
    "load",
    "patternbroadcast",
    "tensor",
    "unbroadcast",
    "unravel_index",
]


def tensor(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
    """A variable with a dtype and a broadcast pattern."""
    return TensorType(*args, **kwargs)(name)


def addbroadcast(x: Any, *axes: int) -> Any:
    """Promise that the axes have length 1, so that they broadcast."""
    x = at.as_tensor_variable(x)
    return specify_broadcastable(x, *_counted_from_start(x, axes))


def unbroadcast(x: Any, *axes: int) -> Any:
    """Stop the axes from broadcasting."""
    x = at.as_tensor_variable(x)
    return forget_length_one(x, *_counted_from_start(x, axes))


def patternbroadcast(x: Any, broadcastable: Sequence[Any]) -> Any:
    """Give `x` a broadcast pattern."""
    return Rebroadcast(*enumerate(broadcastable))(x)


def Rebroadcast(*axis: tuple[int, Any]) -> Callable[[Any], Any]:
    """A function that sets, for each (axis, flag), whether that axis broadcasts."""

    def rebroadcast(x: Any) -> Any:
        x = unbroadcast(x, *[index for index, broadcasts in axis if not broadcasts])
        added = [index for index, broadcasts in axis if broadcasts and not x.broadcastable[index]]
        return addbroadcast(x, *added)

    return rebroadcast


def _counted_from_start(x: Any, axes: Sequence[int]) -> list[int]:
    if not all(-x.ndim <= axis < x.ndim for axis in axes):
        raise ValueError(f"a variable of {x.ndim} dimensions does not have the axes {axes}")
    return [axis % x.ndim for axis in axes]


def flatten(x: Any, ndim: int | None = None, outdim: int | None = None) -> Any:
    """Keep the first `ndim - 1` axes and merge the rest. `outdim` is `ndim`'s older name."""
    return at.flatten(x, outdim if ndim is None else ndim)


def Flatten(outdim: int = 1) -> Callable[[Any], Any]:
    return partial(flatten, ndim=outdim)


def DiffOp(n: int = 1, axis: int = -1) -> Callable[[Any], Any]:
    return partial(at.diff, n=n, axis=axis)


def dot(a: Any, b: Any) -> Any:
    """NumPy's `dot`."""
    return at.dot(a, b)


def div_proxy(x: Any, y: Any) -> Any:
    """Python 2's `/`, which rounds down if both sides are integers."""
    x, y = at.as_tensor_variable(x), at.as_tensor_variable(y)
    return x // y if {x.dtype, y.dtype} <= set(at.type.discrete_dtypes) else x / y


def choose(a: Any, choices: Any, out: None = None, mode: str = "raise") -> Any:
    """NumPy's `choose`."""
    if out is not None:
        raise ValueError("a graph cannot write to `out`")
    return at.choose(a, choices, mode)


def unravel_index(indices: Any, dims: Any, order: str = "C", ndim: int | None = None) -> Any:
    """NumPy's `unravel_index`. `ndim` is the length of `dims`, where the graph does not show it."""
    return at.unravel_index(indices, dims if ndim is None else at.specify_shape(dims, ndim), order)


def load(path: Any, dtype: str, broadcastable: Sequence[Any], mmap_mode: str | None = None) -> Any:
    """The array in the `.npy` file that a variable names."""
    return io.load(path, dtype, TensorType(dtype, broadcastable).shape, mmap_mode)


def hashtype(self: object) -> int:
    """The hash of an Op that has no parameters."""
    return hash(type(self))


# `nlinalg` and `slinalg`

alloc_diag = at.basic.AllocDiag()
extract_diag = at.basic.ExtractDiag()


def diag(x: Any) -> Any:
    """A diagonal matrix from a vector, or the diagonal of a matrix."""
    return at.diag(x)


def Solve(
    A_structure: str = "general",
    lower: bool = False,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
) -> Callable[[Any, Any], Any]:
    """A function that solves `A x = b`. Leave to overwrite is never needed."""
    if A_structure in ("lower_triangular", "upper_triangular"):
        return partial(slinalg.solve_triangular, lower=A_structure == "lower_triangular")
    return partial(slinalg.solve, lower=lower)
