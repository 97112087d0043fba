"""The dictionary of a model's shared variables."""

import math
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from seqlm.core.checks import check_integer
from seqlm.core.errors import ArgumentError
from seqlm.core.state import stamp_version
from seqlm.engine.blocks import Blocks, Deferred, Initializer
from seqlm.engine.devices import Device, Placement
from seqlm.engine.streams import RandomStreams, name_hash
from seqlm.engine.variables import Shared, Unfed, load_variables, save_variables, shape_of


class Parameters(Mapping[str, Shared]):
    """Shared variables by path. A path such as `layers/lstm/W` also names the HDF5 dataset.

    `seed` decides the initial weights and every dropout mask; by default it is random.
    `dtype` is "float32" or "float64", and all floats are cast to it. If it is not given, layers
    use float32, and a NumPy array that you add keeps its own type. A device is "cpu", "cuda0",
    "xla:1" or a context's name; a variable that is given a list of them is sharded over those.
    """

    # A model's parameters are one object, not a value.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(
        self, *, seed: int | None = None, dtype: Any = None, default_device: Device = None
    ) -> None:
        self.dtype = _float_type(dtype)
        self._placement = Placement(default_device)
        self.random = RandomStreams(seed)
        self._casts_arrays = dtype is not None
        self._variables: dict[str, Shared] = {}
        self._deferred: dict[str, tuple[Deferred, Blocks]] = {}

    def __getitem__(self, path: str) -> Shared:
        return self._variables[path]

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{path}: {shape_of(variable)}" for path, variable in self.items())
        return f"Parameters({shapes})"

    @property
    def default_device(self) -> Device:
        """Where a variable lives unless it is given a device."""
        return self._placement.default

    @property
    def total_size(self) -> int:
        """The number of elements in all the variables."""
        return sum(math.prod(shape_of(variable)) for variable in self.values())

    def get_variables(self) -> dict[str, Shared]:
        """A dict from path to variable, in the order of adding."""
        return dict(self._variables)

    def add(self, path: str, value: Any, device: Device = None) -> Shared:
        """Add a variable that holds a copy of `value`, and return it."""
        self._check_new(path)
        array = np.asarray(value)
        if array.dtype.kind not in "biufc":
            raise ArgumentError(f"{path}: expected numbers, found dtype {array.dtype}")
        dtype = array.dtype.newbyteorder("=")
        if dtype.kind == "f" and (self._casts_arrays or not hasattr(value, "dtype")):
            dtype = np.dtype(self.dtype)
        return self._own(path, np.array(array, dtype, order="C"), device)

    def create(
        self,
        path: str,
        shape: Sequence[int],
        initializer: Initializer | Deferred,
        *,
        blocks: int = 1,
        axis: int = 0,
        device: Device = None,
    ) -> Shared:
        """Add a float variable that `initializer` fills, and return it.

        The variable is cut into `blocks` along `axis`, and the initializer is asked for one at a
        time, so a large source is never copied whole.
        """
        self._check_new(path)
        shape = tuple(check_integer(f"{path}: a size", size) for size in shape)
        if check_integer("blocks", blocks) > 1 and not (
            -len(shape) <= axis < len(shape) and blocks <= shape[axis]
        ):
            raise ArgumentError(f"{path}: axis {axis} of {shape} cannot make {blocks} blocks")
        if isinstance(initializer, type) or not callable(initializer):
            raise ArgumentError(
                f"{path}: expected an initializer, such as nn.initializers.Normal() or "
                f"Constant(value), found {reprlib.repr(initializer)}"
            )
        layout = Blocks(path, shape, blocks, axis, (self.random.seed, name_hash(path)))
        if not isinstance(initializer, Deferred):
            return self._own(path, layout.fill(initializer, self.dtype), device)
        initializer.check(shape, self.dtype)
        variable = self._own(path, np.empty(shape, self.dtype), device)
        variable.container.storage[0] = Unfed(path, shape)
        self._deferred[path] = initializer, layout
        return variable

    def initialize(self, feed_dict: Mapping[Any, Any]) -> None:
        """Fill the variables that come from placeholders. Each must have been fed by now."""
        values = {}
        for path, (placeholder, layout) in self._deferred.items():
            if placeholder in feed_dict:
                values[path] = layout.fill(placeholder.fed_with(feed_dict[placeholder]), self.dtype)
            elif isinstance(unfed := self[path].container.data, Unfed):
                unfed.refuse()
        for path, value in values.items():
            self[path].set_value(value, borrow=True)

    def get_state(self, state: Any) -> None:
        """Write the variables and the random state to an HDF5 file or group."""
        save_variables(state, self)
        self.random.get_state(state)
        stamp_version(state)

    def set_state(self, state: Any) -> None:
        """Read the variables from an HDF5 file or group, or from a dict of arrays.

        Raises `IncompatibleStateError`, and changes nothing, if a path is missing or has another
        shape or kind of number. Floats of another width are cast.
        """
        key = self.random.read_state(state)
        load_variables(state, self)
        self.random.key.set_value(key)

    def _own(self, path: str, value: np.ndarray, device: Device) -> Shared:
        self._variables[path] = self._placement.place(value, path, device)
        return self._variables[path]

    def _check_new(self, path: str) -> None:
        if not isinstance(path, str) or {"", "."} & set(path.removeprefix("/").split("/")):
            raise ArgumentError(f"a path must be names joined by single slashes, not {path!r}")
        if path in self:
            raise ArgumentError(f"{path} is already among the parameters")
        for other in self:
            if other.startswith(f"{path}/") or path.startswith(f"{other}/"):
                raise ArgumentError(f"{path} and {other} cannot both be saved: one holds the other")


def _float_type(dtype: Any) -> str:
    for name in ("float32", "float64"):
        if dtype is None or dtype in (name, np.dtype(name).type):
            return name
    raise ArgumentError(f"dtype must be float32 or float64, not {dtype!r}")
