"""The parts of a program that run on the devices, and those that run on the host between them."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import numpy as np

from seqlm.engine.patches.threads import COMPILING
from seqlm.engine.runtime.control import Loop
from seqlm.engine.runtime.program import OBJECT, Node, Value, nodes_for
from seqlm.engine.runtime.schedule import scheduled
from seqlm.engine.runtime.signature import Numbers, Signature
from seqlm.engine.xla import arithmetic, kernels, shaping  # noqa: F401
from seqlm.engine.xla.donation import DonatingProgram, Outcome, Update
from seqlm.engine.xla.padding import (
    Array,
    Axis,
    MisfitError,
    Padded,
    Size,
    all_hold,
    collecting_conditions,
)
from seqlm.engine.xla.tracing import SIZE_ARITHMETIC, Report, trace
from seqlm.engine.xla.variables import Device, full_precision, sharding

HostBackEnd = Callable[[Signature, Sequence[Value]], Any]


def bucket(size: int) -> int:
    """The length that an axis is padded to: 8, 16, 32, 48, 64, 96, 128, 192 and so on."""
    power = 1 << (max(size, 8) - 1).bit_length()
    return power * 3 // 4 if 32 < size <= power * 3 // 4 else power


class HostStage:
    """Computes `results` from `inputs` on the CPU."""

    def __init__(self, inputs: list[Value], results: list[Value], build: HostBackEnd) -> None:
        self.inputs, self.results, self._build = inputs, results, build

    def __call__(self, given: Sequence[Any]) -> list[Any]:
        return self._back_end.run(*map(self._fetched, range(len(given)), given))

    def take_times(self) -> list[tuple[Node, float, int, bool]]:
        return list(self._back_end.take_times()) if "_back_end" in vars(self) else []

    def _fetched(self, place: int, value: object) -> object:
        return value if self.inputs[place].dtype == OBJECT else np.require(value, None, ["A", "E"])

    @cached_property
    def _back_end(self) -> Any:
        cells: list[list[object]] = [[None] for _ in self.inputs]
        signature = Signature(
            self.inputs, cells, [], [], [Numbers.NONE] * len(cells), self._fetched
        )
        with COMPILING:
            return self._build(signature, self.results)


class _Form(NamedTuple):
    """What a compiled program takes for granted about one input."""

    lengths: tuple[int, ...]
    padded: tuple[bool, ...]
    bound: int | None = None  # of a scalar that is used as a size
    is_constant: bool = False


class DeviceStage:
    """Computes what `host` does with XLA. An axis is padded once its length has varied."""

    def __init__(self, host: HostStage, devices: Sequence[Device], report: Report) -> None:
        self.host, self._devices, self._report = host, devices, report
        self.updates: dict[Value, Update] = {}  # of the inputs that may be overwritten
        self._inputs = [x for x in host.inputs if x.dtype != OBJECT]
        self._block, self._size_inputs = scheduled(host.results), _size_inputs(host.results)
        self._programs: dict[tuple[_Form, ...], DonatingProgram | None] = {}
        self._first_sizes: dict[tuple[Value, int | None], int] = {}
        self._varying: set[tuple[Value, int | None]] = set()

    def __call__(self, given: Sequence[Any]) -> list[Any]:
        """Raises `UntraceableError` for a node that must move to the host."""
        values = dict(zip(self.host.inputs, given, strict=True))
        if all(np.size(values[x]) for x in self._inputs):
            for pad in (True, False):
                arrays = [self._reachable(values[x]) for x in self._inputs]
                if (results := self._attempt(arrays, pad)) is not None:
                    return results
                # The attempt has put what it overwrote back into the cells.
                values |= {x: update.cell[0] for x, update in self.updates.items()}
                if not self._varying:
                    break
        # A bad index or a failed assertion gets the CPU's own error.
        return self.host([*values.values()])

    def _reachable(self, value: Array) -> Array:
        if not isinstance(value, jax.Array) or len(value.sharding.device_set) == len(self._devices):
            return value
        with full_precision():
            return jax.device_put(value, sharding(self._devices))

    def _attempt(self, arrays: list[Array], pad: bool) -> list[Array] | None:
        forms = tuple(map(partial(self._form, pad), self._inputs, arrays))
        pairs = list(zip(arrays, forms, strict=True))
        sizes = [n for a, form in pairs for n, p in zip(a.shape, form.padded, strict=True) if p]
        given = [_padded(array, form.lengths) for array, form in pairs], np.array(sizes, "int64")
        with full_precision(), jax.default_device(self._devices[0]):
            if forms not in self._programs:
                self._programs[forms] = self._compiled(forms, *given)
            program = self._programs[forms]
            is_valid, results = program(*given) if program else (False, [])
        return [_cropped(*result) for result in results] if is_valid else None

    def _form(self, pad: bool, x: Value, array: Array) -> _Form:
        if x in self._size_inputs:
            size = int(array)
            varies = self._varies((x, None), size) and pad and size >= 0
            return _Form((), (), bucket(size) if varies else size, not varies)
        pad = pad and isinstance(array, np.ndarray)
        padded = tuple(self._varies((x, i), n) and pad for i, n in enumerate(array.shape))
        lengths = (bucket(n) if p else n for n, p in zip(array.shape, padded, strict=True))
        return _Form(tuple(lengths), padded)

    def _varies(self, key: tuple[Value, int | None], size: int) -> bool:
        if self._first_sizes.setdefault(key, size) != size:
            self._varying.add(key)
        return key in self._varying

    def _compiled(
        self, forms: Sequence[_Form], arrays: Sequence[Array], sizes: Array
    ) -> DonatingProgram | None:
        updates = {self._inputs.index(x): update for x, update in self.updates.items()}
        try:
            return DonatingProgram(partial(self._trace, forms), updates, arrays, sizes)
        except MisfitError:
            return None

    def _trace(self, forms: Sequence[_Form], arrays: Sequence[Array], sizes: jax.Array) -> Outcome:
        given, true_sizes = {}, iter(sizes)
        for x, form, array in zip(self._inputs, forms, arrays, strict=True):
            pairs = zip(form.lengths, form.padded, strict=True)
            axes = tuple(Axis(n, next(true_sizes) if padded else n) for n, padded in pairs)
            bound = None if form.bound is None else np.array(form.bound).astype(array.dtype)
            given[x] = Padded(
                bound if form.is_constant and bound is not None else array, axes, bound
            )
        with collecting_conditions() as conditions:
            results = trace(self._block, given, self._report)
        return all_hold(conditions), [
            (y.array, [axis.size if axis.is_padded else None for axis in y.axes]) for y in results
        ]


def _size_inputs(results: Sequence[Value]) -> set[Value]:
    """The integer scalars among the inputs that say how much room an array needs."""
    lengths: list[Value] = []
    for node in nodes_for(results):
        lengths += (n for y in node.outputs for n in y.shape)
        if node.name == "call":
            lengths += filter(_is_integer, node.inputs)
        elif node.name == "loop" and not all(stack.keep for stack in Loop.of(node).stacks):
            lengths.append(Loop.of(node).steps)
    followed = (*SIZE_ARITHMETIC, "check", "joint", "cond")
    nodes = nodes_for(lengths, lambda node: node.inputs if node.name in followed else ())
    return {*filter(_is_integer, (node.outputs[0] for node in nodes if node.name == "placeholder"))}


def _is_integer(x: Value) -> bool:
    return not x.ndim and "int" in x.dtype


def _padded(array: Array, lengths: tuple[int, ...]) -> Array:
    if array.shape == lengths:
        return array
    padded = np.zeros(lengths, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def _cropped(array: Array, sizes: Sequence[Size | None]) -> Array:
    pairs = zip(array.shape, sizes, strict=True)
    shape = tuple(n if size is None else int(size) for n, size in pairs)
    # On a device, each new shape would compile a program.
    return array if shape == array.shape else np.array(np.asarray(array)[tuple(map(slice, shape))])
