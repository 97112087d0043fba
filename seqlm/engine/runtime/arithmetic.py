"""Element-wise primitives, broadcasting, and arithmetic on sizes."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import attrgetter

import numpy as np

from seqlm.engine.runtime.functions import PREDICATES, array_function
from seqlm.engine.runtime.program import ONE, Shape, Value, emit, nodes_for, primitive, scalar

_LONGEST_SHAPE = 8


@primitive
def joint(*sizes: Value) -> Value:
    """The length that axes of these lengths broadcast to."""
    parts = {part for n in sizes for part in (n.node.inputs if n.made_by("joint") else [n])} - {ONE}
    if len(parts) < 2:
        return parts.pop() if parts else ONE
    ordered = sorted(parts, key=attrgetter("serial"))
    known = [part for part in ordered if part.number is not None]
    if len(known) == 1 and not any(map(_is_checked, ordered)):
        return known[0]
    return emit("joint", ordered, ("int64", ()))[0]


def joint_shape(*shapes: Shape) -> Shape:
    """A scalar's empty shape goes with any other."""
    distinct = dict.fromkeys(filter(None, shapes))
    if len(distinct) < 2:
        return next(iter(distinct), ())
    return tuple(joint(*sizes) for sizes in zip(*distinct, strict=True))


@primitive
def broadcast(x: Value, *shape: Value) -> Value:
    """`x` is a scalar, or has as many axes as `shape`."""
    if x.shape == shape:
        return x
    if x.made_by("broadcast") and any(map(_is_checked, x.shape)):
        pairs = zip(x.shape, shape, strict=True)
        shape = tuple(joint(old, new) if _is_checked(old) else new for old, new in pairs)
    return emit("broadcast", [unbroadcast(x), *shape], (x.dtype, shape))[0]


def _is_checked(length: Value) -> bool:
    """Such a length must stay in the program, although another one may be equal."""
    return any(
        n.made_by("check") for n in (length.node.inputs if length.made_by("joint") else [length])
    )


def unbroadcast(x: Value) -> Value:
    return x.node.inputs[0] if x.made_by("broadcast") else x


def zeros(dtype: str, shape: Iterable[Value]) -> Value:
    return broadcast(scalar(0, dtype), *shape)


def is_zero(x: Value) -> bool:
    return bool(unbroadcast(x).number == 0)


@primitive
def pack(*scalars: Value) -> Value:
    """The vector of one or more scalars."""
    return emit("pack", scalars, (scalars[0].dtype, [scalar(len(scalars))]))[0]


def items(x: Value) -> Sequence[Value] | None:
    """The scalars of a short vector, such as a shape, if they are at hand."""
    if x.made_by("pack"):
        return x.node.inputs
    length = x.shape[0].number if x.ndim == 1 else None
    if length is None or length > _LONGEST_SHAPE:
        return None
    if x.made_by("constant"):
        return [scalar(number, x.dtype) for number in x.node["data"]]
    return None if unbroadcast(x).ndim else [unbroadcast(x)] * length


def _mapped(build: Callable[..., Value], operands: Shape) -> Value | None:
    """Broadcasting is put off until after the arithmetic, and shapes stay scalars."""
    if any(x.made_by("pack") and "int" in x.dtype for x in operands):
        length = max(len(x.node.inputs) for x in operands if x.made_by("pack"))
        rows = [items(x) if unbroadcast(x).ndim else [unbroadcast(x)] * length for x in operands]
        fits = all(x.shape[:1] in ((), (ONE,), (scalar(length),)) for x in operands)
        if fits and all(row and len(row) == length for row in rows):
            return pack(*map(build, *rows))  # type: ignore[arg-type]
    if any(x.made_by("broadcast") for x in operands):
        result = build(*map(unbroadcast, operands))
        return broadcast(result, *joint_shape(result.shape, *(x.shape for x in operands)))
    return None


@primitive
def cast(x: Value, *, dtype: str) -> Value:
    if x.dtype == dtype:
        return x
    if x.number is not None and not x.dtype.startswith("complex"):
        with np.errstate(all="ignore"):
            return scalar(x.node["data"], dtype)
    mapped = _mapped(lambda x: cast(x, dtype=dtype), (x,))
    return mapped or emit("cast", [x], (dtype, x.shape), dtype=dtype)[0]


@primitive
def elementwise(*operands: Value, function: str) -> Value:
    """One of `functions`. The operands that are no scalars have equally many axes."""
    if mapped := _mapped(lambda *some: elementwise(*some, function=function), operands):
        return mapped
    dtype = "bool" if function in PREDICATES else operands[-1].dtype
    if simpler := _simplified(function, operands, dtype):
        return simpler
    shape = joint_shape(*(x.shape for x in operands))
    return emit("elementwise", operands, (dtype, shape), function=function)[0]


def apply(function: str, *operands: Value | float) -> Value:
    """`elementwise`, where a Python number takes the dtype of the last value."""
    dtype = next(x.dtype for x in reversed(operands) if isinstance(x, Value))
    values = (x if isinstance(x, Value) else scalar(x, dtype) for x in operands)
    return elementwise(*values, function=function)


def function_of(x: Value) -> str | None:
    return x.node["function"] if x.made_by("elementwise") else None


_NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1, "floor_divide": 1}


def _simplified(function: str, operands: Shape, dtype: str) -> Value | None:
    first, last = operands[0], operands[-1]
    may_fail = function in ("floor_divide", "remainder") and last.number == 0
    if all(x.number is not None for x in operands) and not may_fail:
        with np.errstate(all="ignore"):
            return scalar(array_function(function)(*(x.node["data"] for x in operands)), dtype)
    if function == "where" and first.number is not None:
        chosen = operands[1 if first.number else 2]
        return broadcast(chosen, *joint_shape(*(x.shape for x in operands)))
    if function in _NEUTRAL and (function != "floor_divide" or "int" in dtype):
        if last.number == _NEUTRAL[function]:
            return first
        if function in ("add", "multiply") and first.number == _NEUTRAL[function]:
            return last
    if first is last and len(operands) == 2:
        if function in ("minimum", "maximum"):
            return first
        if function == "equal" and "int" in first.dtype:
            return broadcast(scalar(True, "bool"), *first.shape)
    return None


def product(sizes: Iterable[Value]) -> Value:
    return reduce(lambda a, b: apply("multiply", a, b), sizes, ONE)


def unchecked(length: Value) -> Value:
    """The same number, without the checks that come with it."""
    if length.made_by("joint") and _is_checked(length):
        return joint(*map(unchecked, length.node.inputs))
    return unchecked(length.node.inputs[0]) if length.made_by("check") else length


def difference(a: Value, b: Value) -> int | None:
    """`a - b` for two sizes, if that is the same number at every call."""
    terms: Counter[Value] = Counter()
    pending = [(a, 1), (b, -1)]
    while pending:
        value, sign = pending.pop()
        value = unchecked(value)
        if (function := function_of(value)) in ("add", "subtract"):
            left, right = value.node.inputs
            pending += [(left, sign), (right, sign if function == "add" else -sign)]
        elif function == "multiply" and (known := [x for x in value.node.inputs if x.number]):
            other = value.node.inputs[value.node.inputs[0] is known[0]]
            pending.append((other, sign * known[0].number))
        elif value.number is None:
            terms[value] += sign
        else:
            terms[ONE] += sign * value.number
    offset = terms.pop(ONE, 0)
    return None if any(terms.values()) else offset


@primitive
def check(x: Value, *conditions: Value, error: type[Exception], message: str) -> Value:
    """`x`, if all the boolean scalars are true."""
    if not (doubtful := [condition for condition in conditions if not condition.number]):
        return x
    if x.ndim and all(map(_needs_only_sizes, doubtful)):  # so the check does not part a formula
        length = check(x.shape[0], *doubtful, error=error, message=message)
        return broadcast(x, length, *x.shape[1:])
    return emit("check", [x, *doubtful], (x.dtype, x.shape), error=error, message=message)[0]


def _needs_only_sizes(x: Value) -> bool:
    arithmetic, sizes = ("elementwise", "cast"), ("scalar", "size", "joint", "slice_length")
    nodes = nodes_for([x], lambda node: node.inputs if node.name in arithmetic else ())
    return all(node.name in arithmetic + sizes or node.name == "check" for node in nodes)


def terms_of(total: Value, is_open: Callable[[Value], bool]) -> list[Value]:
    """The terms of a sum, as far as its parts may be opened. They may need broadcasting."""
    terms, pending = [], [total]
    while pending:
        value = pending.pop()
        if value.made_by("broadcast") and is_open(value):
            pending.append(unbroadcast(value))
        elif function_of(value) == "add" and is_open(value):
            pending += reversed(value.node.inputs)
        else:
            terms.append(value)
    return terms
