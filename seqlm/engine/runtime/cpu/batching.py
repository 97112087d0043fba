"""Take out of a loop's step what can be done for many steps at once.

What depends on no state is computed ahead. Products on which no state depends, such as those that
a gradient adds up, are computed behind. Both work on a chunk of steps at a time, so that memory
does not grow with the loop.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial, reduce

from seqlm.engine.runtime.arithmetic import apply, broadcast, product, terms_of
from seqlm.engine.runtime.arrays import as_matrix, iota, matmul, part, reshape, summed, swapped
from seqlm.engine.runtime.control import Loop, Stack, State
from seqlm.engine.runtime.cpu.formulas import is_cheap
from seqlm.engine.runtime.cpu.vectorizing import VIEWS, can_vectorize, vectorized
from seqlm.engine.runtime.program import (
    ONE,
    ZERO,
    Node,
    Shape,
    Value,
    coming_from,
    new_placeholder,
    rewritten,
    users_of,
)
from seqlm.engine.runtime.schedule import scheduled

CHUNK_ELEMENTS = 1 << 22
_ELEMENTWISE = ("elementwise", "cast")

_add = partial(apply, "add")


def batch_loops(node: Node, inputs: Shape) -> Shape | None:
    """The rule of the pass."""
    if node.name != "loop" or (loop := Loop.of(node, inputs)).until:
        return None
    division = _Division(loop)
    if all(node.name in VIEWS for node in (*division.ahead, *division.behind)):
        return None
    return _in_chunks(loop, division)


def _factors(term: Value) -> Shape:
    """Those of a product of matrices, or of its transpose."""
    is_turned = term.made_by("transpose") and term.node["order"] == (1, 0)
    node = (term.node.inputs[0] if is_turned else term).made_by("matmul")
    return node.inputs if node and term.ndim == 2 and ONE not in term.shape else ()


class _Division:
    """Which of a step's nodes run `ahead` of the steps and which `behind` them.

    `later` has, for each state that only adds things up, the terms that are added behind.
    """

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self.users = users_of(loop.step_nodes(), loop.step_results)
        sums = [self._terms(state) for state in loop.states]
        wanted = [*(term for terms in sums for term in terms), *(s.row for s in loop.stacks)]
        recurrent = [s.next for s, terms in zip(loop.states, sums, strict=True) if not terms]
        turns = scheduled([*recurrent, *wanted], scope=loop.scope).turns
        self._movable = {t.step.node: None for t in turns if can_vectorize(t.step.node, loop)}
        for turn in turns:
            if turn.guard:
                self._movable.pop(turn.step.node, None)
        fixed = [t.step.outputs[0] for t in turns if t.step.node not in self._movable]
        self.ahead = self._independent_of_states()
        self.behind = self._around_products(loop.step_nodes([*recurrent, *fixed]), sums)
        moved = {*self.ahead, *self.behind}
        self.later = [[term for term in terms if term.node in moved] for terms in sums]
        self.terms = sums

    def _terms(self, state: State) -> list[Value]:
        """What a state adds up, if that is all it does."""
        terms = terms_of(state.next, lambda x: len(self.users.get(x, ())) == 1)
        is_sum = len(self.users.get(state.previous, ())) == 1 and terms.count(state.previous) == 1
        is_sum = is_sum and state.previous is not state.next and state.next.dtype[0] == "f"
        if not is_sum or any(map(self._loop.varies, state.previous.shape)):
            return []
        return [term for term in terms if term is not state.previous]

    def _independent_of_states(self) -> list[Node]:
        known, ahead = {source.row for source in self._loop.sources}, []
        for node in self._movable:
            if all(x in known for x in node.inputs if self._loop.varies(x)):
                known.update(node.outputs)
                ahead.append(node)
        return ahead

    def _around_products(self, recurrent: Iterable[Node], sums: list[list[Value]]) -> list[Node]:
        """The products that no state needs, with all else of that kind before and after them."""
        taken = {*recurrent, *self.ahead}
        free = [node for node in self._movable if node not in taken]
        added = {term.node for terms in sums for term in terms}
        chosen: set[Node] = set()
        for node in reversed(free):
            # A product with a vector is no quicker for many steps, nor is an outer product.
            shapes = [x.shape for x in node.inputs]
            is_product = node.name == "matmul" and ONE not in shapes[1] + shapes[0][1:]
            is_product = is_product or (node in added and bool(_factors(node.outputs[0])))
            if is_product or any(u in chosen for y in node.outputs for u in self.users.get(y, ())):
                chosen.add(node)
        for node in free:
            if any(x.node in chosen for x in node.inputs):
                chosen.add(node)
        return [node for node in free if node in chosen]

    def needed_behind(self) -> list[Value]:
        """The values whose blocks are read after the steps."""
        terms = (x for some in self.later for term in some for x in _factors(term) or [term])
        return [*(stack.row for stack in self._loop.stacks), *terms]

    def expanded(self) -> set[Node]:
        """Broadcasting has made these larger than their rows, so a step computes its own."""
        found: set[Node] = set()
        for node in self.ahead:
            varying = [x for x in node.inputs if self._loop.varies(x)]
            grows = node.name in _ELEMENTWISE and _rank(node.outputs[0]) > max(
                2, *map(_rank, varying)
            )
            follows = node.name in _ELEMENTWISE + VIEWS and any(x.node in found for x in varying)
            if grows or follows:
                found.add(node)
        return found


def _rank(x: Value) -> int:
    return x.ndim - x.shape.count(ONE)


def _chunk_length(loop: Loop, division: _Division) -> Value:
    """The most steps whose arrays fit the allowance, made even over the chunks."""
    terms = [term for some in division.later for term in some if _factors(term)]
    summed_at_once = {
        x.node
        for term in terms
        for x in (term, term.node.inputs[0])
        if x.ndim == 2 and x not in _factors(term)
    }
    moved = [*division.ahead, *division.behind]
    fused = {node for node in moved if node.name in (*_ELEMENTWISE, "reduction")}
    expanded = division.expanded()
    stored = [
        node.outputs[0]
        for node in moved
        if node.name not in VIEWS and node not in summed_at_once and node not in expanded
        if not (node in fused and fused.issuperset(division.users.get(node.outputs[0], ())))
    ]
    stored += [x for node in moved if node.name == "matmul" for x in node.inputs if loop.varies(x)]
    stored += [row for row in division.needed_behind() if not any(map(loop.varies, row.shape))]
    counts = Counter(x.shape for x in dict.fromkeys(stored))
    elements = reduce(_add, (apply("multiply", product(s), n) for s, n in counts.items()), ZERO)
    most = apply("floor_divide", CHUNK_ELEMENTS, apply("maximum", elements, 1))
    return apply("maximum", _divided_up(loop.steps, _divided_up(loop.steps, most)), 1)


def _divided_up(a: Value, b: Value) -> Value:
    b = apply("maximum", b, 1)
    return apply("floor_divide", _add(a, apply("subtract", b, 1)), b)


def _vectorize(nodes: Sequence[Node], blocks: dict[Value, Value], count: Value) -> None:
    for node in nodes:
        with coming_from(node.origin):
            blocks.update(zip(node.outputs, vectorized(node, blocks.get, count), strict=True))


def _total(term: Value, blocks: dict[Value, Value]) -> Value:
    """The sum of a term over a chunk's steps."""
    with coming_from(term.node.origin):
        if factors := _factors(term):
            a, b = as_matrix(swapped(blocks[factors[0]])), as_matrix(blocks[factors[1]])
            return matmul(swapped(a), b) if term.made_by("matmul") else matmul(swapped(b), a)
        return summed(blocks[term], 0)


def _in_chunks(loop: Loop, division: _Division) -> Shape:
    """A loop over the chunks, around one over their steps. What nothing reads is dropped later."""
    length = _chunk_length(loop, division)
    outer = Loop(_divided_up(loop.steps, length))
    start = apply("multiply", outer.row_of(iota(apply("maximum", outer.steps, 0))), length)
    inner = Loop(count := apply("minimum", length, apply("subtract", loop.steps, start)))
    chunk = [slice(start, _add(start, count))]
    blocks = {row: reshape(part(whole, chunk), count, *row.shape) for row, whole in loop.sources}
    _vectorize(division.ahead, blocks, count)

    repeated = division.expanded() | {node for node in division.ahead if is_cheap(node)}
    given = {x: inner.row_of(block) for x, block in blocks.items() if x.node not in repeated}
    carried, nexts = [], []
    for state, terms, later in zip(loop.states, division.terms, division.later, strict=True):
        shape = [None if loop.varies(n) else n for n in state.previous.shape]
        carried.append(new_placeholder(state.previous.dtype, shape, outer.scope))
        given[state.previous] = new_placeholder(state.previous.dtype, shape, inner.scope)
        total = reduce(_add, (term for term in terms if term not in later), state.previous)
        nexts.append(broadcast(total, *state.previous.shape) if later else state.next)
    behind = set(division.behind)
    read = [x for node in division.behind for x in node.inputs if loop.varies(x)]
    needed = dict.fromkeys([*read, *division.needed_behind()])
    stacked = [x for x in needed if x not in blocks and x.node not in behind]
    nexts = rewritten([*nexts, *stacked], given=given, scope=loop.scope)
    for state, initial, new in zip(loop.states, carried, nexts, strict=False):
        inner.states.append(State(given[state.previous], initial, new))
    inner.stacks = [Stack(inner.no_rows(row), row) for row in nexts[len(carried) :]]
    _, finals, stacks = inner.build()

    blocks.update(zip(stacked, stacks, strict=True))
    _vectorize(division.behind, blocks, count)
    for state, previous, final, later in zip(
        loop.states, carried, finals, division.later, strict=True
    ):
        total = reduce(_add, (_total(term, blocks) for term in later), final)
        outer.states.append(
            State(previous, state.initial, broadcast(total, *previous.shape) if later else final)
        )
    outer.stacks = [s._replace(row=blocks[s.row], length=loop.steps) for s in loop.stacks]
    return outer.build()._replace(taken=loop.steps).flat()
