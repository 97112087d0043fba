"""TensorFlow's own cells, and Keras's layers in its checkpoints."""

import re
from collections.abc import Iterator

import numpy as np

from seqlm.migrate.cells.keras import fused_layer
from seqlm.migrate.cells.layer import Layer, join, kind_of
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.model.paths import PEEPHOLES

_ORDERS = {"lstm": "igfo", "gru": "rZn", "rnn": "h"}
# The names changed at 0.12, 1.0 and 1.2.
_KERNEL = re.compile(
    r"(?i)((?:.*/)?\w*(?:lstm|gru|rnn)_?(?:block_?|fused_?)?cell(?:_\d+)?|(?:.*/)?\w*lstm\w*)/"
    r"(gates/)?(linear/)?(kernel|weights|matrix|W_0)"
)
# A SavedModel may name a cell's weights by their places among all the model's.
_LISTED = re.compile(r"((?:.*/)?(?:trainable_)?variables/)(\d{1,9})(/\.ATTRIBUTES/VARIABLE_VALUE)")
_BIASES = {"kernel": "bias", "weights": "biases", "Matrix": "Bias", "W_0": "B"}
_CANDIDATES = {"gates/": "candidate/", "Gates/": "Candidate/"}


def find_tensorflow(checkpoint: Checkpoint) -> Iterator[Layer]:
    arrays = checkpoint.arrays
    for path in arrays:
        start, found, end = path.partition("/recurrent_kernel")
        if found:
            sources = [f"{start}/{part}{end}" for part in ("kernel", "recurrent_kernel", "bias")]
            yield from _keras_layer(start.removesuffix("/cell"), sources, arrays)
        elif listed := _LISTED.fullmatch(path):
            sources = [f"{listed[1]}{int(listed[2]) + n}{listed[3]}" for n in range(3)]
            yield from _keras_layer(listed[1] + listed[2], sources, arrays)
        elif path.replace("/kernel", "/recurrent_kernel") in arrays and "/kernel" in path:
            continue
        elif (match := _KERNEL.fullmatch(path)) and (layer := _cell(arrays, match)):
            yield layer


def _keras_layer(name: str, paths: list[str], arrays: dict[str, np.ndarray]) -> Iterator[Layer]:
    sources = [path for path in paths if path in arrays]
    if len(sources) == 3 and arrays[sources[2]].shape[-1:] != arrays[sources[1]].shape[-1:]:
        sources.pop()  # the next layer's
    if layer := fused_layer([arrays[source] for source in sources]):
        layer.name, layer.sources, layer.assumed = name, sources, {"activation": "tanh"}
        if layer.kind == "rnn":
            layer.doubts = {"activation": ("tanh", "relu")}
        else:
            layer.assumed["gate_activation"] = "sigmoid"
        if not layer.problem or "kernel" in sources[0]:
            yield layer


def _cell(arrays: dict[str, np.ndarray], match: re.Match[str]) -> Layer | None:
    """One matrix multiplies the input and the state together."""
    name, gates, linear, kernel = match.groups("")
    groups = [gates, _CANDIDATES.get(gates)] if gates else [""]
    kernels = [f"{name}/{group}{linear}{kernel}" for group in groups]
    biases = [f"{name}/{group}{linear}{_BIASES.get(kernel)}" for group in groups]
    if not all(path in arrays for path in kernels + biases):
        return None
    try:
        matrix, bias = (join([arrays[path] for path in paths]) for paths in (kernels, biases))
    except ValueError:
        return None
    kind = "gru" if gates else "lstm" if "lstm" in name.lower().rpartition("/")[2] else "rnn"
    units = bias.size // len(_ORDERS[kind])
    if matrix.ndim != 2 or kind_of(matrix[-units:]) != kind:
        return None
    layer = Layer(name, kind, kernels + biases)
    layer.fill(_ORDERS[kind], matrix[:-units], matrix[-units:], bias)
    layer.settings["reset_after"] = False
    layer.assumed = {"activation": "tanh"}
    if kind == "rnn":
        layer.doubts = {"activation": ("tanh", "relu")}
    elif kind == "lstm" and "cudnn_compatible" not in name:  # which adds nothing
        layer.doubts = {"forget_bias": (1.0, 0.0)}
    diagonals = [p for g in "ifo" for p in (f"{name}/w_{g}_diag", f"{name}/W_{g.upper()}_diag")]
    diagonals = [path for path in diagonals if path in arrays and arrays[path].shape == (units,)]
    if len(diagonals) == len(PEEPHOLES):
        layer.weights |= {part: arrays[p] for part, p in zip(PEEPHOLES, diagonals, strict=True)}
        layer.sources += diagonals
    if any(f"{name}/{part}" in arrays for part in (f"projection/{kernel}", "W_P_0")):
        layer.problem = "it projects its hidden state"
    return layer
