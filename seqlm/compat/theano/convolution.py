"""Make Aesara's convolutions usable.

Its Python version loops over every image and pair of channels. Here that is a matrix product.
"""

from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from seqlm.compat.facades import import_quietly
from seqlm.engine.patches.patching import MEANINGS

REWRITES_TO_C = ("conv_opts", "AbstractConvCheck")
_ELEMENTS_AT_ONCE = 1 << 22

_abstract = import_quietly("aesara.tensor.nnet.abstract_conv")
_Convolution = _abstract.BaseAbstractConv
_convolve_in_loops = _Convolution.conv


@MEANINGS.declare("BaseAbstractConv.conv", test="test_the_product_equals_aesaras_loops")
def patch_convolutions() -> None:
    """A convolution is a matrix product, as it was in Theano, and needs no compiler."""
    _Convolution.conv = _convolve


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
    steps = np.broadcast_to(dilation, img.ndim - 2).tolist()
    product = _spread if mode == "full" else _gather
    groups = zip(np.split(img, num_groups, axis=1), np.split(kern, num_groups), strict=True)
    images = max(1, _ELEMENTS_AT_ONCE // max(1, _elements_per_image(img, kern, mode)))
    starts = range(0, max(len(img), 1), images)
    outputs = [
        np.concatenate([product(inputs[i : i + images], filters, steps) for i in starts])
        for inputs, filters in groups
    ]
    return np.concatenate(outputs, axis=1, dtype=img.dtype)


def _elements_per_image(img: np.ndarray, kern: np.ndarray, mode: str) -> int:
    """Those of the product's large intermediate array."""
    if mode == "full":
        return prod(img.shape[2:]) * kern[:, 0].size
    positions = np.subtract(img.shape[2:], kern.shape[2:]) + 1
    return int(positions.prod()) * prod(kern.shape[1:])


def _gather(img: np.ndarray, kern: np.ndarray, steps: list[int]) -> np.ndarray:
    """A valid convolution: each window of the image times the filters."""
    space = tuple(range(2, img.ndim))
    spans = (np.array(kern.shape[2:]) - 1) * steps + 1
    windows: Any = sliding_window_view(img, tuple(spans), space)
    windows = windows[(..., *(slice(None, None, step) for step in steps))]
    summed = (1, *range(img.ndim, windows.ndim)), (1, *space)
    return np.moveaxis(np.tensordot(windows, np.flip(kern, space), summed), -1, 1)


def _spread(img: np.ndarray, kern: np.ndarray, steps: list[int]) -> np.ndarray:
    """A full convolution: each tap of the filters adds a shifted image, so nothing is padded."""
    sizes = np.array(img.shape[2:])
    output = np.zeros(
        (len(kern), len(img), *sizes + (np.array(kern.shape[2:]) - 1) * steps), img.dtype
    )
    by_tap = np.tensordot(np.moveaxis(kern, (0, 1), (-2, -1)), img, (-1, 1))
    for tap in np.ndindex(kern.shape[2:]):
        starts = np.multiply(tap, steps)
        shifted: Any = (..., *map(slice, starts, starts + sizes))
        output[shifted] += by_tap[tap]
    return output.swapaxes(0, 1)


def conv2d(
    input: Any,
    filters: Any,
    image_shape: Any = None,
    filter_shape: Any = None,
    border_mode: str = "valid",
    subsample: tuple[int, int] = (1, 1),
    **kargs: Any,
) -> Any:
    """`nnet.conv.conv2d`. Its own Op, which is slow, serves only for options that it alone has."""
    arguments = input, filters, image_shape, filter_shape, border_mode, subsample
    if kargs:
        return import_quietly("aesara.tensor.nnet.conv").conv2d(*arguments, **kargs)
    return _abstract.abstract_conv2d(*arguments)
