"""Lowerings of the Ops that compute: element-wise, along axes, and products."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import aesara.scalar as aes
import jax
import jax.numpy as jnp
import numpy as np
from aesara.graph import Apply
from aesara.tensor import math, special
from aesara.tensor.blas import BatchedDot
from aesara.tensor.elemwise import CAReduce, Elemwise
from aesara.tensor.extra_ops import CumOp, SearchsortedOp

from seqlm.engine.patches.values import power
from seqlm.engine.streams import Draw
from seqlm.engine.xla.tracing import lowers
from seqlm.engine.xla.values import Axis, Value, broadcast, broadcast_to, conform, lengths, require

_FUNCTIONS: dict[type, Callable[..., Any]] = {
    aes.Add: lambda *terms: reduce(jnp.add, terms),
    aes.Mul: lambda *factors: reduce(jnp.multiply, factors),
    aes.Cast: jnp.asarray,
    aes.Identity: jnp.asarray,
    aes.Second: lambda _, value: value,
    aes.Clip: lambda x, low, high: jnp.where(x < low, low, jnp.where(x > high, high, x)),
    aes.Pow: lambda base, exponent: power(base, exponent, jnp),
    aes.Reciprocal: jnp.reciprocal,
    aes.Softplus: jax.nn.softplus,
    aes.Log1mexp: lambda x: jnp.where(x < -np.log(2), jnp.log1p(-jnp.exp(x)), _log_expm1(x)),
}


def _log_expm1(x: Any) -> Any:
    return jnp.log(-jnp.expm1(x))


def _function(op: aes.ScalarOp) -> Callable[..., Any]:
    if type(op) in _FUNCTIONS:
        return _FUNCTIONS[type(op)]
    home, _, name = op.nfunc_spec[0].rpartition(".")
    return getattr(jax.scipy.special if home else jnp, name)


@lowers(Elemwise, aes.ScalarOp)
def _elementwise(node: Apply, *inputs: Value) -> Value:
    arrays, axes = broadcast(*inputs)
    # Aesara promotes as NumPy does. JAX would add an int64 to a float32 in float32.
    dtype = np.dtype(node.out.dtype)
    if dtype.kind != "f":
        dtype = np.result_type(*(array.dtype for array in arrays))
    op = getattr(node.op, "scalar_op", node.op)
    if not isinstance(op, aes.Switch) and all(array.dtype.kind != "c" for array in arrays):
        arrays = [array.astype(dtype) for array in arrays]
    return Value(jnp.broadcast_to(_function(op)(*arrays), lengths(axes)), axes)


def _along(axis: int | Sequence[int] | None, x: Value) -> tuple[int, ...]:
    ndim = len(x.axes)
    return tuple(range(ndim)) if axis is None else tuple(int(a) % ndim for a in np.ravel(axis))


def _without(x: Value, along: Sequence[int]) -> tuple[Axis, ...]:
    return tuple(axis for index, axis in enumerate(x.axes) if index not in along)


def _limits(dtype: Any) -> tuple[Any, Any]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


def _extreme(x: Value, along: Sequence[int], largest: bool) -> Any:
    """The array with padding that is never the extreme."""
    for index in along:
        require(x.axes[index].size > 0)
    return x.filled(_limits(x.array.dtype)[not largest], along)


@lowers(CAReduce)
def _reduce(node: Apply, x: Value) -> Value:
    along, kind = _along(node.op.axis, x), type(node.op.scalar_op)
    if kind in (aes.ScalarMaximum, aes.ScalarMinimum):
        largest = kind is aes.ScalarMaximum
        result = (jnp.max if largest else jnp.min)(_extreme(x, along, largest), along)
    elif isinstance(node.op, math.All | math.Any):
        every = isinstance(node.op, math.All)
        result = (jnp.all if every else jnp.any)(x.filled(every, along), along)
    elif kind is math.MulWithoutZeros:
        array = x.filled(0, along)
        result = jnp.where(array == 0, 1, array).prod(along) * (array != 0).any(along)
    else:
        function, neutral = {aes.Add: (jnp.sum, 0), aes.Mul: (jnp.prod, 1)}[kind]
        result = function(x.filled(neutral, along), along, dtype=node.out.dtype)
    return Value(result, _without(x, along))


@lowers(math.Argmax, math.MaxAndArgmax)
def _argmax(node: Apply, x: Value) -> list[Value]:
    along = _along(node.op.axis, x)
    kept, array = _without(x, along), _extreme(x, along, largest=True)
    moved = jnp.moveaxis(array, along, range(len(kept), array.ndim))
    places = jnp.argmax(moved.reshape(*lengths(kept), -1), -1)
    flat: Any = 0
    reduced = [x.axes[index] for index in along]
    for axis, place in zip(reduced, jnp.unravel_index(places, lengths(reduced)), strict=True):
        flat = flat * axis.size + place
    return [Value(array.max(along), kept), Value(flat, kept)][-len(node.outputs) :]


@lowers(special.Softmax, special.LogSoftmax)
def _softmax(node: Apply, x: Value) -> Value:
    along = _along(node.op.axis, x)
    function = jax.nn.softmax if isinstance(node.op, special.Softmax) else jax.nn.log_softmax
    return x.with_array(function(x.filled(-np.inf, along), along))


@lowers(special.SoftmaxGrad)
def _softmax_gradient(node: Apply, gradient: Value, softmax: Value) -> Value:
    (d, p), axes = broadcast(gradient, softmax)
    along = _along(node.op.axis, softmax)
    return Value(d * p - Value(d * p, axes).filled(0, along).sum(along, keepdims=True) * p, axes)


@lowers(CumOp)
def _accumulate(node: Apply, x: Value) -> Value:
    if node.op.axis is None and len(x.axes) != 1:
        raise NotImplementedError("it needs an axis")
    function = jnp.cumsum if node.op.mode == "add" else jnp.cumprod
    return x.with_array(function(x.array, node.op.axis))


@lowers(SearchsortedOp)
def _search(node: Apply, ordered: Value, wanted: Value) -> Value:
    dtype = np.result_type(ordered.array.dtype, wanted.array.dtype)
    array = ordered.filled(_limits(ordered.array.dtype)[1]).astype(dtype)
    places = jnp.searchsorted(array, wanted.array.astype(dtype), node.op.side)
    return wanted.with_array(jnp.minimum(places, ordered.axes[0].size))


@lowers(math.Dot, BatchedDot)
def dot(node: Apply, a: Value, b: Value) -> Value:
    """The product of vectors and matrices or, for any Op but `Dot`, of stacks of them."""
    batch = "" if isinstance(node.op, math.Dot) else "b"
    left = batch + "i" * (len(a.axes) - len(batch) - 1) + "k"
    right = batch + "k" + "j" * (len(b.axes) - len(batch) - 1)
    a, b = conform(f"{left} {right}", a, b)
    arrays = a.filled(0, [-1]), b.filled(0, [len(batch)])
    formula = f"{left},{right}->{left[:-1]}{right[len(batch) + 1 :]}"
    product = jnp.einsum(formula, *(array.astype(node.out.dtype) for array in arrays))
    return Value(product, (*a.axes[:-1], *b.axes[len(batch) + 1 :]))


@lowers(Draw)
def _draw(node: Apply, key: Value, batch: Value, positions: Value) -> Value:
    rows = batch.as_axis()
    _, axes = broadcast(Value(np.zeros((rows.length, 1)), (rows, Axis.fixed(1))), positions)
    spread = broadcast_to(positions, axes).array
    count = axes[-2].length if not rows.is_unit else 1
    return Value(node.op.compute(jnp.asarray(key.array), count, spread, jnp), axes)
