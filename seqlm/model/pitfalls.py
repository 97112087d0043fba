"""Fields that do nothing, or not what they seem to. TheanoLM accepts them, so they only warn."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from seqlm.model.elements import Element
from seqlm.model.fields import DROPOUT_RATES, STRUCTURE
from seqlm.model.layers import LAYER_TYPES, fields_of, options_of

_IDLE_IN_GLU = {"1.2.0": ["filter_size"]}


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


def guess(name: str, known: Iterable[str]) -> str:
    matches = get_close_matches(name[:100], list(known), n=1)
    return f"; is {matches[0]} meant?" if matches else ""
