"""The inputs and layers of a network."""

import os
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any, get_args

from seqlm.core.atomic import StrPath
from seqlm.core.checks import choose
from seqlm.core.errors import IncompatibleStateError, InputError
from seqlm.core.state import VERSION_ATTRIBUTE, file_name, stamp_version
from seqlm.core.store import State, Store, as_text
from seqlm.model import fields, groups
from seqlm.model.description import (
    check_connected,
    check_input,
    check_layer,
    format_element,
    is_output,
    misleading_fields,
    parse_description,
)
from seqlm.model.elements import Element, Format, read_elements, with_plain_switches, write_elements
from seqlm.model.layers import LAYER_TYPES, Layer, format_version, options_of
from seqlm.model.legacy import upgrade_layers
from seqlm.model.training_state import STREAM_MARK, trained_on_stream
from seqlm.text import Vocabulary
from seqlm.text.files import Source, open_text

_PACKAGED = {path.stem: path for path in Path(__file__).with_name("architectures").glob("*.arch")}


class Architecture:
    """`inputs` and `layers` are lists of dicts, with the fields of a description's lines.

    A field that is unknown, or would not do what it says, is an `InputError`. With
    `format="theanolm"` it is let pass, and any value turns `reverse_time` on, as in TheanoLM.
    """

    _DEFAULT_FORMAT: Format = "seqlm"

    def __init__(
        self,
        inputs: Iterable[Mapping[str, object]],
        layers: Iterable[Mapping[str, object]],
        output_layer: str | None = None,
        *,
        format: Format | None = None,
    ) -> None:
        format = self._format(format)
        self.inputs: list[Element] = [dict(element) for element in inputs]
        self.layers: list[Element] = [
            {"devices": [], **with_plain_switches(layer, format)} for layer in layers
        ]
        self.folder = Path()  # where to look for the files that it names
        self.encoding: str | None = None  # of those files, too
        self.trained_on_stream = False  # of the weights that are stored with it
        elements: dict[str, Element] = {}
        for element in self.inputs:
            check_input(element, elements)
        for layer in self.layers:
            check_layer(layer, elements)
            for message in misleading_fields(layer, layer, elements) if format == "seqlm" else ():
                raise InputError(f"layer {layer['name']}: {message}")
        if not self.layers:
            raise InputError("the architecture has no layers")
        self.output_layer = output_layer or self.layers[-1]["name"]
        if not is_output(elements.get(self.output_layer, {})):
            raise InputError(f"the last layer, {self.output_layer}, must be softmax or hsoftmax")

    def __str__(self) -> str:
        """The description."""
        inputs = [f"input type={element['type']} name={element['name']}" for element in self.inputs]
        return "\n".join([*inputs, *(format_element("layer", layer) for layer in self.layers)])

    @classmethod
    def from_description(
        cls, description_file: Source, encoding: str | None = None, *, format: Format | None = None
    ) -> "Architecture":
        """Read a description from a path, an open file or a list of lines."""
        with open_text(description_file, encoding) as file:
            inputs, layers = parse_description(file, cls._format(format))
        try:
            architecture = cls(inputs, layers, format="theanolm")  # the fields are checked
            check_connected(layers)
        except InputError as error:
            raise InputError(f"{file.name}: {error}") from None
        architecture.folder, architecture.encoding = Path(file.name).parent, encoding
        return architecture

    @classmethod
    def from_package(cls, name: str) -> "Architecture":
        """One of those that come with seqlm: "lstm300" or "lstm1500"."""
        return cls.from_description(choose("the architecture", name, _PACKAGED))

    @classmethod
    def load(
        cls, name_or_path: StrPath, encoding: str | None = None, *, format: Format | None = None
    ) -> "Architecture":
        """The packaged architecture of that name, or else the one in that file."""
        name = os.fspath(name_or_path)
        if name not in _PACKAGED and name != "-" and not Path(name).exists():
            raise InputError(f"{name} is not a file, nor one of {', '.join(sorted(_PACKAGED))}")
        return cls.from_description(_PACKAGED.get(name, name), encoding, format=format)

    @classmethod
    def from_state(cls, state: State) -> "Architecture":
        """Read the architecture of `state`, an open model file."""
        store = Store.of(state)
        for path in (groups.ARCHITECTURE, groups.ARCHITECTURE_INPUTS, groups.ARCHITECTURE_LAYERS):
            if not store.members(path):
                raise IncompatibleStateError(f"{store.name}: {path} is missing")
        try:
            attributes = store.attributes.get(groups.ARCHITECTURE, {})
            inputs = read_elements(store, groups.ARCHITECTURE_INPUTS)
            layers = read_elements(store)
            upgrade_layers(layers, store)
            output_layer = as_text(attributes.get("output_layer", ""))
            architecture = cls(inputs, layers, output_layer, format="theanolm")
        except (OSError, TypeError, ValueError) as error:
            raise IncompatibleStateError(f"{store.name}: architecture: {error}") from None
        architecture.trained_on_stream = trained_on_stream(store)
        return architecture

    def get_state(self, state: State) -> None:
        """Write the architecture to `state`, an HDF5 file or group."""
        store = Store.of(state)
        store.discard(groups.ARCHITECTURE)
        store.annotate(groups.ARCHITECTURE, {"output_layer": self.output_layer})
        if self.trained_on_stream:
            store.annotate(groups.ARCHITECTURE, {STREAM_MARK: 1})
        inputs = [{**element, "devices": [], "input_layers": []} for element in self.inputs]
        write_elements(store, inputs, groups.ARCHITECTURE_INPUTS)
        write_elements(store, self.layers)
        if (version := max(map(format_version, self.layers))) > 1:
            store.annotate(groups.ARCHITECTURE, {VERSION_ATTRIBUTE: version})
            stamp_version(store, version)

    def check_state(self, state: State) -> None:
        """Raise `IncompatibleStateError`, with the first difference, if `state` has another."""
        stored = self.from_state(state)
        lines = zip_longest(str(stored).split("\n"), str(self).split("\n"), fillvalue="nothing")
        meanings = zip_longest(stored._meaning(), self._meaning())
        for (their_line, our_line), (theirs, ours) in zip(lines, meanings, strict=True):
            if theirs != ours:
                raise IncompatibleStateError(
                    f"{file_name(state)} has another architecture: it has `{their_line}` "
                    f"where this one has `{our_line}`"
                )

    @classmethod
    def _format(cls, given: Format | None) -> Format:
        return choose("format", given or cls._DEFAULT_FORMAT, {f: f for f in get_args(Format)})

    def _meaning(self) -> list[Any]:
        """What the lines say, however they are written."""
        inputs = [(element["type"], element["name"]) for element in self.inputs]
        structures = [[layer[name] for name in fields.STRUCTURE] for layer in self.layers]
        options = [options_of(layer) | {"release": None} for layer in self.layers]
        return [*inputs, *zip(structures, options, strict=True)]


def resolve(architecture: Architecture, vocabulary: Vocabulary) -> dict[str, Layer]:
    """The inputs and then the layers, by name. Raises `InputError` if their sizes do not fit."""
    counts = {"word": vocabulary.num_shortlist_words(), "class": vocabulary.num_classes()}
    layers = {
        element["name"]: Layer(element["name"], element["type"], counts[element["type"]])
        for element in architecture.inputs
    }
    for element in architecture.layers:
        name, layer_type = element["name"], LAYER_TYPES[element["type"]]
        inputs, options = [layers[source] for source in element["inputs"]], options_of(element)
        usual = options["size"] or sum(source.size for source in inputs)
        size = counts["class"] if layer_type.is_output else usual
        layer = Layer(name, layer_type.kind, size, inputs, options, tuple(element["devices"]))
        try:
            layer_type.measure(layer)
            if tied_to := options.get("tied_to"):
                _check_tying(layer, layers[tied_to])
        except InputError as error:
            raise InputError(f"layer {name}: {error}") from None
        layers[name] = layer
    _check_window(layers.values(), layers[architecture.output_layer].options, counts["word"])
    return layers


def _check_window(layers: Iterable[Layer], output: Mapping[str, Any], words: int) -> None:
    size, padding = output.get("window") or 0, output.get("padding")
    if not size and (padding is not None or output.get("skip_start")):
        raise InputError("padding and skip_start have no effect without window")
    if padding is not None and padding >= words:
        raise InputError(f"padding must be an id below {words}, not {padding}")
    for layer in layers:
        where = f"layer {layer.name}"
        if layer.kind in ("reverse", "flatten") and not size:
            raise InputError(f"{where}: a {layer.kind} layer needs window= on the softmax")
        if layer.kind == "flatten" and (padding is None or layer.size != size * layer.input_size):
            raise InputError(
                f"{where}: expected size={size * layer.input_size}, and padding= on the softmax"
            )
        if size and not layer.causal:
            raise InputError(f"{where}: in a window, a reverse layer is the way to read backwards")


def _check_tying(output: Layer, projection: Layer) -> None:
    if projection.input_size != output.size:
        raise InputError("with word classes, tied_to must name a projection of the class input")
    if projection.size != output.input_size:
        raise InputError(
            f"tying needs an input as wide as {projection.name}, {projection.size}, "
            f"not {output.input_size}"
        )
