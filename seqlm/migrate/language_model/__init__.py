"""Make a whole language model of another library's checkpoint."""

import logging
from collections import defaultdict
from dataclasses import replace

import numpy as np

from seqlm.core.errors import ArgumentError, InputError
from seqlm.migrate.cells import find_layers, resolve
from seqlm.migrate.checkpoint import Checkpoint, is_foreign_training_state
from seqlm.migrate.keras_files import model_config
from seqlm.migrate.language_model.draft import Choices, Draft, Part
from seqlm.migrate.language_model.from_keras import follow_config
from seqlm.migrate.language_model.from_shapes import follow_shapes
from seqlm.migrate.language_model.marks import Marked, mark
from seqlm.migrate.language_model.tokens import read_tokens
from seqlm.model import groups, paths
from seqlm.model.architecture import Architecture
from seqlm.model.file import Model

log = logging.getLogger(__name__)


def to_language_model(source: Checkpoint, choices: Choices) -> Checkpoint:
    """The model's file, whose `notes` have each assumption."""
    if groups.ARCHITECTURE in source:
        raise ArgumentError("the source is a language model already; leave out --language-model")
    source = replace(source, arrays=dict(source.arrays), attributes=dict(source.attributes))
    source.remove(is_foreign_training_state, "training state")
    _remove_copies(source)
    draft = _draft(source, choices)
    source.account_for(draft.used)
    size = len(draft.parts[0].weights.get(paths.EMBEDDING, range(draft.parts[0].size)))
    model = _model(draft, mark(read_tokens(choices, source, size), size, draft))
    target = Checkpoint(
        format=source.format, notes=source.notes + draft.notes, left_out=source.left_out
    )
    model.write(target)
    tokens = model.vocabulary.tokenizer.kind
    log.info("found a model of %s %s:\n%s", f"{size:,}", tokens, model.architecture)
    return target


def _remove_copies(source: Checkpoint) -> None:
    """A file may have both a module and its state dict."""
    members: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for path, array in source.arrays.items():
        group, _, rest = path.partition("/")
        members[group][rest] = array
    kept: dict[frozenset[str], dict[str, np.ndarray]] = {}
    for group in sorted(members, key=lambda group: "state" in group):  # a module tells more
        arrays = members[group]
        first = kept.setdefault(frozenset(arrays), arrays)
        if (
            first is not arrays
            and len(arrays) > 3
            and all(np.array_equal(first[p], arrays[p]) for p in arrays)
        ):
            for rest in arrays:
                del source.arrays[f"{group}/{rest}"]
            source.notes.append(f"{group} is a second copy of the weights")


def _draft(source: Checkpoint, choices: Choices) -> Draft:
    draft = Draft(choices)
    if model_config(source):
        if choices.layers:
            raise ArgumentError("--layers is for a file that does not describe its network")
        follow_config(source, draft)
    else:
        if not (layers := find_layers(source)):
            raise InputError("found no recurrent layer in a known layout; --list shows the arrays")
        for layer in filter(lambda layer: layer.problem, layers):
            resolve(layer, {})
        follow_shapes(source, layers, draft)
    kinds = [part.kind for part in draft.parts]
    if kinds.count("softmax") != 1 or kinds[-1] != "softmax" or draft.parts[0].inputs:
        raise InputError("the network does not end in one softmax, so it is no language model")
    for option in draft.unheeded():
        raise ArgumentError(f"{option} applies to none of the model's layers")
    return draft


def _model(draft: Draft, marked: Marked) -> Model:
    names, first, output = draft.names(), draft.parts[0], draft.parts[-1]
    size = len(marked.vocabulary.id_to_word)
    if not 0 <= size - output.size <= 5:
        raise InputError(f"the network has {output.size} outputs, which are not its tokens")
    lines = ["input type=word name=ids"]
    weights: dict[str, np.ndarray] = {}
    for part in draft.parts:
        own, fields = dict(part.weights), dict(part.fields)
        if part.kind == "projection":
            own[paths.EMBEDDING] = marked.rows(own[paths.EMBEDDING])
        elif first.kind == "onehot" and first in part.inputs:
            path = paths.WEIGHTS if paths.WEIGHTS in own else paths.INPUT_WEIGHTS
            own[path] = _with_marks(own.get(path), part, first, marked)
        if part is output:
            own = marked.outputs(own)
            fields |= marked.window
            if np.array_equal(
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
