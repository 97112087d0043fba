"""Make a whole language model of another library's checkpoint."""

from dataclasses import replace

import numpy as np

from seqlm.core.errors import ArgumentError, InputError
from seqlm.migrate.cells import find_layers, resolve
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.keras_files import model_config
from seqlm.migrate.language_model import accounting
from seqlm.migrate.language_model.draft import Choices, Draft, Part
from seqlm.migrate.language_model.from_keras import follow_config
from seqlm.migrate.language_model.from_rnnlm import follow_rnnlm
from seqlm.migrate.language_model.from_shapes import follow_shapes
from seqlm.migrate.language_model.from_torch7 import follow_torch7
from seqlm.migrate.language_model.marks import START_FLAG, Marked, hold_state_at_start, mark
from seqlm.migrate.language_model.tokens import read_tokens
from seqlm.migrate.language_model.torch_weights import restore_weights
from seqlm.model import groups, paths
from seqlm.model.architecture import Architecture
from seqlm.model.file import Model

_BY_FORMAT = {"Torch7 file": follow_torch7, "rnnlm model": follow_rnnlm}
_OUTPUTS = ("softmax", "splitsoftmax")


def to_language_model(source: Checkpoint, choices: Choices) -> Checkpoint:
    """The model's file, whose `notes` have each assumption."""
    if groups.ARCHITECTURE in source:
        raise ArgumentError("the source is a language model already; leave out --language-model")
    source = replace(
        source,
        arrays=dict(source.arrays),
        attributes=dict(source.attributes),
        notes=list(source.notes),
        left_out={reason: list(listed) for reason, listed in source.left_out.items()},
    )
    accounting.check_readable(source)
    accounting.set_aside(source)
    restore_weights(source)
    draft = _draft(source, choices)
    accounting.check_used(source, draft.used)
    size = len(draft.parts[0].weights.get(paths.EMBEDDING, range(draft.parts[0].size)))
    marked = mark(read_tokens(choices, source, size), size, draft)
    model = _model(draft, marked)
    target = Checkpoint(
        format=source.format, notes=source.notes + draft.notes, left_out=source.left_out
    )
    target.added_marks = tuple(marked.vocabulary.id_to_word[draft.parts[-1].size :])
    model.architecture.trained_on_stream = draft.reads_stream
    model.write(target)
    return target


def _draft(source: Checkpoint, choices: Choices) -> Draft:
    draft = Draft(choices)
    if source.format in _BY_FORMAT and choices.layers:
        raise ArgumentError("--layers is for a file that does not describe its network")
    _BY_FORMAT.get(source.format, _follow)(source, draft)
    is_output = [part.kind in _OUTPUTS for part in draft.parts]
    if is_output.count(True) != 1 or not is_output[-1] or draft.parts[0].inputs:
        raise InputError("the network does not end in one softmax, so it is no language model")
    for option in draft.unheeded():
        raise ArgumentError(f"{option} applies to none of the model's layers")
    return draft


def _follow(source: Checkpoint, draft: Draft) -> None:
    if model_config(source):
        if draft.choices.layers:
            raise ArgumentError("--layers is for a file that does not describe its network")
        return follow_config(source, draft)
    if not (layers := find_layers(source)):
        raise InputError(
            "found no recurrent layer in a known layout; --list shows the arrays, and "
            "migrate.build_cell makes a cell of those that the original's own code multiplied"
        )
    for layer in filter(lambda layer: layer.problem, layers):
        resolve(layer, {})
    return follow_shapes(source, layers, draft)


def _model(draft: Draft, marked: Marked) -> Model:
    names, first, output = draft.names(), draft.parts[0], draft.parts[-1]
    size = len(marked.vocabulary.id_to_word)
    if not 0 <= size - output.size <= 5:
        raise InputError(f"the network has {output.size} outputs, which are not its tokens")
    if marked.skips_start:
        hold_state_at_start(draft, marked)
        names = draft.names()
    lines = ["input type=word name=ids"]
    weights: dict[str, np.ndarray] = {}
    for part in draft.parts:
        own, fields = dict(part.weights), dict(part.fields)
        if part.kind == "projection" and part.name != START_FLAG:
            own[paths.EMBEDDING] = marked.rows(own[paths.EMBEDDING])
        elif first.kind == "onehot" and first in part.inputs:
            path = paths.WEIGHTS if paths.WEIGHTS in own else paths.INPUT_WEIGHTS
            own[path] = _with_marks(own.get(path), part, first, marked)
        if part is output:
            own = marked.outputs(own, output.size)
            fields |= marked.window
            if "cutoffs" in fields and size > output.size:
                fields["cutoffs"] += f",{output.size}"
            if part.kind == "softmax" and np.array_equal(
                part.weights[paths.WEIGHTS].T, first.weights.get(paths.EMBEDDING, ())
            ):
                fields["tied_to"] = names[first]
                del own[paths.WEIGHTS]
        elif part.kind != "onehot":
            fields = {"size": str(part.size), **fields}
        inputs = [f"input={names[source]}" for source in part.inputs] or ["input=ids"]
        words = [
            f"type={part.kind}",
            f"name={names[part]}",
            *inputs,
            *map("=".join, fields.items()),
        ]
        lines.append(" ".join(["layer", *words]))
        weights |= {f"{groups.layer_path(names[part])}/{path}": own[path] for path in own}
    dtype = np.result_type(*{array.dtype for array in weights.values()}, np.float32)
    for path in (path for path, array in weights.items() if not np.isfinite(array).all()):
        raise InputError(f"{path} would have values that are not finite")
    weights = {path: np.ascontiguousarray(array, dtype) for path, array in weights.items()}
    return Model(Architecture.from_description(lines), marked.vocabulary, weights)


def _with_marks(matrix: np.ndarray | None, part: Part, one_hot: Part, marked: Marked) -> np.ndarray:
    """The matrix of a layer that reads the one-hot input, perhaps beside other layers."""
    if matrix is None:
        raise InputError(f"seqlm has no layer that adds a one-hot input, as {part.name} does")
    blocks = np.split(matrix, np.cumsum([source.size for source in part.inputs])[:-1])
    pairs = zip(part.inputs, blocks, strict=True)
    return np.vstack(
        [marked.rows(block) if source is one_hot else block for source, block in pairs]
    )
