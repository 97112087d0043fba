"""Rules for the Ops that make arrays, measure them or give them other shapes."""

from itertools import accumulate, pairwise

from aesara.compile.ops import DeepCopyOp, ViewOp
from aesara.graph import Apply
from aesara.tensor import basic, extra_ops
from aesara.tensor.elemwise import DimShuffle
from aesara.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape, Unbroadcast

from seqlm.engine.runtime.arithmetic import (
    apply,
    broadcast,
    cast,
    check,
    function_of,
    pack,
    product,
    zeros,
)
from seqlm.engine.runtime.arrays import (
    ALL,
    concatenate,
    cumulative,
    iota,
    mrg_uniform,
    part,
    reshape,
    scalars_of,
    transpose,
    with_axes,
)
from seqlm.engine.runtime.lowering.graph import lowers
from seqlm.engine.runtime.program import MINUS_ONE, OBJECT, ZERO, Value


def _sizes(*lengths: Value) -> list[Value]:
    return [cast(length, dtype="int64") for length in lengths]


@lowers(ViewOp, DeepCopyOp, Unbroadcast, basic.ScalarFromTensor, basic.TensorFromScalar)
@lowers(extra_ops.CpuContiguous)
def _identity(node: Apply, x: Value) -> Value | None:
    """A back end copies the arrays that it gives out where they would share memory."""
    return None if isinstance(node.op, DeepCopyOp) and x.dtype == OBJECT else x


@lowers(DimShuffle)
def _shuffle(node: Apply, x: Value) -> Value:
    return transpose(x, order=tuple(None if a == "x" else int(a) for a in node.op.new_order))


@lowers(Shape)
def _shape(node: Apply, x: Value) -> Value | None:
    return None if x.dtype == OBJECT else _vector("int64", *x.shape)


@lowers(Shape_i)
def _length(node: Apply, x: Value) -> Value | None:
    return None if x.dtype == OBJECT else x.shape[node.op.i]


@lowers(basic.MakeVector)
def _make_vector(node: Apply, *scalars: Value) -> Value:
    return _vector(node.op.dtype, *scalars)


def _vector(dtype: str, *scalars: Value) -> Value:
    return pack(*(cast(x, dtype=dtype) for x in scalars)) if scalars else zeros(dtype, [ZERO])


@lowers(SpecifyShape)
def _specify_shape(node: Apply, x: Value, *lengths: Value) -> Value:
    pairs = zip(x.shape, lengths, strict=True)
    fits = [apply("equal", own, *_sizes(given)) for own, given in pairs if given.dtype != OBJECT]
    return check(x, *fits, error=AssertionError, message="SpecifyShape: the shape is another one")


def _is_length(x: Value) -> bool:
    """Whether it is known not to be negative."""
    if function_of(x) in ("add", "multiply"):
        return all(map(_is_length, x.node.inputs))
    return x.node.name in ("size", "joint", "slice_length") or (x.number or 0) > 0


@lowers(Reshape)
def _reshape(node: Apply, x: Value, vector: Value) -> Value:
    given = scalars_of(vector, node.op.ndim)
    fits = apply("equal", vector.shape[0], node.op.ndim)
    message = f"the new shape must have {node.op.ndim} lengths"
    x, rest = check(x, fits, error=ValueError, message=message), product(x.shape)

    def length(axis: int) -> Value:
        if _is_length(given[axis]):
            return given[axis]
        others = product(given[:axis] + given[axis + 1 :])
        inferred = apply("floor_divide", rest, apply("maximum", others, 1))
        if (number := given[axis].number) is not None:
            return inferred if number == -1 else given[axis]
        return apply("where", apply("equal", given[axis], MINUS_ONE), inferred, given[axis])

    return reshape(x, *map(length, range(node.op.ndim)))


@lowers(basic.Alloc, extra_ops.BroadcastTo)
def _fill(node: Apply, x: Value, *lengths: Value) -> Value:
    return broadcast(with_axes(x, len(lengths) - x.ndim), *_sizes(*lengths))


@lowers(basic.AllocEmpty)
def _empty(node: Apply, *lengths: Value) -> Value:
    return zeros(node.op.dtype, _sizes(*lengths))


@lowers(basic.ARange)
def _range(node: Apply, *bounds: Value) -> Value | None:
    if any("int" not in x.dtype for x in bounds):
        return None
    start, stop, step = _sizes(*bounds)
    if step.number == 1:
        count = apply("subtract", stop, start)
    else:
        count = apply("negative", apply("floor_divide", apply("subtract", start, stop), step))
    numbers = iota(count if _is_length(count) else apply("maximum", count, 0))
    return apply("add", apply("multiply", numbers, step), start)


@lowers(basic.Eye, basic.Tri)
def _diagonal_matrix(node: Apply, *inputs: Value) -> Value:
    rows, columns, offset = _sizes(*inputs)
    shifted = with_axes(apply("add", iota(rows), offset), after=1)
    function = "equal" if isinstance(node.op, basic.Eye) else "less_equal"
    return apply(function, with_axes(iota(columns), 1), shifted)


@lowers(basic.Join)
def _join(node: Apply, axis: Value, *parts: Value) -> Value | None:
    if axis.number is None or not -parts[0].ndim <= axis.number < parts[0].ndim:
        return None
    alike = (cast(x, dtype=node.out.dtype) for x in parts)
    return concatenate(*alike, axis=axis.number % parts[0].ndim)


@lowers(basic.Split)
def _split(node: Apply, x: Value, axis: Value, vector: Value) -> list[Value] | None:
    if axis.number is None or not -x.ndim <= axis.number < x.ndim:
        return None
    lengths = scalars_of(vector, len(node.outputs))
    ends = [*accumulate(lengths, lambda a, b: apply("add", a, b), initial=ZERO)]
    fits = [apply("greater_equal", length, 0) for length in lengths]
    fits += [apply("equal", ends[-1], x.shape[axis.number])]
    fits += [apply("equal", vector.shape[0], len(lengths))]
    message = "the lengths of the splits must add up to that of the axis"
    ends[1:] = [check(end, *fits, error=ValueError, message=message) for end in ends[1:]]
    return [part(x, [*[ALL] * (axis.number % x.ndim), slice(*pair)]) for pair in pairwise(ends)]


@lowers("aesara.sandbox.rng_mrg.mrg_uniform")
def _draw(node: Apply, streams: Value, vector: Value) -> list[Value] | None:
    sample = node.outputs[1]
    if sample.dtype not in ("float32", "float64"):
        return None
    lengths = scalars_of(vector, sample.ndim)
    advanced, numbers = mrg_uniform(streams, product(lengths), dtype=sample.dtype)
    return [advanced, reshape(numbers, *lengths)]


@lowers("aesara.sandbox.multinomial.MultinomialFromUniform")
def _choose(node: Apply, shares: Value, draws: Value, count: Value) -> Value | None:
    """One outcome for each row: the first at which the running sum passes the row's draw."""
    if count.number != 1 or type(node.op).__name__ != "MultinomialFromUniform":
        return None
    fits = apply("equal", shares.shape[0], draws.shape[0])
    draws = check(draws, fits, error=ValueError, message="each row needs one uniform draw")
    sums = cumulative(cast(shares, dtype="float64"), function="add")
    passed = apply("greater", sums, with_axes(cast(draws, dtype="float64"), after=1))
    so_far = cumulative(cast(passed, dtype="int64"), function="add")
    return apply("bitwise_and", passed, apply("equal", so_far, 1))
