"""Layer normalization (Ba et al., 2016, arXiv:1607.06450)."""

import aesara.tensor as at
import numpy as np

from seqlm.core.checks import check_number
from seqlm.engine.blocks import Initializer, or_default
from seqlm.engine.devices import Device
from seqlm.engine.parameters import Parameters
from seqlm.engine.variables import Tensor, TensorLike, as_features, with_width
from seqlm.nn.initializers import Constant


class LayerNorm:
    """`scale (x - mean) / sqrt(variance + epsilon) + bias`, over the last axis of (..., size).

    Args:
        params: Where the weights go.
        path: Their group. They are `scale` and `bias`, both (size,).
        size: The width of the input and of the output.
        epsilon: Keeps the divisor above zero. The default is PyTorch's; Keras has 0.001.
        initializer: Fills the scale. By default one.
        bias_initializer: Fills the bias. By default zero.
        device: Where the weights live, as for `Parameters.add`.

    >>> import seqlm
    >>> normalize = LayerNorm(seqlm.Parameters(), "norm", 2)
    >>> seqlm.function([], normalize([10.0, 30.0]))().round(3).tolist()
    [-1.0, 1.0]
    """

    def __init__(
        self,
        params: Parameters,
        path: str,
        size: int,
        *,
        epsilon: float = 1e-5,
        initializer: Initializer | None = None,
        bias_initializer: Initializer | None = None,
        device: Device = None,
    ) -> None:
        self.params, self.path, self.size = params, path, size
        self.epsilon = check_number(f"{path}: epsilon", epsilon, 0)
        self.scale = params.create(
            f"{path}/scale", (size,), or_default(initializer, Constant(1)), device=device
        )
        self.bias = params.create(
            f"{path}/bias", (size,), or_default(bias_initializer, Constant(0)), device=device
        )
        params.declare_layer(path)

    def __call__(self, x: TensorLike) -> Tensor:
        dtype = self.params.dtype
        x, share = as_features(self.path, x, self.size, dtype), np.array(1 / self.size, dtype)
        centred = x - x.sum(-1, keepdims=True) * share
        variance = at.square(centred).sum(-1, keepdims=True) * share
        normalized = centred / at.sqrt(variance + np.array(self.epsilon, dtype))
        return with_width(normalized * self.scale + self.bias, self.size)
