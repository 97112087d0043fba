"""Measure seqlm beside its peers, and print a table. Run it on an otherwise idle machine."""

import argparse
import tempfile
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from tools.benchmark.commands import command_rows, help_seconds
from tools.benchmark.contenders import SHAPES, Shape
from tools.benchmark.growth import growth_rows
from tools.benchmark.latency import latency_row
from tools.benchmark.steps import step_rows
from tools.benchmark.table import HEADER, Row, plot
from tools.benchmark.workloads import write_workloads


def parse_shape(text: str) -> tuple[str, Shape]:
    try:
        return text, SHAPES.get(text) or Shape(*map(int, text.split(",")))
    except TypeError:
        raise ValueError(text) from None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tools.benchmark", description=__doc__)
    parser.add_argument("--only", choices=["steps", "growth", "commands"], help="run one part")
    parser.add_argument(
        "--shapes",
        nargs="+",
        type=parse_shape,
        default=SHAPES.items(),
        help=f"{', '.join(SHAPES)}, or {','.join(Shape._fields).upper()} (default: those four)",
    )
    parser.add_argument(
        "--theanolm", metavar="PYTHON", help="the interpreter of an environment with TheanoLM"
    )
    parser.add_argument(
        "--corpus",
        nargs=2,
        type=Path,
        metavar=("TRAIN", "TEST"),
        help="Penn Treebank (default: from the package treebank, if it is installed)",
    )
    parser.add_argument("--rounds", type=int, default=5, help="turns for each step (default: 5)")
    parser.add_argument("--runs", type=int, default=2, help="runs of each command (default: 2)")
    parser.add_argument("--plot", metavar="FILE", help="draw the ratios too")
    return parser.parse_args()


def measure(arguments: argparse.Namespace) -> Iterator[Row]:
    if arguments.only in (None, "steps"):
        yield from step_rows(dict(arguments.shapes), arguments.rounds)
    if arguments.only in (None, "growth"):
        yield from growth_rows(arguments.rounds)
    if arguments.only in (None, "commands"):
        yield from measure_commands(arguments)


def measure_commands(arguments: argparse.Namespace) -> Iterator[Row]:
    if arguments.corpus:
        train, test = (path.read_text() for path in arguments.corpus)
    elif find_spec("treebank"):
        train, test = (import_module("treebank").penn[part] for part in ("train", "test"))
    else:
        yield Row("Whole commands", "TheanoLM", None, None, "no corpus: see `--corpus`")
        return
    with tempfile.TemporaryDirectory() as scratch:
        write_workloads(Path(scratch), train, test)
        yield from command_rows(Path(scratch), arguments.theanolm, arguments.runs)
        yield latency_row(Path(scratch), arguments.rounds)


def main() -> None:
    arguments, rows = parse_arguments(), []
    print(HEADER, flush=True)
    for row in measure(arguments):
        rows.append(row)
        print(row, flush=True)
    print(f"\n`seqlm --help` takes {help_seconds():.2f} s.")
    if arguments.plot:
        plot(rows, arguments.plot)


if __name__ == "__main__":
    main()
