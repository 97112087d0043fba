"""The options of `convert` that make a language model of another library's checkpoint."""

import argparse

from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.messages import warn
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.conversion import perplexities
from seqlm.migrate.language_model import to_language_model
from seqlm.migrate.language_model.draft import Choices
from seqlm.model.file import require_model
from seqlm.text import open_output

_PASSED_ON = ("eos", "bos", "unk", "characters", "lasagne_version", "forget_bias")
OWN_OPTIONS = (*_PASSED_ON, "layers", "activation")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("another library's language model").add_argument
    add("--language-model", action="store_true", help="find its network, and write a whole model")
    add("--eos", metavar="TOKEN", help=r"its end mark, such as '<eos>' or '\n'")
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
    add("--lasagne-version", choices=["0.1", "0.2"], help="their peepholes differ (default: 0.2)")
    add("--forget-bias", metavar="X", type=float, help="of TensorFlow's LSTM cells (default: 1)")
    add("--check", metavar="TEXT", help="print the perplexity of a text, beside a uniform model's")


def language_model(source: Checkpoint, arguments: argparse.Namespace) -> Checkpoint:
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
        return to_language_model(source, choices)
    except InputError as error:
        raise InputError(f"{arguments.source} makes no language model: {error}") from None


def check(model: Checkpoint, arguments: argparse.Namespace) -> None:
    require_model(model, "--check")
    own, uniform = perplexities(model, arguments.check, arguments.encoding)
    with open_output("-") as output:
        output.write(f"Perplexity: {own:.2f}\nPerplexity of a uniform model: {uniform}\n")
    if not own < uniform:
        warn("that is no better than guessing: check the vocabulary's order, and each assumption")
