"""The inputs and layers of a network."""

import os
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from seqlm.core.atomic import StrPath
from seqlm.core.checks import choose
from seqlm.core.errors import IncompatibleStateError, InputError
from seqlm.core.state import file_name
from seqlm.model import fields
from seqlm.model.description import (
    Element,
    check_connected,
    check_input,
    check_layer,
    format_element,
    parse_description,
)
from seqlm.model.legacy import upgrade_layers
from seqlm.text.files import Source, open_text

_PACKAGED = {path.stem: path for path in Path(__file__).with_name("architectures").glob("*.arch")}


class Architecture:
    """`inputs` and `layers` are lists of dicts, with the fields of a description's lines."""

    def __init__(
        self,
        inputs: Iterable[Mapping[str, Any]],
        layers: Iterable[Mapping[str, Any]],
        output_layer: str | None = None,
    ) -> None:
        self.inputs: list[Element] = [dict(element) for element in inputs]
        self.layers: list[Element] = [{"devices": [], **layer} for layer in layers]
        self.folder = Path()  # where to look for the files that it names
        self.encoding: str | None = None  # of those files, too
        elements: dict[str, Element] = {}
        for element in self.inputs:
            check_input(element, elements)
        for layer in self.layers:
            check_layer(layer, elements)
        if not self.layers:
            raise InputError("the architecture has no layers")
        self.output_layer = output_layer or self.layers[-1]["name"]
        if elements.get(self.output_layer, {}).get("type") not in fields.OUTPUTS:
            raise InputError(f"the last layer, {self.output_layer}, must be softmax or hsoftmax")

    def __str__(self) -> str:
        """The description."""
        inputs = [f"input type={element['type']} name={element['name']}" for element in self.inputs]
        return "\n".join([*inputs, *(format_element("layer", layer) for layer in self.layers)])

    @classmethod
    def from_description(
        cls, description_file: Source, encoding: str | None = None
    ) -> "Architecture":
        """Read a description from a path, an open file or a list of lines."""
        with open_text(description_file, encoding) as file:
            inputs, layers = parse_description(file)
        try:
            architecture = cls(inputs, layers)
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
    def load(cls, name_or_path: StrPath, encoding: str | None = None) -> "Architecture":
        """The packaged architecture of that name, or else the one in that file."""
        name = os.fspath(name_or_path)
        if name not in _PACKAGED and name != "-" and not Path(name).exists():
            raise InputError(f"{name} is not a file, nor one of {', '.join(sorted(_PACKAGED))}")
        return cls.from_description(_PACKAGED.get(name, name), encoding)

    @classmethod
    def from_state(cls, state: Any) -> "Architecture":
        """Read the architecture of an open model file."""
        for path in ("architecture", "architecture/inputs", "architecture/layers"):
            if not isinstance(state.get(path), h5py.Group):
                raise IncompatibleStateError(f"{file_name(state)}: {path} is missing")
        group = state["architecture"]
        try:
            inputs, layers = (
                [_read_element(member) for member in _in_order(group[name])]
                for name in ("inputs", "layers")
            )
            upgrade_layers(layers, state)
            return cls(inputs, layers, _plain(group.attrs.get("output_layer")))
        except (OSError, TypeError, ValueError) as error:
            raise IncompatibleStateError(f"{file_name(state)}: architecture: {error}") from None

    def get_state(self, state: Any) -> None:
        """Write the architecture to an HDF5 file or group, with the types that TheanoLM expects."""
        if "architecture" in state:
            del state["architecture"]
        group = state.create_group("architecture")
        group.attrs["output_layer"] = self.output_layer
        for index, element in enumerate(self.inputs):
            _write_element(group, f"inputs/{index}", {**element, "devices": [], "input_layers": []})
        for index, layer in enumerate(self.layers):
            _write_element(group, f"layers/{index}", layer)

    def check_state(self, state: Any) -> None:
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

    def _meaning(self) -> list[Any]:
        """What the lines say, however they are spelled."""
        inputs = [(element["type"], element["name"]) for element in self.inputs]
        structures = [[layer[name] for name in fields.STRUCTURE] for layer in self.layers]
        options = [fields.options_of(layer) | {"release": None} for layer in self.layers]
        return [*inputs, *zip(structures, options, strict=True)]


def _in_order(members: Mapping[str, Any]) -> list[Any]:
    return [members[key] for key in sorted(members, key=int)]


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value.decode() if isinstance(value, bytes) else value


def _read_element(group: h5py.Group) -> Element:
    lists = {name: [_plain(v) for v in _in_order(group[name].attrs)] for name in group}
    return {**{name: _plain(value) for name, value in group.attrs.items()}, **lists}


def _write_element(parent: h5py.Group, path: str, element: Element) -> None:
    group = parent.create_group(path)
    for name, value in element.items():
        if isinstance(value, list | tuple):
            group.create_group(name).attrs.update({str(i): item for i, item in enumerate(value)})
        else:
            group.attrs[name] = int(value) if name == "size" else str(value)
