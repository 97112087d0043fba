"""The table of layer types: the fields of each, its parameters with their shapes, and its state."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

from seqlm.core.errors import InputError
from seqlm.model import groups, paths
from seqlm.model.fields import FIELDS, parse_field, version_of_value
from seqlm.model.functions import SLOPES

Shape = tuple[int, ...]

INPUT_TYPES = ("word", "class")
STARTED = "started"
"""A state of width 1, beside a learned initial state. Where it is 0, that one takes the place of
the layer's other states. So zeros are the state before the first word of any model."""


@dataclass
class Layer:
    """A line of an architecture, with all that follows from it.

    `kind` is the type, under the first of its names. An input is a layer of ids, and its `size` is
    how many there are. `shapes` has the parameters by their paths within the layer, and `state`
    the widths of what it carries from word to word.
    """

    name: str
    kind: str
    size: int
    inputs: list["Layer"] = field(default_factory=list, repr=False)
    options: dict[str, Any] = field(default_factory=dict)
    devices: tuple[str, ...] = ()
    shapes: dict[str, Shape] = field(default_factory=dict)
    state: dict[str, int] = field(default_factory=dict)
    causal: bool = True
    halves: list["Layer"] = field(default_factory=list)

    @property
    def path(self) -> str:
        return groups.layer_path(self.name)

    @property
    def input_size(self) -> int:
        return sum(layer.size for layer in self.inputs)

    @property
    def parameters(self) -> dict[str, Shape]:
        """The shapes by whole path, those of the two directions included."""
        parts = self.halves or [self]
        return {f"{part.path}/{p}": shape for part in parts for p, shape in part.shapes.items()}


class LayerType(NamedTuple):
    """`measure` gives a layer its shapes and state, and any other size than the usual one.

    `reads` is "ids" for one input, "one" for one layer, or "any" for any number of layers.
    """

    kind: str
    measure: Callable[[Layer], None]
    fields: tuple[str, ...] = ()
    reads: str = "any"
    is_output: bool = False
    splits: bool = True  # whether TheanoLM can divide it among devices
    version: int = 1


def _projection(layer: Layer) -> None:
    layer.shapes = {paths.EMBEDDING: (layer.input_size, layer.size)}


def _same_size(layer: Layer) -> None:
    if layer.size != layer.input_size:
        raise InputError(
            f"a {layer.kind} layer must be as wide as its input, {layer.input_size}, "
            f"not {layer.size}"
        )


def _affine(layer: Layer, width: int | None = None) -> None:
    width = width or layer.size
    layer.shapes = {paths.WEIGHTS: (layer.input_size, width), paths.BIAS: (width,)}


def _highway(layer: Layer) -> None:
    _same_size(layer)
    _affine(layer, 2 * layer.size)  # the transform, and then the gate


def _function(layer: Layer) -> None:
    _same_size(layer)
    if layer.options["slope"] is not None and layer.options["function"] not in SLOPES:
        raise InputError(f"only {' and '.join(SLOPES)} have a slope")


def _layer_norm(layer: Layer) -> None:
    _same_size(layer)
    layer.shapes = dict.fromkeys((paths.SCALE, paths.SHIFT), (layer.size,))


def _flatten(layer: Layer) -> None:
    """Its size is checked once the window is known."""


def _add(layer: Layer) -> None:
    layer.size = layer.options["size"] or layer.inputs[0].size
    others = {i: term.size for i, term in enumerate(layer.inputs) if term.size != layer.size}
    layer.shapes = {paths.term_weights(i): (size, layer.size) for i, size in others.items()}


def _recurrent(layer: Layer) -> None:
    units, options = layer.size, layer.options
    width = len(paths.GATES[layer.kind]) * units
    states = ["memory", "hidden"] if layer.kind == "lstm" else ["hidden"]  # TheanoLM's order
    layer.shapes = {
        paths.INPUT_WEIGHTS: (layer.input_size, width),
        paths.INPUT_BIAS: (width,),
        paths.STEP_WEIGHTS: (units, width),
    }
    layer.state = dict.fromkeys(states, units)
    if options["recurrent_bias"]:
        layer.shapes[paths.STEP_BIAS] = (width,)
    if options["learn_initial_state"]:
        layer.shapes |= {paths.INITIAL_STATE[name]: (units,) for name in states}
        layer.state[STARTED] = 1
    if options.get("peepholes"):
        layer.shapes |= dict.fromkeys(paths.PEEPHOLES, (units,))
    if options["reverse_time"]:
        layer.causal, layer.state = False, {}


def _bidirectional(layer: Layer) -> None:
    if layer.size < 2:
        raise InputError("a bidirectional layer needs a unit for each direction")
    forward, backward = (
        replace(layer, name=f"{layer.name}/{name}", kind=layer.kind.removeprefix("b"), size=size)
        for name, size in (("forward", (layer.size + 1) // 2), ("backward", layer.size // 2))
    )
    backward.options = layer.options | {"reverse_time": True}
    _recurrent(forward)
    _recurrent(backward)
    layer.halves, layer.state, layer.causal = [forward, backward], forward.state, False


def _glu(layer: Layer) -> None:
    options, (source,) = layer.options, layer.inputs
    if options["release"] == "1.2.0":
        width = source.size // channels(source)
        if options["size"] not in (None, width):
            raise InputError(f"this glu layer must be as wide as its input, {width}")
        layer.size = width * channels(layer)
    taps, delay = window(layer)
    if options["release"] is None:
        both = 2 * layer.size
        layer.shapes = {paths.WEIGHTS: (taps, source.size, both), paths.BIAS: (both,)}
    else:
        is_planar = options["release"] == "1.2.0"
        planar = channels(layer), channels(source), taps, layer.size // channels(layer)
        for weights, bias in zip(paths.SEPARATE_FILTERS, paths.SEPARATE_BIASES, strict=True):
            layer.shapes[weights] = planar if is_planar else (taps, source.size, layer.size)
            layer.shapes[bias] = (channels(layer) if is_planar else layer.size,)
    layer.causal = delay >= 0
    if history := taps - 1 + delay:
        layer.state = {"inputs": history * source.size}


def window(layer: Layer) -> tuple[int, int]:
    """A glu's number of taps, and how many steps ago the input was that the last of them meets."""
    match layer.options:
        case {"release": "1.2.0", "kernel_size": taps}:
            return taps, 1 - taps % 2
        case {"release": "1.2.3", "filter_size": taps}:
            return taps, layer.size // 2 - (taps - 1) // 2
    return layer.options["filter_size"], 0


def channels(layer: Layer) -> int:
    """Only the glu of release 1.2.0 has several."""
    return layer.options["depth"] if layer.options.get("release") == "1.2.0" else 1


def _softmax(layer: Layer) -> None:
    _affine(layer)
    if layer.options["tied_to"]:
        del layer.shapes[paths.WEIGHTS]


def _hierarchical(layer: Layer) -> None:
    count = math.isqrt(layer.size - 1) + 1
    members = -(-layer.size // count)
    _affine(layer, count)
    layer.shapes[paths.MEMBER_WEIGHTS] = (count, layer.input_size, members)
    layer.shapes[paths.MEMBER_BIAS] = (count, members)


def _split(layer: Layer) -> None:
    cutoffs = layer.options["cutoffs"]
    if cutoffs[-1] >= layer.size:
        raise InputError(f"cutoffs must be below the number of classes, {layer.size}")
    _affine(layer, cutoffs[0] + len(cutoffs))
    layer.shapes[paths.MEMBER_WEIGHTS] = (layer.input_size, layer.size - cutoffs[0])
    layer.shapes[paths.MEMBER_BIAS] = (layer.size - cutoffs[0],)


def split_groups(layer: Layer) -> tuple[list[int], list[slice]]:
    """Each class's output on a splitsoftmax's first level, and each group's columns."""
    first, *_ = cutoffs = layer.options["cutoffs"]
    spans = [slice(a - first, b - first) for a, b in pairwise([*cutoffs, layer.size])]
    later = [first + n for n, span in enumerate(spans) for _ in range(span.start, span.stop)]
    return [*range(first), *later], spans


_WEIGHTED = ("frozen", "init")
_BIASED = (*_WEIGHTED, "bias_init")
_RECURRENT = (
    *(*_BIASED, "reverse_time", "recurrent_bias", "learn_initial_state"),
    *("drop_inputs", "drop_states", "drop_outputs", "per_gate", "shared_masks"),
)
_LSTM = (*_RECURRENT, "activation", "candidate_activation", "gate_activation", "peepholes")
_GRU = (*_RECURRENT, "candidate_activation", "gate_activation", "reset_after")
_WINDOW = ("window", "padding", "skip_start")
_GLU = (*_BIASED, "filter_size", "release", "kernel_size", "depth")

_TYPES = [
    LayerType("projection", _projection, (*_WEIGHTED, "drop_words", "vectors"), reads="ids"),
    LayerType("onehot", _same_size, reads="ids", splits=False, version=2),
    LayerType("fc", _affine, (*_BIASED, "activation")),
    LayerType("highway", _highway, (*_BIASED, "activation")),
    LayerType("add", _add, _WEIGHTED),
    LayerType("dropout", _same_size, ("dropout_rate", "variational"), splits=False),
    LayerType("function", _function, ("function", "slope"), splits=False, version=3),
    LayerType("layernorm", _layer_norm, ("frozen", "epsilon", "center"), splits=False, version=3),
    LayerType("reverse", _same_size, splits=False, version=3),
    LayerType("flatten", _flatten, splits=False, version=3),
    LayerType("lstm", _recurrent, _LSTM),
    LayerType("gru", _recurrent, _GRU),
    LayerType("rnn", _recurrent, (*_RECURRENT, "activation"), version=2),
    LayerType("blstm", _bidirectional, _LSTM),
    LayerType("bgru", _bidirectional, _GRU),
    LayerType("glu", _glu, _GLU, reads="one", splits=False),
    LayerType("softmax", _softmax, (*_BIASED, "tied_to", *_WINDOW), is_output=True),
    LayerType("hsoftmax", _hierarchical, _BIASED, is_output=True, splits=False),
    LayerType(
        "splitsoftmax", _split, (*_BIASED, "cutoffs"), is_output=True, splits=False, version=3
    ),
]
LAYER_TYPES = {layer_type.kind: layer_type for layer_type in _TYPES}
LAYER_TYPES |= {"tanh": LAYER_TYPES["fc"], "highwaytanh": LAYER_TYPES["highway"]}


def fields_of(type_name: str) -> tuple[str, ...]:
    return ("size", *LAYER_TYPES[type_name].fields) if type_name in LAYER_TYPES else ()


def options_of(element: Mapping[str, Any]) -> dict[str, Any]:
    """The parsed value of every field that the layer's type takes."""
    return {
        name: parse_field(name, element[name]) if name in element else FIELDS[name].default
        for name in fields_of(element["type"])
    }


def format_version(element: Mapping[str, Any]) -> int:
    """The first version of the model file that can hold the layer."""
    needs = (version_of_value(name, value) for name, value in options_of(element).items())
    return max(LAYER_TYPES[element["type"]].version, *needs)
