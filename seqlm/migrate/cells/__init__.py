"""Find a checkpoint's recurrent layers, and make working cells of them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from seqlm.core.atomic import StrPath
from seqlm.core.checks import check_number, choose
from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.messages import warn
from seqlm.migrate.cells import variants
from seqlm.migrate.cells.assembly import Names, assemble, gate_order
from seqlm.migrate.cells.keras import find_keras
from seqlm.migrate.cells.lasagne import find_lasagne
from seqlm.migrate.cells.layer import Layer
from seqlm.migrate.cells.named import find_blocks, find_dl4mt, find_three_matrices, find_transposed
from seqlm.migrate.cells.native import find_native
from seqlm.migrate.cells.tensorflow import find_tensorflow
from seqlm.migrate.checkpoint import Checkpoint, is_foreign_training_state
from seqlm.migrate.readers import read_checkpoint
from seqlm.migrate.theanolm import with_current_parameters
from seqlm.migrate.theanolm.devices import join_devices
from seqlm.model import groups
from seqlm.model.cells import Setup
from seqlm.model.paths import GATES, INITIAL_HIDDEN, INPUT_BIAS, PEEPHOLES, STEP_BIAS

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from seqlm.engine.parameters import Parameters
    from seqlm.nn import Cell
    from seqlm.nn.activations import Activation

_FINDERS = (
    find_native,
    find_keras,
    find_lasagne,
    find_dl4mt,
    find_transposed,
    find_blocks,
    find_tensorflow,
    find_three_matrices,
)
_OPTIONS = {
    "rnn": ("activation",),
    "lstm": ("activation", "gate_activation", "output_activation"),
    "gru": ("activation", "gate_activation", "reset_after"),
}
_PEEPHOLES = {"0.1": "outside", "0.2": True}
_MODIFIERS = ("ResidualCell", "VariationalDropoutCell", "ZoneoutCell")


class CellOptions(TypedDict, total=False):
    """What a checkpoint may leave open."""

    activation: "str | Activation"
    gate_activation: "str | Activation"
    output_activation: "str | Activation"
    reset_after: bool
    forget_bias: float
    lasagne_version: str
    dtype: DTypeLike


def load_cell(
    path: StrPath,
    layer: str | None = None,
    *,
    params: "Parameters | None" = None,
    name: str | None = None,
    **options: "Unpack[CellOptions]",
) -> "Cell":
    """A cell that computes what the file's recurrent layer did, with its weights in `cell.params`.

    Whatever had to be assumed is reported as a `SeqlmWarning`. seqlm's own files leave nothing to
    assume, but a function without a name must be given again.

    Args:
        path: A checkpoint.
        layer: The name of one of several layers, or the start of it. In a file of
            `Parameters.get_state`, also the `path` of a stack or of another composite cell.
        params: Where to add the weights. Cells that are to be trained together need the same.
        name: Their path there, by default the layer's name.
        options: What the file does not record: `activation`, `gate_activation`,
            `output_activation`, `reset_after`, `forget_bias` and `lasagne_version`. Without
            `params`, `dtype` is "float32" or "float64".
    """
    checkpoint = read_checkpoint(path)
    with suppress(InputError):  # its recurrent layers may be whole even so
        checkpoint = with_current_parameters(checkpoint)
    join_devices(checkpoint)
    layers = variants.with_variants(find_layers(checkpoint), checkpoint)
    if composite := _choose_composite(layers, layer, path):
        if name is not None:
            raise ArgumentError("name= is for one layer; those of a composite keep their paths")
        return _composite(composite, layers, params, dict(options))
    cell, messages = make_cell(_choose(layers, layer, path), params, name, dict(options))
    for message in messages:
        warn(f"{path}: {message}")
    return cell


def build_cell(
    arrays: Mapping[str, ArrayLike],
    gates: str,
    *,
    input_weights: Names,
    step_weights: Names | None,
    bias: Names | None = None,
    step_bias: Names | None = None,
    peepholes: Sequence[str] = (),
    layer_norm: variants.Norms | None = None,
    attention: Mapping[str, Any] | None = None,
    second: Mapping[str, Any] | None = None,
    transposed: bool = False,
    update_keeps_state: bool | None = None,
    reset_after: bool | None = None,
    activation: str = "tanh",
    gate_activation: str | None = None,
    params: "Parameters | None" = None,
    name: str | None = None,
) -> "Cell":
    """A cell from arrays in a layout of your own. A list of names is joined, gate after gate.

    Args:
        arrays: By name, as `read_arrays` gives them.
        gates: Their order. An LSTM has i, f, o and the candidate g; a GRU has the reset gate r, the
            update gate z and the candidate n; a plain RNN is "h". An LSTM without f has coupled
            gates, `f = 1 - i`, and so has one without i.
        input_weights: The matrix for the input, (inputs, gates * units).
        step_weights: The matrix for the hidden state, or `None` if that is the last rows of
            `input_weights`.
        bias, step_bias: What is added to each of the two products.
        peepholes: An LSTM's vectors, or square matrices, for its input, forget and output gates.
        layer_norm: The names of a `(scale, bias)` under "input", "step" and, for an LSTM, "memory".
            `nn.LSTMCell` and `nn.GRUCell` say what each normalizes.
        attention: Makes the GRU the first of an `nn.ConditionalGRUCell`. It has the names of the
            `key_weights`, `query_weights` and `score_weights`, and any `bias` and `layer_norm`
            (under "key" and "query").
        second: That cell's second GRU: a dict of `input_weights`, `step_weights`, and any `bias`,
            `step_bias` and `layer_norm`.
        transposed: Whether the matrices are (outputs, inputs).
        update_keeps_state: For a GRU, whether z multiplies the old state, and not the candidate.
        reset_after: For a GRU, whether r multiplies the recurrent product, and not its input.
        activation, gate_activation: The functions of the candidate and, by default "sigmoid", of
            the gates.
        params, name: As for `load_cell`.

    >>> arrays = {"W": np.ones((3, 8)), "U": np.ones((2, 8)), "b": np.zeros(8)}
    >>> build_cell(arrays, "ifgo", input_weights="W", step_weights="U", bias="b").output_size
    2
    """
    order = gate_order(gates, update_keeps_state)
    if "r" in order and reset_after is None:
        raise ArgumentError("a GRU needs reset_after: True for r * (h U), and False for (r * h) U")
    options = {
        "activation": activation,
        "gate_activation": gate_activation,
        "reset_after": reset_after,
    }
    options = {key: value for key, value in options.items() if value is not None}
    parts: dict[str, Any] = {"input_weights": input_weights, "step_weights": step_weights}
    parts |= {
        "bias": bias,
        "step_bias": step_bias,
        "peepholes": peepholes,
        "transposed": transposed,
    }
    if layer_norm or attention or second or variants.is_needed(arrays, order, peepholes):
        parts["layer_norm"] = layer_norm
        variant = variants.assemble(arrays, order, parts, attention, second, options)
        return make_cell(variant, params, name, {})[0]
    return make_cell(assemble(arrays, order, **parts), params, name, options)[0]


def make_cell(
    layer: Layer, params: "Parameters | None", name: str | None, options: dict[str, Any]
) -> tuple["Cell", list[str]]:
    from seqlm import nn  # reading arrays must not wait for Aesara

    params = _new_parameters([layer], options) if params is None else params
    messages: list[str] = []
    if isinstance(layer, variants.Variant):
        cell_class, settings = getattr(nn, layer.kind), layer.arguments(options)
    else:
        settings, messages = resolve(layer, options)
        cell_class = {"lstm": nn.LSTMCell, "gru": nn.GRUCell, "rnn": nn.RNNCell}[layer.kind]
    parts = [part for part in layer.name.split("/") if part not in ("", ".")]
    path = name or layer.settings.get("path") or "/".join(parts) or layer.kind
    if any(taken.startswith(f"{path}/") for taken in params):
        raise ArgumentError(f"params already has a {path}; give this cell another name=")
    zeros = nn.initializers.Constant(0)
    cell = cell_class(params, path, layer.input_size, layer.units, initializer=zeros, **settings)
    weights = {f"{path}/{part}": w.astype(params.dtype) for part, w in layer.weights.items()}
    if misfits := params.load(weights, partial=True).unused:
        raise InputError(f"seqlm's cell for layer {layer} has no place for {', '.join(misfits)}")
    return cell, messages


def _new_parameters(layers: list[Layer], options: dict[str, Any]) -> "Parameters":
    from seqlm.engine.parameters import Parameters

    widest = np.result_type(*(w for layer in layers for w in layer.weights.values()), np.float32)
    return Parameters(dtype=options.pop("dtype", None) or widest.name)


def _composite(
    whole: Setup, layers: list[Layer], params: "Parameters | None", options: dict[str, Any]
) -> "Cell":
    from seqlm import nn

    by_path = {layer.settings.get("path"): layer for layer in layers}
    params = _new_parameters(layers, options) if params is None else params
    built: dict[str, Cell] = {}  # a layer may be used twice
    unused = set(options)

    def build(setup: Setup) -> "Cell":
        cells, path = [build(cell) for cell in setup.cells], setup.path.lstrip("/")
        if setup.kind == "StackedCell":
            return nn.StackedCell(cells)
        if setup.kind in ("BidirectionalCell", *_MODIFIERS):
            return getattr(nn, setup.kind)(*cells, **setup.options)
        if setup.kind not in (*GATES, *variants.KINDS) or path not in by_path:
            lack = "its weights are missing" if setup.kind in GATES else "it has code of its own"
            raise InputError(f"seqlm has no cell for {setup.path}, a {setup.kind}: {lack}")
        if path not in built:
            own = {k: v for k, v in options.items() if setup.options.get(k, "") is None}
            unused.difference_update(own)
            built[path] = make_cell(by_path[path], params, None, own)[0]
        return built[path]

    cell = build(whole)
    if unused:
        raise ArgumentError(f"{min(unused)} does not apply to {whole.path}, whose file records it")
    return cell


def find_layers(checkpoint: Checkpoint) -> list[Layer]:
    floats = {path: array for path, array in checkpoint.arrays.items() if array.dtype.kind == "f"}
    weights = replace(checkpoint, arrays=floats)
    layers: list[Layer] = []
    claimed: set[str] = set()  # Keras 1, for one, names its weights as the LSTM tutorial does
    for find in _FINDERS:
        layers += [layer for layer in find(weights) if claimed.isdisjoint(layer.sources)]
        claimed.update(source for layer in layers for source in layer.sources)
    return [layer for layer in layers if not is_foreign_training_state(layer.sources[0])] or layers


def options_for(layer: Layer) -> tuple[str, ...]:
    allowed: tuple[str, ...] = _OPTIONS[layer.kind]
    if PEEPHOLES[0] in layer.weights or layer.settings.get("lasagne"):
        allowed += ("lasagne_version",)
    return (*allowed, "forget_bias") if "forget_bias" in layer.assumed | layer.doubts else allowed


def resolve(layer: Layer, options: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The cell's keyword arguments, and what the user should be told of them.

    A forget bias, which TensorFlow adds as it runs, goes into the layer's weights.
    """
    if layer.problem:
        raise InputError(f"seqlm has no cell for layer {layer}: {layer.problem}")
    allowed = options_for(layer)
    if unknown := sorted(set(options) - set(allowed)):
        raise ArgumentError(
            f"{unknown[0]} does not apply to layer {layer}; its options are {', '.join(allowed)}"
        )
    for name in allowed if layer.setup else ():
        _check_against_record(layer, name, options)
    for name, values in layer.doubts.items():
        if name not in options:
            raise ArgumentError(
                f"the file does not record the {name} of layer {layer}; "
                f"give {' or '.join(f'{name}={value!r}' for value in values)}"
            )
    known = layer.settings | layer.assumed | options
    settings = {name: known[name] for name in _OPTIONS[layer.kind] if name in known}
    peepholes = choose("lasagne_version", str(known.get("lasagne_version", "0.2")), _PEEPHOLES)
    if "forget_bias" in known:
        added = [
            check_number("forget_bias", known["forget_bias"]) * (g == "f") for g in GATES["lstm"]
        ]
        layer.weights[INPUT_BIAS] += np.repeat(added, layer.units)
    if PEEPHOLES[0] in layer.weights:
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


def _check_against_record(layer: Layer, name: str, options: dict[str, Any]) -> None:
    recorded = layer.settings.get(name, options.get(name, ""))
    if recorded is None and name not in options:
        raise InputError(
            f"the {name} of layer {layer} was a Python function, which a file cannot hold; "
            f"give it to load_cell as {name}="
        )
    given = options.get(name, recorded)
    if recorded is not None and not callable(given) and str(given) != str(recorded):
        raise ArgumentError(
            f"the file records {name}={recorded!r} for layer {layer}, not {given!r}"
        )


def _composites(layers: list[Layer]) -> list[Setup]:
    return [setup for layer in layers if layer.setup for setup in layer.setup.composites]


def _choose_composite(layers: list[Layer], name: str | None, path: StrPath) -> Setup | None:
    found = [setup for setup in _composites(layers) if name in _spellings(setup.path)]
    if len(found) > 1:
        raise ArgumentError(f"{path} has {len(found)} cells called {name}; load their layers")
    return next(iter(found), None)


def _spellings(path: str) -> tuple[str, str]:
    return path, path.removeprefix(groups.layer_path(""))


def _choose(layers: list[Layer], name: str | None, path: StrPath) -> Layer:
    if not layers:
        raise InputError(
            f"{path}: found no recurrent layer in a known layout; build_cell takes arrays by name"
        )
    wanted = str(name or "")
    exact = [layer for layer in layers if name is not None and wanted in _names(layer)]
    matches = exact or [layer for layer in layers if layer.name.startswith(wanted)]
    if len(matches) == 1:
        return matches[0]
    wholes = {f"{setup.path!r} ({setup.kind})" for setup in _composites(matches or layers)}
    listed = ", ".join([*sorted(map(str, matches or layers)), *sorted(wholes)])
    found = f"{len(matches)} recurrent layers" if matches else f"no layer {name!r}"
    raise ArgumentError(f"{path} has {found}; choose one with layer=: {listed}")


def _names(layer: Layer) -> tuple[str, ...]:
    return layer.name, layer.settings.get("path", layer.name)
