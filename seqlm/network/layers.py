"""The layers that have no memory."""

import logging
import operator
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import aesara.tensor as at
import numpy as np

from seqlm import nn
from seqlm.core.errors import InputError
from seqlm.engine import ops
from seqlm.engine.variables import Tensor
from seqlm.model import paths
from seqlm.network.plan import Plan
from seqlm.nn.activations import ACTIVATIONS
from seqlm.text import read_word_vectors

log = logging.getLogger(__name__)

State = tuple[Tensor, ...]


class Layer:
    """Maps (time, batch, features) inputs to an output of `size` features."""

    def __init__(self, plan: Plan) -> None:
        self.name, self.size = plan.layer.name, plan.layer.size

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


class Projection(Layer):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.embedding = nn.Embedding(
            *plan.arguments,
            drop_words=plan.options["drop_words"],
            initializer=plan.weight_initializer(),
            device=plan.device,
        )
        if plan.options["vectors"] and plan.initialize:
            self._load_vectors(plan)

    def apply(self, x: Tensor, training: bool) -> Tensor:
        return self.embedding(x, training=training)

    def _load_vectors(self, plan: Plan) -> None:
        """A class gets the mean of its words' vectors. Rows without any stay random."""
        vocabulary, named = plan.vocabulary, Path(plan.options["vectors"]).expanduser()
        path = plan.folder / named if (plan.folder / named).exists() else named
        words = vocabulary.id_to_word[: vocabulary.num_shortlist_words()]
        vectors, found, missing = read_word_vectors(path, words, plan.encoding)
        if vectors.shape[1] != self.size:
            raise InputError(f"{path} has vectors of size {vectors.shape[1]}, not {self.size}")
        if not found.any():
            raise InputError(f"{path} has none of the vocabulary's words")
        examples = f" (such as {' '.join(missing[:10])})" if missing else ""
        log.info("%s: %d of %d words not found%s", path, len(missing), len(words), examples)
        log.debug("Words without a vector: %s", " ".join(missing))
        by_class = plan.layer.inputs[0].kind == "class"
        rows = vocabulary.word_id_to_class_id[found] if by_class else np.flatnonzero(found)
        table = self.embedding.weights.get_value()
        table[rows] = 0
        np.add.at(table, rows, vectors[found] / np.bincount(rows)[rows, None].astype(table.dtype))
        self.embedding.weights.set_value(table, borrow=True)


class OneHot(Layer):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.dtype = plan.params.dtype

    def apply(self, x: Tensor, training: bool) -> Tensor:
        return at.eq(x[..., None], np.arange(self.size)).astype(self.dtype)


class FullyConnected(Layer):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.dense = nn.Dense(
            *plan.arguments,
            activation=plan.options["activation"],
            initializer=plan.weight_initializer(),
            bias_initializer=plan.bias_initializer(),
            device=plan.device,
        )

    def apply(self, x: Tensor, training: bool) -> Tensor:
        return self.dense(x)


class Highway(Layer):
    """A gate mixes the input with a transform of it (Srivastava et al., 2015)."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.activation = ACTIVATIONS[plan.options["activation"]]
        self.weights = plan.weights(paths.WEIGHTS, blocks=2)
        self.bias = plan.bias(paths.BIAS, np.repeat([0.0, -2.0], self.size))

    def apply(self, x: Tensor, training: bool) -> Tensor:
        both = ops.affine(x, self.weights, self.bias)
        transform, gate = self.activation(both[..., : self.size]), both[..., self.size :]
        return x + at.sigmoid(gate) * (transform - x)


class Addition(Layer):
    """The sum of the inputs. One of another size is first projected."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        terms = enumerate(map(paths.term_weights, range(len(plan.layer.inputs))))
        self.projections = {i: plan.weights(path) for i, path in terms if path in plan.layer.shapes}

    def run(
        self, inputs: Sequence[Tensor], mask: Tensor | None, state: State, training: bool
    ) -> tuple[Tensor, State]:
        terms = list(inputs)
        for index, weights in self.projections.items():
            terms[index] = ops.affine(terms[index], weights)
        return reduce(operator.add, terms), state


class Dropout(Layer):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        rate, variational = plan.options["dropout_rate"], plan.options["variational"]
        self.dropout = nn.Dropout(plan.params, plan.layer.path, rate, variational=variational)

    def apply(self, x: Tensor, training: bool) -> Tensor:
        return self.dropout(x, training=training)
