"""Convert a checkpoint from one format to another."""

import argparse
import logging
from functools import partial
from pathlib import Path

from seqlm.commands import importing
from seqlm.core.errors import ArgumentError
from seqlm.core.messages import flag
from seqlm.kernels.activations import HARD_SLOPES
from seqlm.migrate import edits, saving
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.readers import read_checkpoint
from seqlm.migrate.theanolm import modernize
from seqlm.migrate.theanolm.devices import join_devices, split_devices
from seqlm.migrate.theanolm.vocabulary import VocabularyFile
from seqlm.migrate.writers.theanolm import to_theanolm_layout
from seqlm.migrate.writers.torch import to_torch_layout
from seqlm.text import open_output

log = logging.getLogger(__name__)

_KINDS = {"O": "text", "U": "text", "V": "records"}
_NEEDS = {
    "vocabulary_format": ["vocabulary"],
    "encoding": ["vocabulary", "check"],
    "tags_last": ["vocabulary"],
    "gate_activation": ["torch", "language_model"],
    **{name: ["language_model"] for name in importing.OWN_OPTIONS},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", type=Path, help="a checkpoint, recognised by its content")
    add("target", metavar="TARGET", type=Path, nargs="?", help="a .h5, .npz, .safetensors or .onnx")
    add("--list", action="store_true", help="print the paths, shapes and dtypes, after any edits")
    add("--dry-run", action="store_true", help="do everything but write")
    add("--force", action="store_true", help="replace the target if it exists")

    add = parser.add_argument_group("edits, in the order that they apply").add_argument
    add("--strip-training-state", action="store_true", help="keep only what the model needs to run")
    add("--join-devices", action="store_true", help="make split parameters whole")
    add("--split-devices", metavar="NAME,...", help="split the parameters for these devices")
    add("--dtype", choices=["float16", "float32", "float64"], help="change the width of the floats")
    patterns = partial(add, action="append", default=[], metavar="REGEX")
    patterns("--select", help="keep only the paths that match; may be repeated")
    patterns("--exclude", help="leave out the paths that match; may be repeated")
    patterns("--rename", nargs=2, metavar=("REGEX", "NEW"), help="as re.sub; may be repeated")

    group = parser.add_argument_group("the target's layout")
    layout = partial(group.add_mutually_exclusive_group().add_argument, action="store_true")
    layout("--theanolm", help="write a .h5 that TheanoLM 1.3 loads")
    layout("--torch", help="use the names and gate order of torch.nn")
    add = group.add_argument
    add(
        "--gate-activation",
        choices=["sigmoid", *HARD_SLOPES],
        help="for --torch and --language-model, what a file of weights does not record",
    )
    importing.add_arguments(parser)

    add = parser.add_argument_group(
        "for --language-model, and for models of TheanoLM 0.1 to 0.7"
    ).add_argument
    add("--vocabulary", metavar="FILE", help="the tokens or classes that it was trained with")
    add(
        "--vocabulary-format",
        choices=["words", "classes", "srilm-classes"],
        help="the form of TheanoLM's list (default: words)",
    )
    add("--encoding", help="the encoding of that list and of --check's text (default: UTF-8)")
    add("--tags-last", action="store_true", help="<s>, </s> and <unk> follow the list's words")


def run(arguments: argparse.Namespace) -> None:
    _check_arguments(arguments)
    source, target = arguments.source, arguments.target
    checkpoint = read_checkpoint(source)
    if arguments.language_model:
        edits.select(checkpoint, arguments.select, arguments.exclude)
        checkpoint = importing.language_model(checkpoint, arguments)
    else:
        checkpoint = modernize(checkpoint, _vocabulary(arguments))
    if arguments.check:
        importing.check(checkpoint, arguments)
    _edit(checkpoint, arguments)
    if arguments.theanolm:
        to_theanolm_layout(checkpoint)
    if arguments.torch:
        to_torch_layout(checkpoint, None if arguments.language_model else arguments.gate_activation)
    if arguments.list:
        _print_arrays(checkpoint)
    if target is None:
        _report(checkpoint, source)
        return
    if not checkpoint.arrays:
        raise ArgumentError(f"{source}: there are no arrays to write")
    layout = "theanolm" if arguments.theanolm else "torch" if arguments.torch else None
    contents = saving.encode(checkpoint, target, layout)
    if not arguments.dry_run:
        saving.save(checkpoint, target, contents)
    _report(checkpoint, source)
    for path, data in zip(saving.files_of(target), contents, strict=True):
        verb = "would write" if arguments.dry_run else "wrote and verified"
        log.info("%s %s, %s bytes", verb, path, f"{len(data):,}")


def _check_arguments(arguments: argparse.Namespace) -> None:
    for name, needed in _NEEDS.items():
        is_given = getattr(arguments, name) is not None and getattr(arguments, name) is not False
        if is_given and not any(getattr(arguments, other) for other in needed):
            raise ArgumentError(f"{flag(name)} applies only with {' or '.join(map(flag, needed))}")
    if arguments.language_model and (arguments.vocabulary_format or arguments.tags_last):
        raise ArgumentError("--vocabulary-format and --tags-last are for models of TheanoLM")
    if arguments.split_devices and (arguments.join_devices or arguments.torch):
        raise ArgumentError("--split-devices contradicts --join-devices and --torch")
    if (target := arguments.target) is None:
        if not (arguments.list or arguments.check):
            raise ArgumentError("give a TARGET, or --list")
        return
    format = saving.format_of(target)
    if arguments.theanolm and format != "hdf5":
        raise ArgumentError(f"--theanolm writes a .h5, not {target}")
    if format == "onnx" and (arguments.torch or arguments.dtype not in (None, "float32")):
        raise ArgumentError("an ONNX model has its own layout, in float32")
    saving.check_target(arguments.source, target, arguments.force)


def _vocabulary(arguments: argparse.Namespace) -> VocabularyFile | None:
    if arguments.vocabulary is None:
        return None
    format = arguments.vocabulary_format or "words"
    return VocabularyFile(arguments.vocabulary, format, arguments.encoding, arguments.tags_last)


def _edit(checkpoint: Checkpoint, arguments: argparse.Namespace) -> None:
    if arguments.strip_training_state:
        edits.strip_training_state(checkpoint)
    if arguments.join_devices:
        before = set(checkpoint.arrays)
        edits.edit_snapshots(checkpoint, join_devices)
        if before == set(checkpoint.arrays):
            checkpoint.notes.append("the file lists no devices, so there is nothing to join")
    if arguments.split_devices is not None:
        devices = arguments.split_devices.split(",")
        edits.edit_snapshots(checkpoint, partial(split_devices, devices=devices))
    if arguments.dtype:
        edits.edit_snapshots(checkpoint, partial(edits.change_float_width, dtype=arguments.dtype))
    needed = edits.model_paths(checkpoint)
    if not arguments.language_model:  # there, they have chosen among the source's arrays
        edits.select(checkpoint, arguments.select, arguments.exclude)
    for pattern, replacement in arguments.rename:
        edits.rename(checkpoint, pattern, replacement)
    if lost := sorted(needed - edits.model_paths(checkpoint)):
        checkpoint.notes.append(f"without {lost[0]} the target is no longer a model that scores")


def _print_arrays(checkpoint: Checkpoint) -> None:
    rows = [
        (path, str(array.shape), _KINDS.get(array.dtype.kind, array.dtype.name))
        for path, array in checkpoint.arrays.items()
    ]
    path_width, shape_width = (max((len(row[i]) for row in rows), default=0) for i in (0, 1))
    with open_output("-") as output:
        for path, shape, dtype in rows:
            output.write(f"{path:{path_width}}  {shape:{shape_width}}  {dtype}\n")


def _report(checkpoint: Checkpoint, source: Path) -> None:
    log.info("%s: %s", source, checkpoint.format)
    for reason, paths in checkpoint.left_out.items():
        if paths:
            log.warning("left out (%s): %s", reason, ", ".join(paths))
    for note in checkpoint.notes:
        log.warning("note: %s", note)
