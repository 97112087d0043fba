"""The layers of seqlm and TheanoLM."""

from collections.abc import Iterator

from seqlm.migrate.cells.layer import (
    BIAS,
    GATES,
    INITIAL_HIDDEN,
    INITIAL_MEMORY,
    INPUT_WEIGHTS,
    PEEPHOLES,
    STEP_BIAS,
    STEP_WEIGHTS,
    Layer,
    kind_of,
)
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.theanolm.description import layer_fields

_PARTS = (INPUT_WEIGHTS, STEP_WEIGHTS, BIAS, STEP_BIAS)
_EXTRAS = (*PEEPHOLES, INITIAL_HIDDEN, INITIAL_MEMORY)


def find_native(checkpoint: Checkpoint) -> Iterator[Layer]:
    arrays = checkpoint.arrays
    described = {f"layers/{fields['name']}": fields for fields in layer_fields(checkpoint)}
    for path, step_weights in arrays.items():
        prefix, kind = path.removesuffix(f"/{STEP_WEIGHTS}"), kind_of(step_weights)
        found = {p: arrays[f"{prefix}/{p}"] for p in _PARTS + _EXTRAS if f"{prefix}/{p}" in arrays}
        if prefix == path or kind is None or INPUT_WEIGHTS not in found:
            continue
        layer = Layer(prefix.removeprefix("layers/"), kind, [f"{prefix}/{p}" for p in found])
        layer.fill(GATES[kind], found[INPUT_WEIGHTS], step_weights, *map(found.get, _PARTS[2:]))
        layer.weights |= {part: found[part] for part in _EXTRAS if part in found}
        layer.settings["path"] = prefix
        fields = described.get(prefix) or described.get(prefix.rpartition("/")[0])
        if fields is None:
            layer.assumed = {"activation": "tanh"}
            layer.assumed |= {"gate_activation": "sigmoid"} if kind != "rnn" else {}
            layer.assumed |= {"reset_after": True} if kind == "gru" else {}
            layer.assumed |= {"lasagne_version": "0.2"} if PEEPHOLES[0] in found else {}
        else:
            layer.settings["activation"] = fields.get("candidate_activation", "tanh")
            if kind == "lstm":
                layer.settings["output_activation"] = fields.get("activation", "tanh")
            is_backward_half = prefix not in described and prefix.endswith("/backward")
            if is_backward_half or fields.get("reverse_time"):
                layer.remarks.append(
                    "ran backwards in time on the input two steps ahead, and the cell runs forwards"
                )
        yield layer
