"""Random draws, from the two kinds that every target has."""

from collections.abc import Callable, Sequence
from typing import Any

from aesara.graph import Apply

from seqlm.engine.runtime.arithmetic import (
    apply,
    broadcast,
    cast,
    joint_shape,
    unbroadcast,
)
from seqlm.engine.runtime.arrays import (
    cumulative,
    iota,
    reduction,
    scalars_of,
    with_axes,
)
from seqlm.engine.runtime.program import (
    ONE,
    Shape,
    Value,
    emit,
    nodes_for,
    primitive,
)
from seqlm.engine.streams import Draw
from seqlm.exporting.formulas import add, less, multiply, subtract


@primitive
def random(*inputs: Value, anchors: int, distribution: str, dtype: str, stream: object) -> Value:
    """Standard "uniform" or "normal" numbers, whose shape follows the first few inputs.

    Those `anchors` are never read. They keep the draw within the loops that it was made in.
    """
    options = {"anchors": anchors, "distribution": distribution, "dtype": dtype, "stream": stream}
    return emit("random", inputs, (dtype, inputs[anchors:]), **options)[0]


def _drawn(
    distribution: str, dtype: str, anchors: Shape, shape: Sequence[Value], stream: object
) -> Value:
    options = {"distribution": distribution, "dtype": dtype, "stream": stream}
    return random(*anchors, *shape, anchors=len(anchors), **options)  # type: ignore[arg-type]


def _mask(node: Apply, key: Value, batch: Value, positions: Value) -> Value | None:
    """A draw for each word id, say, is no independent number for each element, and is refused."""
    sources = nodes_for([positions], lambda n: () if n.name in ("size", "iota") else n.inputs)
    if any(n.name == "placeholder" and n.outputs[0].ndim for n in sources):
        return None
    op, rows = node.op, with_axes(positions, max(2 - positions.ndim, 0))
    batches = [(*[ONE] * (rows.ndim - 2), n, ONE) for n in (batch if op.by_row else ONE, batch)]
    shape = joint_shape(rows.shape, batches[0])
    sample = _drawn("uniform", op.dtype, (key, positions), shape, op.stream)
    if op.rate is not None:
        kept = cast(apply("greater_equal", sample, op.rate), dtype=op.dtype)
        sample = apply("multiply", kept, 1 / (1 - op.rate))
    return broadcast(sample, *joint_shape(shape, batches[1]))


def _mrg(node: Apply, streams: Value, vector: Value) -> list[Value]:
    sample = node.outputs[1]
    shape = scalars_of(vector, sample.ndim)
    return [streams, _drawn("uniform", sample.dtype, (streams,), shape, object())]


def _from_a_generator(
    name: str, node: Apply, state: Value, size: Value, parameters: Shape
) -> list[Value] | None:
    """NumPy's distributions, by NumPy's names."""
    sample, count = node.outputs[1], size.shape[0].number
    if name in ("binomial", "multinomial") and unbroadcast(parameters[0]).number == 1:
        name, parameters = {"binomial": "bernoulli", "multinomial": "one_hot"}[name], parameters[1:]
    if name not in _FROM_STANDARD or count not in (0, sample.ndim - (name == "one_hot")):
        return None
    dtype = sample.dtype if "float" in sample.dtype else "float64"
    given = [with_axes(cast(x, dtype=dtype), sample.ndim - x.ndim) for x in parameters]
    shape = scalars_of(size, count) or joint_shape(*(x.shape for x in given))
    shape = (*shape[: sample.ndim - 1], ONE) if name == "one_hot" else shape
    standard = _drawn("normal" if name == "normal" else "uniform", dtype, (state,), shape, object())
    return [state, _FROM_STANDARD[name](standard, *given)]


def _one_hot(u: Value, shares: Value) -> Value:
    """The last outcome has what the others leave."""
    passed = cast(less(cumulative(shares, function="add"), u), dtype="int64")
    chosen = reduction(passed, function="add", axes=(u.ndim - 1,), dtype="int64")
    chosen = apply("minimum", chosen, subtract(shares.shape[-1], 1))
    return apply("equal", with_axes(chosen, after=1), with_axes(iota(shares.shape[-1]), u.ndim - 1))


def _between(u: Value, low: Value, high: Value) -> Value:
    return add(low, multiply(u, subtract(high, low)))


_FROM_STANDARD: dict[str, Callable[..., Value]] = {
    "uniform": _between,
    "normal": lambda z, mean, deviation: add(mean, multiply(z, deviation)),
    "bernoulli": less,
    "one_hot": _one_hot,
    "integers": lambda u, low, high: apply("floor", _between(u, low, high)),
    "random_integers": lambda u, low, high: apply("floor", _between(u, low, add(high, 1))),
}


def _random_variable(node: Apply, state: Value, size: Value, _: Value, *given: Value) -> Any:
    name = node.op.name.replace("randint", "integers")
    return _from_a_generator(name, node, state, size, given)


def _random_function(node: Apply, state: Value, size: Value, *given: Value) -> Any:
    name = getattr(node.op.fn, "__name__", node.op.fn).removesuffix("_helper")
    return _from_a_generator(name, node, state, size, given)


RULES: dict[Any, Callable[..., Any]] = {
    Draw: _mask,
    "aesara.sandbox.rng_mrg.mrg_uniform": _mrg,
    "aesara.tensor.random.op.RandomVariable": _random_variable,
    "seqlm.compat.theano.sampling.RandomFunction": _random_function,
}
