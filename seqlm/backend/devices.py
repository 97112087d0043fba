"""Put shared variables on devices."""

import warnings
from typing import NamedTuple

import aesara
import numpy as np

from seqlm.backend.errors import DeviceError, SeqlmWarning
from seqlm.backend.variables import Shared


class Preferred(NamedTuple):
    """Devices that a file names. If they are absent, the CPU is used, with a warning."""

    names: tuple[str, ...]


def place(value: np.ndarray, name: str, device: str | Preferred | None) -> Shared:
    """Make a shared variable that owns `value` and lives on `device`."""
    if isinstance(device, Preferred):
        warnings.warn("the model's devices are absent; using the CPU", SeqlmWarning, stacklevel=1)
    elif device not in (None, "cpu"):
        raise DeviceError(f"{name}: device {device!r} is absent; the only device is 'cpu'")
    return aesara.shared(value, name, borrow=True)


def place_beside(variable: Shared, value: np.ndarray, name: str) -> Shared:
    """Make a shared variable of the type of `variable`, and on its device."""
    return aesara.shared(value, name, borrow=True, shape=variable.type.shape)
