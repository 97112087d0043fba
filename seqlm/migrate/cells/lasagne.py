"""Lasagne's layers: in a list without names, they are known by the run of their shapes."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from seqlm.migrate.cells.layer import Layer, count_gates, is_gate, join_gates
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.model.paths import PEEPHOLES

_ORDERS = {"lstm": "ifgo", "gru": "zrn"}
_GATE_NAMES = {
    "lstm": ("ingate", "forgetgate", "cell", "outgate"),
    "gru": ("updategate", "resetgate", "hidden_update"),
}
_PARTS = ("W_in_to_", "W_hid_to_", "b_")
_OPTIONAL_NAMES = (
    *(f"W_cell_to_{gate}gate" for gate in ("in", "forget", "out")),
    *("cell_init", "hid_init"),
)


def find_lasagne(checkpoint: Checkpoint) -> Iterator[Layer]:
    arrays = checkpoint.arrays
    lists: dict[str, dict[int, str]] = defaultdict(dict)
    for path in arrays:
        if match := re.fullmatch(r"(.*/)?(?:arr_)?(\d{1,9})", path):
            lists[match[1] or ""][int(match[2])] = path
        elif match := re.fullmatch(r"(.*)W_in_to_(in|update)gate(_\d+)?", path):
            yield from _named(arrays, match[1], "lstm" if match[2] == "in" else "gru", match[3])
    for numbered in lists.values():
        paths = [numbered[number] for number in sorted(numbered)]
        while paths:
            layer = _leading_layer(paths[:64], [arrays[path] for path in paths[:64]])
            del paths[: len(layer.sources) if layer else 1]
            if layer:
                yield layer


def _named(
    arrays: dict[str, np.ndarray], prefix: str, kind: str, suffix: str | None
) -> Iterator[Layer]:
    """Pickled layers or shared variables, which keep Lasagne's names."""
    names = [part + gate for gate in _GATE_NAMES[kind] for part in _PARTS]
    paths = [f"{prefix}{name}{suffix or ''}" for name in (*names, *_OPTIONAL_NAMES)]
    paths = [path for path in paths if path in arrays]
    if layer := _leading_layer(paths, [arrays[path] for path in paths]):
        layer.name = (prefix.rstrip("./") or kind) + (suffix or "")
        yield layer


def _leading_layer(paths: list[str], arrays: list[np.ndarray]) -> Layer | None:
    gates = count_gates(arrays)
    if gates < 3:
        return _plain_layer(paths, arrays)
    # Layers of one shape run together if other layers give their initial states.
    kind = "gru" if gates % 3 == 0 else "lstm"
    end, units = 3 * len(_ORDERS[kind]), len(arrays[1])
    layer = Layer(paths[0], kind, []).fill(_ORDERS[kind], *join_gates(arrays[:end]))
    layer.assumed = {"gate_activation": "sigmoid", "activation": "tanh"}
    layer.settings["lasagne"] = True
    if kind == "lstm" and [array.shape for array in arrays[end : end + 3]] == [(units,)] * 3:
        layer.weights |= dict(zip(PEEPHOLES, arrays[end : end + 3], strict=True))
        layer.doubts["lasagne_version"] = ("0.2", "0.1")
        end += 3
    states: list[np.ndarray | None] = []
    wanted = 2 if kind == "lstm" else 1
    while len(states) < wanted and end < len(arrays) and arrays[end].shape == (1, units):
        states.append(arrays[end])
        end += 1
    if len(states) < wanted:
        layer.remarks.append(
            "is taken for a Lasagne layer whose initial hidden state comes from another layer: "
            "it is zero unless you give it to unroll"
        )
    layer.start_from(*reversed(states + [None] * (wanted - len(states))))
    layer.sources = paths[:end]
    return layer


def _plain_layer(paths: list[str], arrays: list[np.ndarray]) -> Layer | None:
    """RecurrentLayer stores its initial state, then W, b and U."""
    if len(arrays) < 4:
        return None
    hidden, input_weights, bias, step_weights = arrays[:4]
    if not is_gate([input_weights, step_weights, bias]) or hidden.shape != (1, len(bias)):
        return None
    layer = Layer(paths[0], "rnn", paths[:4]).fill("h", input_weights, step_weights, bias)
    layer.doubts = {"activation": ("relu", "tanh")}
    layer.settings["lasagne"] = True
    layer.start_from(hidden)
    return layer
