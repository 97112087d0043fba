"""The language model that an architecture describes."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import cast

import aesara.tensor as at
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from seqlm.core.atomic import StrPath
from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.state import open_state, opened
from seqlm.core.store import State
from seqlm.engine.devices import Device
from seqlm.engine.parameters import Parameters
from seqlm.engine.variables import Shared, Tensor, as_ids, as_tensor
from seqlm.model.architecture import Architecture, resolve
from seqlm.model.fields import DROPOUT_RATES
from seqlm.model.file import stored_precision, write_description
from seqlm.model.layers import INPUT_TYPES, Layer
from seqlm.model.legacy import upgraded
from seqlm.model.window import Window
from seqlm.network import layers
from seqlm.network.convolution import GatedConvolution
from seqlm.network.layers import GraphLayer, LayerContext
from seqlm.network.outputs import HierarchicalSoftmax, OutputLayer, SplitSoftmax, softmax_layer
from seqlm.network.recurrent import Bidirectional, Recurrent
from seqlm.network.symbolic import Mode, SymbolicInterface
from seqlm.nn.states import as_state
from seqlm.text import Vocabulary

_BUILDERS: dict[str, Callable[[LayerContext], GraphLayer]] = {
    "projection": layers.Projection,
    "onehot": layers.OneHot,
    "fc": layers.FullyConnected,
    "highway": layers.Highway,
    "add": layers.Addition,
    "dropout": layers.Dropout,
    "function": layers.Function,
    "layernorm": layers.LayerNorm,
    "reverse": layers.Reverse,
    "flatten": layers.Flatten,
    **dict.fromkeys(["lstm", "gru", "rnn"], Recurrent),
    **dict.fromkeys(["blstm", "bgru"], Bidirectional),
    "glu": GatedConvolution,
}


class Network(SymbolicInterface):
    """One set of `params`, from which `forward` and `output_layer` build any number of graphs.

    `class_prior_probs` sets the softmax's initial bias. With `exclude_unk`, scorers and decoders
    share the probability of `<unk>` among the other words. Without `initialize`, the weights are
    zeros that wait for `set_state`. With `profile`, scorers collect timings.
    """

    def __init__(
        self,
        architecture: Architecture,
        vocabulary: Vocabulary,
        class_prior_probs: ArrayLike | None = None,
        mode: Mode | None = None,
        exclude_unk: bool = False,
        default_device: Device = None,
        profile: bool = False,
        *,
        seed: int | None = None,
        dtype: DTypeLike | None = None,
        initialize: bool = True,
    ) -> None:
        self.architecture, self.vocabulary = architecture, vocabulary
        self.class_prior_probs = (
            None if class_prior_probs is None else np.asarray(class_prior_probs)
        )
        self.exclude_unk, self.profile = exclude_unk, profile
        self.params = Parameters(seed=seed, dtype=dtype or "float32", default_device=default_device)
        self.params.saves_cell_setups = False  # the architecture has them
        self._table = resolve(architecture, vocabulary)
        self.layers: dict[str, Layer | GraphLayer | OutputLayer] = {}
        self._hidden: dict[str, GraphLayer] = {}
        common = vocabulary, architecture.folder, architecture.encoding, self.class_prior_probs
        for name, layer in self._table.items():
            try:
                context = LayerContext(layer, self.params, *common, initialize)
                self.layers[name] = self._build(context)
            except (ArgumentError, InputError) as error:
                raise InputError(f"layer {name}: {error}") from None
        self.output_layer = cast(OutputLayer, self.layers[architecture.output_layer])
        table = self._table.values()
        self.frozen = {
            p for layer in table if layer.options.get("frozen") for p in layer.parameters
        }
        self.has_dropout = any(layer.options.get(rate) for layer in table for rate in DROPOUT_RATES)
        self.causal = all(layer.causal for layer in table)
        self.window = Window.of(self._table, vocabulary)
        self._carried = [size for layer in table for size in layer.state.values()]
        self.recurrent_state_size = [self.window.size] if self.window else self._carried
        super().__init__(mode)

    @classmethod
    def from_file(
        cls,
        model_path: StrPath,
        mode: Mode | None = None,
        exclude_unk: bool = False,
        default_device: Device = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> "Network":
        """Load a model, by default in the precision that it was saved in."""
        with open_state(model_path) as state:
            return cls.from_state(state, mode, exclude_unk, default_device, dtype=dtype)

    @classmethod
    def from_state(
        cls,
        state: State,
        mode: Mode | None = None,
        exclude_unk: bool = False,
        default_device: Device = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> "Network":
        """Like `from_file`, for a file that is open."""
        vocabulary = Vocabulary.from_state(state)
        precision = stored_precision(state)
        arguments = Architecture.from_state(state), vocabulary, None, mode, exclude_unk
        network = cls(*arguments, default_device, dtype=dtype or precision, initialize=False)
        network.params.set_state(upgraded(state))
        return network

    def get_state(self, state: State) -> None:
        """Write the weights, the architecture and the vocabulary, as TheanoLM reads them."""
        self.params.get_state(state)
        write_description(state, self.architecture, self.vocabulary, self._value)

    def set_state(self, state: State | StrPath) -> None:
        """Read the weights from a file with the same architecture, open or by its path."""
        with opened(state) as source:
            self.architecture.check_state(source)
            self.params.set_state(upgraded(source))

    def reseed(self, seed: int) -> None:
        """Start the dropout masks afresh from `seed`."""
        self.params.random.restart(seed)

    def get_variables(self) -> dict[str, Shared]:
        return self.params.get_variables()

    def forward(
        self,
        word_ids: Tensor | ArrayLike,
        class_ids: Tensor | ArrayLike | None = None,
        mask: Tensor | ArrayLike | None = None,
        state: Sequence[Tensor | ArrayLike] | None = None,
        training: bool = False,
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """From (time, batch) shortlist ids to the output layer's inputs and the final state.

        `mask` is zero on the padding that follows a sequence. A state has a (batch, size) matrix
        for each of `recurrent_state_size`, and starts from zeros.
        """
        word_ids = as_tensor("word_ids", as_ids("word_ids", word_ids), ndim=2)
        mask = None if mask is None else as_tensor("mask", mask, ndim=2)
        sizes, dtype = tuple(self.recurrent_state_size), self.params.dtype
        if state is None:
            state = [at.zeros((word_ids.shape[1], size), dtype) for size in sizes]
        before = cast("tuple[Tensor, ...]", as_state("state", state, sizes, dtype))
        if not self.window:
            return self._through_layers(word_ids, class_ids, mask, before, training)
        time, batch = word_ids.shape
        counts = time if mask is None else at.neq(mask, 0).sum(axis=0)
        ids, lengths, after = self.window.slide(at, before[0], word_ids, counts)
        zeros = [at.zeros((time * batch, size), dtype) for size in self._carried]
        real = at.arange(self.window.size)[:, None] < lengths
        steps, _ = self._through_layers(ids, None, real, zeros, training)
        last = layers.steps_of(steps, at.maximum(lengths - 1, 0)[:, None])
        return last.reshape((time, batch, steps.shape[2])), (after,)

    def _through_layers(
        self,
        word_ids: Tensor,
        class_ids: Tensor | ArrayLike | None,
        mask: Tensor | None,
        state: Sequence[Tensor],
        training: bool,
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        if class_ids is None:
            class_ids = at.constant(self.vocabulary.word_id_to_class_id).take(word_ids)
        remaining, final = iter(state), list[Tensor]()
        ids = {"word": word_ids, "class": class_ids}
        outputs: dict[str, Tensor] = {}
        for name, layer in self._table.items():
            inputs = [outputs[source.name] for source in layer.inputs]
            if layer.kind in ids:
                outputs[name] = ids[layer.kind]
            elif name == self.architecture.output_layer:
                features = layers.joined(inputs)
            else:
                own_state = tuple(islice(remaining, len(layer.state)))
                outputs[name], own_state = self._hidden[name].run(inputs, mask, own_state, training)
                final += own_state
                if self.window and layer.state and mask is not None:  # an empty one leaves zeros
                    outputs[name] = at.where(mask[..., None], outputs[name], 0)
        return features, tuple(final)

    def zero_state(self, batch: int) -> list[np.ndarray]:
        """The state before the first word, as arrays."""
        return [np.zeros((batch, size), self.params.dtype) for size in self.recurrent_state_size]

    def _build(self, context: LayerContext) -> Layer | GraphLayer | OutputLayer:
        name, kind = context.layer.name, context.layer.kind
        if kind in INPUT_TYPES:
            return context.layer
        if kind in _BUILDERS:
            self._hidden[name] = _BUILDERS[kind](context)
            return self._hidden[name]
        if kind == "softmax":
            return softmax_layer(context, self._hidden)
        return HierarchicalSoftmax(context) if kind == "hsoftmax" else SplitSoftmax(context)

    def _value(self, path: str) -> np.ndarray:
        return self.params[path].get_value(borrow=True)
