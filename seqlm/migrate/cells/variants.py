"""Cells beyond the three plain ones: normalized, coupled, and DL4MT's conditional GRU.

`load_cell` and `build_cell` make them. A language model has no such layers, so `find_layers` goes
on listing them with a problem.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from seqlm.core.errors import ArgumentError
from seqlm.migrate.cells.assembly import Names, joined, matrices
from seqlm.migrate.cells.layer import Layer, reorder
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.model.cells import read_setup
from seqlm.model.paths import INPUT_BIAS, INPUT_WEIGHTS, STEP_BIAS, STEP_WEIGHTS
from seqlm.model.training_state import slot_suffixes

Norms = Mapping[str, tuple[Names, Names | None]]
Weights = dict[str, np.ndarray]

KINDS = ("LSTMCell", "GRUCell", "ConditionalGRUCell")
_AS_IN_DL4MT = {"activation": "tanh", "gate_activation": "sigmoid", "reset_after": True}
_NORM_GROUPS = {"input": "layer_input", "step": "step_input", "memory": "memory"}
_NORM_GROUPS |= {"key": "key", "query": "query"}


class Variant(Layer):
    """Its `kind` is a class of `nn`, and its `settings` are that one's keyword arguments."""

    @property
    def input_size(self) -> int:
        return len(self.weights.get(f"first/{INPUT_WEIGHTS}", self.weights.get(INPUT_WEIGHTS, ())))

    @property
    def units(self) -> int:
        return len(self.weights.get(f"first/{STEP_WEIGHTS}", self.weights.get(STEP_WEIGHTS, ())))

    def arguments(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The settings, with the functions that a file could not hold taken from `options`."""
        known = {name: value for name, value in self.settings.items() if name != "path"}
        for name in {name for name in known if known[name] is None} ^ set(options):
            if name in options:
                raise ArgumentError(f"{name} does not apply to layer {self}")
            raise ArgumentError(
                f"the {name} of layer {self} was a Python function, which a file cannot hold; "
                f"give it to load_cell as {name}="
            )
        return known | dict(options)


def with_variants(layers: list[Layer], checkpoint: Checkpoint) -> list[Layer]:
    """The layers, with each variant in place of those that claim its arrays."""
    for variant in (*_find_own(checkpoint), *_find_dl4mt(checkpoint)):
        others = [layer for layer in layers if set(layer.sources).isdisjoint(variant.sources)]
        layers = [*others, variant]
    return layers


def is_needed(arrays: Mapping[str, ArrayLike], order: str, peepholes: Sequence[str]) -> bool:
    """Whether an LSTM has coupled gates, or matrices for peepholes."""
    is_full = any(joined(arrays, name).squeeze().ndim == 2 for name in peepholes)
    return "g" in order and (len(order) == 3 or is_full)


def assemble(
    arrays: Mapping[str, ArrayLike],
    order: str,
    parts: Mapping[str, Any],
    attention: Mapping[str, Any] | None,
    second: Mapping[str, Any] | None,
    options: Mapping[str, Any],
) -> Variant:
    """From the arguments of `build_cell`."""
    gate = options.get("gate_activation", "sigmoid")
    if order == "h":
        raise ArgumentError("layer_norm and attention are for an LSTM or a GRU")
    if not order.islower() and "sigmoid" not in str(gate):
        raise ArgumentError(f"seqlm has no such cell with {gate} gates")
    if "g" in order and "reset_after" in options:
        raise ArgumentError("reset_after does not apply to an LSTM")
    first = _gated(arrays, order, **parts)
    if attention is None and second is None:
        first.settings |= options
        return first
    if attention is None or second is None:
        raise ArgumentError("a conditional GRU needs both attention and second")
    if {*options.items()} - {*_AS_IN_DL4MT.items()} or parts["step_bias"] or "r" not in order:
        raise ArgumentError(
            f"a conditional GRU has no step_bias in its first GRU, and {_AS_IN_DL4MT}"
        )
    try:
        looking = _additive(arrays, **attention, transposed=parts["transposed"])
        last = _gated(arrays, order, **second, transposed=parts["transposed"])
    except TypeError as error:
        raise ArgumentError(f"attention or second {str(error).partition('() ')[2]}") from None
    return _combined(first, looking, last)


def _gated(
    arrays: Mapping[str, ArrayLike],
    order: str,
    *,
    input_weights: Names,
    step_weights: Names | None,
    bias: Names | None = None,
    step_bias: Names | None = None,
    layer_norm: Norms | None = None,
    peepholes: Sequence[str] = (),
    transposed: bool = False,
) -> Variant:
    """An LSTM or a GRU whose gates lie in `order`. A capital's gate is one minus seqlm's."""
    is_gru = "r" in order
    own = "rzn" if is_gru else "ifog" if len(order) == 4 else "iog"
    inputs, steps = matrices(arrays, input_weights, step_weights, len(order), transposed)
    width = len(steps) * len(order)
    weights = {INPUT_WEIGHTS: inputs, STEP_WEIGHTS: steps, INPUT_BIAS: np.zeros(width, steps.dtype)}
    for part, names in ((INPUT_BIAS, bias), (STEP_BIAS, step_bias)):
        weights |= {} if names is None else {part: joined(arrays, names).ravel()}
    weights |= _norms(arrays, layer_norm, ("input", "step", "memory")[: 2 if is_gru else 3])
    for part, array in weights.items():
        if part.startswith("memory"):
            continue
        if array.shape[-1] != width:
            raise ArgumentError(
                f"the array for {part} has the shape {array.shape}, which does not fit "
                f"{len(order)} gates of {len(steps)} units; for matrices of (outputs, inputs), "
                "give transposed=True"
            )
        # Negated before its normalization, a gate would shift the mean of the others.
        is_last = not layer_norm or "/norm/" in part
        weights[part] = reorder(array, order if is_last else order.lower(), own)
    settings: dict[str, Any] = {"layer_norm": bool(layer_norm), "recurrent_bias": bool(step_bias)}
    settings |= {"coupled": True} if own == "iog" else {}
    if peepholes:
        gates = [gate for gate in ("input", "forget", "output") if gate[0] in own]
        if is_gru or len(peepholes) != len(gates):
            raise ArgumentError("peepholes are an LSTM's, one for each gate: input, forget, output")
        for gate, name in zip(gates, peepholes, strict=True):
            sign = -1 if gate[0].upper() in order else 1
            found = np.atleast_1d(joined(arrays, name, transposed).squeeze())
            weights[f"peepholes/{gate}"] = sign * found
        settings["peepholes"] = "full" if weights["peepholes/input"].ndim == 2 else True
    return Variant("gru" if is_gru else "lstm", KINDS[is_gru], [], weights, settings)


def _combined(first: Variant, attention: Weights, second: Variant) -> Variant:
    normalized = first.settings["layer_norm"], second.settings["layer_norm"]
    if len({*normalized, "key/norm/scale" in attention}) > 1:
        raise ArgumentError("a conditional GRU has layer_norm in all three parts, or in none")
    second.weights.setdefault(STEP_BIAS, np.zeros_like(second.weights[INPUT_BIAS]))
    parts = {"first": first.weights, "attention": attention, "second": second.weights}
    return _conditional({f"{p}/{name}": w for p in parts for name, w in parts[p].items()})


def _additive(
    arrays: Mapping[str, ArrayLike],
    *,
    key_weights: str,
    query_weights: str,
    score_weights: str,
    bias: str | None = None,
    layer_norm: Norms | None = None,
    transposed: bool = False,
) -> Weights:
    """The weights of an `nn.Attention`."""
    keys, queries = (joined(arrays, name, transposed) for name in (key_weights, query_weights))
    return {
        "key/W": keys,
        "key/b": np.zeros(keys.shape[-1], keys.dtype) if bias is None else joined(arrays, bias),
        "query/W": queries,
        "score/W": joined(arrays, score_weights).reshape(-1, 1),
    } | _norms(arrays, layer_norm, ("key", "query"))


def _conditional(weights: Weights) -> Variant:
    keys = weights["attention/key/W"]
    settings = {"source_size": keys.shape[0], "attention_size": keys.shape[-1]}
    settings["depth"] = sum(part.endswith(STEP_WEIGHTS) for part in weights) - 1
    settings["layer_norm"] = "attention/key/norm/scale" in weights
    return Variant("decoder", "ConditionalGRUCell", [], weights, settings)


def _norms(arrays: Mapping[str, ArrayLike], norms: Norms | None, keys: Sequence[str]) -> Weights:
    if not norms:
        return {}
    pairs = norms.values() if isinstance(norms, Mapping) and set(norms) == set(keys) else [""]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ArgumentError(
            f"layer_norm needs the names of a (scale, bias) for each of {', '.join(keys)}"
        )
    weights = {}
    for key, (scale, bias) in norms.items():
        group = f"{_NORM_GROUPS[key]}/norm"
        found = weights[f"{group}/scale"] = joined(arrays, scale).ravel()
        weights[f"{group}/bias"] = 0 * found if bias is None else joined(arrays, bias).ravel()
    return weights


def _find_own(checkpoint: Checkpoint) -> Iterator[Variant]:
    """Those that `Parameters.get_state` saved. A conditional GRU comes after its two parts."""
    arrays = checkpoint.arrays

    def within(path: str) -> Weights:
        slots = slot_suffixes(checkpoint)
        names = [name for name in arrays if name.startswith(f"{path}/") and name not in slots]
        return {name.removeprefix(f"{path}/"): arrays[name] for name in names}

    def located(variant: Variant, path: str) -> Variant:
        variant.name, variant.settings["path"] = path.removeprefix("layers/"), path
        variant.sources = [f"{path}/{part}" for part in variant.weights]
        return variant

    paths = [name.removesuffix(f"/{STEP_WEIGHTS}") for name in arrays if STEP_WEIGHTS in name]
    for path in paths:
        if (setup := read_setup(checkpoint, path)) and setup.kind in KINDS and setup.options:
            variant = Variant("", setup.kind, [], within(path), dict(setup.options), setup=setup)
            yield located(variant, path)
    for path in (path.removesuffix("/second") for path in paths if path.endswith("/second")):
        if {f"{path}/attention/key/W", f"{path}/first/{STEP_WEIGHTS}"} <= arrays.keys():
            yield located(_conditional(within(path)), path)


def _find_dl4mt(checkpoint: Checkpoint) -> Iterator[Variant]:
    """GRUs with attention, or with Nematus's normalizations and deep transitions."""
    for path in checkpoint.arrays:
        name = path.removesuffix("_Ux")
        if name == path or name.startswith("zipped_params/"):
            continue
        pattern = re.compile(re.escape(name) + r"_([WUb].*|c_tt)")
        own = {m[1]: a for p, a in checkpoint.arrays.items() if (m := pattern.fullmatch(p))}
        is_gru = own.get("U", own["Ux"]).size == 2 * own["Ux"].size
        if is_gru and own.keys() & {"Wc", "W_lns", "W_wns", "U_drt_1"}:
            try:
                variant = _from_dl4mt(own)
            except (ArgumentError, ValueError):
                continue  # the plain finder says what is wrong
            variant.name, variant.sources = name, [f"{name}_{part}" for part in own]
            yield variant


def _from_dl4mt(own: Weights) -> Variant:
    """`own` is named as in a layer of DL4MT. `c_tt` shifts all scores alike, and is left out."""
    own = own | {
        part: w / (np.sqrt(np.square(w).sum(0) + w.dtype.type(1e-5)) * own[f"{part}_wns"])
        for part, w in own.items()
        if f"{part}_wns" in own
    }

    def norms(**parts: list[str]) -> Norms | None:
        pairs = {k: ([f"{p}_lns" for p in v], [f"{p}_lnb" for p in v]) for k, v in parts.items()}
        return pairs if "W_lns" in own else None

    def gru(inputs: list[str], steps: list[str], **biases: Any) -> Variant:
        layer_norm = norms(input=inputs, step=steps)
        return _gated(
            own, "rZn", input_weights=inputs, step_weights=steps, layer_norm=layer_norm, **biases
        )

    first = gru(["W", "Wx"], ["U", "Ux"], bias=["b", "bx"])
    if "Wc" not in own:
        return _deepened(first, own, "", INPUT_BIAS)
    attention = _additive(
        own,
        key_weights="Wc_att",
        query_weights="W_comb_att",
        score_weights="U_att",
        bias="b_att",
        layer_norm=norms(key=["Wc_att"], query=["W_comb_att"]),
    )
    second = gru(["Wc", "Wcx"], ["U_nl", "Ux_nl"], step_bias=["b_nl", "bx_nl"])
    return _combined(first, attention, _deepened(second, own, "_nl", STEP_BIAS))


def _deepened(gru: Variant, own: Weights, infix: str, bias: str) -> Variant:
    """Add the further transitions. The decoder's have their `bias` within the recurrent product."""
    depth = gru.settings["depth"] = 1 + sum(bool(re.fullmatch(r"U(_nl)?_drt_\d+", p)) for p in own)
    is_normalized = gru.settings["layer_norm"]
    patterns = {STEP_WEIGHTS: "U{}", bias: "b{}"}
    if is_normalized:
        patterns |= {"step_input/norm/scale": "U{}_lns", "step_input/norm/bias": "U{}_lnb"}
    for number, (part, pattern) in product(range(1, depth), patterns.items()):
        array = joined(own, [pattern.format(f"{x}{infix}_drt_{number}") for x in ("", "x")])
        is_last = not is_normalized or part not in (STEP_WEIGHTS, STEP_BIAS)
        gru.weights[f"transition_{number}/{part}"] = (
            reorder(array, "rZn", "rzn") if is_last else array
        )
        gru.weights.setdefault(
            f"transition_{number}/{INPUT_BIAS}", np.zeros(array.shape[-1], array.dtype)
        )
    return gru
