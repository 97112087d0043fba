"""One call of a layer, which keeps account of every setting that its rule has read."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np

from seqlm.core.errors import InputError, SeqlmError
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.keras.configs import MODELS, Arguments, Layer, leaves, parse
from seqlm.migrate.keras.graph import Node, Shape, constant

MAX_SETTING = 100_000
"""The greatest count of steps, repeats or padding that a config may ask for."""

MAX_CALLS = 20_000
MAX_ROW_SIZE = 2**28

# Keys of any layer that concern only training, the first weights, speed or the input's shape.
# The dtype is checked for all layers at once.
_WITHOUT_EFFECT = re.compile(
    r"(\w+_)?(init|initializer|regularizer|constraint)|name|trainable|seed|autocast|cache_enabled"
    r"|batch_input_shape|input_dim|input_length|input_dtype|dtype"
)


class Flow(NamedTuple):
    """A value on its way between layers. A mask that is text says why it cannot be known."""

    value: Node
    mask: Node | str | None = None


class Supplied(NamedTuple):
    """The user's function for a layer, and a way to find the shapes of its results."""

    function: Callable[..., Any]
    measure: Callable[[Node], list[Shape]]


@dataclass
class Reading:
    """What all the calls in one file share."""

    checkpoint: Checkpoint
    release: tuple[int, ...]
    backend: str
    is_tf_keras: bool
    supplied: Mapping[str, Supplied]
    notes: dict[str, None] = field(default_factory=dict)
    states: list[tuple[Node, Node]] = field(default_factory=list)
    heeded: set[str] = field(default_factory=set)
    data_formats: set[str] = field(default_factory=set)
    calls: int = 0

    def function_for(self, *names: str) -> Supplied | None:
        name = next((name for name in names if name in self.supplied), None)
        self.heeded.update([name] if name else ())
        return self.supplied[name] if name else None

    def supplied_for(self, layer: Layer) -> Supplied | None:
        return None if layer.parts else self.function_for(layer.name, layer.class_name)


@contextmanager
def explained(subject: str) -> Iterator[None]:
    """A config is JSON of any form, so whatever goes wrong in following it is the file's fault."""
    try:
        yield
    except SeqlmError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError) as error:
        raise InputError(f"{subject} is damaged, or does not fit: {error!r:.120}") from error
    except ValueError as error:
        raise InputError(f"{subject} does not fit the rest: {error!s:.120}") from error


Result = Node | Flow | list[Flow]
Rule = Callable[["Call"], Result]
RULES: dict[str, tuple[Rule, bool]] = {}


def rule(*kinds: str, keeps_mask: bool = False) -> Callable[[Rule], Rule]:
    """Say what layers of these kinds compute. A bare node has no mask, unless it `keeps_mask`."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(kinds, (function, keeps_mask)))
        return function

    return register


class Call:
    """`path` names the layer's weights. A keyword of the call counts as a setting."""

    def __init__(self, reading: Reading, layer: Layer, path: str, arguments: Arguments) -> None:
        self.reading, self.layer, self.path = reading, layer, path
        self.release, self.arguments = reading.release, arguments.positional
        self.settings = layer.config | arguments.keywords
        self._read: set[str] = set()
        given = [flow for flow in leaves(self.arguments) if flow is not None]
        self.flows = [flow for flow in given if isinstance(flow, Flow)]
        self.has_constants = len(given) != len(self.flows)
        for number, mask in enumerate(leaves(self.get("mask"))):
            if isinstance(mask, Flow):  # Keras 3 records how each mask is computed
                self.flows[number] = self.flows[number]._replace(mask=mask.value)
            elif mask is not None:
                self.refuse("its mask is a function or a constant")

    def run(self) -> list[Flow]:
        """The layer's results."""
        self.reading.calls += 1
        if self.reading.calls > MAX_CALLS:
            self.refuse(f"the model calls more layers than the limit of {MAX_CALLS:,}")
        compute, keeps_mask = RULES[
            "" if self.reading.supplied_for(self.layer) else self.layer.kind
        ]
        with explained(str(self.layer)):
            if self.get("training"):
                self.refuse("it is called with training=True, so it does not predict in one way")
            result = compute(self)
            self.check_all_read()
            if isinstance(result, Node):
                result = Flow(result, self.flows[0].mask if keeps_mask else None)
            flows = [result] if isinstance(result, Flow) else result
            self._label([node for flow in flows for node in flow if isinstance(node, Node)])
        return flows

    def part(self, attribute: str, arguments: Arguments) -> "Call":
        """A call of one of a model's layers, or of what a wrapper wraps."""
        is_only = len(self.layer.parts) == 1 and self.layer.kind not in MODELS
        path = self.path if is_only else f"{self.path}/{attribute.removesuffix('_layer')}"
        path = f"{self.path}/{attribute}" if self.layer.kind in MODELS else path
        return Call(self.reading, self.layer.parts[attribute], path.removeprefix("/"), arguments)

    def inner(self, described: Any, x: Node) -> Node:
        """The result of a layer without weights that is one of this one's settings."""
        if (layer := parse(described, self.release)).kind not in RULES.keys() - {"", "PReLU"}:
            self.refuse(f"its activation is {layer}")
        return Call(self.reading, layer, self.path, Arguments([Flow(x)], {})).run()[0].value

    def _label(self, pending: list[Node]) -> None:
        while pending:
            if not (node := pending.pop()).layer:
                size = math.prod(1 if n is None else n for n in node.shape)
                if node.op != "weight" and not 0 < size <= MAX_ROW_SIZE:
                    self.refuse(f"a shape of {node.shape} is empty, or over the limit")
                node.layer = self.path or self.layer.name
                pending += node.inputs

    @property
    def inputs(self) -> list[Node]:
        if self.has_constants:
            self.refuse("it is called with a constant")
        return [flow.value for flow in self.flows]

    @property
    def x(self) -> Node:
        if len(self.inputs) != 1:
            self.refuse(f"it is called with {len(self.inputs)} inputs")
        return self.inputs[0]

    @property
    def mask(self) -> Node | None:
        return self.mask_of(self.flows[0])

    def mask_of(self, flow: Flow) -> Node | None:
        if isinstance(flow.mask, str):
            self.refuse(f"it needs a mask, and {flow.mask}")
        return flow.mask

    @property
    def is_theano(self) -> bool:
        """Theano flips kernels, and pads in its own way."""
        if self.reading.backend not in ("theano", "tensorflow", "jax", "torch", "numpy"):
            self.refuse(
                f"it depends on the back end, which is {self.reading.backend!r:.40}; "
                "--backend says whether that computes as theano or as tensorflow does"
            )
        self.reading.heeded.add("--backend")
        return self.reading.backend == "theano"

    def get(self, key: str, default: Any = None) -> Any:
        self._read.add(key)
        return default if self.settings.get(key) is None else self.settings[key]

    def __getitem__(self, key: str) -> Any:
        if (value := self.get(key)) is None:
            self.refuse(f"its config has no {key}")
        return value

    def counts(self, key: str, length: int, default: Any = None, least: int = 1) -> list[int]:
        """A whole number for each of `length` axes."""
        given = self[key] if default is None else self.get(key, default)
        numbers = list(leaves(given)) if isinstance(given, list) else [given] * length
        if len(numbers) != length or not all(
            type(number) is int and least <= number <= MAX_SETTING for number in numbers
        ):
            self.refuse_setting(key)
        return numbers

    def choice(self, key: str, *known: Any) -> Any:
        """A setting that must be one of `known`. The first is its default."""
        if (value := self.get(key, known[0])) not in known:
            self.refuse_setting(key)
        return value

    def ignore(self, *keys: str) -> None:
        """These have no effect on what the layer predicts."""
        self._read.update(keys)

    def array(self, role: str, *shape: int | None) -> np.ndarray:
        """One of the layer's arrays, whose shape is checked if one is given."""
        path = self.layer.arrays[role]
        array = self.reading.checkpoint.arrays[path]
        fits = len(shape) == array.ndim and all(
            size in (None, found) for size, found in zip(shape, array.shape, strict=True)
        )
        if array.dtype.kind != "f" or not array.size or (shape and not fits):
            self.refuse(
                f"{path} should be floats of shape {shape}, not {array.dtype} {array.shape}"
            )
        return array

    def parameter(self, role: str, array: np.ndarray) -> Node:
        return Node("weight", [], array.shape, {"path": f"{self.path}/{role}", "value": array})

    def weight(self, role: str, *shape: int | None) -> Node:
        return self.parameter(role, self.array(role, *shape))

    def operands(self) -> list[Node]:
        """The inputs of an operation, which may be numbers."""
        given = [*self.arguments, *(self.get(key) for key in ("x1", "x2", "x", "y"))]
        flat = [item for some in given if some is not None for item in _unpacked(some)]
        return [item.value if isinstance(item, Flow) else constant(item) for item in flat]

    def check_all_read(self) -> None:
        for key in sorted(self.settings.keys() - self._read):
            if self.settings[key] is not None and not _WITHOUT_EFFECT.fullmatch(key):
                self.refuse(f"seqlm does not know what its {key:.80}={self._shown(key)} does")

    def refuse_setting(self, key: str) -> NoReturn:
        self.refuse(f"it has {key}={self._shown(key)}")

    def refuse_code(self) -> NoReturn:
        self.refuse("it is Python code; give its function in load_model's functions=")

    def refuse(self, reason: str) -> NoReturn:
        raise InputError(f"cannot compute {self.layer}: {reason}")

    def _shown(self, key: str) -> str:
        value = self.settings.get(key)
        return "a tensor" if isinstance(value, Flow) else f"{value!r:.80}"


def _unpacked(argument: Any) -> Sequence[Any]:
    """A list of tensors is several operands, and a list of numbers is one."""
    has_tensors = isinstance(argument, list) and any(isinstance(x, Flow) for x in argument)
    return argument if has_tensors else [argument]
