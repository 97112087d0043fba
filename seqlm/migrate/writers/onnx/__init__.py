"""A whole language model as an ONNX graph, and its vocabulary as JSON."""

import json

import numpy as np

from seqlm.core.errors import InputError
from seqlm.exporting.onnx.graph import Graph
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.edits import strip_training_state
from seqlm.migrate.writers.onnx.layers import Translation
from seqlm.model.file import Model, require_model, stored_precision
from seqlm.text import Vocabulary

_PROTOBUF_LIMIT = 2**31 - 2**20


def encode_onnx(checkpoint: Checkpoint) -> list[bytes]:
    """The model's file and the vocabulary's."""
    require_model(checkpoint, "ONNX")
    graph = Graph()
    strip_training_state(checkpoint)
    if stored_precision(checkpoint) == "float64":
        checkpoint.notes.append("the weights become float32, as ONNX Runtime has no wider LSTM")
    model = Model.read(checkpoint, "float32")
    Translation(model, graph).run()
    if sum(array.nbytes for array in graph.constants.values()) > _PROTOBUF_LIMIT:
        raise InputError("the weights exceed the 2 GiB that an ONNX file can hold")
    encoded = graph.model().SerializeToString()
    graph.onnx.checker.check_model(encoded, full_check=True)
    return [encoded, _encode_vocabulary(model.vocabulary)]


def _encode_vocabulary(vocabulary: Vocabulary) -> bytes:
    ids = np.arange(vocabulary.num_words())
    shares = vocabulary.get_oos_probs() if vocabulary.has_unigram_probs() else np.ones(len(ids))
    described = {
        "words": list(vocabulary.id_to_word),
        "class_ids": vocabulary.to_classes(ids).tolist(),
        "membership_probs": vocabulary.membership_probs[vocabulary.to_shortlist(ids)].tolist(),
        "shortlist_size": vocabulary.num_shortlist_words(),
        "shortlist_probs": shares.tolist(),
    }
    return json.dumps(described, ensure_ascii=False).encode("utf-8")
