"""The parts of a graph that run on the devices, and those that run on the host between them."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import aesara
import jax
import numpy as np
from aesara.graph import Apply, Variable
from aesara.graph.basic import ancestors
from aesara.tensor.shape import Shape, Shape_i

from seqlm.engine.runtime import Mode, ProgramLinker
from seqlm.engine.xla.donation import DonatingProgram, Update
from seqlm.engine.xla.tracing import LoweringError, nodes_between, trace
from seqlm.engine.xla.values import Axis, UnboundedError, Value, all_hold, collecting_conditions
from seqlm.engine.xla.variables import full_precision, sharding


def bucket(size: int) -> int:
    """The length that an axis is padded to: 8, 16, 32, 48, 64, 96, 128, 192 and so on."""
    power = 1 << (max(size, 8) - 1).bit_length()
    return power * 3 // 4 if 32 < size <= power * 3 // 4 else power


class HostStage:
    """Computes `outputs` from `inputs` on the CPU."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self.inputs, self.outputs = list(inputs), list(outputs)

    def __call__(self, values: Sequence[Any]) -> list[Any]:
        return self._function(*(np.asarray(v) if isinstance(v, jax.Array) else v for v in values))

    @cached_property
    def _function(self) -> Any:
        fresh = {variable: variable.type() for variable in self.inputs}
        copies = dict(fresh)
        for node in nodes_between(self.inputs, self.outputs):
            twin = node.clone_with_new_inputs([copies.get(v, v) for v in node.inputs])
            copies = dict(zip(node.outputs, twin.outputs, strict=True)) | copies
        outputs = [copies[variable] for variable in self.outputs]
        mode = Mode(ProgramLinker(), None)
        function = aesara.function(
            [*fresh.values()], outputs, mode, accept_inplace=True, on_unused_input="ignore"
        )
        function.trust_input = True
        return function


class _Form(NamedTuple):
    """What a compiled program takes for granted about one input."""

    lengths: tuple[int, ...]
    padded: tuple[bool, ...]
    bound: int | None = None  # of a scalar that is used as a size
    is_constant: bool = False


class DeviceStage:
    """Computes `outputs` from `inputs` with XLA. An axis is padded once its length has varied."""

    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], devices: Sequence[Any]
    ) -> None:
        self.inputs, self.outputs, self._devices = list(inputs), list(outputs), devices
        self._host = HostStage(inputs, outputs)
        self.updates: dict[int, Update] = {}  # by input, where it may be overwritten
        self._programs: dict[tuple[_Form, ...], DonatingProgram] = {}
        self._first_sizes: dict[tuple[int, int | None], int] = {}
        self._varying: set[tuple[int, int | None]] = set()
        self._size_inputs: set[Variable] = set()

    def __call__(self, values: Sequence[Any]) -> list[Any]:
        """Raises `LoweringError` for a node that cannot be traced."""
        if all(np.size(value) for value in values):
            for pad in (True, False):
                if (results := self._attempt(self._arrays(values), pad)) is not None:
                    return results
        # A bad index or a failed assertion gets the CPU's own error.
        return self.on_host(values)

    def on_host(self, values: Sequence[Any]) -> list[Any]:
        return self._host(self._arrays(values))

    def _arrays(self, values: Sequence[Any]) -> list[Any]:
        """An attempt that failed has put what it overwrote back into the cells."""
        current = {index: update.cell[0] for index, update in self.updates.items()}
        return [self._reachable(current.get(index, value)) for index, value in enumerate(values)]

    def _reachable(self, value: Any) -> Any:
        if not isinstance(value, jax.Array):
            return np.asarray(value)
        if len(value.sharding.device_set) == len(self._devices):
            return value
        with full_precision():
            return jax.device_put(value, sharding(self._devices))

    def _attempt(self, arrays: list[Any], pad: bool) -> list[Any] | None:
        forms = tuple(self._form(index, array, pad) for index, array in enumerate(arrays))
        pairs = list(zip(arrays, forms, strict=True))
        sizes = [n for a, form in pairs for n, p in zip(a.shape, form.padded, strict=True) if p]
        padded = [_padded(array, form.lengths) for array, form in pairs]
        given = padded, np.array(sizes, "int64")
        try:
            with full_precision(), jax.default_device(self._devices[0]):
                if forms not in self._programs:
                    compute = partial(self._trace, forms)
                    self._programs[forms] = DonatingProgram(compute, self.updates, *given)
                valid, results = self._programs[forms](*given)
        except LoweringError as error:
            if _is_unbounded(error) and self._find_size_inputs(error.node):
                return self._attempt(arrays, pad)
            raise
        return [_cropped(*result) for result in results] if valid else None

    def _form(self, index: int, array: Any, pad: bool) -> _Form:
        if self.inputs[index] in self._size_inputs:
            varies = self._varies((index, None), int(array)) and pad and array >= 0
            return _Form((), (), bucket(int(array)) if varies else int(array), not varies)
        pad = pad and isinstance(array, np.ndarray)
        padded = tuple(self._varies((index, i), n) and pad for i, n in enumerate(array.shape))
        lengths = (bucket(n) if p else n for n, p in zip(array.shape, padded, strict=True))
        return _Form(tuple(lengths), padded)

    def _varies(self, key: tuple[int, int | None], size: int) -> bool:
        if self._first_sizes.setdefault(key, size) != size:
            self._varying.add(key)
        return key in self._varying

    def _find_size_inputs(self, node: Apply) -> bool:
        """Note the integer scalars that a node may get a length from, and tell if any is new."""
        everything = list(ancestors(node.inputs, self.inputs))
        measured = [v for v in everything if v.owner and isinstance(v.owner.op, Shape | Shape_i)]
        found = set(ancestors(node.inputs, [*self.inputs, *measured])) & set(self.inputs)
        new = {v for v in found if v.type.ndim == 0 and "int" in v.dtype} - self._size_inputs
        self._size_inputs |= new
        return bool(new)

    def _trace(self, forms: Sequence[_Form], arrays: Sequence[Any], sizes: Any) -> Any:
        values, true_sizes = [], iter(sizes)
        for form, array in zip(forms, arrays, strict=True):
            pairs = zip(form.lengths, form.padded, strict=True)
            axes = tuple(Axis(n, next(true_sizes) if padded else n) for n, padded in pairs)
            bound = None if form.bound is None else np.array(form.bound).astype(array.dtype)
            values.append(Value(bound if form.is_constant else array, axes, bound))
        with collecting_conditions() as conditions:
            results = trace(self.inputs, self.outputs, values)
        return all_hold(conditions), [
            (value.array, [axis.size if axis.is_padded else None for axis in value.axes])
            for value in results
        ]


def _is_unbounded(error: BaseException | None) -> bool:
    while isinstance(error, LoweringError):
        error = error.__cause__
    return isinstance(error, UnboundedError)


def _padded(array: Any, lengths: tuple[int, ...]) -> Any:
    if array.shape == lengths:
        return array
    padded = np.zeros(lengths, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def _cropped(array: Any, sizes: Sequence[Any]) -> Any:
    shape = tuple(
        n if size is None else int(size) for n, size in zip(array.shape, sizes, strict=True)
    )
    # On a device, each new shape would compile a program.
    return array if shape == array.shape else np.array(np.asarray(array)[tuple(map(slice, shape))])
