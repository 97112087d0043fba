"""Add products and sparse terms straight into the array that they are added to."""

from collections.abc import Sequence

from seqlm.engine.runtime.arithmetic import apply, broadcast, function_of, is_zero, joint_shape
from seqlm.engine.runtime.arrays import matmul, swapped
from seqlm.engine.runtime.program import (
    OBJECT,
    ONE,
    Node,
    Shape,
    Value,
    constant,
    emit,
    nodes_for,
    primitive,
    remade,
    rewritten,
    scalar,
    users_of,
)

NOTHING = constant(None, OBJECT)


@primitive
def panels(b: Value) -> Value:
    """Room for `b` in the layout that products read fastest. The first product fills it."""
    return emit("panels", [b], (OBJECT, ()))[0]


@primitive
def gemm(start: Value, scale: Value, a: Value, b: Value, packed: Value) -> Value:
    """`start + scale * a @ b`. `start` and `packed` may be NOTHING."""
    shape = joint_shape(start.shape, (a.shape[0], b.shape[1]))
    return emit("gemm", [start, scale, a, b, packed], (a.dtype, shape))[0]


def accumulated(results: Sequence[Value]) -> list[Value]:
    users = users_of(nodes_for(results), results)
    shared: set[Value] = set()  # of the new values

    def rule(node: Node, inputs: Shape) -> Shape:
        made = _rewritten(node, inputs, shared)
        results = (made,) if made else remade(node, inputs)
        pairs = zip(node.outputs, results, strict=True)
        shared.update(new for old, new in pairs if len(users.get(old, ())) > 1)
        return results

    return rewritten(results, rule)


def _product(a: Value, b: Value) -> Value:
    is_constant_in_a_loop = not a.node.scopes <= b.node.scopes
    return gemm(NOTHING, scalar(1, a.dtype), a, b, panels(b) if is_constant_in_a_loop else NOTHING)


def _rewritten(node: Node, inputs: Shape, shared: set[Value]) -> Value | None:
    result = node.outputs[0]
    if result.dtype not in ("float32", "float64"):
        return None
    if node.name == "matmul" and inputs[0].shape[-1] is inputs[1].shape[-2] is ONE:
        return apply("multiply", *inputs)  # an outer product, which can join a formula
    if node.name == "matmul":
        return _product(*inputs) if result.ndim == 2 else matmul(*inputs)
    if node.name == "transpose" and node["order"] == (1, 0) and inputs[0] not in shared:
        product = inputs[0].made_by("gemm")
        if product and product.inputs[0] is NOTHING and product.inputs[4] is NOTHING:
            return _product(swapped(product.inputs[3]), swapped(product.inputs[2]))
    if (function := function_of(result)) not in ("add", "subtract"):
        return None
    one = scalar(1, result.dtype)
    if function == "subtract":
        return _added(inputs[0], apply("negative", one), inputs[1], shared)
    return _added(inputs[0], one, inputs[1], shared) or _added(inputs[1], one, inputs[0], shared)


def _added(total: Value, scale: Value, term: Value, shared: set[Value]) -> Value | None:
    """`total + scale * term`, if the term need not be an array of its own."""
    if term in shared or total.ndim != term.ndim or not term.ndim:
        return None
    node, inputs = term.node, term.node.inputs
    if (function := function_of(term)) == "negative":
        return _added(total, apply("negative", scale), inputs[0], shared)
    if function in ("multiply", "divide") and not inputs[1].ndim:
        return _added(total, apply(function, scale, inputs[1]), inputs[0], shared)
    if function == "multiply" and not inputs[0].ndim:
        return _added(total, apply(function, scale, inputs[0]), inputs[1], shared)
    # An element-wise total and the sum are one formula, which a product would part.
    if node.name == "gemm" and (total in shared or not total.made_by("elementwise")):
        start = total if inputs[0] is NOTHING else _added(total, scale, inputs[0], shared)
        return start and gemm(start, apply("multiply", scale, inputs[1]), *inputs[2:])
    is_sparse = node.name in ("scatter", "update") and node["add"]
    if is_sparse and joint_shape(total.shape, term.shape) == term.shape:
        total = broadcast(total, *term.shape)
        start = total if is_zero(inputs[0]) else _added(total, scale, inputs[0], shared)
        return start and remade(node, [start, apply("multiply", inputs[1], scale), *inputs[2:]])[0]
    return None
