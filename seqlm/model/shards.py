"""TheanoLM's layout for a parameter of a layer that lists devices.

`W` is then a group with a dataset for each device, cut from the last axis: `W/dev0`, `W/dev1`. An
optimizer's arrays lie beside the parts: `W/dev0_velocity`. A `state` is an HDF5 group or, for
reading, a dict of arrays.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import h5py
import numpy as np

from seqlm.core.errors import IncompatibleStateError
from seqlm.core.state import as_text, file_name, read_array, write_array

ORDERS = "seqlm/devices"  # for files without an architecture


class Layout(NamedTuple):
    """The devices that an array is split for, if any, and an optimizer array's suffix."""

    devices: tuple[str, ...] = ()
    suffix: str = ""


def is_splittable(path: str, ndim: int) -> bool:
    """Recurrent matrices stay whole."""
    return ndim > 0 and not f"/{path}".endswith("/step_input/W")


def split(array: np.ndarray, devices: Sequence[str]) -> dict[str, np.ndarray]:
    """Each device's columns. Earlier devices get the extra ones of an uneven split."""
    return dict(zip(devices, np.array_split(array, len(devices), axis=-1), strict=True))


def stored_orders(state: Any) -> dict[str, tuple[str, ...]]:
    """The devices that a file lists, by the path of a layer or of a parameter."""
    orders: dict[str, tuple[str, ...]] = {}
    if not isinstance(state, h5py.Group):
        return orders
    for layer in state.get("architecture/layers", {}).values():
        if "devices" in layer and "name" in layer.attrs:
            listed = layer["devices"].attrs
            names = (listed[key] for key in sorted(filter(str.isdecimal, listed), key=int))
            orders[f"layers/{as_text(layer.attrs['name'])}"] = tuple(map(as_text, names))
    if ORDERS in state:
        orders |= {path: tuple(map(as_text, names)) for path, names in state[ORDERS].attrs.items()}
    return orders


def datasets(
    state: Any,
    path: str,
    layout: Layout = Layout(),  # noqa: B008
    orders: Mapping[str, Sequence[str]] | None = None,
) -> list[str]:
    """The datasets that, joined on the last axis, give the array `path` (with any suffix).

    The order is the one in the file or in `orders`, and otherwise that of `layout`.
    """
    if hasattr(state.get(path), "dtype"):
        return [path]
    owner = path.removesuffix(layout.suffix)
    orders = stored_orders(state) if orders is None else orders
    listed = [orders[p] for p in sorted(orders, reverse=True) if f"{owner}/".startswith(f"{p}/")]
    parts = _part_names(state, owner, layout.suffix)
    for devices in (*listed, layout.devices, parts[:1]):
        names = [f"{owner}/{device}{layout.suffix}" for device in devices]
        if names and len(devices) >= len(parts) and all(name in state for name in names):
            return names
    if expected := next(filter(None, (*listed, layout.devices)), None):
        reason = f"expected parts for {', '.join(expected)}"
    else:
        reason = "the file does not give the order of the parts"
    if parts:
        raise IncompatibleStateError(
            f"{file_name(state)}: {path} is split for {', '.join(parts)}; {reason}"
        )
    return [path]


def read(
    state: Any, path: str, names: Sequence[str], shape: tuple[int, ...], dtype: Any
) -> np.ndarray:
    """Join the `datasets` of `path` into a new array of a known shape."""
    if len(names) == 1 or not shape:
        return read_array(state, names[0], shape, dtype)
    widths = [(getattr(state[name], "shape", None) or (0,))[-1] for name in names]
    parts = [
        read_array(state, name, (*shape[:-1], width), dtype)
        for name, width in zip(names, widths, strict=True)
    ]
    if sum(widths) != shape[-1]:
        raise IncompatibleStateError(
            f"{file_name(state)}: {path}: expected shape {shape}, "
            f"found {(*shape[:-1], sum(widths))} in {len(names)} parts"
        )
    return np.concatenate(parts, axis=-1)


def write(state: h5py.Group, path: str, array: np.ndarray, layout: Layout) -> None:
    """Store the array `path` (with any suffix), split if `layout` lists devices."""
    owner = path.removesuffix(layout.suffix)
    beside_whole = layout.suffix and isinstance(state.get(owner), h5py.Dataset)
    if not layout.devices or beside_whole:
        write_array(state, path, array)
        return
    old = state.get(path)
    if isinstance(old, h5py.Dataset) or (
        old is not None and not set(_part_names(state, path, "")) <= set(layout.devices)
    ):
        del state[path]
    for device, part in split(array, layout.devices).items():
        write_array(state, f"{owner}/{device}{layout.suffix}", part)
    state.require_group(ORDERS).attrs[owner] = list(layout.devices)


def _part_names(state: Any, owner: str, suffix: str) -> list[str]:
    """The devices that `owner` has parts for, in no particular order."""
    if isinstance(state, h5py.Group):
        group = state.get(owner)
        members = group.items() if isinstance(group, h5py.Group) else ()
        names = [name for name, member in members if isinstance(member, h5py.Dataset)]
    else:
        names = [key.removeprefix(f"{owner}/") for key in state if key.startswith(f"{owner}/")]
    names = [n.removesuffix(suffix) for n in names if n.endswith(suffix) and "/" not in n]
    return [name for name in names if not any(name.startswith(f"{other}_") for other in names)]
