"""Make Aesara's convolutions usable.

Its C version in two dimensions fails on a typing slip, and its Python version loops over every
image and pair of channels. Here that one is a matrix product, which needs no compiler.
"""

from typing import Any

import aesara.tensor as at
import numpy as np
from aesara.graph import Apply
from numpy.lib.stride_tricks import sliding_window_view

from seqlm.compat.facades import import_quietly

REWRITES_TO_C = ("conv_opts", "AbstractConvCheck")
_ELEMENTS_AT_ONCE = 1 << 22

_Convolution = import_quietly("aesara.tensor.nnet.abstract_conv").BaseAbstractConv
_convolve_in_loops = _Convolution.conv


def mend_convolutions() -> None:
    _Convolution.conv = _convolve
    import_quietly("aesara.tensor.nnet.corr").CorrMM.make_node = _make_correlation_node


def _convolve(
    op: Any,
    img: np.ndarray,
    kern: np.ndarray,
    mode: str = "valid",
    dilation: Any = 1,
    num_groups: int = 1,
    unshared: bool = False,
    direction: str = "forward",
) -> np.ndarray:
    if unshared or img.shape[1] != kern.shape[1] * num_groups:  # the loops word the error
        return _convolve_in_loops(op, img, kern, mode, dilation, num_groups, unshared, direction)
    space = tuple(range(2, img.ndim))
    steps = np.broadcast_to(dilation, len(space))
    spans = (np.array(kern.shape[2:]) - 1) * steps + 1
    if mode == "full":
        img = np.pad(img, [(0, 0), (0, 0), *((span - 1, span - 1) for span in spans)])
    windows: Any = sliding_window_view(img, tuple(spans), space)
    windows = windows[(..., *(slice(None, None, step) for step in steps))]
    output = np.empty((len(img), len(kern), *windows.shape[2 : img.ndim]), img.dtype)
    summed = (1, *range(img.ndim, windows.ndim)), (1, *space)
    images = max(1, _ELEMENTS_AT_ONCE // max(1, windows[:1].size))
    for inputs, filters, outputs in zip(
        np.split(windows, num_groups, axis=1),
        np.split(np.flip(kern, space), num_groups),
        np.split(output, num_groups, axis=1),
        strict=True,
    ):
        for start in range(0, len(img), images):
            part = slice(start, start + images)
            outputs[part] = np.moveaxis(np.tensordot(inputs[part], filters, summed), -1, 1)
    return output


def _make_correlation_node(op: Any, img: Any, kern: Any) -> Apply:
    img, kern = op.as_common_dtype(at.as_tensor_variable(img), at.as_tensor_variable(kern))
    if (img.ndim, kern.ndim) != (4, 6 if op.unshared else 4):
        raise TypeError(f"cannot correlate {img.type} with {kern.type}")
    pattern = img.broadcastable[0], kern.broadcastable[0], False, False
    return Apply(op, [img, kern], [at.TensorType(img.dtype, pattern)()])
