"""The layers of seqlm and TheanoLM."""

from collections.abc import Iterator

from seqlm.migrate.cells.layer import Layer, kind_of
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.model import groups, paths
from seqlm.model.cells import arguments_of
from seqlm.model.elements import Element, named_elements
from seqlm.model.layers import LAYER_TYPES, options_of

_PARTS = (paths.INPUT_WEIGHTS, paths.STEP_WEIGHTS, paths.INPUT_BIAS, paths.STEP_BIAS)
_EXTRAS = (*paths.PEEPHOLES, *paths.INITIAL_STATE.values())
_SHOWN_BY_WEIGHTS = ("peepholes", "recurrent_bias", "learn_initial_state")


def find_native(checkpoint: Checkpoint) -> Iterator[Layer]:
    arrays = checkpoint.arrays
    known = [line for line in named_elements(checkpoint) if line["type"] in LAYER_TYPES]
    lines = {groups.layer_path(line["name"]): line for line in known}
    for path, step_weights in arrays.items():
        prefix, kind = path.removesuffix(f"/{paths.STEP_WEIGHTS}"), kind_of(step_weights)
        found = {p: arrays[f"{prefix}/{p}"] for p in _PARTS + _EXTRAS if f"{prefix}/{p}" in arrays}
        if prefix == path or kind is None or paths.INPUT_WEIGHTS not in found:
            continue
        name = prefix.removeprefix(groups.layer_path(""))
        layer = Layer(name, kind, [f"{prefix}/{part}" for part in found])
        biases = map(found.get, _PARTS[2:])
        layer.fill(paths.GATES[kind], found[paths.INPUT_WEIGHTS], step_weights, *biases)
        layer.weights |= {part: found[part] for part in _EXTRAS if part in found}
        layer.settings["path"] = prefix
        line = lines.get(prefix) or lines.get(prefix.rpartition("/")[0])
        if line and line["type"].removeprefix("b") == kind:
            _configure(layer, line, is_backward=prefix not in lines and name.endswith("/backward"))
        else:
            layer.assumed = {"activation": "tanh"}
            layer.assumed |= {"gate_activation": "sigmoid"} if kind != "rnn" else {}
            layer.assumed |= {"reset_after": True} if kind == "gru" else {}
            layer.assumed |= {"lasagne_version": "0.2"} if paths.PEEPHOLES[0] in found else {}
        yield layer


def _configure(layer: Layer, line: Element, is_backward: bool) -> None:
    options = options_of(line)
    arguments = arguments_of(layer.kind, options)
    layer.settings |= {k: v for k, v in arguments.items() if k not in _SHOWN_BY_WEIGHTS}
    if arguments.get("peepholes") == "outside":
        layer.settings["lasagne_version"] = "0.1"
    if is_backward or options["reverse_time"]:
        layer.remarks.append(
            "ran backwards in time on the input two steps ahead, and the cell runs forwards"
        )
