"""The text that describes an architecture, and the rules for its layers and their fields."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from seqlm.core.errors import InputError
from seqlm.core.messages import guess, warn
from seqlm.model import fields
from seqlm.model.elements import LISTS, Element, Format, with_plain_switches
from seqlm.model.layers import INPUT_TYPES, LAYER_TYPES, fields_of, options_of
from seqlm.text.files import TextFile

log = logging.getLogger(__name__)

MAX_ELEMENTS = 1000
_MASKED_RATES = {
    "per_gate": ("drop_inputs", "drop_states"),
    "shared_masks": ("drop_inputs", "drop_states", "drop_outputs"),
}


def parse_description(file: TextFile, format: Format) -> tuple[list[Element], list[Element]]:
    """The inputs and the layers. Each is checked on its line, so that errors can name that."""
    inputs: list[Element] = []
    layers: list[Element] = []
    earlier: dict[str, Element] = {}
    defaults: Element = {}
    untaken: dict[str, InputError] = {}  # the defaults that no layer has had a use for

    def report(mistake: InputError) -> None:
        if format != "theanolm":
            raise InputError(f"{mistake} (--architecture-format theanolm lets this pass)")
        warn(str(mistake))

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
                untaken |= {n: file.error(f"no later layer takes the default {n}") for n in given}
                continue
            if keyword == "input":
                check_input(given, earlier)
                inputs.append(element := given)
            else:
                taken = fields_of(given.get("type", ""))
                untaken = {name: error for name, error in untaken.items() if name not in taken}
                written = {name: defaults[name] for name in defaults if name in taken} | given
                layers.append(element := _layer(written, earlier, format))
        except InputError as error:
            raise file.error(str(error)) from None
        for message in misleading_fields(given, element, earlier):
            report(file.error(message))
        if keyword == "layer" and "reverse_time" in taken:
            _note_direction(written, element)
    for mistake in untaken.values():
        report(mistake)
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


def misleading_fields(
    given: Iterable[str], element: Element, earlier: Mapping[str, Element]
) -> Iterator[str]:
    """A message for each field that would not do what it says. Only `given` ones must act."""
    kind = element["type"]
    if kind not in LAYER_TYPES:
        unknown = (name for name in given if name not in ("type", "name"))
        yield from (f"{name!r:.40} has no effect on an input" for name in unknown)
        return
    options = options_of(element)
    others = ["filter_size"] if options.get("release") == "1.2.0" else ["kernel_size", "depth"]
    known = [name for name in (*fields.STRUCTURE, *fields_of(kind)) if name not in others]
    for name in given:
        if name not in known:
            yield f"{name!r:.40} has no effect on a {kind} layer{_hint(name, known)}"
        elif name == "size" and is_output(element):
            yield f"'size' has no effect on a {kind} layer, which has a unit for each class"
        elif name in _MASKED_RATES and options[name] and not element.keys() & _MASKED_RATES[name]:
            yield f"{name!r} has no effect without {' or '.join(_MASKED_RATES[name])}"
    tied_to = options.get("tied_to")
    if tied_to and options["frozen"] and not options_of(earlier[tied_to])["frozen"]:
        yield f"'frozen' holds only this layer's bias; its matrix is that of {tied_to}"
    if "dropout_rate" in options and float(element.get("dropout_rate", 0)) == 1:
        yield f"dropout_rate=1 would drop everything; TheanoLM takes {options['dropout_rate']}"
    if kind in ("blstm", "bgru") and options["reverse_time"]:
        yield f"with reverse_time, both halves of a {kind} layer read backwards"


def _hint(name: str, known: list[str]) -> str:
    if name == "activation" and "candidate_activation" in known:
        return "; is candidate_activation meant?"
    if "drop" in name and not (guess(name, known) and name.startswith("drop_")):
        rates = [rate for rate in fields.DROPOUT_RATES if rate in known]
        return f"; is {' or '.join(rates) or 'a layer of type=dropout'} meant?"
    return guess(name, known)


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


def _layer(written: Element, earlier: dict[str, Element], format: Format) -> Element:
    layer = {"inputs": [], "devices": [], **with_plain_switches(written, format)}
    check_layer(layer, earlier)
    if "size" in layer:
        layer["size"] = int(layer["size"])
    return layer


def _note_direction(written: Element, layer: Element) -> None:
    """The two formats read a `reverse_time` that is not plainly true in opposite ways."""
    text = written.get("reverse_time")
    if text is None or fields.BOOLEANS.get(text.lower()):
        return
    field = f"{layer['name']} has reverse_time={text:.40}"
    if "reverse_time" in layer:
        warn(f"{field} and reads backwards, since to TheanoLM any value turns that on")
    else:
        log.info("Layer %s, which is off here. To TheanoLM any value turns it on.", field)


def _checked_defaults(element: Element) -> Element:
    for name, value in element.items():
        if name not in fields.FIELDS:
            raise InputError(f"{name!r:.40} cannot have a default{guess(name, fields.FIELDS)}")
        fields.parse_field(name, value)
    return element
