"""Measure seqlm beside its peers, and print a table. Run it on an otherwise idle machine."""

import argparse
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path

from tools.benchmark.commands import start_up_row, theanolm_rows, train_model
from tools.benchmark.contenders import SHAPES, Shape
from tools.benchmark.growth import growth_rows
from tools.benchmark.libraries import GRAPHS, graph_rows, old_script_rows, start_rows
from tools.benchmark.own_cells import own_cell_rows
from tools.benchmark.scoring import crowded_rows, output_layer_row, scoring_rows
from tools.benchmark.sequence_models import sequence_model_rows
from tools.benchmark.steps import COMPARISONS, step_rows
from tools.benchmark.table import HEADER, Row
from tools.benchmark.vocabulary import large_vocabulary_row
from tools.benchmark.workloads import write_workloads

_ON_A_CORPUS = ("scoring", "commands")
_INSTRUCTIONS = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_bf16")


def parse_shape(text: str) -> tuple[str, Shape]:
    try:
        return text, SHAPES.get(text) or Shape(*map(int, text.split(",")))
    except TypeError:
        raise ValueError(text) from None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tools.benchmark", description=__doc__)
    add = parser.add_argument
    add(
        "--only",
        nargs="+",
        choices=[
            *COMPARISONS,
            "own-cells",
            "models",
            "growth",
            "vocabulary",
            "graphs",
            "starts",
            "theano",
            *_ON_A_CORPUS,
        ],
        default=["steps", "scoring"],
        help="the parts to run (default: steps scoring)",
    )
    add(
        "--shapes",
        nargs="+",
        type=parse_shape,
        default=SHAPES.items(),
        help=f"{', '.join(SHAPES)}, or {','.join(Shape._fields).upper()} (default: those named)",
    )
    add(
        "--corpus",
        nargs=2,
        type=Path,
        metavar=("TRAIN", "TEST"),
        help="Penn Treebank (default: from the package treebank, if it is installed)",
    )
    add("--model", type=Path, help="to score with (default: lstm256, from a tenth of the corpus)")
    add("--baseline", type=Path, metavar="CHECKOUT", help="another seqlm, as the peer in starts")
    add("--baseline-python", default=sys.executable, metavar="PYTHON", help="to run both checkouts")
    add("--theanolm", metavar="PYTHON", help="the interpreter of an environment with TheanoLM")
    add("--theano", metavar="PYTHON", help="that of one with Theano, and Lasagne for old scripts")
    add("--pytensor", metavar="PYTHON", help="that of one with PyTensor and Numba")
    add("--graphs", nargs="+", choices=GRAPHS, default=GRAPHS, help="(default: all)")
    add("--rounds", type=int, default=5, help="turns for each contender (default: 5)")
    add("--runs", type=int, default=1, help="timed runs of each long command (default: 1)")
    return parser.parse_args()


def describe_machine() -> str:
    from seqlm.kernels.threads import describe_threads

    cpu = platform.processor() or platform.machine()
    with suppress(OSError, KeyError):
        fields = dict(re.findall(r"^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M))
        present = [name for name in _INSTRUCTIONS if name in fields["flags"].split()]
        cpu = f"{fields['model name']}, model {fields['model']} ({', '.join(present)})"
    packages = [name for name in ("numpy", "torch", "onnxruntime") if find_spec(name)]
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in packages)
    return f"CPU: {cpu}.\n{describe_threads()}.\nPython {platform.python_version()}, {versions}."


def measure(arguments: argparse.Namespace) -> Iterator[Row]:
    if comparisons := [row for part in arguments.only for row in COMPARISONS.get(part, ())]:
        yield from step_rows(comparisons, dict(arguments.shapes), arguments.rounds)
    if "own-cells" in arguments.only:
        yield from own_cell_rows(arguments.rounds)
    if "models" in arguments.only:
        yield from sequence_model_rows(arguments.rounds)
    if "graphs" in arguments.only:
        peers = {"theano": arguments.theano, "pytensor": arguments.pytensor}
        yield from graph_rows(arguments.graphs, peers, arguments.rounds)
    if "starts" in arguments.only:
        yield from start_rows(arguments.graphs, arguments.baseline_python, arguments.baseline)
    if "growth" in arguments.only:
        yield from growth_rows(arguments.rounds)
    if "vocabulary" in arguments.only:
        yield large_vocabulary_row(arguments.rounds)
    if "theano" in arguments.only:
        yield from old_script_rows(arguments.theano, arguments.rounds)
    if set(arguments.only) & set(_ON_A_CORPUS):
        with tempfile.TemporaryDirectory() as scratch:
            yield from measure_on_a_corpus(arguments, Path(scratch))


def measure_on_a_corpus(arguments: argparse.Namespace, folder: Path) -> Iterator[Row]:
    if arguments.corpus:
        train, test = (path.read_text() for path in arguments.corpus)
    elif find_spec("treebank"):
        train, test = (import_module("treebank").penn[part] for part in ("train", "test"))
    else:
        yield Row("Scoring, and whole commands", "", None, "no corpus: see `--corpus`")
        return
    write_workloads(folder, train, test)
    if arguments.model:
        shutil.copy(arguments.model, folder / "model.h5")
    else:
        train_model(folder)
    if "scoring" in arguments.only:
        yield from scoring_rows(folder, arguments.rounds)
        yield output_layer_row(arguments.rounds)
        yield from crowded_rows(folder, arguments.rounds)
        yield start_up_row(folder, arguments.baseline_python, arguments.baseline, arguments.rounds)
    if "commands" in arguments.only:
        yield from theanolm_rows(folder, arguments.theanolm, arguments.runs)


def main() -> None:
    arguments = parse_arguments()
    print(f"{describe_machine()}\n\n{HEADER}", flush=True)
    for row in measure(arguments):
        print(row, flush=True)


if __name__ == "__main__":
    main()
