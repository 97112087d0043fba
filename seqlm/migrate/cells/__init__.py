"""Find a checkpoint's recurrent layers, and make working cells of them."""

import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from seqlm.core.atomic import StrPath
from seqlm.core.checks import choose
from seqlm.core.errors import ArgumentError, InputError, SeqlmWarning
from seqlm.migrate.cells.keras import find_keras
from seqlm.migrate.cells.lasagne import find_lasagne
from seqlm.migrate.cells.layer import INITIAL_HIDDEN, PEEPHOLES, STEP_BIAS, Layer
from seqlm.migrate.cells.named import find_blocks, find_dl4mt, find_transposed
from seqlm.migrate.cells.native import find_native
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.readers import read_checkpoint
from seqlm.migrate.theanolm import with_current_parameters
from seqlm.migrate.theanolm.devices import join_devices

if TYPE_CHECKING:
    from seqlm.nn import Cell

_FINDERS = (find_native, find_keras, find_lasagne, find_dl4mt, find_transposed, find_blocks)
_OPTIONS = {
    "rnn": ("activation",),
    "lstm": ("activation", "gate_activation", "output_activation"),
    "gru": ("activation", "gate_activation", "reset_after"),
}
_PEEPHOLES = {"0.1": "outside", "0.2": True}


def load_cell(path: StrPath, layer: str | None = None, **options: Any) -> "Cell":
    """A cell that computes what the file's recurrent layer did, with its weights in `cell.params`.

    `layer` picks one of several. The options say what the file does not record: `activation`,
    `gate_activation`, `output_activation`, `reset_after` and `lasagne_version`. Whatever had to be
    assumed is reported as a `SeqlmWarning`. `dtype` is "float32" or "float64".
    """
    from seqlm import nn  # reading arrays must not wait for Aesara
    from seqlm.engine.parameters import Parameters

    checkpoint = read_checkpoint(path)
    with suppress(InputError):  # its recurrent layers may be whole even so
        checkpoint = with_current_parameters(checkpoint)
    join_devices(checkpoint)
    chosen = _choose(find_layers(checkpoint), layer, path)
    widest = np.result_type(*chosen.weights.values(), np.float32)
    params = Parameters(dtype=options.pop("dtype", None) or widest.name)
    settings, messages = resolve(chosen, options)
    cell_class = {"lstm": nn.LSTMCell, "gru": nn.GRUCell, "rnn": nn.RNNCell}[chosen.kind]
    parts = [part for part in chosen.name.split("/") if part not in ("", ".")]
    cell_path = chosen.settings.get("path") or "/".join(parts) or chosen.kind
    zeros = nn.initializers.Constant(0)
    cell = cell_class(
        params, cell_path, chosen.input_size, chosen.units, initializer=zeros, **settings
    )
    params.set_state({f"{cell_path}/{name}": array for name, array in chosen.weights.items()})
    for message in messages:
        warnings.warn(f"{path}: {message}", SeqlmWarning, stacklevel=2)
    return cell


def find_layers(checkpoint: Checkpoint) -> list[Layer]:
    floats = {path: array for path, array in checkpoint.arrays.items() if array.dtype.kind == "f"}
    weights = Checkpoint(arrays=floats, attributes=checkpoint.attributes)
    layers: list[Layer] = []
    claimed: set[str] = set()  # Keras 1, for one, names its weights as the LSTM tutorial does
    for find in _FINDERS:
        layers += [layer for layer in find(weights) if claimed.isdisjoint(layer.sources)]
        claimed.update(source for layer in layers for source in layer.sources)
    return layers


def resolve(layer: Layer, options: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The cell's keyword arguments, and what the user should be told of them."""
    if layer.problem:
        raise InputError(f"seqlm has no cell for layer {layer}: {layer.problem}")
    allowed = _OPTIONS[layer.kind]
    has_peepholes = PEEPHOLES[0] in layer.weights
    if has_peepholes or layer.settings.get("lasagne"):
        allowed += ("lasagne_version",)
    if unknown := sorted(set(options) - set(allowed)):
        raise ArgumentError(
            f"{unknown[0]} does not apply to layer {layer}; its options are {', '.join(allowed)}"
        )
    known = layer.settings | layer.assumed | options
    settings = {name: known[name] for name in _OPTIONS[layer.kind] if name in known}
    peepholes = choose("lasagne_version", str(known.get("lasagne_version", "0.2")), _PEEPHOLES)
    if has_peepholes:
        settings["peepholes"] = peepholes
    if STEP_BIAS in layer.weights:
        settings["recurrent_bias"] = True
    if INITIAL_HIDDEN in layer.weights:
        settings["learn_initial_state"] = True
    gate = settings.get("gate_activation", "sigmoid")
    if known.get("negated_update") and gate in ("tanh", "relu", "leakyrelu", "linear"):
        raise InputError(f"seqlm has no cell for layer {layer}: a GRU with {gate} gates")
    messages = [f"layer {layer} {remark}" for remark in layer.remarks]
    if assumed := [f"{k}={v!r}" for k, v in layer.assumed.items() if k not in options]:
        messages.append(
            f"the file does not record how layer {layer} was set up; "
            f"assumed the options {', '.join(assumed)}"
        )
    return settings, messages


def _choose(layers: list[Layer], name: str | None, path: StrPath) -> Layer:
    if not layers:
        raise InputError(
            f"{path}: found no recurrent layer in a known layout; read_arrays gives its arrays"
        )
    wanted = str(name or "")
    exact = [layer for layer in layers if name is not None and wanted in _names(layer)]
    matches = exact or [layer for layer in layers if layer.name.startswith(wanted)]
    if len(matches) == 1:
        return matches[0]
    listed = ", ".join(sorted(map(str, matches or layers)))
    found = f"{len(matches)} recurrent layers" if matches else f"no layer {name!r}"
    raise ArgumentError(f"{path} has {found}; choose one with layer=: {listed}")


def _names(layer: Layer) -> tuple[str, ...]:
    return layer.name, layer.settings.get("path", layer.name)
