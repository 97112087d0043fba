"""Shared variables whose values stay on JAX's devices."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import aesara.tensor as at
import jax
import jax.experimental
import numpy as np
from aesara.compile import optdb
from aesara.graph import Apply, FunctionGraph, Op, Variable
from aesara.graph.rewriting.basic import graph_rewriter
from aesara.link.basic import Container
from aesara.tensor.sharedvar import TensorSharedVariable
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Device: TypeAlias = Any  # JAX declares its class only when it runs

FETCH_REWRITE = "seqlm_fetch_placed_variables"

# Older releases of JAX have the second of each pair.
_enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64
_on_one_device = (
    getattr(jax.sharding, "make_single_device_sharding", None) or jax.sharding.SingleDeviceSharding
)


def _devices(platform: str | None = None) -> list[Device]:
    try:
        return jax.local_devices(backend=platform)
    except RuntimeError:  # no such platform
        return []


def find_device(name: str) -> Device | None:
    """The device for `cpu`, `cudaN`, `gpuN` or `xla:N`, or None if it is absent."""
    kind = name.rstrip("0123456789")
    devices = _devices({"cpu": "cpu", "cuda": "gpu", "gpu": "gpu", "xla:": None}[kind])
    index = int(name.removeprefix(kind) or 0)
    return devices[index] if index < len(devices) else None


def device_names() -> list[str]:
    gpus = [f"cuda{index}" for index in range(len(_devices("gpu")))]
    return [*gpus, *(f"xla:{index}" for index in range(len(_devices())))]


def sharding(devices: Iterable[Device], shape: tuple[int, ...] = ()) -> jax.sharding.Sharding:
    """Cut the last axis that the devices can share equally. If there is none, each has a copy."""
    ordered = sorted(set(devices), key=lambda device: device.id)
    if len(ordered) == 1:
        return _on_one_device(ordered[0])
    even = [axis for axis, size in enumerate(shape) if size % len(ordered) == 0]
    spec = PartitionSpec(*[None] * even[-1], "devices") if even else PartitionSpec()
    return NamedSharding(Mesh(np.array(ordered), ("devices",)), spec)


@contextmanager
def full_precision() -> Iterator[None]:
    """Keep 64-bit types and, unless the user has chosen otherwise, all of float32 in products."""
    products = jax.config.jax_default_matmul_precision or "highest"
    with _enable_x64(True), jax.default_matmul_precision(products):
        yield


def _copied(value: Any) -> Any:
    """An update overwrites a variable's JAX array, so nobody else may hold it."""
    with full_precision():
        return value.copy() if isinstance(value, jax.Array) else value


class PlacedContainer(Container):
    """Moves whatever it is given to `devices`."""

    devices: tuple[Device, ...]

    def put(self, value: Any) -> jax.Array:
        if not isinstance(value, jax.Array) or not self._fits(value):
            # On a host device, JAX would go on using the memory that it is given.
            value = np.array(self.type.filter(value, allow_downcast=self.allow_downcast))
        wanted = sharding(self.devices, value.shape)
        if isinstance(value, jax.Array) and value.committed and value.sharding == wanted:
            return value
        with full_precision():
            return jax.device_put(value, wanted)

    def _fits(self, value: jax.Array) -> bool:
        return self.type.is_super(at.TensorType(value.dtype.name, value.shape))

    def _store(self, value: Any) -> None:
        self.storage[0] = self.put(value)

    data = value = property(Container.__get__, _store)

    def __deepcopy__(self, memo: dict[int, Any]) -> "PlacedContainer":
        copy = PlacedContainer(self.type, [_copied(self.data)], name=self.name)
        copy.devices = self.devices
        return copy

    def __reduce__(self) -> Any:
        return Container, (self.type, [np.array(self.data)])  # a device cannot be pickled


class PlacedVariable(TensorSharedVariable):
    def get_value(self, borrow: bool = False, return_internal_type: bool = False) -> Any:
        """A NumPy array or, with `return_internal_type`, the JAX array. Only a copy is writable."""
        if return_internal_type:
            return self.container.data if borrow else _copied(self.container.data)
        is_view = borrow and not getattr(self.tag, "lends_copies", False)  # old code writes to it
        return np.asarray(self.container.data) if is_view else np.array(self.container.data)

    def set_value(self, new_value: Any, borrow: bool = False) -> None:
        self.container.data = new_value if borrow else _copied(new_value)

    def zero(self, borrow: bool = False) -> None:
        self.set_value(np.zeros(self.container.data.shape, self.dtype))


def placed(
    value: np.ndarray, name: str, devices: tuple[Device, ...], shape: tuple[int | None, ...] | None
) -> PlacedVariable:
    kind = at.TensorType(value.dtype.name, (None,) * value.ndim if shape is None else shape)
    container = PlacedContainer(kind, [None], name=name)
    container.devices, container.data = devices, value
    return PlacedVariable(type=kind, value=None, strict=None, container=container, name=name)


class Fetch(Op):
    """A placed variable's value as a NumPy array."""

    __props__ = ()

    def make_node(self, variable: Variable) -> Apply:
        return Apply(self, [variable], [variable.type()])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0] = np.array(inputs[0])


@graph_rewriter
def _fetch_placed_variables(fgraph: FunctionGraph) -> None:
    """Lets `aesara.function` and `eval` run such a graph, on the CPU."""
    for variable in fgraph.inputs:
        if isinstance(variable, PlacedVariable):
            fetched = Fetch()(variable)
            for client, index in list(fgraph.clients[variable]):
                fgraph.change_node_input(client, index, fetched)


optdb.register(FETCH_REWRITE, _fetch_placed_variables, "fast_run", "fast_compile", position=-1)
