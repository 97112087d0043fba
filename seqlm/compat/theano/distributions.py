"""`theano.tensor.raw_random`. Each function gives the next state and a sample."""

from typing import Any

import aesara
import aesara.tensor as at
from aesara.scalar import upcast

from seqlm.compat.theano import sampling
from seqlm.compat.theano.marks import marked

__all__ = [
    "binomial",
    "choice",
    "multinomial",
    "normal",
    "permutation",
    "poisson",
    "random_integers",
    "uniform",
]


def uniform(
    random_state: Any,
    size: Any = None,
    low: Any = 0.0,
    high: Any = 1.0,
    ndim: int | None = None,
    dtype: str | None = None,
) -> Any:
    return _elementwise("uniform", random_state, size, ndim, dtype, low, high)


def normal(
    random_state: Any,
    size: Any = None,
    avg: Any = 0.0,
    std: Any = 1.0,
    ndim: int | None = None,
    dtype: str | None = None,
) -> Any:
    return _elementwise("normal", random_state, size, ndim, dtype, avg, std)


def binomial(
    random_state: Any,
    size: Any = None,
    n: Any = 1,
    p: Any = 0.5,
    ndim: int | None = None,
    dtype: str = "int64",
    prob: Any = None,
) -> Any:
    n, p = at.as_tensor_variable(n), at.as_tensor_variable(p if prob is None else prob)
    size, pattern = _layout(size, ndim, n, p)
    return _op("binomial", dtype, [False] * len(pattern))(random_state, size, n, p)


def random_integers(
    random_state: Any,
    size: Any = None,
    low: Any = 0,
    high: Any = 1,
    ndim: int | None = None,
    dtype: str = "int64",
) -> Any:
    """Integers from `low` to `high`, both included."""
    return _elementwise(sampling.random_integers_helper, random_state, size, ndim, dtype, low, high)


def poisson(
    random_state: Any,
    size: Any = None,
    lam: Any = 1.0,
    ndim: int | None = None,
    dtype: str = "int64",
) -> Any:
    return _elementwise("poisson", random_state, size, ndim, dtype, lam)


def choice(
    random_state: Any,
    size: Any = None,
    a: Any = 2,
    replace: Any = True,
    p: Any = None,
    ndim: int | None = None,
    dtype: str = "int64",
) -> Any:
    size, pattern = _layout(size, ndim)
    op = _op(sampling.choice_helper, dtype, pattern)
    return op(random_state, size, a, 1 * replace, at.zeros(0) if p is None else p)


def permutation(
    random_state: Any, size: Any = None, n: Any = 1, ndim: int | None = None, dtype: str = "int64"
) -> Any:
    """Permutations of `range(n)`, along a last axis that follows those of `size`."""
    single = size is None or (isinstance(size, tuple) and not size)
    size, pattern = _layout(size, None if single else ndim)
    return _op(sampling.permutation_helper, dtype, [*pattern, False], 1)(random_state, size, n)


def multinomial(
    random_state: Any,
    size: Any = None,
    n: Any = 1,
    pvals: Any = (0.5, 0.5),
    ndim: int | None = None,
    dtype: str = "int64",
) -> Any:
    """Counts of `n` draws from each distribution along the last axis of `pvals`."""
    n, pvals = at.as_tensor_variable(n), at.as_tensor_variable(pvals)
    size, pattern = _layout(size, ndim, n, pvals[..., 0])
    op = _op(sampling.multinomial_helper, dtype, [*pattern, pvals.broadcastable[-1]], 1)
    return op(random_state, size, n, pvals)


def _op(draw: Any, dtype: str, pattern: list[bool], ndim_added: int = 0) -> Any:
    return sampling.RandomFunction(
        draw, marked(at.TensorType(dtype, pattern)), ndim_added=ndim_added
    )


def _elementwise(
    draw: Any, state: Any, size: Any, ndim: int | None, dtype: str | None, *values: Any
) -> Any:
    parameters = [at.as_tensor_variable(value) for value in values]
    dtype = dtype or upcast(aesara.config.floatX, *[parameter.dtype for parameter in parameters])
    size, pattern = _layout(size, ndim, *parameters)
    return _op(draw, dtype, pattern)(state, size, *parameters)


def _layout(size: Any, ndim: int | None, *parameters: Any) -> tuple[Any, list[bool]]:
    """A sample's size as a vector, and its broadcast pattern.

    Without a size, or for a length of -1 in it, the parameters decide.
    """
    joint = sum(parameters, at.constant(0))
    if size is None:
        return joint.shape, list(joint.broadcastable)
    if isinstance(size, tuple | list):
        joint = at.shape_padleft(joint, max(0, len(size) - joint.ndim))
        lengths, pattern = list(size), [False] * len(size)
        for axis, length in enumerate(size):
            if not isinstance(length, aesara.Variable):
                lengths[axis] = joint.shape[axis] if length == -1 else length
                pattern[axis] = joint.broadcastable[axis] if length == -1 else bool(length == 1)
        size = at.stack(lengths) if lengths else at.constant([], dtype="int64")
    else:
        size = at.as_tensor_variable(size)
        if size.ndim != 1:
            raise TypeError(f"size must be a tuple or a vector, not {size.type}")
        pattern = [False] * (at.get_vector_length(size) if ndim is None else ndim)
    if size.dtype not in at.type.integer_dtypes:
        raise TypeError(f"size must hold integers, not {size.dtype}")
    if ndim not in (None, len(pattern)) or joint.ndim > len(pattern):
        raise ValueError(f"a size of {len(pattern)} dimensions does not fit ndim or the parameters")
    return size, pattern
