"""Convolution and pooling over time."""

import aesara.tensor as at
import numpy as np

from seqlm.core.checks import check_integer, choose
from seqlm.engine import ops
from seqlm.engine.blocks import Initializer, or_default
from seqlm.engine.devices import Device
from seqlm.engine.ops.stepping import without_padding
from seqlm.engine.parameters import Parameters
from seqlm.engine.variables import Tensor, TensorLike, as_mask, as_tensor
from seqlm.engine.widths import as_features, known_width, with_width
from seqlm.nn.activations import Activation, as_activation
from seqlm.nn.initializers import Constant, GlorotUniform


class Conv1D:
    """A convolution over time. Call it on (time, batch, input_size), with a `mask` if it is padded.

    Padded steps count as zeros, and give zeros. As in PyTorch and Keras, the filter is not flipped;
    for one from Theano's `conv2d`, reverse its first axis.

    Args:
        params: Where the weights go.
        path: Their group. The filter is `input/W` (width, input_size, size), the bias `input/b`.
        input_size: The width of the input.
        size: The number of filters.
        width: The number of steps that a filter sees.
        padding: "same" centres the filter on each step, "causal" lets it see no later step, and
            "valid" gives only the windows that lie within the sequence. See `output_mask`.
        dilation: The distance between the steps that a filter sees.
        activation: A function, or one of the names that `RNNCell` lists.
        initializer: Fills the filter. By default Glorot's uniform.
        bias_initializer: Fills the bias. By default zero.
        device: Where the weights live, as for `Parameters.add`.

    >>> import seqlm
    >>> convolve = Conv1D(seqlm.Parameters(), "conv", 4, 6, width=3)
    >>> seqlm.function([], convolve(np.ones((5, 2, 4))))().shape
    (5, 2, 6)
    """

    def __init__(
        self,
        params: Parameters,
        path: str,
        input_size: int,
        size: int,
        width: int,
        *,
        padding: str = "same",
        dilation: int = 1,
        activation: str | Activation = "linear",
        initializer: Initializer | None = None,
        bias_initializer: Initializer | None = None,
        device: Device = None,
    ) -> None:
        self.params, self.path, self.input_size, self.size = params, path, input_size, size
        self.width = check_integer(f"{path}: width", width)
        self.dilation, self.padding = check_integer(f"{path}: dilation", dilation), padding
        self.activation = as_activation("activation", activation)
        span = self._span = (width - 1) * dilation
        margins = {"same": (span // 2, span - span // 2), "causal": (span, 0), "valid": (0, 0)}
        self._margins = choose(f"{path}: padding", padding, margins)
        shape, initializer = (width, input_size, size), or_default(initializer, GlorotUniform())
        self.weights = params.create(f"{path}/input/W", shape, initializer, device=device)
        self.bias = params.create(
            f"{path}/input/b", (size,), or_default(bias_initializer, Constant(0)), device=device
        )
        params.declare_layer(path)

    def __call__(self, x: TensorLike, mask: TensorLike | None = None) -> Tensor:
        x = as_features(self.path, x, self.input_size, self.params.dtype, ndim=3)
        x = without_padding(x, as_mask(mask))
        if any(self._margins):
            before, after = (at.zeros((n, x.shape[1], x.shape[2]), x.dtype) for n in self._margins)
            x = at.concatenate([before, x, after])
        filters = self.weights.reshape((self.width * self.input_size, self.size))
        total = ops.affine(at.concatenate(self._taps(x), axis=2), filters, self.bias)
        output = self.activation(with_width(total, self.size))
        return without_padding(output, None if mask is None else self.output_mask(mask))

    def output_mask(self, mask: TensorLike) -> Tensor:
        """Which outputs are real. Only "valid" padding makes that differ from the input's mask."""
        real = as_mask(mask)
        return at.stack(self._taps(real)).all(axis=0) if self.padding == "valid" else real

    def _taps(self, x: Tensor) -> list[Tensor]:
        length = at.maximum(x.shape[0] - self._span, 0)
        return [x[first : first + length] for first in range(0, self._span + 1, self.dilation)]


def pool(x: TensorLike, kind: str = "mean", mask: TensorLike | None = None) -> Tensor:
    """One vector for each sequence: from (time, batch, size) to (batch, size).

    Args:
        x: The sequences.
        kind: The "mean", the "sum" or the "max" of the real steps, or the "first" or the "last".
        mask: (time, batch), zero at padding. A sequence without real steps gives zeros.

    >>> import seqlm
    >>> x = [[[1.0], [5.0]], [[3.0], [9.0]]]
    >>> seqlm.function([], pool(x, "mean", mask=[[1, 1], [1, 0]]))().tolist()
    [[2.0], [5.0]]
    """
    choose("kind", kind, dict.fromkeys(["mean", "sum", "max", "first", "last"]))
    x = as_tensor("x", x, ndim=3)
    x = x if "float" in x.dtype else x.astype("float64")
    real = (at.ones(x.shape[:2], "bool") if mask is None else as_mask(mask))[:, :, None]
    counted, times = real, at.arange(x.shape[0])[:, None, None]
    if kind in ("max", "first", "last"):
        # One step takes the whole gradient. Aesara's `max` would give it to each of several equals.
        rank = {"max": x, "first": -times.astype("float64"), "last": times.astype("float64")}[kind]
        best = at.switch(real, rank, np.array(-np.inf, rank.dtype)).argmax(axis=0)
        counted = real & at.eq(times, best)
    pooled = at.switch(counted, x, 0).sum(axis=0)
    if kind == "mean":
        pooled = pooled / at.maximum(real.sum(axis=0), 1).astype(x.dtype)
    return with_width(pooled, width) if (width := known_width(x)) else pooled
