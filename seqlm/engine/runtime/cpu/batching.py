"""Take out of a loop's step what can be done for many steps at once.

What depends only on the sequences is computed ahead, and the products that a gradient adds up are
made one product afterwards. Both work on a chunk of steps, so memory does not grow with the loop.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce

from seqlm.engine.runtime import arrays
from seqlm.engine.runtime.arithmetic import apply, broadcast, product, terms_of
from seqlm.engine.runtime.arrays import ALL, as_matrix, iota, part, reshape, swapped, with_axes
from seqlm.engine.runtime.control import Loop, Stack, State
from seqlm.engine.runtime.program import (
    ZERO,
    Node,
    Shape,
    Value,
    coming_from,
    new_placeholder,
    remade,
    rewritten,
    users_of,
)
from seqlm.engine.runtime.schedule import scheduled

CHUNK_ELEMENTS = 1 << 22
_VIEWS = ("transpose", "sliced", "reshape", "broadcast")

Factors = tuple[Value, Value]
"""Of a product, both with the summed axis first."""


def batch_loops(node: Node, inputs: Shape) -> Shape | None:
    """The rule of the pass."""
    if node.name != "loop" or (loop := Loop.of(node, inputs)).until:
        return None
    deferred = _defer_products(loop)
    factors = [x for pairs in deferred for pair in pairs for x in pair]
    ahead = _independent_of_states(loop, [*loop.step_results, *factors])
    if not factors and all(node.name in _VIEWS for node in ahead):
        return None
    return _in_chunks(loop, ahead, deferred, factors)


def _factors(term: Value, loop: Loop) -> Factors | None:
    is_turned = term.made_by("transpose") and term.node["order"] == (1, 0)
    node = (term.node.inputs[0] if is_turned else term).made_by("matmul")
    if not node or term.ndim != 2 or not loop.varies(term) or term.dtype[0] != "f":
        return None
    a, b = node.inputs
    if any(map(loop.varies, (*a.shape, *b.shape))):
        return None
    return (b, swapped(a)) if is_turned else (swapped(a), b)


def _defer_products(loop: Loop) -> list[list[Factors]]:
    """Take the products out of each state that only adds things up. Gives them, by state."""
    users = users_of(loop.step_nodes(), loop.step_results)
    deferred = []
    for place, state in enumerate(loop.states):
        terms = terms_of(state.next, lambda x: len(users.get(x, ())) == 1)
        is_sum = len(users.get(state.previous, ())) == 1 and terms.count(state.previous) == 1
        is_sum = is_sum and not any(map(loop.varies, state.previous.shape))
        found = [_factors(term, loop) if is_sum else None for term in terms]
        deferred.append(list(filter(None, found)))
        if deferred[-1]:
            rest = (term for term, pair in zip(terms, found, strict=True) if not pair)
            total = broadcast(reduce(lambda a, b: apply("add", a, b), rest), *state.previous.shape)
            loop.states[place] = state._replace(next=total)
    return deferred


def _independent_of_states(loop: Loop, results: Sequence[Value]) -> list[Node]:
    """The nodes that every step runs, on nothing but rows and what is constant."""
    known, ahead = {source.row for source in loop.sources}, []
    for turn in scheduled(results, scope=loop.scope).turns:
        node = turn.step.node
        varying = [place for place, x in enumerate(node.inputs) if loop.varies(x)]
        if (
            not turn.guard
            and _can_batch(node, varying)
            and all(node.inputs[place] in known for place in varying)
            and not any(loop.varies(n) for y in node.outputs for n in y.shape)
        ):
            known.update(node.outputs)
            ahead.append(node)
    return ahead


def _can_batch(node: Node, varying: list[int]) -> bool:
    if node.name == "sliced" and node["pattern"] == (None,):
        return len(varying) == 1
    if node.name in _VIEWS:
        return varying == [0]
    if node.name == "matmul":
        return len(varying) == 2 or node.outputs[0].ndim == 2
    return node.name in (
        "elementwise",
        "cast",
        "concatenate",
        "gather",
        "reduction",
        "softmax",
        "argmax",
    )


def _batched(
    node: Node, block_of: Callable[[Value], Value | None], count: Value
) -> Sequence[Value]:
    """A node's results for `count` steps, from the blocks of its inputs that vary."""
    inputs, blocks, result = node.inputs, [*map(block_of, node.inputs)], node.outputs[0]

    def aligned(place: int, ndim: int) -> Value:
        x, block = inputs[place], blocks[place]
        if block is None:
            return with_axes(x, 1) if x.ndim else x
        return with_axes(block, after=ndim - x.ndim)

    def whole(place: int) -> Value:
        return blocks[place] or broadcast(aligned(place, 0), count, *inputs[place].shape)

    first = blocks[0]
    match node.name:
        case "elementwise" | "cast":
            return remade(node, [aligned(place, result.ndim) for place in range(len(inputs))])
        case "broadcast":
            return [broadcast(aligned(0, result.ndim), count, *result.shape)]
        case "reshape":
            return [reshape(whole(0), count, *result.shape)]
        case "transpose":
            order = (None if axis is None else axis + 1 for axis in node["order"])
            return [arrays.transpose(whole(0), order=(0, *order))]
        case "sliced" if first:
            return [part(first, [ALL, *arrays.joined(node["pattern"], inputs[1:])])]
        case "sliced":
            return [arrays.gather(inputs[0], whole(1))]
        case "gather":
            ndim = max(index.ndim for index in inputs[1:])
            indices = [aligned(place, ndim) for place in range(1, len(inputs))]
            indices = [with_axes(iota(count), after=ndim), *indices] if first else indices
            return [arrays.gather(first or inputs[0], *indices, wraps=node["wraps"])]
        case "concatenate":
            return [arrays.concatenate(*map(whole, range(len(inputs))), axis=node["axis"] + 1)]
        case "reduction":
            axes = tuple(axis + 1 for axis in node["axes"])
            return [
                arrays.reduction(whole(0), function=node["function"], axes=axes, dtype=result.dtype)
            ]
        case "matmul":
            return [_batched_product(inputs, blocks, count, result.shape)]
    return remade(node, [whole(0)])


def _batched_product(
    inputs: Shape, blocks: list[Value | None], count: Value, shape: Shape
) -> Value:
    a, b = blocks
    if a and b:
        left, right = (reshape(x, product(x.shape[:-2]), *x.shape[-2:]) for x in (a, b))
        return reshape(arrays.matmul(left, right), count, *shape)
    if a:
        return reshape(arrays.matmul(as_matrix(a), inputs[1]), count, *shape)
    assert b
    turned = arrays.matmul(as_matrix(swapped(b)), swapped(inputs[0]))
    return swapped(reshape(turned, count, *shape[::-1]))


def _chunk_length(loop: Loop, ahead: Sequence[Node], factors: Sequence[Value]) -> Value:
    """The most steps whose arrays fit the allowance, made even over the chunks."""
    fused = {node for node in ahead if node.name in ("elementwise", "cast", "reduction")}
    users = users_of(loop.step_nodes(), loop.step_results)
    stored = [
        y
        for node in ahead
        for y in node.outputs[:1]
        if node.name not in _VIEWS and not (node in fused and fused.issuperset(users.get(y, ())))
    ]
    stored += [row for _, row, *_ in loop.stacks if not any(map(loop.varies, row.shape))]
    counts = Counter(x.shape for x in dict.fromkeys([*stored, *factors]))
    sizes = (apply("multiply", product(shape), times) for shape, times in counts.items())
    elements = reduce(lambda a, b: apply("add", a, b), sizes, ZERO)
    most = apply("floor_divide", CHUNK_ELEMENTS, apply("maximum", elements, 1))
    chunks = _divided_up(loop.steps, most)
    return apply("maximum", _divided_up(loop.steps, chunks), 1)


def _divided_up(a: Value, b: Value) -> Value:
    b = apply("maximum", b, 1)
    return apply("floor_divide", apply("add", a, apply("subtract", b, 1)), b)


def _in_chunks(
    loop: Loop, ahead: list[Node], deferred: list[list[Factors]], factors: list[Value]
) -> Shape:
    length = _chunk_length(loop, ahead, factors)
    outer = Loop(_divided_up(loop.steps, length))
    start = apply("multiply", outer.row_of(iota(apply("maximum", outer.steps, 0))), length)
    inner = Loop(count := apply("minimum", length, apply("subtract", loop.steps, start)))
    chunk = [slice(start, apply("add", start, count))]
    blocks = {row: reshape(part(whole, chunk), count, *row.shape) for row, whole in loop.sources}
    for node in ahead:
        with coming_from(node.origin):
            blocks.update(zip(node.outputs, _batched(node, blocks.get, count), strict=True))

    given = {value: inner.row_of(block) for value, block in blocks.items()}
    carried = []
    for previous, *_ in loop.states:
        shape = [None if loop.varies(n) else n for n in previous.shape]
        carried.append(new_placeholder(previous.dtype, shape, outer.scope))
        given[previous] = new_placeholder(previous.dtype, shape, inner.scope)
    stacked = [
        x for x in dict.fromkeys([*(s.row for s in loop.stacks), *factors]) if x not in blocks
    ]
    rewritten([*(s.next for s in loop.states), *stacked], given=given, scope=loop.scope)
    for state, initial in zip(loop.states, carried, strict=True):
        inner.states.append(
            State(given[state.previous], initial, given.get(state.next, state.next))
        )
    for row in (given.get(x, x) for x in stacked):
        inner.stacks.append(Stack(inner.no_rows(row), row))
    _, finals, stacks = inner.build()
    blocks.update(zip(stacked, stacks, strict=True))

    for state, previous, total, pairs in zip(loop.states, carried, finals, deferred, strict=True):
        for a, b in pairs:
            total = apply(
                "add", total, arrays.matmul(swapped(as_matrix(blocks[a])), as_matrix(blocks[b]))
            )
        total = broadcast(total, *previous.shape) if pairs else total
        outer.states.append(State(previous, state.initial, total))
    outer.stacks = [s._replace(row=blocks[s.row], length=loop.steps) for s in loop.stacks]
    return outer.build()._replace(taken=loop.steps).flat()
