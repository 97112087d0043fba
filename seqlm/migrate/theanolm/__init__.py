"""Bring a model of any TheanoLM generation to the layout of 1.3."""

from dataclasses import replace

from seqlm.core.errors import ArgumentError, IncompatibleStateError, InputError
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.theanolm.early import early_generation, move_to_current_paths
from seqlm.migrate.theanolm.vocabulary import VocabularyFile, add_vocabulary
from seqlm.model import legacy
from seqlm.model.elements import named_elements


def modernize(checkpoint: Checkpoint, vocabulary: VocabularyFile | None) -> Checkpoint:
    """A model that scores if that is possible. Otherwise the same arrays, and a note of why."""
    generation = early_generation(checkpoint)
    if vocabulary and not generation:
        raise ArgumentError("--vocabulary is only for models of TheanoLM 0.1 to 0.7")
    if generation:
        checkpoint.format = f"model of TheanoLM {generation}"
    elif named_elements(checkpoint):
        checkpoint.format = "language model"
    try:
        model = with_current_parameters(checkpoint)
        if generation and not vocabulary:
            raise InputError("these releases kept the vocabulary apart; give it with --vocabulary")
    except InputError as reason:
        checkpoint.notes.append(
            f"the arrays are converted, but make no model that scores: {reason}"
        )
        return checkpoint
    if generation and vocabulary:
        add_vocabulary(model, vocabulary, from_npz=generation != "0.6 or 0.7")
        model.notes.append("this layout is known from TheanoLM's source alone: check a perplexity")
    return model


def with_current_parameters(checkpoint: Checkpoint) -> Checkpoint:
    """A copy whose parameters have today's paths. Raises `InputError` if they cannot."""
    model = replace(
        checkpoint,
        arrays=dict(checkpoint.arrays),
        attributes=dict(checkpoint.attributes),
        notes=list(checkpoint.notes),
        left_out={reason: list(paths) for reason, paths in checkpoint.left_out.items()},
    )
    try:
        if early_generation(model):
            move_to_current_paths(model)
        model.notes += legacy.upgrade(model)
    except InputError:
        raise
    except (IncompatibleStateError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"the layout is not a known one ({error})") from error
    return model
