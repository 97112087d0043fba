"""The forward pass of each type of layer, on packed weights."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from itertools import accumulate, pairwise

import numpy as np

from seqlm.kernels.activations import ACTIVATIONS
from seqlm.kernels.cells import CELLS
from seqlm.kernels.packed import PackedAffine
from seqlm.kernels.strips import log_normalizers
from seqlm.model import convolution, functions, paths
from seqlm.model.cells import cell_arguments
from seqlm.model.file import Model
from seqlm.model.layers import STARTED, Layer, split_groups, window
from seqlm.model.window import mirrored

Arrays = Sequence[np.ndarray]
_sigmoid = ACTIVATIONS["sigmoid"]


class Weights:
    """Takes over the arrays of `model`. With `int8`, matrices are rounded as they are packed."""

    def __init__(self, model: Model, int8: bool) -> None:
        self._model, self.dtype, self.int8 = model, model.dtype, int8
        self._by_layer = {
            part.name: model.weights_of(part)
            for layer in model.layers.values()
            for part in layer.halves or [layer]
        }
        self._packed: dict[str, PackedAffine] = {}

    def of(self, layer: Layer) -> dict[str, np.ndarray]:
        """Those that are not packed, by their paths within the layer."""
        return self._by_layer[layer.name]

    def pack(self, layer: Layer, name: str, bias: np.ndarray | None) -> PackedAffine:
        """Pack one of the layer's matrices, and let go of the array."""
        gates = len(paths.GATES[layer.kind]) if layer.kind in paths.GATES else 1
        logits = layer is self._model.output
        matrix, path = self.of(layer).pop(name), f"{layer.path}/{name}"
        packed = PackedAffine(matrix, bias, gates=gates, int8=self.int8, logits=logits)
        if self._model.weights.pop(path, None) is not None:  # a tied one is the embedding's
            self._packed[path] = packed
        return packed

    def unpacked(self) -> Model:
        """The model as it was given, if it was not rounded."""
        weights = self._model.weights | {path: w.unpacked() for path, w in self._packed.items()}
        return Model(self._model.architecture, self._model.vocabulary, weights)


def joined(inputs: Arrays) -> np.ndarray:
    return inputs[0] if len(inputs) == 1 else np.concatenate(inputs, axis=-1)


def side_by_side(widths: Sequence[int]) -> list[slice]:
    return [slice(*bounds) for bounds in pairwise(accumulate(widths, initial=0))]


class Forward:
    """A layer that passes its input on, as dropout does outside training."""

    def __init__(self, layer: Layer, weights: Weights) -> None:
        pass

    def run(self, inputs: Arrays, mask: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The output. `state`, which is (batch, all of the layer's), is advanced in place."""
        return self.apply(joined(inputs))

    def apply(self, x: np.ndarray) -> np.ndarray:
        return x


class Projection(Forward):
    def __init__(self, layer: Layer, weights: Weights) -> None:
        self.table = weights.of(layer)[paths.EMBEDDING]

    def apply(self, x: np.ndarray) -> np.ndarray:
        return self.table.take(x, axis=0)


class OneHot(Forward):
    def __init__(self, layer: Layer, weights: Weights) -> None:
        self.ids, self.dtype = np.arange(layer.size), weights.dtype

    def apply(self, x: np.ndarray) -> np.ndarray:
        return (x[..., None] == self.ids).astype(self.dtype)


class FullyConnected(Forward):
    def __init__(self, layer: Layer, weights: Weights) -> None:
        self.affine = weights.pack(layer, paths.WEIGHTS, weights.of(layer)[paths.BIAS])
        self.activation = layer.options["activation"]

    def apply(self, x: np.ndarray) -> np.ndarray:
        return self.affine(x, self.activation)


class Highway(FullyConnected):
    def apply(self, x: np.ndarray) -> np.ndarray:
        transform, gate = np.split(self.affine(x), 2, axis=-1)
        return x + _sigmoid(gate) * (ACTIVATIONS[self.activation](transform) - x)


class Addition(Forward):
    def __init__(self, layer: Layer, weights: Weights) -> None:
        names = map(paths.term_weights, range(len(layer.inputs)))
        self.fits = [weights.pack(layer, n, None) if n in layer.shapes else None for n in names]

    def run(self, inputs: Arrays, mask: np.ndarray, state: np.ndarray) -> np.ndarray:
        first, *others = (fit(x) if fit else x for fit, x in zip(self.fits, inputs, strict=True))
        return sum(others, first)


class Function(Forward):
    def __init__(self, layer: Layer, weights: Weights) -> None:
        self.options = layer.options

    def apply(self, x: np.ndarray) -> np.ndarray:
        return functions.apply_function(np, _sigmoid, _erf, self.options, x)


def _erf(x: np.ndarray) -> np.ndarray:
    from scipy.special import erf  # few models need it, and it is slow to import

    return erf(x)


class LayerNorm(Forward):
    def __init__(self, layer: Layer, weights: Weights) -> None:
        self.options, self.own = layer.options, weights.of(layer)

    def apply(self, x: np.ndarray) -> np.ndarray:
        return functions.normalize(self.options, x, self.own[paths.SCALE], self.own[paths.SHIFT])


class Reverse(Forward):
    def run(self, inputs: Arrays, mask: np.ndarray, state: np.ndarray) -> np.ndarray:
        return joined(inputs)[mirrored(np, mask), np.arange(mask.shape[1])]


class Flatten(Forward):
    def apply(self, x: np.ndarray) -> np.ndarray:
        return joined(list(x))[None].repeat(len(x), axis=0)


class Recurrent(Forward):
    def __init__(self, layer: Layer, weights: Weights) -> None:
        own, arguments, kind = weights.of(layer), cell_arguments(layer), CELLS[layer.kind]
        self.cell = kind(**{field.name: arguments[field.name] for field in fields(kind)})
        self.from_input = weights.pack(layer, paths.INPUT_WEIGHTS, own[paths.INPUT_BIAS])
        self.from_state = weights.pack(layer, paths.STEP_WEIGHTS, own.get(paths.STEP_BIAS))
        peepholes = [own[path] for path in paths.PEEPHOLES if path in own]
        self.peepholes = np.stack(peepholes) if peepholes else None
        zeros = np.zeros(layer.size, weights.dtype)
        self.initial = [own.get(paths.INITIAL_STATE[name], zeros) for name in self.cell.states]
        self.places = dict(zip(layer.state, side_by_side([*layer.state.values()]), strict=True))
        self.causal = layer.causal

    def run(self, inputs: Arrays, mask: np.ndarray, state: np.ndarray) -> np.ndarray:
        if not self.causal:
            return self._backwards(joined(inputs), mask)
        parts = [state[:, self.places[name]] for name in self.cell.states]
        if STARTED in self.places:
            started = state[:, self.places[STARTED]]
            for part, initial in zip(parts, self.initial, strict=True):
                np.copyto(part, initial, where=started == 0)
            started.fill(1)
        return self._recur(joined(inputs), mask, parts)

    def _backwards(self, x: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Step t predicts word t + 1, so it may see the words from t + 2 on."""
        outputs = np.zeros((*mask.shape, self.from_state.depth), x.dtype)
        parts = [np.tile(initial, (mask.shape[1], 1)) for initial in self.initial]
        outputs[:-2] = self._recur(x[:1:-1], mask[:1:-1], parts)[::-1]
        return outputs

    def _recur(self, x: np.ndarray, mask: np.ndarray, state: list[np.ndarray]) -> np.ndarray:
        return self.from_state.recur(self.cell, self.from_input, x, mask, state, self.peepholes)


class Bidirectional(Forward):
    def __init__(self, layer: Layer, weights: Weights) -> None:
        self.halves = [Recurrent(half, weights) for half in layer.halves]

    def run(self, inputs: Arrays, mask: np.ndarray, state: np.ndarray) -> np.ndarray:
        return joined([half.run(inputs, mask, state) for half in self.halves])


class GatedConvolution(Forward):
    """The state holds the inputs that are still needed."""

    def __init__(self, layer: Layer, weights: Weights) -> None:
        filters, bias = convolution.filters(layer, weights.of(layer))
        self.affine = PackedAffine(filters.reshape(-1, len(bias)), bias, int8=weights.int8)
        self.taps, self.delay = window(layer)

    def run(self, inputs: Arrays, mask: np.ndarray, state: np.ndarray) -> np.ndarray:
        (x,), history = inputs, self.taps - 1 + self.delay
        time, batch, width = x.shape
        before = state.reshape(batch, history, width).swapaxes(0, 1)
        after = np.zeros((max(-self.delay, 0), batch, width), x.dtype)
        x = np.concatenate([before, x * mask[..., None], after])
        latest = mask.sum(axis=0)[:, None] + np.arange(history)
        state[:] = x[latest, np.arange(batch)[:, None]].reshape(state.shape)
        windows = joined([x[tap : tap + time] for tap in range(self.taps)])
        linear, gate = np.split(self.affine(windows), 2, axis=-1)
        return linear * _sigmoid(gate)


HIDDEN_LAYERS: dict[str, Callable[[Layer, Weights], Forward]] = {
    "projection": Projection,
    "onehot": OneHot,
    "fc": FullyConnected,
    "highway": Highway,
    "add": Addition,
    "dropout": Forward,
    "function": Function,
    "layernorm": LayerNorm,
    "reverse": Reverse,
    "flatten": Flatten,
    **dict.fromkeys(CELLS, Recurrent),
    "blstm": Bidirectional,
    "bgru": Bidirectional,
    "glu": GatedConvolution,
}


class Softmax:
    """The other classes share the probability of an `excluded` one."""

    def __init__(self, layer: Layer, weights: Weights, excluded: int | None) -> None:
        bias = weights.of(layer)[paths.BIAS].copy()
        if excluded is not None:
            bias[excluded] = -np.inf
        self.logits = weights.pack(layer, paths.WEIGHTS, bias)

    def score(
        self, features: np.ndarray, normalizers: np.ndarray, rows: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        return self.logits.pick(features, rows, classes) - normalizers[rows]

    def distribution(self, features: np.ndarray) -> np.ndarray:
        return _log_softmax(self.logits(features))


class HierarchicalSoftmax(Softmax):
    """A softmax over groups, times one over the members of the class's group.

    Slots that no class fills still take their share, as in TheanoLM. `Predictor` excludes a class.
    """

    def __init__(self, layer: Layer, weights: Weights, excluded: int | None) -> None:
        super().__init__(layer, weights, None)
        own, self.size = weights.of(layer), layer.size
        self.member_weights, self.member_bias = own[paths.MEMBER_WEIGHTS], own[paths.MEMBER_BIAS]

    def score(
        self, features: np.ndarray, normalizers: np.ndarray, rows: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        groups, members = np.divmod(classes, self.member_bias.shape[1])
        logprobs, order = super().score(features, normalizers, rows, groups), np.argsort(groups)
        present, starts = np.unique(groups[order], return_index=True)
        for group, pairs in zip(present, np.split(order, starts[1:]), strict=False):
            logits = features[rows[pairs]] @ self.member_weights[group] + self.member_bias[group]
            logprobs[pairs] += _log_softmax(logits)[np.arange(len(pairs)), members[pairs]]
        return logprobs

    def distribution(self, features: np.ndarray) -> np.ndarray:
        within = _log_softmax((features @ self.member_weights).swapaxes(0, 1) + self.member_bias)
        both = within + super().distribution(features)[..., None]
        return both.reshape(len(features), self.member_bias.size)[:, : self.size]


class SplitSoftmax(Softmax):
    """A softmax over the first classes and the groups, times one within the class's group."""

    def __init__(self, layer: Layer, weights: Weights, excluded: int | None) -> None:
        super().__init__(layer, weights, None)
        own, (heads, self.spans) = weights.of(layer), split_groups(layer)
        self.heads, self.first = np.array(heads), layer.options["cutoffs"][0]
        self.member_weights, self.member_bias = own[paths.MEMBER_WEIGHTS], own[paths.MEMBER_BIAS]

    def score(
        self, features: np.ndarray, normalizers: np.ndarray, rows: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        heads = self.heads[classes]
        logprobs = super().score(features, normalizers, rows, heads)
        for head in np.unique(heads[heads >= self.first]):
            span, pairs = self.spans[head - self.first], np.flatnonzero(heads == head)
            some, places = np.unique(rows[pairs], return_inverse=True)
            members = classes[pairs] - self.first - span.start
            logprobs[pairs] += self._within(features[some], span)[places, members]
        return logprobs

    def distribution(self, features: np.ndarray) -> np.ndarray:
        logprobs = super().distribution(features)[:, self.heads]
        for span in (span for span in self.spans if span.stop > span.start):
            logprobs[:, self.first :][:, span] += self._within(features, span)
        return logprobs

    def _within(self, features: np.ndarray, span: slice) -> np.ndarray:
        return _log_softmax(features @ self.member_weights[:, span] + self.member_bias[span])


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    return logits - log_normalizers(logits)[..., None]


OUTPUT_LAYERS = {"softmax": Softmax, "hsoftmax": HierarchicalSoftmax, "splitsoftmax": SplitSoftmax}
