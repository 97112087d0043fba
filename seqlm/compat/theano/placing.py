"""Theano's `device` and `contexts` settings, on the devices that JAX sees."""

import warnings
from functools import cache
from importlib.util import find_spec
from typing import Any

from aesara.compile import SharedVariable
from aesara.tensor.sharedvar import TensorSharedVariable

from seqlm.core import contexts
from seqlm.core.errors import SeqlmWarning

_names = {"device": contexts.CPU}
_contexts: dict[str, str] = {}


def choose(setting: str, value: str) -> None:
    """Take `device`, `contexts` or `init_gpu_device`, which only made a device ready."""
    if setting == "contexts":
        _contexts.update(named := contexts.parse_contexts(value, "contexts"))
        for name in named.values():
            _find(name)
    elif value:
        _names[setting] = value
        _find(value)


def on_its_device(variable: SharedVariable, target: str | None) -> SharedVariable:
    """The same on the device that `target` or the settings name. Scalars stay, as they did."""
    name = _names["device"] if target is None else _contexts.get(target, target)
    device = _find(name)
    is_array = type(variable) is TensorSharedVariable and variable.ndim
    if device is None or not is_array or variable.dtype.startswith("complex"):
        return variable
    from seqlm.engine.xla.variables import placed

    moved = placed(variable.get_value(borrow=True), variable.name, (device,), variable.type.shape)
    moved.container.allow_downcast = variable.container.allow_downcast
    moved.tag.lends_copies = True
    return moved


def _find(name: str) -> Any:
    if name == contexts.CPU:
        return None
    if contexts.is_device_name(name) and find_spec("jax"):
        from seqlm.engine.xla.variables import find_device

        if (device := find_device(name)) is not None:
            return device
    _warn_of_absence()
    return None


@cache
def _warn_of_absence() -> None:
    message = "the GPU that Theano's settings name is not one that JAX sees: this runs on the CPU"
    warnings.warn(message, SeqlmWarning, stacklevel=1)
