"""One pass gives a softmax and what its logarithm needs. That is taken only where it is read."""

from collections.abc import Sequence

from seqlm.engine.runtime.arithmetic import apply, broadcast
from seqlm.engine.runtime.arrays import gather, with_axes
from seqlm.engine.runtime.program import Kind, Node, Shape, Value, emit, primitive, rewritten


@primitive
def softmax_parts(x: Value) -> Shape:
    """The probabilities, each row's largest element, and `log(sum(exp(x - largest)))`."""
    row: Kind = x.dtype, x.shape[:-1]
    return emit("softmax_parts", [x], (x.dtype, x.shape), row, row)


def with_softmax_parts(results: Sequence[Value]) -> list[Value]:
    terms: dict[Value, Shape] = {}  # of each logarithm

    def rule(node: Node, inputs: Shape) -> Shape | None:
        if node.name == "gather" and inputs[0] in terms:
            whole = (broadcast(term, *inputs[0].shape) for term in terms[inputs[0]])
            return (_shifted(*(gather(term, *inputs[1:], **node.attributes) for term in whole)),)
        if node.name not in ("softmax", "log_softmax") or inputs[0].dtype == "float16":
            return None
        probabilities, *shifts = softmax_parts(inputs[0])
        if node.name == "softmax":
            return (probabilities,)
        parts = inputs[0], *(with_axes(shift, after=1) for shift in shifts)
        terms[logarithm := _shifted(*parts)] = parts
        return (logarithm,)

    return rewritten(results, rule)


def _shifted(logits: Value, largest: Value, total: Value) -> Value:
    return apply("subtract", apply("subtract", logits, largest), total)
