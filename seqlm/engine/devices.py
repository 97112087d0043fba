"""Put shared variables on devices. JAX is imported only when one other than the CPU is named."""

import sys
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, TypeAlias

import aesara
import numpy as np

from seqlm.core import contexts
from seqlm.core.contexts import CPU, Preferred
from seqlm.core.errors import ArgumentError, DeviceError, SeqlmWarning, TheanoConfigurationError
from seqlm.engine.variables import Shared, devices_of, layout_of
from seqlm.model.shards import Layout, is_splittable

__all__ = ["Device", "Placement", "Preferred", "check_present", "place_beside"]

Device: TypeAlias = str | Sequence[str] | Preferred | None


class Placement:
    """Decides where the variables of one model live, and warns once about absent devices."""

    def __init__(self, default: Device) -> None:
        self.default = default
        self._has_warned = False
        if default is not None and not isinstance(default, Preferred):
            check_present(*_names(default))

    def place(self, value: np.ndarray, path: str, device: Device) -> Shared:
        """Make a shared variable that owns `value` and lives on `device`."""
        listed = () if device is None or isinstance(device, str) else _names(device)
        variable = _shared(value, path, self._choose(path, device))
        variable.tag.layout = Layout(listed if is_splittable(path, value.ndim) else ())
        return variable

    def take_over(self, variable: Shared, path: str, device: Device) -> None:
        """Move a variable that graphs may hold already. On a device, it stays unless told."""
        if device is None and devices_of(variable):
            return
        placed = self.place(variable.get_value(borrow=True), path, device)
        variable.tag.layout = placed.tag.layout
        if devices_of(placed) != devices_of(variable):
            container = variable.container
            variable.__class__, container.__class__ = type(placed), type(placed.container)
            container.devices, container.storage[0] = devices_of(placed), placed.container.data

    def _choose(self, path: str, device: Device) -> tuple[Any, ...]:
        configured = contexts.configured_default()
        absent = None
        for choice in (device, self.default, Preferred((configured,) if configured else ()), CPU):
            if choice is None or not (names := _names(choice)):
                continue
            try:
                found = _find_all(names)
                break
            except _AbsentError as error:
                if not isinstance(choice, Preferred):
                    raise DeviceError(f"{path}: {error.describe(start_jax=True)}") from None
                absent = absent or error
        if absent and not self._has_warned:
            self._has_warned = True
            instead = ", ".join(names) if found else "the CPU"
            message = f"{absent.describe(start_jax=False)}; using {instead}"
            warnings.warn(message, SeqlmWarning, stacklevel=1)
        return found


def place_beside(variable: Shared, value: np.ndarray, name: str, suffix: str) -> Shared:
    """Make a shared variable that lives, and is saved, as `variable` is."""
    slot = _shared(value, name, devices_of(variable), variable.type.shape)
    slot.tag.layout = Layout(layout_of(variable).devices, suffix)
    return slot


def check_present(*names: str) -> None:
    """Raise `DeviceError` unless every name is that of a device or a context on this machine."""
    try:
        _find_all(names)
    except _AbsentError as error:
        raise DeviceError(error.describe(start_jax=True)) from None


def _names(device: Any) -> tuple[str, ...]:
    names = device.names if isinstance(device, Preferred) else device
    names = tuple(names) if isinstance(names, list | tuple) else (names,)
    if not all(isinstance(name, str) and name.strip(".") and "/" not in name for name in names):
        raise ArgumentError(f"a device must be a name such as 'cuda0', or a list, not {device!r}")
    if len(set(names)) < len(names):
        raise ArgumentError(f"a device is listed twice in {', '.join(names)}")
    return names


def _find_all(names: Sequence[str]) -> tuple[Any, ...]:
    known = contexts.contexts()
    targets = {name: known.get(name, name) for name in names}
    if set(targets.values()) <= {CPU}:
        return ()
    for name, target in targets.items():
        if target != CPU and not (contexts.is_device_name(target) and find_spec("jax")):
            raise _AbsentError(name, target)
    from seqlm.engine.xla.variables import find_device

    found = {name: find_device(target) for name, target in targets.items()}
    for name, device in found.items():
        if device is None:
            raise _AbsentError(name, targets[name])
    return tuple(dict.fromkeys(found.values()))


class _AbsentError(Exception):
    """Its arguments are a name and the device that the name stands for."""

    def describe(self, start_jax: bool) -> str:
        name, target = self.args
        what = f"device {name!r}" + ("" if name == target else f" ({target})") + " is absent"
        if name == target and not contexts.is_device_name(name):
            what += ", and no context has that name"
        if find_spec("jax") is None:
            return f"{what} (present: cpu; others need JAX, which is seqlm's extra jax)"
        if not start_jax and "jax" not in sys.modules:
            return f"{what} (present: cpu, and JAX's devices from xla:0 on)"
        from seqlm.engine.xla.variables import device_names

        return f"{what} (present: {', '.join([CPU, *device_names()])})"


def _shared(value: np.ndarray, name: str, devices: tuple[Any, ...], shape: Any = None) -> Shared:
    if not devices:
        return aesara.shared(value, name, borrow=True, shape=shape)
    if value.dtype == "float64" and any(device.platform == "gpu" for device in devices):
        raise TheanoConfigurationError(
            f"{name} is float64, which is very slow on a GPU; use float32 (floatX=float32)"
        )
    from seqlm.engine.xla.variables import placed

    return placed(value, name, devices, shape)
