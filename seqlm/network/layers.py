"""What every layer's graph is built from, and the layers that have no memory."""

import logging
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import aesara.tensor as at
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from seqlm import nn
from seqlm.core.errors import InputError
from seqlm.engine import ops
from seqlm.engine.blocks import Initializer, PartitionInfo
from seqlm.engine.devices import Preferred
from seqlm.engine.parameters import Parameters
from seqlm.engine.variables import Shared, Tensor
from seqlm.model import functions, paths
from seqlm.model.layers import Layer
from seqlm.model.window import mirrored
from seqlm.nn import initializers
from seqlm.nn.activations import ACTIVATIONS
from seqlm.text import Vocabulary, read_word_vectors

log = logging.getLogger(__name__)

State = tuple[Tensor, ...]


@dataclass(frozen=True)
class LayerContext:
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

    def filled(self, name: str, value: float) -> Shared:
        return self._create(name, initializers.Constant(value))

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


def _zeros(
    shape: Sequence[int],
    dtype: DTypeLike | None = None,
    partition_info: PartitionInfo | None = None,
) -> np.ndarray:
    return np.broadcast_to(np.zeros((), dtype), shape)


def _small_or_orthogonal(
    shape: Sequence[int],
    dtype: DTypeLike | None = None,
    partition_info: PartitionInfo | None = None,
) -> ArrayLike:
    """TheanoLM's choice, on which its recipes' learning rates depend."""
    square = len(shape) == 2 and shape[0] == shape[1]
    initializer = initializers.Orthogonal() if square else initializers.Normal(0, 0.01)
    return initializer(shape, dtype, partition_info)


class GraphLayer:
    """Maps (time, batch, features) inputs to an output of `size` features."""

    def __init__(self, context: LayerContext) -> None:
        self.name, self.size = context.layer.name, context.layer.size

    def run(
        self, inputs: Sequence[Tensor], mask: Tensor | None, state: State, training: bool
    ) -> tuple[Tensor, State]:
        """The output and the final state. A layer without memory need only define `apply`."""
        return self.apply(joined(inputs), training), state

    def apply(self, x: Tensor, training: bool) -> Tensor:
        raise NotImplementedError


def joined(inputs: Sequence[Tensor]) -> Tensor:
    return inputs[0] if len(inputs) == 1 else at.concatenate(inputs, axis=-1)


def steps_of(x: Tensor, times: Tensor) -> Tensor:
    """For `times` of (..., batch or 1, count), those steps of each sequence, side by side.

    Slices would do, but Aesara takes seconds to work out the shapes of symbolic ones.
    """
    time, batch, width = x.shape
    rows = times * batch + at.arange(batch)[:, None]
    *leading, count = rows.shape
    return ops.lookup(x.reshape((time * batch, width)), rows).reshape((*leading, count * width))


class Projection(GraphLayer):
    def __init__(self, context: LayerContext) -> None:
        super().__init__(context)
        self.embedding = nn.Embedding(
            *context.arguments,
            drop_words=context.options["drop_words"],
            initializer=context.weight_initializer(),
            device=context.device,
        )
        if context.options["vectors"] and context.initialize:
            self._load_vectors(context)

    def apply(self, x: Tensor, training: bool) -> Tensor:
        return self.embedding(x, training=training)

    def _load_vectors(self, context: LayerContext) -> None:
        """A class gets the mean of its words' vectors. Rows without any stay random."""
        vocabulary, named = context.vocabulary, Path(context.options["vectors"]).expanduser()
        path = context.folder / named if (context.folder / named).exists() else named
        words = vocabulary.shortlist_words()
        vectors, found, missing = read_word_vectors(path, words, context.encoding)
        if vectors.shape[1] != self.size:
            raise InputError(f"{path} has vectors of size {vectors.shape[1]}, not {self.size}")
        if not found.any():
            raise InputError(f"{path} has none of the vocabulary's words")
        examples = f" (such as {' '.join(missing[:10])})" if missing else ""
        log.info("%s: %d of %d words not found%s", path, len(missing), len(words), examples)
        log.debug("Words without a vector: %s", " ".join(missing))
        by_class = context.layer.inputs[0].kind == "class"
        rows = vocabulary.word_id_to_class_id[found] if by_class else np.flatnonzero(found)
        table = self.embedding.weights.get_value()
        table[rows] = 0
        np.add.at(table, rows, vectors[found] / np.bincount(rows)[rows, None].astype(table.dtype))
        self.embedding.weights.set_value(table, borrow=True)


class OneHot(GraphLayer):
    def __init__(self, context: LayerContext) -> None:
        super().__init__(context)
        self.dtype = context.params.dtype

    def apply(self, x: Tensor, training: bool) -> Tensor:
        return at.eq(x[..., None], np.arange(self.size)).astype(self.dtype)


class FullyConnected(GraphLayer):
    def __init__(self, context: LayerContext) -> None:
        super().__init__(context)
        self.dense = nn.Dense(
            *context.arguments,
            activation=context.options["activation"],
            initializer=context.weight_initializer(),
            bias_initializer=context.bias_initializer(),
            device=context.device,
        )

    def apply(self, x: Tensor, training: bool) -> Tensor:
        return self.dense(x)


class Highway(GraphLayer):
    """A gate mixes the input with a transform of it (Srivastava et al., 2015)."""

    def __init__(self, context: LayerContext) -> None:
        super().__init__(context)
        self.activation = ACTIVATIONS[context.options["activation"]]
        self.weights = context.weights(paths.WEIGHTS, blocks=2)
        self.bias = context.bias(paths.BIAS, np.repeat([0.0, -2.0], self.size))

    def apply(self, x: Tensor, training: bool) -> Tensor:
        both = ops.affine(x, self.weights, self.bias)
        transform, gate = self.activation(both[..., : self.size]), both[..., self.size :]
        return x + at.sigmoid(gate) * (transform - x)


class Addition(GraphLayer):
    """The sum of the inputs. One of another size is first projected."""

    def __init__(self, context: LayerContext) -> None:
        super().__init__(context)
        terms = enumerate(map(paths.term_weights, range(len(context.layer.inputs))))
        self.projections = {
            i: context.weights(path) for i, path in terms if path in context.layer.shapes
        }

    def run(
        self, inputs: Sequence[Tensor], mask: Tensor | None, state: State, training: bool
    ) -> tuple[Tensor, State]:
        terms = list(inputs)
        for index, weights in self.projections.items():
            terms[index] = ops.affine(terms[index], weights)
        return reduce(operator.add, terms), state


class Function(GraphLayer):
    def __init__(self, context: LayerContext) -> None:
        super().__init__(context)
        self.options = context.options

    def apply(self, x: Tensor, training: bool) -> Tensor:
        return functions.apply_function(at, at.sigmoid, at.erf, self.options, x)


class LayerNorm(GraphLayer):
    def __init__(self, context: LayerContext) -> None:
        super().__init__(context)
        self.options = context.options
        self.scale = context.filled(paths.SCALE, 1)
        self.shift = context.filled(paths.SHIFT, 0)

    def apply(self, x: Tensor, training: bool) -> Tensor:
        return functions.normalize(self.options, x, self.scale, self.shift)


class Reverse(GraphLayer):
    def run(
        self, inputs: Sequence[Tensor], mask: Tensor | None, state: State, training: bool
    ) -> tuple[Tensor, State]:
        return steps_of(joined(inputs), mirrored(at, mask)[..., None]), state


class Flatten(GraphLayer):
    def apply(self, x: Tensor, training: bool) -> Tensor:
        time, batch, _ = x.shape
        whole = x.dimshuffle(1, 0, 2).reshape((batch, self.size))
        return at.alloc(whole, time, batch, self.size)


class Dropout(GraphLayer):
    def __init__(self, context: LayerContext) -> None:
        super().__init__(context)
        rate, variational = context.options["dropout_rate"], context.options["variational"]
        self.dropout = nn.Dropout(context.params, context.layer.path, rate, variational=variational)

    def apply(self, x: Tensor, training: bool) -> Tensor:
        return self.dropout(x, training=training)
