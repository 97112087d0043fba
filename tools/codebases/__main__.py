"""`python -m tools.codebases CHECKOUTS [NAME ...]` prints a row of counts for each code base."""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools.codebases.checks import Outcomes, Place
from tools.codebases.samples import write_samples
from tools.codebases.table import CODE_BASES, CodeBase


def outcomes_of(name: str, checkouts: Path, python: Sequence[str], scratch: Path) -> Outcomes:
    """Run a code base's checks in a copy, so that its checkout stays as it is."""
    base: CodeBase = CODE_BASES[name]
    shutil.rmtree(scratch, ignore_errors=True)
    shutil.copytree(
        checkouts / (base.folder or name), scratch, ignore=shutil.ignore_patterns(".git")
    )
    write_samples(scratch / "samples")
    paths = scratch, *(checkouts / other for other in base.needs), Path(__file__).parent / "plugins"
    flags = base.flags, os.getenv("THEANO_FLAGS", "")
    environment = {
        "KERAS_BACKEND": "theano",
        "MPLBACKEND": "Agg",
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "THEANO_FLAGS": ",".join(filter(None, flags)),
    }
    place = Place(scratch, python, environment)
    return {test: passed for check in base.checks for test, passed in check.run(place).items()}


def count(outcomes: Outcomes) -> str:
    return f"{sum(outcomes.values())} of {len(outcomes)}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.codebases", description=__doc__)
    parser.add_argument("checkouts", type=Path, help="a folder that holds the code bases")
    parser.add_argument("names", nargs="*", help=f"of {', '.join(CODE_BASES)}; by default all")
    for version in (2, 3):
        parser.add_argument(
            f"--theano{version}", metavar="PYTHON", help=f"a Python {version} with the real Theano"
        )
    parser.add_argument("--logs", type=Path, help="keep the copies and their logs in this folder")
    options = parser.parse_args()
    for name in options.names or CODE_BASES:
        if name not in CODE_BASES:
            parser.error(f"there is no code base {name}; choose from {', '.join(CODE_BASES)}")
        for folder in (CODE_BASES[name].folder or name, *CODE_BASES[name].needs):
            if not (options.checkouts / folder).is_dir():
                parser.error(f"{name} needs a checkout in {options.checkouts / folder}")
    return options


def main() -> None:
    options = parse_arguments()
    checkouts = options.checkouts.resolve()
    print("| Code base | seqlm | Theano |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (options.logs or Path(temporary)).resolve()
        for name in options.names or CODE_BASES:
            base = CODE_BASES[name]
            runner = [sys.executable, "-m", "seqlm.compat", *base.options.split()]
            ours = outcomes_of(name, checkouts, runner, scratch / "seqlm" / name)
            python = options.theano2 if base.python == 2 else options.theano3
            real = (
                outcomes_of(name, checkouts, [python], scratch / "theano" / name) if python else {}
            )
            print(f"| {name} | {count(ours)} | {count(real) if real else 'not run'} |", flush=True)
            for test in ours:
                if not ours[test] and real.get(test, True):
                    print(f"{name}: {test} fails under seqlm", file=sys.stderr)


if __name__ == "__main__":
    main()
