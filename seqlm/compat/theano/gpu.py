"""The names that scripts import from the GPU back ends, whether or not they go on to use one.

Those with a plain meaning work on the CPU. The others can be imported, subclassed and unpickled.
"""

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache
from importlib import import_module
from typing import Any

import aesara.tensor as at
from aesara.link.c.type import generic
from aesara.tensor.sharedvar import TensorSharedVariable

from seqlm.compat.theano import placing
from seqlm.compat.theano.classes import TensorType
from seqlm.compat.theano.modules import advice
from seqlm.compat.theano.pickles import Remnant
from seqlm.core.errors import DeviceError

__all__ = [
    "CudaNdarraySharedVariable",
    "CudaNdarrayType",
    "GpuArrayType",
    "dnn_conv",
    "dnn_pool",
    "gpu_context_type",
    "gpu_cut_copies",
    "gpu_optimizer",
    "gpu_optimizer2",
    "gpu_seqopt",
    "register_opt",
]

_OF_THE_BACK_ENDS = """
    *Gpu* CURAND* CudaNdarray* Dnn* HideC Kernel NVCC* active_device_* dnn_* get_context gpu_*
    gpuarray_* infer_context_name load_w local_* mem_info work_dtype write_w
"""

cuda_available = cuda_enabled = pygpu_activated = False
pygpu = None


def use(device: str, *args: Any, **kwargs: Any) -> None:
    """Scripts call this to move to a GPU."""
    placing.choose("device", device)


def dnn_available(*context: Any) -> bool:
    return False


class _Absent(Remnant):
    """It can be made, as scripts do while they load, but not applied."""

    def __init__(self, *arguments: object, **options: object) -> None:
        pass

    def __call__(self, *arguments: object, **options: object) -> None:
        name = type(self).__name__
        raise DeviceError(f"{name} needs a GPU back end: {advice(f'theano.gpuarray.{name}')}")


@cache
def __getattr__(name: str) -> object:
    if not any(fnmatchcase(name, pattern) for pattern in _OF_THE_BACK_ENDS.split()):
        raise AttributeError(name)
    kind = type(name, (_Absent,), {})
    return kind() if name.islower() else kind  # a function or an Op, or else a class


class _UnusedRewrites:
    def register(self, *arguments: object, **options: object) -> None:
        """No graph moves to a GPU by a rewrite."""


gpu_optimizer = gpu_optimizer2 = gpu_seqopt = gpu_cut_copies = _UnusedRewrites()
gpu_context_type = generic  # an Op's `params_type` needs a real type


# These three make and unpickle what lives on the CPU, so `isinstance` never finds one of them.
class GpuArrayType(TensorType):
    def __init__(
        self, dtype: str, broadcastable: Any, context_name: Any = None, name: Any = None
    ) -> None:
        super().__init__(dtype, broadcastable, name)


class CudaNdarrayType(TensorType):
    def __init__(
        self, broadcastable: Any, name: str | None = None, dtype: str | None = None
    ) -> None:
        super().__init__(dtype or "float32", broadcastable, name)


class CudaNdarraySharedVariable(TensorSharedVariable):
    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__class__ = TensorSharedVariable
        self.__setstate__(state)


def register_opt(*tags: object, **options: object) -> Callable[[Any], Any]:
    """A rewrite that moves a graph to the GPU has nothing to do."""
    return lambda rewrite: rewrite


def stay_on_the_cpu(x: Any, context_name: str | None = None) -> Any:
    return at.as_tensor_variable(x)


def dnn_conv(
    img: Any,
    kerns: Any,
    border_mode: Any = "valid",
    subsample: tuple[int, int] = (1, 1),
    conv_mode: str = "conv",
    *,
    dilation: tuple[int, int] = (1, 1),
) -> Any:
    options = {"filter_flip": conv_mode == "conv", "filter_dilation": dilation}
    convolve = import_module("theano.tensor.nnet").conv2d
    return convolve(img, kerns, None, None, border_mode, subsample, **options)


def dnn_pool(img: Any, ws: Any, stride: Any = (1, 1), mode: str = "max", pad: Any = (0, 0)) -> Any:
    pool = import_module("theano.tensor.signal.pool").pool_2d
    return pool(img, ws, True, stride, pad, "average_inc_pad" if mode == "average" else mode)
