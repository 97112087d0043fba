"""The text that describes an architecture, and the rules for its layers and their fields."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from seqlm.core.errors import InputError, SeqlmWarning
from seqlm.core.messages import guess
from seqlm.model import fields
from seqlm.model.elements import LISTS, Element
from seqlm.model.fields import DROPOUT_RATES, STRUCTURE
from seqlm.model.layers import INPUT_TYPES, LAYER_TYPES, fields_of, options_of
from seqlm.text.files import TextFile

MAX_ELEMENTS = 1000
_IDLE_IN_GLU = {"1.2.0": ["filter_size"]}


def parse_description(file: TextFile) -> tuple[list[Element], list[Element]]:
    """The inputs and the layers. Each is checked on its line, so that errors can name that."""
    inputs: list[Element] = []
    layers: list[Element] = []
    earlier: dict[str, Element] = {}
    defaults: Element = {}
    for line in file:
        keyword, *words = line.split() or ["#"]
        if keyword.startswith("#"):
            continue
        try:
            if keyword not in ("input", "layer", "defaults"):
                raise InputError(f"expected input, layer or defaults, found {keyword!r:.40}")
            given = _parse_fields(words)
            if keyword == "defaults":
                defaults |= _checked_defaults(given)
                continue
            if keyword == "input":
                check_input(given, earlier)
                inputs.append(element := given)
            else:
                layers.append(element := _layer(given, defaults, earlier))
        except InputError as error:
            raise file.error(str(error)) from None
        for message in idle_fields(given, element):
            warnings.warn(str(file.error(message)), SeqlmWarning, stacklevel=1)
    return inputs, layers


def format_element(keyword: str, element: Mapping[str, Any]) -> str:
    """The line that describes an input or a layer."""
    singular = {plural: name for name, plural in LISTS.items()}
    words = [keyword]
    for name in dict.fromkeys([*filter(element.__contains__, fields.STRUCTURE), *sorted(element)]):
        values = element[name] if name in singular else [element[name]]
        words += [f"{singular.get(name, name)}={value}" for value in values]
    return " ".join(words)


def check_input(element: Element, earlier: dict[str, Element]) -> None:
    """Check an input against the `earlier` elements by name, and add it to them."""
    _check_type_and_name(element, INPUT_TYPES, earlier)
    earlier[element["name"]] = element


def check_layer(layer: Element, earlier: dict[str, Element]) -> None:
    """Check a layer against the `earlier` elements by name, and add it to them."""
    _check_type_and_name(layer, sorted(LAYER_TYPES), earlier)
    kind, name, sources = layer["type"], layer["name"], layer.get("inputs")
    reads = LAYER_TYPES[kind].reads
    tied_to = options_of(layer).get("tied_to")
    if not sources:
        raise InputError(f"layer {name} has no input=")
    if len(sources) > (most := MAX_ELEMENTS if reads == "any" else 1):
        raise InputError(f"layer {name} has {len(sources)} inputs, and may have {most}")
    for source in sources:
        if source not in earlier:
            raise InputError(f"nothing before {name} is named {source!r}{guess(source, earlier)}")
        gives_ids = earlier[source]["type"] in INPUT_TYPES
        if is_output(earlier[source]):
            raise InputError(f"{source} is an output layer, so {name} cannot read it")
        if reads == "ids" and not gives_ids:
            raise InputError(f"the {kind} {name} must read an input, not the layer {source}")
        if reads != "ids" and gives_ids:
            raise InputError(f"{source} gives ids, so {name} needs a projection layer between")
    if tied_to is not None and earlier.get(tied_to, {}).get("type") != "projection":
        raise InputError(f"tied_to must name a projection layer, not {tied_to!r}")
    if tied_to is not None and layer.get("devices"):
        raise InputError(f"{name} has the weights of {tied_to}, so it cannot name devices")
    earlier[name] = layer


def is_output(element: Element) -> bool:
    return element.get("type") in LAYER_TYPES and LAYER_TYPES[element["type"]].is_output


def check_connected(layers: list[Element]) -> None:
    """Weights that do not lead to the last layer could not be trained."""
    needed = {layers[-1]["name"]}
    for layer in reversed(layers):
        if layer["name"] in needed:
            needed.update(layer["inputs"])
        elif layer["type"] not in ("dropout", "add"):
            raise InputError(f"{layer['name']} does not lead to the output; connect or remove it")


def _check_type_and_name(
    element: Element, types: Iterable[str], earlier: Mapping[str, Any]
) -> None:
    for required in ("type", "name"):
        if not isinstance(element.get(required), str):
            raise InputError(f"{required}= is missing")
    if element["type"] not in types:
        raise InputError(f"type must be one of {', '.join(types)}, not {element['type']!r:.40}")
    if {"", "."} & set(element["name"].split("/")):
        raise InputError(f"{element['name']!r:.40} cannot be a name")
    if element["name"] in earlier:
        raise InputError(f"the name {element['name']} is used twice")
    if len(earlier) >= MAX_ELEMENTS:
        raise InputError(f"an architecture may have {MAX_ELEMENTS} inputs and layers at most")


def _parse_fields(words: list[str]) -> Element:
    element: Element = {}
    for word in words:
        if word.startswith("#"):
            break
        name, _, value = word.partition("=")
        if not name or not value or name in LISTS.values():
            raise InputError(f"expected field=value, found {word!r:.40}")
        if name in LISTS:
            element.setdefault(LISTS[name], []).append(value)
        elif element.setdefault(name, value) != value:
            raise InputError(f"{name} is given twice")
    return element


def _layer(given: Element, defaults: Element, earlier: dict[str, Element]) -> Element:
    taken = fields_of(given.get("type", ""))
    layer = {"inputs": [], "devices": [], **given}
    layer |= {
        name: value for name, value in defaults.items() if name in taken and name not in given
    }
    check_layer(layer, earlier)
    if "size" in layer:
        layer["size"] = int(layer["size"])
    return layer


def _checked_defaults(element: Element) -> Element:
    for name, value in element.items():
        if name not in fields.FIELDS:
            raise InputError(f"{name!r:.40} cannot have a default{guess(name, fields.FIELDS)}")
        fields.parse_field(name, value)
    return element


def idle_fields(given: Element, element: Element) -> Iterator[str]:
    """A message for each field without effect. `element` is the line, `given`, with defaults."""
    kind = element["type"]
    if kind not in LAYER_TYPES:
        yield from (f"{n!r:.40} has no effect on an input" for n in given if n not in STRUCTURE[:2])
        return
    options, known = options_of(element), [*STRUCTURE, *fields_of(kind)]
    unused = _IDLE_IN_GLU.get(options.get("release", ""), ["kernel_size", "depth"])
    known = [name for name in known if name not in unused]
    for name in (name for name in given if name not in known):
        is_gru = "reset_after" in known and name == "activation"
        hint = "; is candidate_activation meant?" if is_gru else guess(name, known)
        yield f"{name!r:.40} has no effect on a {kind} layer{hint}"
    if "size" in given and LAYER_TYPES[kind].is_output:
        yield f"'size' has no effect on a {kind} layer, which has a unit for each class"
    for name in ("per_gate", "shared_masks"):
        if name in given and options.get(name) and not any(map(options.get, DROPOUT_RATES)):
            yield f"{name!r} has no effect without drop_inputs or drop_states"
    if "frozen" in given and options.get("frozen") and options.get("tied_to"):
        yield f"'frozen' holds only this layer's bias; its matrix is that of {options['tied_to']}"
    if "dropout_rate" in options and options["dropout_rate"] != float(
        element.get("dropout_rate", 0.5)
    ):
        yield f"dropout_rate=1 is taken as {options['dropout_rate']}, as in TheanoLM"


def surprises(layer: Element) -> Iterator[str]:
    """A message for each field that makes the layer compute something else than it says."""
    if not options_of(layer).get("reverse_time"):
        return
    field = f"layer {layer['name']} has reverse_time={layer['reverse_time']!s:.40}"
    if layer["type"] in ("blstm", "bgru"):
        yield f"{field}, so both of its halves read backwards, as in TheanoLM; leave the field out"
    elif str(layer["reverse_time"]).lower() not in ("true", "yes", "on", "1"):
        yield (
            f"{field} and reads backwards, since any value turns that on, as in TheanoLM; "
            "leave the field out to train a layer that reads forwards"
        )
