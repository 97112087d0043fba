"""The version, and the answers that scripts get when they ask for a GPU."""

import struct
from typing import Any

from seqlm.compat.theano.flags import warn_of_gpu

version = short_version = full_version = "1.0.5"
PY3 = enable_sparse = True
cuda_available = cuda_enabled = pygpu_activated = False
pygpu = None


def use(device: str, *args: Any, **kwargs: Any) -> None:
    """Scripts call this to move to a GPU."""
    if device != "cpu":
        warn_of_gpu()


def dnn_available(*context: Any) -> bool:
    return False


def local_bitwidth() -> int:
    return 8 * struct.calcsize("P")
