"""TheanoLM's layout for a parameter of a layer that lists devices.

`W` is then a group with a dataset for each device, cut from the last axis: `W/dev0`, `W/dev1`. An
optimizer's arrays lie beside the parts: `W/dev0_velocity`.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from seqlm.core.errors import IncompatibleStateError, InputError
from seqlm.core.store import State, Store, as_text
from seqlm.model import groups, paths
from seqlm.model.elements import read_elements
from seqlm.model.training_state import record_suffix


class Layout(NamedTuple):
    """The devices that an array is split for, if any, and an optimizer array's suffix."""

    devices: tuple[str, ...] = ()
    suffix: str = ""


def is_splittable(path: str, ndim: int) -> bool:
    """Recurrent matrices stay whole."""
    return ndim > 0 and not f"/{path}".endswith(f"/{paths.STEP_WEIGHTS}")


def split(path: str, array: np.ndarray, layout: Layout) -> dict[str, np.ndarray]:
    """Each device's columns by their path. Earlier devices get an uneven split's extra ones."""
    names = _part_paths(path.removesuffix(layout.suffix), layout.devices, layout.suffix)
    return dict(zip(names, np.array_split(array, len(names), axis=-1), strict=True))


def stored_orders(state: State) -> dict[str, tuple[str, ...]]:
    """The devices that a file lists, by the path of a layer or of a parameter."""
    store = Store.of(state)
    named = [layer for layer in read_elements(store) if "name" in layer]
    listed = {groups.layer_path(layer["name"]): layer["devices"] for layer in named}
    listed |= dict(store.attributes.get(groups.DEVICES, {}))
    return {path: tuple(map(as_text, np.ravel(names))) for path, names in listed.items()}


def datasets(
    state: State,
    path: str,
    layout: Layout = Layout(),  # noqa: B008
    orders: Mapping[str, Sequence[str]] | None = None,
) -> list[str]:
    """The datasets that, joined on the last axis, give the array `path` (with any suffix).

    The order is the one in the file or in `orders`, and otherwise that of `layout`.
    """
    store = Store.of(state)
    if path in store.arrays:
        return [path]
    owner = path.removesuffix(layout.suffix)
    orders = stored_orders(store) if orders is None else orders
    listed = _orders_for(owner, orders)
    parts = _stored_devices(store, owner, layout.suffix)
    for devices in (*listed, layout.devices, parts[:1]):
        names = _part_paths(owner, devices, layout.suffix)
        if names and len(devices) >= len(parts) and all(name in store.arrays for name in names):
            return names
    if expected := next(filter(None, (*listed, layout.devices)), None):
        reason = f"expected parts for {', '.join(expected)}"
    else:
        reason = "the file does not give the order of the parts"
    if parts:
        raise IncompatibleStateError(
            f"{store.name}: {path} is split for {', '.join(parts)}; {reason}"
        )
    return [path]


def read(
    state: State, path: str, names: Sequence[str], shape: tuple[int, ...], dtype: DTypeLike
) -> np.ndarray:
    """Join the `datasets` of `path` into a new array of a known shape."""
    store = Store.of(state)
    if len(names) == 1 or not shape:
        return store.read(names[0], shape, dtype)
    widths = [(getattr(store.arrays[name], "shape", None) or (0,))[-1] for name in names]
    parts = [
        store.read(name, (*shape[:-1], width), dtype)
        for name, width in zip(names, widths, strict=True)
    ]
    if sum(widths) != shape[-1]:
        raise IncompatibleStateError(
            f"{store.name}: {path}: expected shape {shape}, "
            f"found {(*shape[:-1], sum(widths))} in {len(names)} parts"
        )
    return np.concatenate(parts, axis=-1)


def write(state: State, path: str, array: np.ndarray, layout: Layout) -> None:
    """Store the array `path` (with any suffix), split if `layout` lists devices."""
    store, owner = Store.of(state), path.removesuffix(layout.suffix)
    record_suffix(store, path, layout.suffix)
    if not layout.devices or (layout.suffix and owner in store.arrays):
        store.arrays[path] = array
        return
    if path in store.arrays or not set(_stored_devices(store, path, "")) <= set(layout.devices):
        store.discard(path)
    store.arrays.update(split(path, array, layout))
    record_orders(store, {owner: layout.devices})


def record_orders(store: Store, orders: Mapping[str, Sequence[str]]) -> None:
    """Say in which order each parameter's parts join, for files without an architecture."""
    store.annotate(groups.DEVICES, {p: np.array(devices, object) for p, devices in orders.items()})


def join_all(store: Store) -> None:
    """Make every parameter and slot whole, in a store in memory."""
    orders, recorded = stored_orders(store), store.attributes.pop(groups.DEVICES, {})
    layers = [path for path in orders if path not in recorded]
    split_ones: dict[str, Store] = defaultdict(lambda: Store(store.name))
    for path, array in store.arrays.items():
        owner = path.rpartition("/")[0]
        if owner in recorded or (
            paths.names_parameter(owner) and groups.is_within(owner.rpartition("/")[0], *layers)
        ):
            split_ones[owner].arrays[path] = array
    for owner, parts in split_ones.items():
        listed = next(filter(None, _orders_for(owner, orders)), ())
        devices = listed or _stored_devices(parts, owner, "")
        names = [name for name in parts.members(owner) if name not in devices[1:]]
        for suffix in [n.removeprefix(devices[0]) for n in names if _is_for(n, devices[0])] or [""]:
            found = datasets(parts, owner + suffix, Layout(suffix=suffix), {owner: listed})
            arrays = [store.arrays.pop(name) for name in found]
            try:
                whole = np.concatenate(arrays, axis=-1) if len(arrays) > 1 else arrays[0]
            except ValueError as error:
                raise InputError(f"{owner + suffix} cannot be joined: {error}") from None
            store.arrays[owner + suffix] = whole


def _orders_for(owner: str, orders: Mapping[str, Sequence[str]]) -> list[Sequence[str]]:
    """The parameter's own, and then those of the groups that hold it."""
    enclosing = accumulate(owner.split("/"), "{}/{}".format)
    return [orders[path] for path in enclosing if path in orders][::-1]


def _is_for(name: str, device: str) -> bool:
    return f"{name}_".startswith(f"{device}_")


def _part_paths(owner: str, devices: Sequence[str], suffix: str) -> list[str]:
    return [f"{owner}/{device}{suffix}" for device in devices]


def _stored_devices(store: Store, owner: str, suffix: str) -> list[str]:
    """The devices that `owner` has parts for, in no particular order."""
    names = [name for name in store.members(owner) if f"{owner}/{name}" in store.arrays]
    names = [name.removesuffix(suffix) for name in names if name.endswith(suffix)]
    return [name for name in names if not any(name.startswith(f"{other}_") for other in names)]
