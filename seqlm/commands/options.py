"""The options that several commands share. Those that open a model are keywords of `seqlm.load`."""

import argparse
import inspect
import math
from collections.abc import Callable
from typing import TypeAlias, TypeVar

from seqlm.core import contexts
from seqlm.inference import PRECISIONS
from seqlm.scoring import LanguageModel, load
from seqlm.scoring.adaptation import Adaptation
from seqlm.scoring.ngram import DEFAULT_NGRAM_WEIGHT

Group: TypeAlias = "argparse.ArgumentParser | argparse._ArgumentGroup"
Number = TypeVar("Number", int, float)


def _bounded(
    kind: type[Number], wanted: str, is_valid: Callable[[Number], bool]
) -> Callable[[str], Number]:
    def parse(text: str) -> Number:
        try:
            if is_valid(kind(text)):
                return kind(text)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {wanted}, found {text!r}")

    return parse


count = _bounded(int, "an integer of at least 0", lambda n: 0 <= n < 2**63)
size = _bounded(int, "an integer of at least 1", lambda n: n >= 1)
amount = _bounded(float, "a number of at least 0", lambda x: 0 <= x < math.inf)
positive = _bounded(float, "a number above 0", lambda x: 0 < x < math.inf)
fraction = _bounded(float, "a number from 0 up to, but not including, 1", lambda x: 0 <= x < 1)
logarithm_base = _bounded(float, "a number above 1", lambda x: 1 < x < math.inf)


_SETTINGS = (
    ("cache-weight", float, "the cache's share of each probability"),
    ("cache-sharpness", float, "how much the cache prefers words that came in like states"),
    ("dynamic-rate", float, "the size of a step, as a multiple of the usual one"),
    ("dynamic-decay", float, "how fast the weights go back to the file's"),
    ("dynamic-steps", size, "the words between two steps"),
)


def add_encoding_argument(group: Group) -> None:
    group.add_argument(
        "--encoding",
        metavar="NAME",
        help="the encoding of text without a byte-order mark, such as latin-1 (default: utf-8)",
    )


def add_output_argument(group: Group) -> None:
    group.add_argument(
        "--output-file",
        metavar="FILE",
        default="-",
        help="write here, not to standard output; a name that ends in .gz is compressed",
    )


def add_device_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("devices")
    group.add_argument(
        "--default-device",
        metavar="DEVICE",
        help="where layers that name no device run: cpu, cuda0, xla:N or a context "
        "(default: the device in THEANO_FLAGS, the first context, or cpu)",
    )
    group.add_argument(
        "--contexts",
        metavar="MAP",
        help="the devices that a model's context names stand for, such as "
        "'dev0->cuda0;dev1->cuda1' (default: the contexts in THEANO_FLAGS)",
    )


def default_device(arguments: argparse.Namespace) -> str | None:
    """Apply the device options, and give the device for layers that name none."""
    contexts.set_contexts(arguments.contexts)
    named = [] if arguments.contexts is None else [*contexts.contexts()]
    if arguments.default_device not in (None, contexts.CPU):
        named.append(arguments.default_device)
    if named:  # Aesara takes a second to import
        from seqlm.engine.devices import check_present

        check_present(*named)
    return arguments.default_device


def add_model_arguments(parser: argparse.ArgumentParser, *, ngram: bool = True) -> None:
    option = parser.add_argument_group("model").add_argument
    option(
        "--precision",
        choices=PRECISIONS,
        help="that of the products; int8 is the fastest (default: the model's)",
    )
    if ngram:
        option("--ngram", metavar="FILE", help="mix with this ARPA file or binary file of KenLM's")
        option(
            "--ngram-weight",
            metavar="W",
            type=float,
            help=f"its share of each word's probability (default: {DEFAULT_NGRAM_WEIGHT})",
        )
    add_device_arguments(parser)


def add_stream_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument_group("documents").add_argument
    option(
        "--stream",
        action=argparse.BooleanOptionalAction,
        help="carry the state from each sentence to the next (default: for a perplexity, if the "
        "model was trained so)",
    )
    option("--document-marker", metavar="LINE", help="start afresh at this line, and skip it")
    option("--cache", metavar="N", type=size, help="favour the words among the last N")
    option("--dynamic", action="store_true", help="learn from the text once it is scored")
    for name, kind, text in _SETTINGS:
        default = getattr(Adaptation, name.replace("-", "_"))
        option(f"--{name}", metavar="X", type=kind, help=f"{text} (default: {default:g})")

    option = parser.add_argument_group("text that does not fit the model").add_argument
    option("--allow-unknown", action="store_true", help="go on where most words are unknown")
    option(
        "--skip-impossible",
        action="store_true",
        help="leave words of probability zero out of a perplexity, which is otherwise infinite",
    )


def open_model(arguments: argparse.Namespace, *, shortlist: bool = False) -> LanguageModel:
    """A search applies its own `--shortlist`, so that argument is not passed on by name."""
    names = vars(arguments).keys() & inspect.signature(load).parameters.keys()
    options = {name: getattr(arguments, name) for name in names - {"shortlist"}}
    return load(
        arguments.model_path, shortlist=shortlist, device=default_device(arguments), **options
    )
