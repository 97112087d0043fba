"""A network as it is found in a checkpoint, still with the original's token ids."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from seqlm.core.atomic import StrPath
from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.messages import flag
from seqlm.kernels.activations import ACTIVATIONS
from seqlm.migrate.cells import options_for, resolve
from seqlm.migrate.cells.layer import BACKWARDS, Layer
from seqlm.migrate.doubts import Undecided
from seqlm.model import paths
from seqlm.model.cells import cell_fields
from seqlm.model.functions import FUNCTIONS, SLOPES
from seqlm.text.tokenizers import Tokenizer

Affine = tuple[np.ndarray, np.ndarray | None]
"""A matrix of (inputs, outputs), and any bias."""

_SLOPED = re.compile(r"(leakyrelu|elu):(\d*\.?\d+)")
_HEAD, _MEMBERS = (paths.WEIGHTS, paths.BIAS), (paths.MEMBER_WEIGHTS, paths.MEMBER_BIAS)

ZEROS = -1
"""As a window's padding, an input of zeros."""


class Tokens(NamedTuple):
    """A vocabulary, with what its file says of its tokenizer and of `eos`, `bos` and `unk`.

    `sizes` are those that a model of it may have, if it need not name every id. `rule` made it.
    """

    by_id: dict[int, str]
    tokenizer: Tokenizer | None = None
    marks: Mapping[str, str] = {}
    sizes: tuple[int, ...] = ()
    rule: str = ""


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What the user says of the original, where its file is silent."""

    vocabulary: StrPath | Sequence[str] | Tokens | None = None
    corpus: StrPath | None = None
    encoding: str | None = None
    eos: str | None = None
    bos: str | None = None
    unk: str | None = None
    characters: bool = False
    layers: Sequence[str] = ()
    activations: Mapping[str, str] = field(default_factory=dict)
    gate_activation: str | None = None
    lasagne_version: str | None = None
    forget_bias: float | None = None
    window: int | None = None
    padding: str | None = None


@dataclass(eq=False)
class Part:
    """A layer. `name` is the original's, and `weights` go by their paths within the layer."""

    name: str
    kind: str
    size: int
    inputs: list["Part"] = field(default_factory=list)
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    fields: dict[str, str] = field(default_factory=dict)


class Draft:
    """Add the parts from the input to the output. `used` has the paths of the arrays in them.

    A model with a `window` reads so many tokens anew for each prediction. The id `padding` fills
    its front, unless it `masks_padding`. A file that `hides_window` does not say if there was one.
    """

    def __init__(self, choices: Choices) -> None:
        self.choices = choices
        self.parts: list[Part] = []
        self.used: set[str] = set()
        self.notes: list[str] = []
        self.starts_from_zero = False
        self.reads_stream = False
        self.window: int | None = None
        self.padding: int | None = None
        self.masks_padding = False
        self.hides_window = False
        self._heeded: set[str] = set()

    def embedding(self, name: str, table: np.ndarray) -> Part:
        return self.add(Part(name, "projection", table.shape[1], [], {paths.EMBEDDING: table}))

    def one_hot(self, size: int) -> Part:
        return self.add(Part("one_hot", "onehot", size))

    def recurrent(self, layer: Layer, inputs: list[Part]) -> Part:
        check_forwards(layer)
        given = {name: getattr(self.choices, name, None) for name in options_for(layer)}
        given["activation"] = self.chosen_activation(layer.name)
        options = {name: value for name, value in given.items() if value is not None}
        self._heeded.update(options)
        for name, values in layer.doubts.items():
            if name not in options:
                raise _undecided(layer, name, values)
        arguments, _ = resolve(layer, options)
        self.notes += [f"{layer.name} {remark}" for remark in layer.remarks]
        if assumed := [_as_flag(layer, n, v) for n, v in layer.assumed.items() if n not in options]:
            self.notes.append(f"assumed for {layer.name}: {', '.join(assumed)}")
        self.used.update(layer.sources)
        fields = cell_fields(layer.kind, arguments)
        return self.add(Part(layer.name, layer.kind, layer.units, inputs, layer.weights, fields))

    def dense(
        self,
        name: str,
        inputs: list[Part],
        matrix: np.ndarray,
        bias: np.ndarray | None,
        activation: Any,
    ) -> Part:
        """`matrix` is (inputs, outputs). The output layer's activation is "softmax"."""
        bias = np.zeros(matrix.shape[1], matrix.dtype) if bias is None else bias
        part = Part(name, "fc", len(bias), inputs, {paths.WEIGHTS: matrix, paths.BIAS: bias})
        part.fields["activation"] = "linear"
        return self.activate(self.add(part), activation)

    def activate(self, part: Part, activation: Any) -> Part:
        """Give a linear dense layer its function."""
        if activation != "softmax":
            return self.function(f"{part.name}_{activation}", [part], activation)
        part.kind, part.fields = "softmax", {}
        return part

    def function(
        self,
        name: str,
        inputs: list[Part],
        function: Any,
        slope: float | None = None,
        shared: bool = False,
    ) -> Part:
        """It becomes that of a linear dense layer, unless another layer has `shared` that one."""
        if sloped := _SLOPED.fullmatch(str(function)):
            function, slope = sloped[1], float(sloped[2])
        if not isinstance(function, str) or function not in FUNCTIONS:
            raise InputError(f"seqlm has no activation {function!r:.60}, which {name} has")
        first, is_plain = inputs[0], slope in (None, SLOPES.get(function))
        if len(inputs) == 1 and function == "linear":
            return first
        is_open = (first.kind, first.fields) == ("fc", {"activation": "linear"}) and not shared
        if len(inputs) == 1 and is_open and is_plain and function in ACTIVATIONS:
            first.fields["activation"] = function
            return first
        fields = {"function": function} | ({} if is_plain else {"slope": str(slope)})
        return self.add(Part(name, "function", _width(inputs), inputs, {}, fields))

    def layer_norm(
        self,
        name: str,
        inputs: list[Part],
        scale: np.ndarray | None,
        shift: np.ndarray | None,
        epsilon: float,
        center: bool = True,
    ) -> Part:
        zeros = np.zeros(_width(inputs), "float32")
        weights = {
            paths.SCALE: zeros + 1 if scale is None else scale,
            paths.SHIFT: zeros if shift is None else shift,
        }
        fields = {"epsilon": str(epsilon)} | ({} if center else {"center": "false"})
        return self.add(Part(name, "layernorm", len(zeros), inputs, weights, fields))

    def scaled(self, name: str, inputs: list[Part], scale: np.ndarray, shift: np.ndarray) -> Part:
        """Each feature times its scale, plus its shift, as after batch normalization."""
        return self.dense(name, inputs, np.diag(scale), shift, "linear")

    def split_softmax(
        self, name: str, inputs: list[Part], head: Affine, members: Affine, cutoffs: Sequence[int]
    ) -> Part:
        weights: dict[str, np.ndarray] = {}
        for (matrix, bias), own in (head, _HEAD), (members, _MEMBERS):
            zeros = np.zeros(matrix.shape[1], matrix.dtype)
            weights |= dict(zip(own, (matrix, zeros if bias is None else bias), strict=True))
        size, fields = cutoffs[0] + members[0].shape[1], {"cutoffs": ",".join(map(str, cutoffs))}
        return self.add(Part(name, "splitsoftmax", size, inputs, weights, fields))

    def reverse(self, name: str, inputs: list[Part]) -> Part:
        return self.add(Part(name, "reverse", _width(inputs), inputs))

    def flatten(self, name: str, inputs: list[Part]) -> Part:
        if not (steps := self.choices.window or self.window):
            raise InputError(f"{name} joins all the steps, so the model needs --window")
        return self.add(Part(name, "flatten", steps * _width(inputs), inputs))

    def add(self, part: Part) -> Part:
        self.parts.append(part)
        return part

    def chosen_activation(self, name: str) -> str | None:
        self._heeded.add(f"{name}=")
        return self.choices.activations.get(name)

    def decide_activation(self, name: str, what: str, usual: Sequence[str]) -> str:
        if (chosen := self.chosen_activation(name)) == "leakyrelu":
            raise ArgumentError(
                f"give the slope too: --activation {name}=leakyrelu:0.01 is PyTorch's and "
                "Lasagne's default, and leakyrelu:0.3 is Keras's"
            )
        if chosen:
            return chosen
        raise Undecided(
            f"the file does not record {what}; give --activation {name}={', or '.join(usual)}",
            [{"activations": {name: function}} for function in usual],
        )

    def unheeded(self) -> list[str]:
        """The flags of those choices that apply to no layer."""
        names = ("gate_activation", "lasagne_version", "forget_bias")
        given = [name for name in names if getattr(self.choices, name) is not None]
        return [flag(name) for name in given if name not in self._heeded] + [
            f"--activation {name}"
            for name in self.choices.activations
            if f"{name}=" not in self._heeded
        ]

    def names(self) -> dict[Part, str]:
        """Names that an architecture can have, as near to the original's as may be."""
        names: dict[Part, str] = {}
        for part in self.parts:
            name = re.sub(r"\W+", "_", part.name, flags=re.ASCII).strip("_") or part.kind
            names[part] = f"{name}_{len(names)}" if name in ("ids", *names.values()) else name
        return names


def check_forwards(layer: Layer) -> None:
    if BACKWARDS in layer.remarks:
        raise InputError(f"layer {layer} runs backwards, so it sees the words that it predicts")


def _width(parts: list[Part]) -> int:
    return sum(part.size for part in parts)


def _undecided(layer: Layer, name: str, values: Sequence[Any]) -> Undecided:
    flags = " or ".join(_as_flag(layer, name, value) for value in values)
    readings = [
        {"activations": {layer.name: v}} if name == "activation" else {name: v} for v in values
    ]
    what = name.replace("_", " ")
    return Undecided(f"the file does not record the {what} of {layer}; give {flags}", readings)


def _as_flag(layer: Layer, name: str, value: Any) -> str:
    if name == "activation":
        return f"--activation {layer.name}={value}"
    return f"{flag(name)} {value}" if hasattr(Choices, name) else f"{name}={value}"
