"""`seqlm tune`: find the weights with the lowest word error rate, or the lowest perplexity."""

import argparse
import sys
from collections.abc import Callable

from seqlm.commands import recognition
from seqlm.commands.hypotheses import add_interpolation_argument
from seqlm.commands.options import (
    add_encoding_argument,
    add_model_arguments,
    add_stream_arguments,
    open_model,
)
from seqlm.commands.outputs import new_figure, save_figure
from seqlm.core.errors import ArgumentError
from seqlm.core.messages import flag
from seqlm.lattice import tune
from seqlm.lattice.tuning import reports
from seqlm.lattice.tuning.grid import DEFAULT_AXES, MAX_SETTINGS
from seqlm.scoring import tune_on_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model_path", metavar="MODEL", help="the model file")
    parser.add_argument(
        "--text",
        metavar="FILE",
        help="tune the n-gram's weight, the cache or dynamic evaluation for this text's perplexity",
    )
    _add_search_arguments(parser)
    recognition.add_lattice_arguments(parser)
    _add_list_arguments(parser)
    add_encoding_argument(parser)
    recognition.add_word_arguments(parser)
    add_model_arguments(parser)
    add_stream_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.text is not None:
        shortlist, arguments.use_shortlist = bool(arguments.use_shortlist), None
        for add in (
            _add_search_arguments,
            recognition.add_lattice_arguments,
            _add_list_arguments,
            recognition.add_word_arguments,
        ):
            _refuse(arguments, add, "does not go with --text")
        model = open_model(arguments, shortlist=shortlist)
        found = tune_on_text(model, arguments.text, arguments.encoding)
        name = "perplexity" if model.scorer.predictor.causal else "pseudo-perplexity"
        print(f"{name} {found.before:.2f} before, {found.after:.2f} tuned", file=sys.stderr)
        print(*(f"{flag(name)} {value:g}" for name, value in found.settings.items()))
        return 0

    options = recognition.decoding_options(arguments, without=DEFAULT_AXES)
    arguments.allow_unknown = False  # the one flag for text that serves here too
    _refuse(arguments, add_stream_arguments, "needs --text")
    if (references := recognition.references(arguments)) is None:
        raise ArgumentError("give --reference with lattices or n-best lists, or else --text")
    figure = arguments.plot and new_figure(arguments.plot)
    if has_lists := bool(arguments.nbest or arguments.nbest_list):
        _refuse(arguments, recognition.add_lattice_arguments, "does not go with n-best lists")
        inputs = recognition.Inputs(arguments, arguments.nbest, arguments.nbest_list)
    else:
        _refuse(arguments, _add_list_arguments, "needs --nbest")
        inputs = recognition.Inputs(arguments, arguments.lattices, arguments.lattice_list)
    hypotheses = inputs.lists() if has_lists else inputs.lattices()
    axes = {name: getattr(arguments, name) for name in DEFAULT_AXES}
    model = open_model(arguments)
    tuning = tune(model, hypotheses, references, options, partial=arguments.partial, **axes)
    print(*reports.lines(tuning), sep="\n", file=sys.stderr)
    print(reports.flags(tuning))
    if figure:
        reports.draw(tuning, figure)
        save_figure(figure, arguments.plot)
    return 1 if inputs.failures else 0


def _add_search_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "search", "VALUES is a number, a list such as 8,10,12, or FIRST:LAST:STEP."
    )
    option = group.add_argument
    recognition.add_reference_arguments(group, "to count the errors by")
    for name, values in DEFAULT_AXES.items():
        default = ", ".join(map(reports.label, values))
        option(flag(name), metavar="VALUES", type=_values, help=f"default: {default}")
    add_interpolation_argument(group)
    option("--plot", metavar="FILE", help="draw the grid, as a .png, .svg or .pdf")


def _add_list_arguments(parser: argparse.ArgumentParser) -> None:
    group = recognition.add_list_arguments(parser)
    group.add_argument("--nbest", metavar="FILE", nargs="+", default=[], help="the lists")


def _refuse(
    arguments: argparse.Namespace, add: Callable[[argparse.ArgumentParser], object], reason: str
) -> None:
    """Raise an error if any of the flags that `add` adds was given."""
    add(parser := argparse.ArgumentParser())
    for action in parser._actions:
        if getattr(arguments, action.dest, action.default) != action.default:
            raise ArgumentError(f"{action.option_strings[0]} {reason}")


def _values(text: str) -> list[float | None]:
    try:
        if ":" not in text:
            return [None if part.strip() == "none" else float(part) for part in text.split(",")]
        first, last, step = map(float, text.split(":"))
        if 0 <= (steps := (last - first) / step + 1e-9) < MAX_SETTINGS:
            return [round(first + count * step, 9) for count in range(int(steps) + 1)]
    except (ValueError, ZeroDivisionError):
        pass
    raise argparse.ArgumentTypeError(f"expected values such as 8,10,12 or 8:12:2, found {text!r}")
