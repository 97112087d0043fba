"""The part of `seqlm convert` that exports a whole Keras network."""

import argparse
import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.messages import flag
from seqlm.migrate import edits, saving
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.keras_files import is_keras

log = logging.getLogger(__name__)

_FOR_ARRAYS = (
    *("list", "strip_training_state", "join_devices", "split_devices", "select", "rename"),
    *("theanolm", "gate_activation", "language_model", "vocabulary", "check"),
)


def is_wanted(arguments: argparse.Namespace, checkpoint: Checkpoint) -> bool:
    suffix = arguments.target.suffix.lower() if arguments.target else ""
    is_network = suffix == ".onnx" and not arguments.language_model and is_keras(checkpoint)
    if suffix == ".py" or is_network:
        return True
    if arguments.backend or (arguments.architecture and not arguments.language_model):
        option = "--backend" if arguments.backend else "--architecture"
        others = "" if arguments.backend else ", or with --language-model"
        raise ArgumentError(f"{option} applies only to a Keras network's .onnx or .py{others}")
    return False


def run(arguments: argparse.Namespace, checkpoint: Checkpoint) -> None:
    from seqlm import export  # the other conversions must not wait for Aesara
    from seqlm.migrate.keras.model import build_model

    source, target = arguments.source, arguments.target
    for name in _FOR_ARRAYS:
        if getattr(arguments, name):
            raise ArgumentError(f"{flag(name)} does not apply to the export of a whole network")
    if target.suffix == ".py":
        if not arguments.torch:
            raise ArgumentError(f"{target} would be a module of PyTorch's; say so with --torch")
        saving.check_files(source, [target, target.with_suffix(".weights.npz")], arguments.force)
    edits.select(checkpoint, (), arguments.exclude)
    try:
        model = build_model(checkpoint, {}, arguments.backend, dtype=arguments.dtype)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error.__cause__
    for note in checkpoint.notes:
        log.warning("note: %s", note)
    log.info(
        "%s: %s, from %s to %s", source, checkpoint.format, model.input_shapes, model.output_shapes
    )
    with TemporaryDirectory() as scratch:
        path = Path(scratch, target.name) if arguments.dry_run else target
        report = export(model.function, path, "torch" if arguments.torch else None, model.example())
    log.info(
        "%s", " ".join([f"Would write {target}.", *report.notes]) if arguments.dry_run else report
    )
