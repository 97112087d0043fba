"""Give an early model the vocabulary that it kept in a file of its own."""

import io
from dataclasses import dataclass

import numpy as np

from seqlm.core.atomic import StrPath
from seqlm.core.errors import InputError
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.model import groups, paths
from seqlm.model.elements import named_elements
from seqlm.model.training_state import with_slots
from seqlm.text import Vocabulary, open_text
from seqlm.text.sentences import SPECIAL_WORDS

_NEVER = -1e4
"""An output bias whose probability is exactly zero."""


@dataclass(frozen=True)
class VocabularyFile:
    path: StrPath
    format: str = "words"
    encoding: str | None = None
    tags_last: bool = False


def add_vocabulary(checkpoint: Checkpoint, file: VocabularyFile, *, from_npz: bool) -> None:
    """Early releases put their own words before the file's, and so at the lowest ids."""
    words, classes, probs = _listed(file)
    output = groups.layer_path(checkpoint.attributes[groups.ARCHITECTURE]["output_layer"])
    expected, listed = len(checkpoint.arrays[f"{output}/{paths.BIAS}"]), len(set(classes))
    tags = [tag for tag in SPECIAL_WORDS if tag not in words]
    # A file could list <unk> as a plain word while the unknown word was spelled <UNK>.
    unknown = "<unk>" if "<unk>" in tags else "<UNK>"
    one_boundary = from_npz and expected - listed == 2 and tags[:2] == ["<s>", "</s>"]
    if one_boundary:
        tags = ["</s>", unknown]
    elif expected - listed == 3 and tags == ["<s>", "</s>"]:
        tags.append(unknown)
    if listed + len(tags) != expected or set(tags) & set(words):
        raise InputError(
            f"{file.path} gives {listed + len(tags)} classes with the sentence tags, and the model "
            f"has {expected}; give the file that it was trained with, and its --vocabulary-format"
        )
    entries = list(zip(words, classes, probs, strict=True))
    if file.tags_last:
        entries += [(tag, listed + index, 1.0) for index, tag in enumerate(tags)]
    else:
        entries = [(word, class_id + len(tags), prob) for word, class_id, prob in entries]
        entries[:0] = [(tag, index, 1.0) for index, tag in enumerate(tags)]
    if tags:
        where = "last" if file.tags_last else "first (--tags-last changes that)"
        checkpoint.notes.append(f"the model's own words {' '.join(tags)} are taken to come {where}")
    if "<UNK>" in tags:
        checkpoint.notes.append("unknown words now count as the file's <unk>, not as <UNK>")
    if one_boundary:
        entries.append(("<s>", expected, 1.0))
        _add_sentence_start(checkpoint, output)
    words, classes, probs = (list(column) for column in zip(*entries, strict=True))
    Vocabulary(words, classes, probs).get_state(checkpoint)


def _listed(file: VocabularyFile) -> tuple[list[str], list[int], list[float]]:
    """The file's own words, without the tags that `Vocabulary` appends."""
    with open_text(file.path, file.encoding) as text:
        lines = list(text)
    copy = io.StringIO("\n".join(lines))  # a pipe cannot be read twice
    copy.name = str(file.path)
    vocabulary = Vocabulary.from_file(copy, file.format)
    count = len(vocabulary.id_to_word) - len(set(SPECIAL_WORDS) - set(" ".join(lines).split()))
    columns = vocabulary.id_to_word, vocabulary.word_id_to_class_id, vocabulary.membership_probs
    words, classes, probs = (list(column[:count]) for column in columns)
    return words, classes, probs


def _add_sentence_start(checkpoint: Checkpoint, output: str) -> None:
    """These models began a sentence with a zero vector, so <s> gets one, and is never predicted."""
    projections = [layer for layer in named_elements(checkpoint) if layer["type"] == "projection"]
    axes = {f"{groups.layer_path(layer['name'])}/{paths.EMBEDDING}": 0 for layer in projections}
    for parameter, axis in (
        axes | {f"{output}/{paths.WEIGHTS}": 1, f"{output}/{paths.BIAS}": 0}
    ).items():
        for path in (parameter + suffix for suffix in with_slots(checkpoint, parameter)):
            array, value = (
                checkpoint.arrays[path],
                _NEVER if path == f"{output}/{paths.BIAS}" else 0,
            )
            checkpoint.arrays[path] = np.insert(array, array.shape[axis], value, axis)
    checkpoint.notes.append("<sb> becomes </s>, and <s> is added with a zero embedding")
