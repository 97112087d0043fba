"""The network of Mikolov's rnnlm: a sigmoid layer, and a softmax that is factored by classes."""

import numpy as np

from seqlm.core.errors import InputError
from seqlm.migrate.cells.layer import Layer
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.language_model.draft import Draft


def follow_rnnlm(source: Checkpoint, draft: Draft) -> None:
    arrays = source.arrays
    if "direct" in arrays:
        raise InputError("the model has direct connections (-direct), which seqlm does not compute")
    if missing := {"classes", "state", "hidden", "output"} - set(arrays):
        raise InputError(f"the model needs {min(missing)}")
    classes, hidden, output = arrays["classes"], arrays["hidden"].T, arrays["output"].T
    size, count = len(classes), output.shape[1] - len(classes)
    if (np.diff(classes) < 0).any() or not 0 <= classes.min() <= classes.max() < count:
        raise InputError("its words are not in the order of their classes")
    # The rows of the input matrix are the embedding, so the layer's own is the identity.
    layer = Layer("hidden", "rnn", ["hidden", "state"], settings={"activation": "sigmoid"})
    layer.fill("h", np.eye(hidden.shape[1], dtype="float32"), hidden[size:], None)
    draft.reads_stream = not source.loose_values.get("independent sentences mode")
    layer.start_from(arrays["state"] if draft.reads_stream else np.ones_like(arrays["state"]))
    part = draft.recurrent(layer, [draft.embedding("words", hidden[:size])])
    if "compression" in arrays:
        part = draft.dense("compression", [part], arrays["compression"].T, None, "sigmoid")
    cutoffs = np.searchsorted(classes, np.arange(count)).tolist()
    draft.split_softmax(
        "output", [part], (output[:, size:], None), (output[:, :size], None), cutoffs
    )
    draft.used.update(["compression", "output"])
    draft.notes.append("rnnlm approximates exp, so its own scores differ slightly")
