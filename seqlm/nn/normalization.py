"""Layer normalization (Ba et al., 2016, arXiv:1607.06450)."""

from collections.abc import Sequence

import aesara.tensor as at
import numpy as np

from seqlm.core.checks import check_number
from seqlm.engine.blocks import Initializer, or_default
from seqlm.engine.devices import Device
from seqlm.engine.parameters import Parameters
from seqlm.engine.variables import Tensor, TensorLike
from seqlm.engine.widths import as_features, with_width
from seqlm.nn.initializers import Constant

_EPSILON = 1e-5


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
        epsilon: float = _EPSILON,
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
        x = as_features(self.path, x, self.size, self.params.dtype)
        normalized = _standardized(x, self.size, self.epsilon)
        return with_width(normalized * self.scale + self.bias, self.size)


class GateNorm:
    """Normalizes a cell's product in `groups` of so many gates, and cuts it into the gates."""

    def __init__(
        self,
        params: Parameters,
        path: str,
        units: int,
        groups: Sequence[int],
        bias_initializer: Initializer,
        device: Device,
    ) -> None:
        self._units, self._groups, gates = units, groups, sum(groups)
        self.scale, self.bias = (
            params.create(f"{path}/{name}", (gates * units,), filler, blocks=gates, device=device)
            for name, filler in (("scale", Constant(1)), ("bias", bias_initializer))
        )

    def __call__(self, product: Tensor) -> list[Tensor]:
        sizes = [count * self._units for count in self._groups]
        parts = (_cut(x, sizes) for x in (product, self.scale, self.bias))
        gates = []
        for count, size, x, scale, bias in zip(self._groups, sizes, *parts, strict=True):
            gates += _cut(_standardized(x, size, _EPSILON) * scale + bias, [self._units] * count)
        return gates


def _cut(x: Tensor, sizes: list[int]) -> list[Tensor]:
    return at.split(x, sizes, len(sizes), axis=x.ndim - 1) if sizes[1:] else [x]


def _standardized(x: Tensor, size: int, epsilon: float) -> Tensor:
    share = np.array(1 / size, x.dtype)
    centred = x - x.sum(-1, keepdims=True) * share
    variance = at.square(centred).sum(-1, keepdims=True) * share
    return centred / at.sqrt(variance + np.array(epsilon, x.dtype))
