"""The language model that an architecture describes."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import aesara.tensor as at
import h5py
import numpy as np

from seqlm.core.atomic import StrPath
from seqlm.core.errors import ArgumentError, IncompatibleStateError, InputError
from seqlm.core.state import file_name, open_state, write_array
from seqlm.engine.devices import Preferred
from seqlm.engine.parameters import Parameters
from seqlm.engine.variables import Shared, Tensor, as_ids, as_tensor
from seqlm.model import fields
from seqlm.model.architecture import Architecture
from seqlm.model.description import Element
from seqlm.model.legacy import upgrade_weights
from seqlm.network import layers
from seqlm.network.convolution import glu_layer
from seqlm.network.outputs import output_layer
from seqlm.network.plan import Plan
from seqlm.network.recurrent import Bidirectional, Recurrent
from seqlm.network.symbolic import Mode, SymbolicInterface
from seqlm.nn.states import as_state
from seqlm.text import Vocabulary

_HIDDEN_LAYERS: dict[str, Callable[[Plan], layers.Layer]] = {
    "projection": layers.Projection,
    "fc": layers.FullyConnected,
    "tanh": layers.FullyConnected,
    "highway": layers.Highway,
    "highwaytanh": layers.Highway,
    "add": layers.Addition,
    "dropout": layers.Dropout,
    "lstm": Recurrent,
    "gru": Recurrent,
    "blstm": Bidirectional,
    "bgru": Bidirectional,
    "glu": glu_layer,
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
        class_prior_probs: Any = None,
        mode: Mode | None = None,
        exclude_unk: bool = False,
        default_device: Any = None,
        profile: bool = False,
        *,
        seed: int | None = None,
        dtype: Any = None,
        initialize: bool = True,
    ) -> None:
        self.architecture, self.vocabulary = architecture, vocabulary
        self.class_prior_probs = (
            None if class_prior_probs is None else np.asarray(class_prior_probs)
        )
        self.exclude_unk, self.profile = exclude_unk, profile
        self.params = Parameters(seed=seed, dtype=dtype or "float32", default_device=default_device)
        self.frozen: set[str] = set()
        self.has_dropout = False
        sizes = {"word": vocabulary.num_shortlist_words(), "class": vocabulary.num_classes()}
        self.layers: dict[str, Any] = {
            element["name"]: layers.Input(element["type"], sizes[element["type"]])
            for element in architecture.inputs
        }
        for layer in architecture.layers:
            try:
                self._add_layer(layer, initialize)
            except (ArgumentError, InputError) as error:
                raise InputError(f"layer {layer['name']}: {error}") from None
        self.output_layer = self.layers[architecture.output_layer]
        hidden = [layer for layer in self.layers.values() if isinstance(layer, layers.Layer)]
        self.causal = all(layer.causal for layer in hidden)
        self.recurrent_state_size = [size for layer in hidden for size in layer.state_sizes]
        super().__init__(mode)

    @classmethod
    def from_file(
        cls,
        model_path: StrPath,
        mode: Mode | None = None,
        exclude_unk: bool = False,
        default_device: Any = None,
        *,
        dtype: Any = None,
    ) -> "Network":
        """Load a model, by default in the precision that it was saved in."""
        with open_state(model_path) as state:
            return cls.from_state(state, mode, exclude_unk, default_device, dtype=dtype)

    @classmethod
    def from_state(
        cls,
        state: Any,
        mode: Mode | None = None,
        exclude_unk: bool = False,
        default_device: Any = None,
        *,
        dtype: Any = None,
    ) -> "Network":
        """Like `from_file`, for a file that is open."""
        vocabulary = Vocabulary.from_state(state)
        precision = stored_precision(state)
        arguments = Architecture.from_state(state), vocabulary, None, mode, exclude_unk
        network = cls(*arguments, default_device, dtype=dtype or precision, initialize=False)
        network.params.set_state(upgrade_weights(network.architecture.layers, state))
        return network

    def get_state(self, state: Any) -> None:
        """Write the weights, the architecture and the vocabulary, as TheanoLM reads them."""
        self.params.get_state(state)
        self.vocabulary.get_state(state)
        self.architecture.get_state(state)
        for index, element in enumerate(self.architecture.inputs):
            state[f"architecture/inputs/{index}"].attrs["size"] = self.layers[element["name"]].size
        if embedding := getattr(self.output_layer, "tied_to", None):  # TheanoLM knows no tying
            copy = embedding.weights.get_value(borrow=True).T
            write_array(state, f"{self.output_layer.path}/input/W", copy)

    def set_state(self, state: Any) -> None:
        """Read the weights from a file with the same architecture."""
        self.architecture.check_state(state)
        self.params.set_state(upgrade_weights(self.architecture.layers, state))

    def reseed(self, seed: int) -> None:
        """Start the dropout masks afresh from `seed`."""
        self.params.random.restart(seed)

    def get_variables(self) -> dict[str, Shared]:
        return self.params.get_variables()

    def forward(
        self,
        word_ids: Any,
        class_ids: Any = None,
        mask: Any = None,
        state: Sequence[Any] | None = None,
        training: bool = False,
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """From (time, batch) shortlist ids to the output layer's inputs and the final state.

        `mask` is zero on the padding that follows a sequence. A state has a (batch, size) matrix
        for each of `recurrent_state_size`, and starts from zeros.
        """
        word_ids = as_tensor("word_ids", as_ids("word_ids", word_ids), ndim=2)
        if class_ids is None:
            class_ids = at.constant(self.vocabulary.word_id_to_class_id).take(word_ids)
        mask = None if mask is None else as_tensor("mask", mask, ndim=2)
        sizes, dtype = tuple(self.recurrent_state_size), self.params.dtype
        if state is None:
            state = [at.zeros((word_ids.shape[1], size), dtype) for size in sizes]
        remaining, final = iter(as_state("state", state, sizes, dtype)), []
        ids = {"word": word_ids, "class": class_ids}
        outputs = {element["name"]: ids[element["type"]] for element in self.architecture.inputs}
        for element in self.architecture.layers:
            layer, inputs = self.layers[element["name"]], [outputs[n] for n in element["inputs"]]
            if layer is self.output_layer:
                features = layers.joined(inputs)
            else:
                own_state = tuple(islice(remaining, len(layer.state_sizes)))
                outputs[layer.name], own_state = layer.run(inputs, mask, own_state, training)
                final += own_state
        return features, tuple(final)

    def zero_state(self, batch: int) -> list[np.ndarray]:
        """The state before the first word, as arrays."""
        return [np.zeros((batch, size), self.params.dtype) for size in self.recurrent_state_size]

    def _add_layer(self, element: Element, initialize: bool) -> None:
        plan = Plan(
            params=self.params,
            vocabulary=self.vocabulary,
            name=element["name"],
            kind=element["type"],
            inputs=[self.layers[name] for name in element["inputs"]],
            options=fields.options_of(element),
            device=Preferred(tuple(element["devices"])) if element["devices"] else None,
            folder=self.architecture.folder,
            encoding=self.architecture.encoding,
            class_prior_probs=self.class_prior_probs,
            initialize=initialize,
        )
        before = len(self.params)
        if plan.kind in fields.OUTPUTS:
            self.layers[plan.name] = output_layer(plan, self.layers)
        else:
            self.layers[plan.name] = _HIDDEN_LAYERS[plan.kind](plan)
        self.has_dropout |= any(map(plan.options.get, fields.DROPOUT_RATES))
        if plan.options.get("frozen"):
            self.frozen.update(list(self.params)[before:])


def stored_precision(state: Any) -> str:
    """That of a model file's weights, which must be there."""
    if not isinstance(group := state.get("layers"), h5py.Group):
        raise IncompatibleStateError(
            f"{file_name(state)} has no weights: its training stopped before the first save"
        )
    first = group.visititems(lambda _, item: getattr(item, "dtype", None))
    return "float64" if first is not None and first.itemsize == 8 else "float32"
