"""What tracing computes with: views of memory, and formulas that have yet to be stored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import EllipsisType
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Shape = tuple[int, ...]
Index = tuple[int | slice | EllipsisType, ...]


class Unsupported(Exception):
    """The kernels cannot do this."""


class Source(NamedTuple):
    """Memory that a call provides, which `fetch` finds or computes from the call's arrays."""

    fetch: Callable[[Sequence[np.ndarray]], np.ndarray]
    first: int | None = None  # the entry for the first step, unless all steps use the whole array
    is_sequence: bool = False  # whether all the entries are known before the loop


@dataclass(eq=False)
class Memory:
    """Scratch space, unless it has a `source` or a `constant`.

    `stand_in` has a byte for each element and is never read. NumPy works out views on it.
    """

    stand_in: np.ndarray
    source: Source | None = None
    constant: np.ndarray | None = None
    writers: list["Formula | Call"] = field(default_factory=list)


class View(NamedTuple):
    memory: Memory
    array: np.ndarray

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def offset(self) -> int:
        return self.array.ctypes.data - self.memory.stand_in.ctypes.data

    @property
    def is_fixed(self) -> bool:
        """Whether it holds the same numbers at every step."""
        source = self.memory.source
        return source.first is None if source else self.memory.constant is not None

    def seen_as(self, view: Callable[[np.ndarray], np.ndarray]) -> "View":
        return View(self.memory, view(self.array))


@dataclass(eq=False)
class Formula:
    """An element-wise operation. It is stored only if it has a `home`, and `after` those others."""

    operation: str
    operands: Sequence["View | Formula"]
    shape: Shape
    home: View | None = None
    after: Sequence["Formula"] = ()


@dataclass(eq=False)
class Call:
    """An instruction other than a pass."""

    kind: str
    inputs: Sequence[View]
    outputs: Sequence[View]

    def __post_init__(self) -> None:
        for output in self.outputs:
            output.memory.writers.append(self)


@dataclass(eq=False)
class Patched:
    """`base` with some parts replaced. `covered` marks them, and they do not overlap."""

    base: View
    patches: Sequence[tuple[Index, "Value"]]
    covered: np.ndarray
    home: View | None = None

    @property
    def shape(self) -> Shape:
        return self.base.shape


Value = View | Formula | Patched
Traced = Value | np.ndarray | np.generic | float
"""A value, or numbers that are known before any step runs."""


def fresh(shape: Shape, source: Source | None = None, transposed: bool = False) -> View:
    stand_in = np.empty(shape, "uint8", "F" if transposed else "C")
    return View(Memory(stand_in, source), stand_in)


def constant(numbers: ArrayLike) -> View:
    view = fresh(np.shape(numbers))
    view.memory.constant = np.asarray(numbers, "float64")
    return view


def as_value(traced: Traced) -> Value:
    return traced if isinstance(traced, Value) else constant(traced)


def formula(operation: str, *operands: Traced) -> Formula:
    values = [*map(as_value, operands)]
    shape = np.broadcast_shapes(*(x.shape for x in values))
    fused = [x if isinstance(x, Formula) and x.shape == shape else stored(x) for x in values]
    return Formula(operation, fused, shape)


def write(value: Value, place: View, after: Sequence[Formula] = ()) -> Formula:
    """Have `value`, broadcast if need be, stored in `place`."""
    if np.broadcast_shapes(value.shape, place.shape) != place.shape:
        raise Unsupported
    copy = formula("copy", value if value.shape == place.shape else stored(value))
    copy.shape, copy.home, copy.after = place.shape, place, after
    place.memory.writers.append(copy)
    return copy


def stored(traced: Traced) -> View:
    value = as_value(traced)
    if isinstance(value, View):
        return value
    if value.home is None:
        value.home = home = fresh(value.shape)
        if isinstance(value, Formula):
            home.memory.writers.append(value)
        else:
            background = [] if value.covered.all() else [write(value.base, home)]
            for index, part in value.patches:
                write(part, View(home.memory, home.array[index]), background)
    return value.home


def copied(value: Value) -> View:
    write(value, home := fresh(value.shape))
    return home


def reshaped(value: Traced, shape: Shape) -> View:
    """A contiguous view."""
    view = stored(value)
    view = view if view.array.flags.c_contiguous else copied(view)
    return view.seen_as(lambda array: array.reshape(shape))


def broadcast(value: Traced, shape: Shape) -> View:
    return stored(value).seen_as(lambda array: np.broadcast_to(array, shape))


def part_of(value: Traced, index: Index) -> Value:
    """`value[index]`. The sum that feeds a cell's gates is left to each gate's own formula."""
    match value:
        case Formula("add", [View() as a, View() as b], shape):
            return formula("add", *(part_of(broadcast(term, shape), index) for term in (a, b)))
    return stored(value).seen_as(lambda array: array[index])


def patched(value: Traced, index: Index, part: Traced, *, adding: bool = False) -> Patched:
    """`value` with `part` in the place of `value[index]`, or added to it."""
    if not isinstance(value, Patched) or value.covered[index].any():
        base = stored(value)
        value = Patched(base, [], np.zeros(base.shape, bool))
    covered = value.covered.copy()
    covered[index] = True
    new = formula("add", part_of(value.base, index), part) if adding else as_value(part)
    return Patched(value.base, [*value.patches, (index, new)], covered)
