"""What a layer is built from, its initial values included."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from seqlm.engine.blocks import Initializer
from seqlm.engine.devices import Preferred
from seqlm.engine.parameters import Parameters
from seqlm.engine.variables import Shared
from seqlm.model.layers import Layer
from seqlm.nn import initializers
from seqlm.text import Vocabulary


@dataclass(frozen=True)
class Plan:
    """A layer of the table, with the parameters that it adds to."""

    layer: Layer
    params: Parameters
    vocabulary: Vocabulary
    folder: Path
    encoding: str | None
    class_prior_probs: np.ndarray | None
    initialize: bool

    @property
    def options(self) -> dict[str, Any]:
        return self.layer.options

    @property
    def device(self) -> Preferred | None:
        return Preferred(self.layer.devices) if self.layer.devices else None

    @property
    def arguments(self) -> tuple[Parameters, str, int, int]:
        """What the layers and cells of `nn` take first."""
        return self.params, self.layer.path, self.layer.input_size, self.layer.size

    def weight_initializer(self) -> Initializer:
        kind, scale = self.options["init"]
        return self._initializer(kind, scale, _small_or_orthogonal)

    def bias_initializer(self, default: ArrayLike = 0.0) -> Initializer:
        """Uniform initialization covers the biases too, as in the papers that use it."""
        implied = self.options["init"] if self.options["init"][0] == "uniform" else ("default", 1)
        kind, scale = self.options["bias_init"] or implied
        return self._initializer(kind, scale, initializers.Constant(default))

    def weights(self, name: str, blocks: int = 1) -> Shared:
        return self._create(name, self.weight_initializer(), blocks)

    def bias(self, name: str, default: ArrayLike = 0.0) -> Shared:
        return self._create(name, self.bias_initializer(default))

    def _create(self, name: str, initializer: Initializer, blocks: int = 1) -> Shared:
        path, shape = f"{self.layer.path}/{name}", self.layer.shapes[name]
        return self.params.create(
            path, shape, initializer, blocks=blocks, axis=-1, device=self.device
        )

    def _initializer(self, kind: str, scale: float, default: Initializer) -> Initializer:
        choices: dict[str, Initializer] = {
            "default": default,
            "zero": _zeros,
            "uniform": initializers.Uniform(-scale, scale),
            "normal": initializers.Normal(0, scale),
            "glorot": initializers.GlorotUniform(),
            "orthogonal": initializers.Orthogonal(),
        }
        return choices[kind if self.initialize else "zero"]


def _zeros(shape: Sequence[int], dtype: Any = None, partition_info: Any = None) -> np.ndarray:
    return np.broadcast_to(np.zeros((), dtype), shape)


def _small_or_orthogonal(
    shape: Sequence[int], dtype: Any = None, partition_info: Any = None
) -> Any:
    """TheanoLM's choice, on which its recipes' learning rates depend."""
    square = len(shape) == 2 and shape[0] == shape[1]
    initializer = initializers.Orthogonal() if square else initializers.Normal(0, 0.01)
    return initializer(shape, dtype, partition_info)
