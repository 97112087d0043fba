"""Leave only what TheanoLM 1.3 reads."""

import numpy as np

from seqlm.core.errors import InputError
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.edits import keep_stream_mark
from seqlm.migrate.theanolm.devices import join_devices
from seqlm.model import groups
from seqlm.model.architecture import Architecture
from seqlm.model.elements import Element, named_elements, write_elements
from seqlm.model.fields import STRUCTURE, version_of_value
from seqlm.model.file import require_model, tied_copies
from seqlm.model.layers import LAYER_TYPES, options_of
from seqlm.model.training_state import with_slots
from seqlm.text.stored import read_tokenizer
from seqlm.text.tokenizers import Words

_FIELDS = {*STRUCTURE, "size", "activation", "dropout_rate", "filter_size", "reverse_time"}
_ACTIVATIONS = {"activation": ("tanh", "relu", "leakyrelu"), "candidate_activation": ("tanh",)}
_MOST_INPUTS = 10


def to_theanolm_layout(checkpoint: Checkpoint) -> None:
    require_model(checkpoint, "--theanolm")
    architecture = Architecture.from_state(checkpoint)
    for layer in architecture.layers:
        if unknown := _unknown_part(layer):
            raise InputError(f"TheanoLM 1.3 cannot compute layer {layer['name']}, which {unknown}")
    if read_tokenizer(checkpoint) != Words():
        raise InputError("TheanoLM 1.3 splits text into words, and would ignore the tokenizer")
    keep_stream_mark(checkpoint)
    checkpoint.remove(lambda path: groups.is_within(path, groups.OWN), "unknown to TheanoLM")
    untie(checkpoint)
    layers = named_elements(checkpoint)
    for layer in layers:
        for name in sorted(set(layer) - _FIELDS):
            checkpoint.leave_out(
                "unknown to TheanoLM", f"{name}={layer.pop(name)} of {layer['name']}"
            )
    write_elements(checkpoint, layers)
    if max(len(architecture.inputs), *(len(layer["inputs"]) for layer in layers)) > _MOST_INPUTS:
        checkpoint.notes.append("TheanoLM 1.3.2 fails to load a model with more than ten inputs")
    widths = {a.dtype for p, a in checkpoint.arrays.items() if groups.is_within(p, groups.LAYERS)}
    if np.dtype("float16") in widths:
        raise InputError("TheanoLM cannot compute in float16; add --dtype float32")
    optimizer = checkpoint.attributes.get(groups.OPTIMIZER, {})
    if "learning_rate" in optimizer and widths == {np.dtype("float32")}:
        # Theano refuses to round a wider one, such as that of a model that --dtype narrowed.
        optimizer["learning_rate"] = np.float32(optimizer["learning_rate"])


def untie(checkpoint: Checkpoint) -> None:
    """Give a tied output layer its own copy of the embedding, and of the optimizer's arrays."""
    if not (copies := tied_copies(named_elements(checkpoint))):
        return
    join_devices(checkpoint)
    for copy, embedding in copies.items():
        for suffix in with_slots(checkpoint, embedding):
            checkpoint.arrays[copy + suffix] = checkpoint.arrays[embedding + suffix].T.copy()
        checkpoint.notes.append(f"{copy} is untied from {embedding}")
    layers = named_elements(checkpoint)
    for layer in layers:
        layer.pop("tied_to", None)
    write_elements(checkpoint, layers)


def _unknown_part(layer: Element) -> str | None:
    """What would make TheanoLM refuse the layer, or compute something else."""
    if LAYER_TYPES[layer["type"]].version > 1:
        return f"has type={layer['type']}"
    if layer["type"] == "glu" and "release" in layer:
        return "is the different glu of releases 1.1.5 to 1.2.3"
    unknown = [n for n, known in _ACTIVATIONS.items() if layer.get(n, "tanh") not in known]
    unknown += [n for n, value in options_of(layer).items() if version_of_value(n, value) > 1]
    return f"has {' '.join(f'{n}={layer[n]}' for n in dict.fromkeys(unknown))}" if unknown else None
