"""Layers that the names of their weights give away."""

import re
from collections.abc import Iterator

import numpy as np

from seqlm.migrate.cells.layer import BACKWARDS, Layer, join, kind_of
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.model.paths import PEEPHOLES

TORCH_ORDERS = {"lstm": "ifgo", "gru": "rZn", "rnn": "h"}
# Layer normalization, weight normalization, deep transitions, and the conditional decoder.
_NEMATUS_EXTRAS = re.compile(r"_(ln[bs]|wns|drt_\d+|nl)\b|_(ln[bs]|wns|drt|nl)_|^_Wc")


def find_dl4mt(checkpoint: Checkpoint) -> Iterator[Layer]:
    """DL4MT, skip-thoughts and Nematus keep the candidate apart. The LSTM tutorial does not."""
    arrays = checkpoint.arrays
    for path, gates in arrays.items():
        name = path.removesuffix("_U")
        is_copy = path.startswith("zipped_params/") and path.partition("/")[2] in arrays
        if name == path or is_copy or gates.ndim != 2 or f"{name}_W" not in arrays:
            continue
        endings = ("", "x") if f"{name}_Ux" in arrays else ("",)
        sources = [f"{name}_{part}{ending}" for part in "WUb" for ending in endings]
        if not all(source in arrays for source in sources):
            continue
        try:
            weights = [join([arrays[f"{name}_{p}{e}"] for e in endings]) for p in "WUb"]
        except ValueError:
            continue
        kind = kind_of(weights[1])
        if kind == "lstm" or (kind == "gru" and len(endings) == 2):
            layer = Layer(name, kind, sources).fill("ifog" if kind == "lstm" else "rZn", *weights)
            own = [p.removeprefix(name) for p in arrays if re.match(f"{re.escape(name)}_[WUb]", p)]
            if extra := next(filter(_NEMATUS_EXTRAS.search, own), None):
                layer.problem = (
                    f"{name}{extra} belongs to normalization, a deep transition or attention"
                )
            yield layer


def find_transposed(checkpoint: Checkpoint) -> Iterator[Layer]:
    """MXNet and PyTorch have one convention under different names."""
    arrays = checkpoint.arrays
    for path in arrays:
        if match := re.fullmatch(r"(.*)h2h_weight", path):
            name = match[1].rstrip("._/")
            parts = ["i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias", "h2r_weight"]
            sources = [match[1] + part for part in parts]
        elif match := re.fullmatch(r"(.*)weight_hh(?:_(l\d+(?:_reverse)?))?(_raw)?", path):
            name = (match[1] + (match[2] or "")).rstrip("./")
            parts = ["weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"]
            sources = [match[1] + part + (f"_{match[2]}" if match[2] else "") for part in parts]
            # AWD-LSTM keeps the weights as _raw, beside what dropout last left of them.
            if f"{path}_raw" in arrays:
                continue
            sources += [path] if match[3] else []
        else:
            continue
        input_weights, _, bias, step_bias, projection = map(arrays.get, sources[:5])
        step_weights = arrays[path].T
        sources = [source for source in sources if source in arrays]
        if projection is not None:
            yield Layer(name, "lstm", sources, problem="it projects its hidden state")
        elif input_weights is not None and (kind := kind_of(step_weights)):
            layer = Layer(name, kind, sources)
            module = match[1].rstrip(".")
            if recorded := checkpoint.loose_values.get(f"{module}/nonlinearity"):
                layer.settings["activation"] = recorded
            elif kind == "rnn":
                layer.doubts = {"activation": ("tanh", "relu")}
            if name.endswith("_reverse"):
                layer.remarks.append(BACKWARDS)
            yield layer.fill(TORCH_ORDERS[kind], input_weights.T, step_weights, bias, step_bias)


def find_blocks(checkpoint: Checkpoint) -> Iterator[Layer]:
    """Another brick multiplies the input, so these take one block of features for each gate."""
    arrays = checkpoint.arrays
    for path in arrays:
        name, _, weight = path.rpartition(".")
        if weight == "W_state":
            kind, order, matrices = "lstm", "ifgo", ["W_state"]
            vectors = [f"W_cell_to_{gate}" for gate in ("in", "forget", "out")]
        elif weight == "state_to_gates":
            kind, order, matrices, vectors = "gru", "zrn", [weight, "state_to_state"], []
        else:
            continue
        sources = [f"{name}.{part}" for part in (*matrices, *vectors)]
        if not all(source in arrays and len(arrays[source].shape) for source in sources):
            continue
        found = [arrays[source] for source in sources]
        if any(len(array) != len(found[0]) for array in found) or found[0].ndim != 2:
            continue
        step_weights = join(found[: len(matrices)])
        if kind_of(step_weights) != kind:
            continue
        identity = np.eye(step_weights.shape[1], dtype=step_weights.dtype)
        layer = Layer(name, kind, sources).fill(order, identity, step_weights, None)
        layer.weights |= dict(zip(PEEPHOLES, found[len(matrices) :], strict=False))
        layer.settings["reset_after"] = False
        layer.assumed = {"gate_activation": "sigmoid", "activation": "tanh"}
        layer.remarks.append("takes the outputs of the bricks that multiply its input, gates first")
        layer.start_from(*(arrays.get(f"{name}.initial_{part}") for part in ("state", "cells")))
        yield layer
