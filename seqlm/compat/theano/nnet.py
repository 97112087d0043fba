"""Softmax and pooling as Theano had them."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import aesara.tensor as at
from aesara.tensor import special
from aesara.tensor.signal import pool

from seqlm.compat.theano.classes import StandIn

__all__ = [
    "logsoftmax",
    "logsoftmax_op",
    "sigmoid_binary_crossentropy",
    "softmax",
    "softmax_graph",
    "softmax_op",
]

# Aesara's own `h_softmax` sets this off.
warnings.filterwarnings("ignore", "Softmax now accepts an axis argument", FutureWarning)


def _rows(c: Any) -> Any:
    c = at.as_tensor_variable(c)
    return at.shape_padleft(c) if c.ndim == 1 else c


def softmax(c: Any) -> Any:
    """The softmax of each row. A vector gives a matrix of one row."""
    return special.Softmax(axis=-1)(_rows(c))


def logsoftmax(c: Any) -> Any:
    """The logarithm of `softmax`."""
    return special.LogSoftmax(axis=-1)(_rows(c))


def softmax_graph(c: Any) -> Any:
    """`softmax`, written out in element-wise Ops."""
    exponentials = at.exp(c)
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def sigmoid_binary_crossentropy(output: Any, target: Any) -> Any:
    """The binary cross-entropy, from logits. Aesara's refuses shared variables."""
    return at.softplus(output) - output * target


class _OverRows:
    """Theano's softmax Ops took no axis."""

    axis = -1

    def __init__(self) -> None:
        pass

    def make_node(self: Any, *inputs: Any) -> Any:
        return super().make_node(*map(_rows, inputs))  # type: ignore[misc]


class Softmax(_OverRows, special.Softmax, metaclass=StandIn):
    stands_for = special.Softmax


class LogSoftmax(_OverRows, special.LogSoftmax, metaclass=StandIn):
    stands_for = special.LogSoftmax


class SoftmaxGrad(_OverRows, special.SoftmaxGrad, metaclass=StandIn):
    stands_for = special.SoftmaxGrad


softmax_op = softmax
logsoftmax_op = logsoftmax


def max_pool_2d(
    input: Any,
    ds: Any,
    ignore_border: bool | None = None,
    st: Any = None,
    padding: Any = (0, 0),
    mode: str = "max",
) -> Any:
    """`pool_2d` as `tensor.signal.downsample` had it."""
    return pool.pool_2d(input, ds, bool(ignore_border), st, padding, mode)


def DownsampleFactorMax(
    ds: Any, ignore_border: bool = False, st: Any = None, padding: Any = (0, 0), mode: str = "max"
) -> Callable[[Any], Any]:
    return partial(
        max_pool_2d, ds=ds, ignore_border=ignore_border, st=st, padding=padding, mode=mode
    )
