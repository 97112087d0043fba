"""The lines of an architecture as a model file stores them, unchecked.

Each is a numbered group with its fields as attributes. A list is a subgroup with numbered ones.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np

from seqlm.core.errors import InputError
from seqlm.core.state import VERSION_ATTRIBUTE
from seqlm.core.store import Store, as_text
from seqlm.model import groups
from seqlm.model.fields import BOOLEANS, FIELDS, SWITCHES

Element = dict[str, Any]
"""An input or a layer: its fields as text, `size` as an int, and lists `inputs` and `devices`."""

Format = Literal["seqlm", "theanolm"]
"""TheanoLM passes over a field that has no effect, and takes any `reverse_time` for true."""

LISTS = {"input": "inputs", "device": "devices"}
"""The fields that a line may repeat, and the lists that they make."""


def read_elements(store: Store, group: str = groups.ARCHITECTURE_LAYERS) -> list[Element]:
    """The layers, or the elements of another group, in order. Empty if this is no model."""
    # A file may hold any field, but one had no effect before the version that brought it in.
    version = store.attributes.get(groups.ARCHITECTURE, {}).get(VERSION_ATTRIBUTE, 1)
    later, elements = {name for name, field in FIELDS.items() if field.version > version}, []
    for number in _in_order(store.members(group)):
        path = f"{group}/{number}"
        stored = store.attributes.get(path, {})
        element = {name: _plain(stored[name]) for name in stored if name not in later}
        for name in () if group.endswith("inputs") else LISTS.values():
            listed = store.attributes.get(f"{path}/{name}", {})
            element[name] = [as_text(listed[key]) for key in _in_order(listed)]
        elements.append(with_plain_switches(element, "theanolm"))
    return elements


def named_elements(store: Store, group: str = groups.ARCHITECTURE_LAYERS) -> list[Element]:
    """Like `read_elements`, for those who rely on each one's name and type."""
    elements = read_elements(store, group)
    for number, element in enumerate(elements):
        if not all(isinstance(element.get(name), str) for name in ("name", "type")):
            raise InputError(f"{group}/{number} lacks the name or the type of its layer")
    return elements


def write_elements(
    store: Store, elements: Iterable[Mapping[str, Any]], group: str = groups.ARCHITECTURE_LAYERS
) -> None:
    """With the types that TheanoLM expects."""
    for number, element in enumerate(elements):
        path = f"{group}/{number}"
        lists = {name: v for name, v in element.items() if isinstance(v, list | tuple)}
        single = {name: str(value) for name, value in element.items() if name not in lists}
        sizes = {"size": int(single["size"])} if single.get("size", "").isdecimal() else {}
        store.attributes[path] = single | sizes
        for name, values in lists.items():
            store.attributes[f"{path}/{name}"] = {str(i): item for i, item in enumerate(values)}


def with_plain_switches(layer: Mapping[str, Any], format: Format) -> Element:
    """The layer with its switches written so that every reader takes them as they are meant.

    To TheanoLM, and so in a model file, any text turns `reverse_time` on. Off, it is left out.
    """
    plain = dict(layer)
    for name in SWITCHES & plain.keys():
        if (text := str(plain[name]).lower()) in BOOLEANS:
            plain[name] = str(BOOLEANS[text]).lower()
    if format == "theanolm" and layer.get("reverse_time"):
        plain["reverse_time"] = "true"
    elif (plain.get("reverse_time") or "false") == "false":
        plain.pop("reverse_time", None)
    return plain


def _in_order(names: Iterable[str]) -> list[str]:
    return sorted(filter(str.isdecimal, names), key=int)


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return as_text(value) if isinstance(value, bytes) else value
