"""From an old checkpoint to a language model that is ready to score."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from seqlm.core.atomic import StrPath
from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.messages import warn
from seqlm.migrate import edits, saving
from seqlm.migrate.language_model.checking import NO_BETTER, best_reading, checked_fit
from seqlm.migrate.language_model.draft import Choices
from seqlm.migrate.readers import read_checkpoint

if TYPE_CHECKING:
    from seqlm.scoring import LanguageModel


def convert_language_model(
    source: StrPath,
    target: StrPath,
    *,
    vocabulary: StrPath | Sequence[str] | None = None,
    corpus: StrPath | None = None,
    check: StrPath | None = None,
    accept_poor_fit: bool = False,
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
    window: int | None = None,
    padding: int | str | None = None,
    select: Sequence[str] = (),
    exclude: Sequence[str] = (),
    force: bool = False,
) -> "LanguageModel":
    """Do what `seqlm convert --language-model` does, and give the model as `seqlm.load` does.

    Each assumption is reported as a `SeqlmWarning`.

    Args:
        source: A checkpoint of PyTorch, Keras, Lasagne, TensorFlow, MXNet, DL4MT, Torch7 or rnnlm.
        target: The `.h5` file to write.
        vocabulary: The tokens in the order of their ids, or a file of them: text, JSON or a pickle.
            By default, the checkpoint's own.
        corpus: The training text, from which to rebuild a vocabulary that was not kept.
        check: A text that chooses among the readings of the file, and that the model must predict
            better than guessing, unless you `accept_poor_fit`.
        encoding: That of those files, if they are text and not UTF-8.
        eos, bos, unk: The original's marks, or "" for one that it lacks. Usual names are found.
        characters: Whether the tokens are characters, where they have no space to show it.
        layers: The names from the input to the output, where several readings fit.
        activations: By a layer's name, its function, where the file does not record it.
        gate_activation, lasagne_version, forget_bias: As for `load_cell`.
        window: The number of tokens that the original read for each prediction.
        padding: What filled the front of that window: an id, "zeros" or "none".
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
        corpus=corpus,
        window=window,
        padding=None if padding is None else str(padding),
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
    model = best_reading(checkpoint, choices, check)
    if check and not (checked_fit(model, check, encoding).beats_guessing or accept_poor_fit):
        raise InputError(f"{check}: {NO_BETTER}")
    saving.save(model, path, saving.encode(model, path))
    for message in model.notes:
        warn(f"{source}: {message}")
    return load(path)
