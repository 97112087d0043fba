"""Rules for the softmax, whose logarithm and gradient stay finite where a probability is zero."""

from collections.abc import Callable

from aesara.graph import Apply
from aesara.tensor.special import LogSoftmax, Softmax, SoftmaxGrad

from seqlm.engine.runtime.arithmetic import (
    apply,
    broadcast,
    cast,
    check,
    function_of,
    is_zero,
    joint_shape,
    product,
    unbroadcast,
    zeros,
)
from seqlm.engine.runtime.arrays import (
    argmax,
    gather,
    iota,
    log_softmax,
    moved,
    reshape,
    scatter,
    sliced,
    softmax,
    summed,
    transpose,
    with_axes,
)
from seqlm.engine.runtime.lowering.graph import lowers
from seqlm.engine.runtime.program import Value, remade, scalar

_NNET = "aesara.tensor.nnet.basic."
_SELECTIONS = ("transpose", "reshape", "sliced", "gather")


def _rows(axis: int | None, x: Value) -> tuple[Value, Callable[[Value], Value]]:
    """`x` with the axis last, and the way back."""
    if axis is None or not x.ndim:
        return reshape(x, product(x.shape)), lambda y: reshape(y, *x.shape)
    return moved(x, axis, -1), lambda y: moved(y, -1, axis)


@lowers(Softmax, LogSoftmax)
def _softmax(node: Apply, x: Value) -> Value:
    rows, back = _rows(node.op.axis, cast(x, dtype=node.out.dtype))
    probabilities = back(softmax(rows))
    return logarithm(probabilities) if isinstance(node.op, LogSoftmax) else probabilities


def logarithm(x: Value) -> Value:
    """`log(x)`, from the logits if `x` is some of a softmax's probabilities."""
    selections, source = [], x
    while source.node.name in _SELECTIONS:
        selections.append(source.node)
        source = source.node.inputs[0]
    if not source.made_by("softmax"):
        return apply("log", x)
    result = log_softmax(source.node.inputs[0])
    for selection in reversed(selections):
        (result,) = remade(selection, [result, *selection.inputs[1:]])
    return result


def _cancelled(gradient: Value, probabilities: Value) -> Value | None:
    """`gradient * probabilities`, if the gradient has been divided by them."""
    node, function = gradient.node, function_of(gradient)
    if node.name == "broadcast" and (inner := _cancelled(unbroadcast(gradient), probabilities)):
        return broadcast(inner, *joint_shape(gradient.shape, probabilities.shape))
    if function == "divide" and (rest := _without(node.inputs[1], probabilities)):
        return broadcast(apply("divide", node.inputs[0], rest), *gradient.shape)
    if function in ("add", "subtract"):
        parts = [_cancelled(term, probabilities) for term in node.inputs]
        pairs = zip(parts, node.inputs, strict=True)
        terms = (new or apply("multiply", old, probabilities) for new, old in pairs)
        return apply(function, *terms) if any(parts) else None
    if function in ("multiply", "negative", "divide") or node.name == "cast":
        for place, factor in enumerate(node.inputs[: 1 if function == "divide" else 2]):
            wanted = (
                probabilities if node.name != "cast" else cast(probabilities, dtype=factor.dtype)
            )
            if factor.ndim and (found := _cancelled(factor, wanted)):
                return remade(node, [*node.inputs[:place], found, *node.inputs[place + 1 :]])[0]
    return _cancelled_within(gradient, probabilities)


def _cancelled_within(gradient: Value, probabilities: Value) -> Value | None:
    """The same through the gradient of a selection."""
    node, inputs = gradient.node, gradient.node.inputs
    if node.name in ("scatter", "update") and is_zero(inputs[0]):
        select, option = (gather, "wraps") if node.name == "scatter" else (sliced, "pattern")
        found = _cancelled(inputs[1], select(probabilities, *inputs[2:], **{option: node[option]}))
        return found and remade(node, [inputs[0], found, *inputs[2:]])[0]
    if node.name == "reshape":
        found = _cancelled(inputs[0], reshape(probabilities, *inputs[0].shape))
        return found and reshape(found, *gradient.shape)
    if node.name == "transpose" and {*node["order"]} == {*range(inputs[0].ndim)}:
        order = tuple(node["order"].index(axis) for axis in range(gradient.ndim))
        found = _cancelled(inputs[0], transpose(probabilities, order=order))
        return found and transpose(found, order=node["order"])
    return None


def _without(divisor: Value, factor: Value) -> Value | None:
    """`divisor / factor`, if the one is a product with the other."""
    if _are_alike(divisor, factor):
        return scalar(1, divisor.dtype)
    if function_of(divisor) == "multiply":
        for one, other in (divisor.node.inputs, divisor.node.inputs[::-1]):
            if rest := _without(one, factor):
                return apply("multiply", rest, other)
    return None


def _are_alike(a: Value, b: Value) -> bool:
    """One value, but for casts. A reshaped one may have its lengths worked out another way."""
    a, b = (x.node.inputs[0] if x.made_by("cast") else x for x in (a, b))
    if a is b or a.node.name != b.node.name or a.node.name not in _SELECTIONS:
        return a is b
    is_same = a.node.inputs[1:] == b.node.inputs[1:] and a.node.attributes == b.node.attributes
    return (is_same or bool(a.made_by("reshape") and a.ndim == b.ndim)) and _are_alike(
        a.node.inputs[0], b.node.inputs[0]
    )


@lowers(SoftmaxGrad)
def _softmax_gradient(node: Apply, gradient: Value, probabilities: Value) -> Value:
    gradient, probabilities = (cast(x, dtype=node.out.dtype) for x in (gradient, probabilities))
    weights = _cancelled(gradient, probabilities) or apply("multiply", gradient, probabilities)
    (weights, back), (rows, _) = _rows(node.op.axis, weights), _rows(node.op.axis, probabilities)
    total = with_axes(summed(weights, -1), after=1)
    return back(apply("subtract", weights, apply("multiply", total, rows)))


def _targets(x: Value, targets: Value) -> tuple[Value, Value]:
    fits = apply("equal", x.shape[0], targets.shape[0])
    rows = check(x.shape[0], fits, error=ValueError, message="each row needs one target")
    return iota(rows), cast(targets, dtype="int64")


@lowers(_NNET + "SoftmaxWithBias")
def _softmax_with_bias(node: Apply, x: Value, bias: Value) -> Value:
    return softmax(apply("add", x, with_axes(cast(bias, dtype=x.dtype), 1)))


@lowers(_NNET + "CrossentropySoftmaxArgmax1HotWithBias")
def _cross_entropy_of_logits(node: Apply, x: Value, bias: Value, targets: Value) -> list[Value]:
    probabilities = _softmax_with_bias(node, x, bias)
    picked = gather(probabilities, *_targets(x, targets), wraps=False)
    logits = probabilities.node.inputs[0]
    return [apply("negative", logarithm(picked)), probabilities, argmax(logits)]


@lowers(_NNET + "CrossentropySoftmax1HotWithBiasDx")
def _gradient_of_logits(node: Apply, top: Value, probabilities: Value, targets: Value) -> Value:
    top = cast(top, dtype=probabilities.dtype)
    scaled = apply("multiply", with_axes(top, after=top.ndim), probabilities)
    return scatter(
        scaled, apply("negative", top), *_targets(scaled, targets), add=True, wraps=False
    )


@lowers(_NNET + "CrossentropyCategorical1Hot")
def _cross_entropy(node: Apply, probabilities: Value, targets: Value) -> Value:
    return apply("negative", logarithm(gather(probabilities, *_targets(probabilities, targets))))


@lowers(_NNET + "CrossentropyCategorical1HotGrad")
def _cross_entropy_gradient(node: Apply, top: Value, x: Value, targets: Value) -> Value:
    places = _targets(x, targets)
    values = apply("divide", apply("negative", cast(top, dtype=x.dtype)), gather(x, *places))
    return scatter(zeros(x.dtype, x.shape), values, *places, add=True)
