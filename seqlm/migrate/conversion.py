"""From an old checkpoint to a language model that is ready to score."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from seqlm.core.atomic import StrPath
from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.messages import warn
from seqlm.migrate import edits, saving
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.language_model import to_language_model
from seqlm.migrate.language_model.draft import Choices
from seqlm.migrate.readers import read_checkpoint
from seqlm.migrate.writers.containers import encode_hdf5

if TYPE_CHECKING:
    from seqlm.scoring import LanguageModel


def convert_language_model(
    source: StrPath,
    target: StrPath,
    *,
    vocabulary: StrPath | Sequence[str] | None = None,
    encoding: str | None = None,
    eos: str | None = None,
    bos: str | None = None,
    unk: str | None = None,
    characters: bool = False,
    layers: Sequence[str] = (),
    activations: Mapping[str, str] | None = None,
    gate_activation: str | None = None,
    lasagne_version: str | None = None,
    forget_bias: float | None = None,
    select: Sequence[str] = (),
    exclude: Sequence[str] = (),
    force: bool = False,
) -> "LanguageModel":
    """Do what `seqlm convert --language-model` does, and give the model as `seqlm.load` does.

    Each assumption is reported as a `SeqlmWarning`.

    Args:
        source: A checkpoint of PyTorch, Keras, Lasagne, TensorFlow, MXNet or DL4MT.
        target: The `.h5` file to write.
        vocabulary: The tokens in the order of their ids, or a file of them: text, JSON or a pickle.
            By default, the checkpoint's own.
        encoding: That file's, if it is text and not UTF-8.
        eos, bos, unk: The original's marks, or "" for one that it lacks. Usual names are found.
        characters: Whether the tokens are characters, where they have no space to show it.
        layers: The names from the input to the output, where several readings fit.
        activations: By a layer's name, its function, where the file does not record it.
        gate_activation, lasagne_version, forget_bias: As for `load_cell`.
        select, exclude: Regular expressions for the source's arrays.
        force: Replace an existing target.
    """
    from seqlm.scoring import load

    if saving.format_of(path := Path(target)) != "hdf5":
        raise ArgumentError(f"{target}: a model's name must end in .h5")
    saving.check_target(Path(source), path, force)
    checkpoint = read_checkpoint(source)
    edits.select(checkpoint, select, exclude)
    choices = Choices(
        vocabulary=vocabulary,
        encoding=encoding,
        eos=eos,
        bos=bos,
        unk=unk,
        characters=characters,
        layers=layers,
        activations=activations or {},
        gate_activation=gate_activation,
        lasagne_version=lasagne_version,
        forget_bias=forget_bias,
    )
    model = to_language_model(checkpoint, choices)
    saving.save(model, path, saving.encode(model, path))
    for message in model.notes:
        warn(f"{source}: {message}")
    return load(path)


def perplexities(model: Checkpoint, text: StrPath, encoding: str | None) -> tuple[float, int]:
    """The model's perplexity on the tokens that it knows, and that of a uniform model."""
    from seqlm.scoring import load
    from seqlm.text import open_text

    with tempfile.TemporaryDirectory() as folder, open_text(text, encoding) as lines:
        (path := Path(folder, "model.h5")).write_bytes(encode_hdf5(model))
        loaded = load(path)
        scores = [pair for sentence in loaded.token_scores(lines) for pair in sentence]
    logprobs = [score for token, score in scores if token in loaded.vocabulary and score == score]
    if len(logprobs) < len(scores) / 2 or not logprobs:
        raise InputError(
            f"the vocabulary has only {len(logprobs):,} of the {len(scores):,} tokens of {text}, "
            "so its perplexity would check nothing; give a text like the one that the model learned"
        )
    mean = sum(logprobs) / len(logprobs)
    return math.exp(min(-mean, 700)), loaded.vocabulary.num_shortlist_words()
