"""Layers that the names of their weights give away."""

import re
from collections.abc import Iterator

import numpy as np

from seqlm.core.state import as_text
from seqlm.migrate.cells.layer import BACKWARDS, Layer, join, kind_of
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.model.paths import PEEPHOLES

TORCH_ORDERS = {"lstm": "ifgo", "gru": "rZn", "rnn": "h"}
# The input, recurrent and output matrices, and the biases of the last two.
_THREE_MATRICES = ("u w v b c", "wxh whh why bh by", "wxh whh whq bh bq", "wax waa wya ba by")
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
            recorded = checkpoint.loose_values.get(f"{module}/nonlinearity".lstrip("/"))
            if recorded := recorded or (kind == "rnn" and _named_activation(checkpoint)):
                layer.settings["activation"] = as_text(recorded)
            elif kind == "rnn":
                layer.doubts = {"activation": ("tanh", "relu")}
            if name.endswith("_reverse"):
                layer.remarks.append(BACKWARDS)
            yield layer.fill(TORCH_ORDERS[kind], input_weights.T, step_weights, bias, step_bias)


def _named_activation(checkpoint: Checkpoint) -> str | None:
    """A script's saved options may have PyTorch's own name for the layer."""
    texts = (value for value in checkpoint.loose_values.values() if isinstance(value, str | bytes))
    named = {as_text(text) for text in texts} & {"RNN_TANH", "RNN_RELU"}
    return named.pop()[4:].lower() if len(named) == 1 else None


def find_three_matrices(checkpoint: Checkpoint) -> Iterator[Layer]:
    """The tutorials' RNN. Its `output` setting names the last matrix and its bias."""
    by_name = {_plain_name(path): path for path in checkpoint.arrays}
    by_name = {f"{name}a": path for name, path in by_name.items() if name.endswith("b")} | by_name
    for prefix in {path[: path.rfind("/") + 1] for path in by_name}:
        for names in _THREE_MATRICES:
            first, step, last, *biases = (by_name.get(prefix + name) for name in names.split())
            if first is None or step is None or last is None:
                continue
            w, u, v = (checkpoint.arrays[path] for path in (first, step, last))
            if kind_of(u) != "rnn" or w.ndim != 2 or v.shape != w.shape[::-1] or w.shape == u.shape:
                continue
            by_columns, bias = len(w) == len(u), checkpoint.arrays.get(biases[0] or "")
            sources = [path for path in (first, step, biases[0]) if path]
            layer = Layer(
                f"{prefix}rnn", "rnn", sources, doubts={"activation": ("tanh", "sigmoid", "relu")}
            )
            layer.settings["output"] = last, biases[1], by_columns
            w, u = (w.T, u.T) if by_columns else (w, u)
            yield layer.fill("h", w, u, None if bias is None else bias.ravel())


def _plain_name(path: str) -> str:
    group, slash, name = path.rpartition("/")
    return group + slash + name.replace("_", "").lower()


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
