"""The flags by which the commands that score open a model. Each is a keyword of `seqlm.load`."""

import argparse
import inspect
from typing import Any

from seqlm.commands.devices import add_device_arguments, default_device
from seqlm.commands.numbers import size
from seqlm.core.messages import warn
from seqlm.inference import PRECISIONS
from seqlm.scoring import LanguageModel, load
from seqlm.scoring.adaptation import Adaptation
from seqlm.scoring.mixing import DEFAULT_NGRAM_WEIGHT

_SETTINGS = (
    ("cache-weight", float, "the cache's share of each probability"),
    ("cache-sharpness", float, "how much the cache prefers words that came in like states"),
    ("dynamic-rate", float, "the size of a step, as a multiple of the usual one"),
    ("dynamic-decay", float, "how fast the weights go back to the file's"),
    ("dynamic-steps", size, "the words between two steps"),
)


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
    option("--stream", action="store_true", help="carry the state from each sentence to the next")
    option("--document-marker", metavar="LINE", help="start afresh at this line, and skip it")
    option("--cache", metavar="N", type=size, help="favour the words among the last N")
    option("--dynamic", action="store_true", help="learn from the text once it is scored")
    for name, kind, text in _SETTINGS:
        default = getattr(Adaptation, name.replace("-", "_"))
        option(f"--{name}", metavar="X", type=kind, help=f"{text} (default: {default:g})")


def open_model(arguments: argparse.Namespace) -> LanguageModel:
    names = vars(arguments).keys() & inspect.signature(load).parameters.keys()
    options: dict[str, Any] = {name: getattr(arguments, name) for name in names}
    model = load(arguments.model_path, device=default_device(arguments), **options)
    if options.get("shortlist") and not model.vocabulary.has_unigram_probs():
        warn("--shortlist has no effect: the model has no unigram probabilities")
    return model
