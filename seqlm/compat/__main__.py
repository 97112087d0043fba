"""`python -m seqlm.compat`."""

import argparse
import math
import sys
from functools import partial
from pathlib import Path

from seqlm.compat.comparing import compare, recorder
from seqlm.compat.executable import create_executable
from seqlm.compat.exporting import export_script
from seqlm.compat.runner import run
from seqlm.core.errors import SeqlmError

_NEEDS = {
    "--calls": ["--compare", "--export"],
    "--seed": ["--compare"],
    "--tolerance": ["--compare"],
    "--export-to": ["--export"],
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m seqlm.compat",
        usage="%(prog)s [--python2 | --python3] [--replace] (SCRIPT | -m MODULE) [ARGS ...]\n"
        "       %(prog)s --compare OLD [--calls N] [--seed N] [--tolerance X] SCRIPT [ARGS ...]\n"
        "       %(prog)s --export FOLDER [--export-to TARGET] [--calls N] SCRIPT [ARGS ...]\n"
        "       %(prog)s --recorder\n"
        "       %(prog)s --executable FOLDER",
        description="Run a script that imports theano or theanolm.",
    )
    versions = parser.add_mutually_exclusive_group()
    for version in (2, 3):
        versions.add_argument(
            f"--python{version}",
            dest="python",
            action="store_const",
            const=version,
            help=f"give Python {version}'s meaning to the project's files that parse as both",
        )
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="run a module, as `python -m` does"
    )
    parser.add_argument(
        "--replace",
        action="store_true",
        help="use seqlm's theano and theanolm even where real ones are installed",
    )
    parser.add_argument(
        "--executable",
        type=Path,
        metavar="FOLDER",
        help="create FOLDER/theanolm, for recipes that call that command",
    )
    _add_comparing(parser)
    _add_exporting(parser)
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the script and its arguments"
    )
    options = parser.parse_args()
    if sum(map(bool, (options.command, options.executable, options.recorder))) != 1:
        parser.error("give either a script, --recorder or --executable")
    of_comparing = {name: getattr(options, name) for name in ("calls", "seed", "tolerance")}
    _check_combination(parser, options)
    of_running = {name: getattr(options, name) for name in ("is_module", "python", "replace")}
    try:
        if options.recorder:
            print(Path(recorder.__file__).read_text("ascii"), end="")
            return 0
        if options.executable:
            print(create_executable(options.executable))
            return 0
        if options.compare is not None:
            verdict = compare(options.compare, options.command, **of_comparing, **of_running)
            sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
            print(verdict.text)
            return 0 if verdict.agrees else 1
        target, *arguments = options.command
        script = partial(run, target, arguments, **of_running)
        if options.export is None:
            return script()
        return export_script(script, options.export, options.export_to or "onnx", options.calls)
    except (SeqlmError, OSError) as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")


def _check_combination(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    given = {f"--{n.replace('_', '-')}" for n, value in vars(options).items() if value is not None}
    for option, needed in _NEEDS.items():
        if option in given and given.isdisjoint(needed):
            parser.error(f"{option} needs {' or '.join(needed)}")
    modes = sorted(given & {"--compare", "--export"})
    if len(modes) > 1:
        parser.error("give --compare or --export, one at a time")
    if modes and not options.command:
        parser.error(f"{modes[0]} needs a script")


def _add_exporting(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("taking the model elsewhere")
    group.add_argument(
        "--export",
        type=Path,
        metavar="FOLDER",
        help="write each compiled function that the script called, with its last weights",
    )
    group.add_argument(
        "--export-to", choices=("onnx", "torch", "jax"), help="the target (default: onnx)"
    )


def _add_comparing(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("proving that the numbers are Theano's")
    group.add_argument(
        "--compare",
        metavar="OLD",
        help="compare every call of a compiled function with its run under OLD, which is a Python "
        "that has the real Theano, or a record",
    )
    group.add_argument("--calls", type=recorder.positive, metavar="N", help="stop after N calls")
    group.add_argument(
        "--seed", type=recorder.seed_number, metavar="N", help="for what has no seed (default: 0)"
    )
    group.add_argument(
        "--tolerance",
        type=tolerance,
        metavar="X",
        help="the relative difference that counts (default: 1e-4 in float32, 1e-6 in float64)",
    )
    group.add_argument(
        "--recorder",
        action="store_true",
        help="print the program that makes a record on a machine without seqlm",
    )


def tolerance(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be finite and at least 0, not {text}")
    return float(text)


if __name__ == "__main__":
    sys.exit(main())
