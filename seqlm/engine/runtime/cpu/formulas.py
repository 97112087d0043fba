"""Turn a group of element-wise nodes into the operations that the interpreter runs on each tile."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from seqlm.engine.runtime.program import Node, Value
from seqlm.engine.runtime.schedule import Step
from seqlm.kernels.interpreter import DTYPES, routine

_CHEAP = {"add", "subtract", "multiply", "negative", "where", "maximum", "minimum", "abs", "flush"}
_CHEAP |= {"divide", "less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}


class Recipe(NamedTuple):
    """The routines for one node: casts of each operand, its own, and casts of its result."""

    before: tuple[tuple[int, ...], ...]
    own: int
    after: tuple[int, ...]
    scalar: int | None = None  # the operand of which the routine reads one element


def _casts(source: str, target: str) -> tuple[int, ...]:
    if source == target:
        return ()
    direct = routine(f"cast to {target} {source}")
    return (
        (direct,)
        if direct
        else (routine(f"cast to int64 {source}"), routine(f"cast to {target} int64"))
    )


def _working(dtype: str) -> str:
    """The dtype in which arithmetic on this one is done."""
    return "int64" if "int" in dtype else dtype


@cache
def _recipe(
    name: str, function: str, dtypes: tuple[str, ...], dtype: str, scalar: int | None
) -> Recipe | None:
    if {*dtypes, dtype} - set(DTYPES[:10]):
        return None
    if name == "cast":
        casts = _casts(dtypes[0], dtype)
        return Recipe((casts[:-1],), casts[-1], ())
    if name == "reduction":
        working = "int64" if dtypes[0] == "bool" else _working(dtypes[0])
        total = "float64" if "float" in working and function in ("add", "multiply") else working
        own = routine(f"reduce {function} {working}")
        return Recipe((_casts(dtypes[0], working),), own, _casts(total, dtype))
    name = f"{function} {_working(dtypes[-1])}"
    before = tuple(_casts(some, _working(some)) for some in dtypes)
    after = _casts(_working(dtype), dtype)
    if own := routine(f"{function} of a scalar {scalar} {_working(dtypes[-1])}"):
        return Recipe(before, own, after, scalar)
    return Recipe(before, routine(name), after) if routine(name) else None


def recipe_for(node: Node) -> Recipe | None:
    if node.name not in ("elementwise", "cast", "reduction"):
        return None
    dtypes = tuple(x.dtype for x in node.inputs)
    ranks = [x.ndim for x in node.inputs]
    scalar = ranks.index(0) if 0 in ranks and any(ranks) else None
    function = node.attributes.get("function", "")
    return _recipe(node.name, function, dtypes, node.outputs[0].dtype, scalar)


def is_cheap(node: Node) -> bool:
    """Whether an element takes less time to compute again than to fetch from memory."""
    return node.name == "cast" or (node.name == "elementwise" and node["function"] in _CHEAP)


def is_formula(node: Node) -> bool:
    """Arithmetic on scalars has a cheaper instruction, unless it needs casts."""
    recipe = recipe_for(node)
    if recipe is None:
        return False
    return any(x.ndim for x in node.inputs) or any(recipe.before) or bool(recipe.after)


def formula_arguments(step: Step, targets: Mapping[Value, Value]) -> list[int]:
    """As `formula.h` reads them. Slots hold a tile each: first the inputs', then temporaries."""
    slots = {x: place for place, x in enumerate(step.inputs)}
    operations: list[list[int]] = []  # the routine, the slot of its result, and its operands'

    def through(routines: Sequence[int], *operands: int) -> int:
        for address in routines:
            operations.append([address, len(step.inputs) + len(operations), *operands])
            operands = (operations[-1][1],)
        return operands[0]

    recipes = {node: recipe for node in step.nodes if (recipe := recipe_for(node))}
    for node, recipe in recipes.items():
        operands = map(through, recipe.before, (slots[x] for x in node.inputs))
        routines = () if node.name == "reduction" else (recipe.own, *recipe.after)
        slots[node.outputs[0]] = through(routines, *operands)
    last_reads = {slot: place for place, (_, _, *read) in enumerate(operations) for slot in read}
    for y in step.outputs:
        if y.node.name == "reduction" or slots[y] >= len(step.inputs):
            last_reads[slots[y]] = len(operations)
    places = _shared_places(
        operations, last_reads, len(step.inputs), {slots[y] for y in step.outputs}
    )

    ndim = max(x.ndim for x in step.inputs)
    functions = [node.attributes.get("function", "add") for node in step.nodes]
    cost = len(step.inputs) + len(step.outputs) + sum(1 if f in _CHEAP else 6 for f in functions)
    may_fail = {"floor_divide", "remainder"}.intersection(functions)
    words = [ndim, max(places.values()) + 1, 0 if may_fail else cost, len(operations)]
    for address, *used in operations:
        words += [address, *(places[slot] for slot in [*used, used[-1], used[-1]][:4])]
    words += [last_reads.get(slot, -1) for slot in range(len(step.inputs))]
    tiled = {
        x for n, recipe in recipes.items() for i, x in enumerate(n.inputs) if i != recipe.scalar
    }
    words += [x in tiled for x in step.inputs]
    for y in step.outputs:
        target = step.inputs.index(targets[y]) if y in targets else -1
        words += [places[slots[y]], slots[y] - len(step.inputs), DTYPES.index(y.dtype), target]
        words += _reduction(y.node, recipes[y.node]) if y.node.name == "reduction" else [0] * 8
    return words


def _shared_places(
    operations: list[list[int]], last_reads: dict[int, int], inputs: int, outputs: set[int]
) -> dict[int, int]:
    """Temporaries take turns in few slots, which then stay in the first-level cache."""
    places = {slot: slot for slot in range(inputs)}
    free: list[int] = []
    count = inputs
    for place, (_, result, *read) in enumerate(operations):
        is_new = result in outputs or not free
        places[result] = count if is_new else free.pop()
        count += is_new
        free += {places[slot] for slot in read if slot >= inputs and last_reads[slot] == place}
    return places


def _reduction(node: Node, recipe: Recipe) -> list[int]:
    function, dtype = node["function"], node.inputs[0].dtype
    is_extreme = function in ("maximum", "minimum")
    total = np.dtype("int64" if "float" not in dtype else dtype if is_extreme else "float64")
    if not is_extreme:
        start: float = function == "multiply"
    elif total.kind == "f":
        start = -np.inf if function == "maximum" else np.inf
    else:
        start = np.iinfo(total).min if function == "maximum" else np.iinfo(total).max
    bits = int(np.array(start, total).view(f"i{total.itemsize}"))
    axes = sum(1 << axis for axis in node["axes"])
    combiner = routine(f"reduce {function} {total.name}")
    return [
        recipe.own,
        combiner,
        axes,
        DTYPES.index(total.name),
        bits,
        is_extreme,
        *(*recipe.after, 0, 0)[:2],
    ]
