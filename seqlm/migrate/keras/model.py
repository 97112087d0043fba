"""A Keras model as a network that predicts, trains and exports."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import aesara.tensor as at
import numpy as np
from aesara.compile.function.types import Function
from numpy.typing import ArrayLike, DTypeLike

from seqlm.core.errors import ArgumentError
from seqlm.engine.compilation import function
from seqlm.engine.parameters import Parameters
from seqlm.engine.variables import TensorLike, as_tensor
from seqlm.migrate.checkpoint import Checkpoint, is_foreign_training_state
from seqlm.migrate.keras.calls import Supplied
from seqlm.migrate.keras.graph import Graph, Node, Shape, in_order
from seqlm.migrate.keras.reading import read_graph
from seqlm.migrate.keras.tensors import Builder

_ROWS_AT_ONCE = 256
_EXAMPLE_LENGTHS = (32, 48)
_MOST_EXAMPLE_POSITIONS = 2**18


class KerasModel:
    """What `load_model` gives. Its arrays have Keras's axes, with the batch first.

    Attributes:
        params: The weights, under the names of their layers. The statistics of batch
            normalization are constants, and are not among them.
        input_shapes, output_shapes: By name, with `None` for a size that may vary.
    """

    def __init__(self, graph: Graph, params: Parameters, name: str = "") -> None:
        self.params, self._graph, self._builder = params, graph, Builder(params, name)
        self.input_shapes = {key: node.shape for key, node in graph.inputs.items()}
        self.output_shapes = {key: node.shape for key, node in graph.outputs.items()}
        self._id_counts = _id_counts(graph)
        self._states: list[np.ndarray] = []
        states = [initial for initial, _ in graph.states]
        self._variables = {
            node: at.TensorType(self._dtype(node), (None,) * node.ndim)(name)
            for name, node in [*graph.inputs.items(), *((s.options["name"], s) for s in states)]
        }
        results = [*graph.outputs.values(), *(final for _, final in graph.states)]
        self._results = self._builder.build(results, self._variables)

    def __repr__(self) -> str:
        return f"KerasModel({self.input_shapes} -> {self.output_shapes})"

    def __call__(self, x: TensorLike | Sequence[TensorLike] | Mapping[str, TensorLike]) -> Any:
        """The outputs for Aesara variables, without dropout. A stateful layer starts from zeros."""
        given = {
            node: as_tensor(node.layer, value, self._dtype(node), node.ndim)
            for node, value in self._by_input(x).items()
        }
        return self._packed(self._builder.build([*self._graph.outputs.values()], given))

    def predict(self, x: ArrayLike | Sequence[ArrayLike] | Mapping[str, ArrayLike]) -> Any:
        """What Keras's `predict` gave. Several inputs are a list or a dict, and so are outputs.

        A stateful layer goes on from where the last call ended, until `reset_states`.
        """
        arrays = [self._checked(node, value) for node, value in self._by_input(x).items()]
        if len(rows := {len(array) for array in arrays}) > 1 or 0 in rows:
            raise ArgumentError(f"the inputs need one number of rows, above 0, not {sorted(rows)}")
        count, outputs = len(arrays[0]), len(self._graph.outputs)
        if self._graph.states:
            if self._states and len(self._states[0]) != count:
                raise ArgumentError(
                    f"the states have {len(self._states[0])} rows, and x has {count}; "
                    "call reset_states() first"
                )
            results = self.function(*arrays, *(self._states or self._zero_states(count)))
            self._states = results[outputs:]
            return self._packed([result.copy() for result in results[:outputs]])
        starts = range(0, count, _ROWS_AT_ONCE)
        parts = [self.function(*(a[n : n + _ROWS_AT_ONCE] for a in arrays)) for n in starts]
        return self._packed([*map(np.concatenate, zip(*parts, strict=True))])

    def reset_states(self) -> None:
        """Let the stateful layers start from zeros again."""
        self._states = []

    @cached_property
    def function(self) -> Function:
        """The compiled network, for `seqlm.export`: from the inputs to a list of the outputs.

        The states of stateful layers follow both.
        """
        names = [
            *self._graph.outputs,
            *(f"next/{s.options['name']}" for s, _ in self._graph.states),
        ]
        results = [x.copy(name) for x, name in zip(self._results, names, strict=True)]
        return function([*self._variables.values()], results, on_unused_input="ignore")

    def example(self, rows: int = 3) -> list[np.ndarray]:
        """Seeded random arguments for `function`. Rows of ids start with zeros, as if padded."""
        length = _EXAMPLE_LENGTHS[0]
        free_axes = max(shape[1:].count(None) for shape in self.input_shapes.values())
        # Cropping, and convolution without padding, leave nothing of an input that is too short.
        while free_axes and (2 * length) ** free_axes <= _MOST_EXAMPLE_POSITIONS:
            with suppress(ValueError):
                if all(y.size for y in self.function(*self._example(1, length))):
                    break
            length *= 2
        return self._example(rows, length)

    def _example(self, rows: int, length: int) -> list[np.ndarray]:
        generator, arrays = np.random.default_rng(0), []
        array: np.ndarray
        for node in self._graph.inputs.values():
            shape = [rows, *(size or length for size in node.shape[1:])]
            if node in self._id_counts:
                array = generator.integers(self._id_counts[node], size=shape)
                array[:1, : shape[1] // 3] = 0
            else:
                array = generator.normal(size=shape)
            arrays.append(array.astype(self._dtype(node)))
        return arrays + self._zero_states(rows)

    def _dtype(self, node: Node) -> str:
        return "int64" if node in self._id_counts else self.params.dtype

    def _zero_states(self, rows: int) -> list[np.ndarray]:
        return [np.zeros((rows, s.shape[1] or 0), self.params.dtype) for s, _ in self._graph.states]

    def _by_input(self, x: Any) -> dict[Node, Any]:
        inputs = self._graph.inputs
        if isinstance(x, Mapping):
            x = [x[name] for name in inputs] if x.keys() == inputs.keys() else []
        elif len(inputs) == 1:
            (node,) = inputs.values()
            is_listed = isinstance(x, list | tuple) and len(x) == 1
            x = x if is_listed and getattr(x[0], "ndim", None) == node.ndim else [x]
        if not isinstance(x, list | tuple) or len(x) != len(inputs):
            raise ArgumentError(
                f"the model's inputs are {', '.join(inputs)}; give a list or a dict"
            )
        return dict(zip(inputs.values(), x, strict=True))

    def _checked(self, node: Node, value: ArrayLike) -> np.ndarray:
        try:
            array = np.asarray(value, float if node in self._id_counts else self.params.dtype)
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"{node.layer} must be an array of numbers: {error}") from None
        if array.ndim + 1 == node.ndim and node.shape[-1] == 1:  # as Keras allows
            array = array[..., None]
        if array.ndim != node.ndim or any(
            size not in (None, found) for size, found in zip(node.shape, array.shape, strict=True)
        ):
            raise ArgumentError(f"{node.layer} must have the shape {node.shape}, not {array.shape}")
        count = self._id_counts.get(node)
        if count and len(wrong := array[(array < 0) | (array >= count) | (array % 1 != 0)]):
            raise ArgumentError(
                f"{node.layer} must have ids from 0 to {count - 1}, not {wrong[0]:g}"
            )
        return array.astype(self._dtype(node), copy=False)

    def _packed(self, results: list[Any]) -> Any:
        if self._graph.has_named_outputs:
            return dict(zip(self._graph.outputs, results, strict=True))
        return results[0] if len(results) == 1 else results


def build_model(
    checkpoint: Checkpoint,
    functions: Mapping[str, Callable[..., Any]],
    backend: str | None,
    params: Parameters | None = None,
    name: str = "",
    dtype: DTypeLike | None = None,
) -> KerasModel:
    """What had to be assumed is added to the checkpoint's notes."""
    if backend not in (None, "theano", "tensorflow"):
        raise ArgumentError(f'backend must be "theano" or "tensorflow", not {backend!r}')
    if params is not None and dtype is not None:
        raise ArgumentError("give params or dtype, not both")
    if params is None:
        is_double = any(array.dtype == np.float64 for array in checkpoint.arrays.values())
        params = Parameters(dtype=dtype or ("float64" if is_double else "float32"))
    measure = partial(_measured, dtype=params.dtype)
    supplied = {key: Supplied(given, measure) for key, given in functions.items()}
    graph = read_graph(checkpoint, supplied, backend)
    checkpoint.remove(
        lambda p: p not in graph.sources and is_foreign_training_state(p), "training state"
    )
    checkpoint.account_for(graph.sources)
    checkpoint.notes += graph.notes
    return KerasModel(graph, params, name)


def _id_counts(graph: Graph) -> dict[Node, int]:
    """The inputs that embeddings read, and the number of rows in the smallest of those."""
    counts: dict[Node, int] = {}
    for node in in_order(graph.outputs.values()):
        if node.op == "lookup":
            source, table = node.inputs
            while source.op in ("reshape", "transpose"):
                source = source.inputs[0]
            if source.op == "input":
                counts[source] = int(min(counts.get(source, math.inf), table.shape[0] or 0))
    return counts


def _measured(node: Node, dtype: str) -> list[Shape]:
    """Run the user's function at two sizes, to see which of its results' sizes are fixed."""
    given = {x: at.TensorType(dtype, (None,) * x.ndim)() for x in node.inputs}
    results = node.options["function"](*(given[x] for x in node.inputs))
    results = list(results) if isinstance(results, list | tuple) else [results]
    compiled = function([*given.values()], results, on_unused_input="ignore")
    small, large = (
        compiled(*(np.ones([size or free for size in x.shape], dtype) for x in given))
        for free in _EXAMPLE_LENGTHS
    )
    return [
        tuple(m if m == n else None for m, n in zip(a.shape, b.shape, strict=True))
        for a, b in zip(small, large, strict=True)
    ]
