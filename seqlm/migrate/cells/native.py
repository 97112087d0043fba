"""The layers of seqlm and TheanoLM."""

from collections.abc import Iterator

from seqlm.migrate.cells.layer import Layer, kind_of
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.model import groups, paths
from seqlm.model.cells import Setup, line_of, read_setup
from seqlm.model.layers import options_of

_PARTS = (paths.INPUT_WEIGHTS, paths.STEP_WEIGHTS, paths.INPUT_BIAS, paths.STEP_BIAS)
_EXTRAS = (*paths.PEEPHOLES, *paths.INITIAL_STATE.values())
_SHOWN_BY_WEIGHTS = ("peepholes", "recurrent_bias", "learn_initial_state")


def find_native(checkpoint: Checkpoint) -> Iterator[Layer]:
    arrays = checkpoint.arrays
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
        setup = read_setup(checkpoint, prefix)
        if setup and setup.kind == kind:
            _configure(layer, setup)
            if _runs_backwards(checkpoint, prefix):
                layer.remarks.append(
                    "ran backwards in time on the input two steps ahead, and the cell runs forwards"
                )
        elif setup and setup.kind not in paths.GATES:
            layer.problem = f"it was saved by a {setup.kind}, which has a step of its own"
        else:
            layer.assumed = {"activation": "tanh"}
            layer.assumed |= {"gate_activation": "sigmoid"} if kind != "rnn" else {}
            layer.assumed |= {"reset_after": True} if kind == "gru" else {}
            layer.assumed |= {"lasagne_version": "0.2"} if paths.PEEPHOLES[0] in found else {}
        yield layer


def _configure(layer: Layer, setup: Setup) -> None:
    layer.setup = setup
    layer.settings |= {k: v for k, v in setup.options.items() if k not in _SHOWN_BY_WEIGHTS}
    if setup.options.get("peepholes"):
        layer.settings["lasagne_version"] = (
            "0.1" if setup.options["peepholes"] == "outside" else "0.2"
        )


def _runs_backwards(checkpoint: Checkpoint, path: str) -> bool:
    if (line := line_of(checkpoint, path)) is None:
        return False
    return path == f"{groups.layer_path(line['name'])}/backward" or options_of(line)["reverse_time"]
