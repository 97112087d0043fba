"""`seqlm convert`: from one format of checkpoint to another, or to a whole language model."""

import argparse
import logging
from functools import partial
from pathlib import Path

from seqlm.commands import convert_network
from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.messages import flag
from seqlm.kernels.activations import HARD_SLOPES
from seqlm.migrate import edits, saving
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.language_model.checking import NO_BETTER, best_reading, checked_fit
from seqlm.migrate.language_model.draft import Choices
from seqlm.migrate.readers import read_checkpoint
from seqlm.migrate.theanolm import modernize
from seqlm.migrate.theanolm.devices import join_devices, split_devices
from seqlm.migrate.theanolm.vocabulary import VocabularyFile
from seqlm.migrate.writers.theanolm import to_theanolm_layout
from seqlm.migrate.writers.torch import to_torch_layout
from seqlm.model.architecture import Architecture
from seqlm.model.file import require_model
from seqlm.text import Vocabulary, open_output

log = logging.getLogger(__name__)

_KINDS = {"O": "text", "U": "text", "V": "records"}
_PASSED_ON = (
    "eos",
    "bos",
    "unk",
    "characters",
    "lasagne_version",
    "forget_bias",
    "corpus",
    "window",
    "padding",
)
_NEEDS = {
    "vocabulary_format": ["vocabulary"],
    "encoding": ["vocabulary", "check", "corpus"],
    "accept_poor_fit": ["check"],
    "tags_last": ["vocabulary"],
    "gate_activation": ["torch", "language_model"],
    **{name: ["language_model"] for name in (*_PASSED_ON, "layers", "activation")},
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
    add = parser.add_argument_group(
        "a whole Keras network, to a .onnx or with --torch a .py"
    ).add_argument
    add("--architecture", metavar="JSON", help="what Keras's to_json wrote, for a file of weights")
    add("--backend", choices=["theano", "tensorflow"], help="where the file does not record it")
    _add_language_model_arguments(parser)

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


def _add_language_model_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("another library's language model").add_argument
    add("--language-model", action="store_true", help="find its network, and write a whole model")
    add("--eos", metavar="TOKEN", help=r"its end mark, such as '<eos>', '\n' or '\r'")
    add("--bos", metavar="TOKEN", help="its start mark, if that is not the end mark")
    add("--unk", metavar="TOKEN", help="its mark for an unknown word; '' says that it has none")
    add(
        "--characters",
        action="store_true",
        help="its tokens are characters, though none is a space",
    )
    add("--layers", metavar="NAME,...", help="from input to output, where several readings fit")
    add(
        "--activation",
        metavar="LAYER=NAME",
        action="append",
        help="a layer's function; may be repeated",
    )
    add("--lasagne-version", choices=["0.1", "0.2"], help="their peepholes differ")
    add("--forget-bias", metavar="X", type=float, help="of TensorFlow's LSTM cells: 1 or 0")
    add("--window", metavar="N", type=int, help="it read only the last N tokens")
    add("--padding", metavar="ID|zeros|none", help="what filled the front of that window")
    add("--corpus", metavar="TEXT", help="rebuild the vocabulary from its training text")
    add(
        "--check",
        metavar="TEXT",
        help="choose the reading that fits a text, and print its perplexity",
    )
    add("--accept-poor-fit", action="store_true", help="write it even if it does not beat guessing")


def run(arguments: argparse.Namespace) -> None:
    _check_arguments(arguments)
    source, target = arguments.source, arguments.target
    checkpoint = read_checkpoint(source, arguments.architecture)
    if convert_network.is_wanted(arguments, checkpoint):
        convert_network.run(arguments, checkpoint)
        return
    if arguments.language_model:
        edits.select(checkpoint, arguments.select, arguments.exclude)
        checkpoint = _language_model(checkpoint, arguments)
    else:
        checkpoint = modernize(checkpoint, _vocabulary(arguments))
    if arguments.check:
        _check_perplexity(checkpoint, arguments)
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
        verb = "wrote and read back" if arguments.language_model else "wrote and verified"
        verb = "would write" if arguments.dry_run else verb
        log.info("%s %s, %s bytes", verb, path, f"{len(data):,}")
    if arguments.language_model:
        _report_checks(arguments, checkpoint)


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
    if target.suffix == ".py":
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


def _language_model(source: Checkpoint, arguments: argparse.Namespace) -> Checkpoint:
    pairs = [item.rpartition("=") for item in arguments.activation or ()]
    if not all(equals for _, equals, _ in pairs):
        raise ArgumentError("--activation takes LAYER=NAME, such as dense_1=relu")
    names = (*_PASSED_ON, "vocabulary", "encoding", "gate_activation")
    choices = Choices(
        layers=arguments.layers.split(",") if arguments.layers else (),
        activations={layer: function for layer, _, function in pairs},
        **{name: getattr(arguments, name) for name in names},
    )
    try:
        model = best_reading(source, choices, arguments.check)
    except InputError as error:
        raise InputError(f"{arguments.source} makes no language model: {error}") from None
    vocabulary = Vocabulary.from_state(model)
    size = vocabulary.num_words() - len(model.added_marks)
    log.info(
        "found a model of %s %s:\n%s",
        f"{size:,}",
        vocabulary.tokenizer.kind,
        Architecture.from_state(model),
    )
    return model


def _check_perplexity(model: Checkpoint, arguments: argparse.Namespace) -> None:
    require_model(model, "--check")
    fit = checked_fit(model, arguments.check, arguments.encoding)
    with open_output("-") as output:
        output.write(
            f"Perplexity: {fit.perplexity:.2f}\nPerplexity of a uniform model: {fit.size}\n"
        )
    if not (fit.beats_guessing or arguments.accept_poor_fit):
        _report(model, arguments.source)
        raise InputError(NO_BETTER)


def _report_checks(arguments: argparse.Namespace, model: Checkpoint) -> None:
    done, left = ["that every array is accounted for"], ["the original's code, which no file holds"]
    if text := arguments.check or arguments.corpus:
        (left if arguments.accept_poor_fit else done).append(f"that it beats guessing on {text}")
    else:
        left.insert(0, "the vocabulary's order (--check TEXT)")
    if any(note.startswith("assumed") for note in model.notes):
        left.insert(0, "the assumptions above")
    log.info("checked: %s. Not checked: %s", "; ".join(done), "; ".join(left))
