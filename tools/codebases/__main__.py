"""`python -m tools.codebases CHECKOUTS [NAME ...]` prints a row of counts for each code base."""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools.codebases.checks import Outcomes, Place, Script
from tools.codebases.samples import write_samples
from tools.codebases.table import CODE_BASES, RUN_WHOLE, CodeBase


def copy(name: str, checkouts: Path, scratch: Path) -> None:
    """Checks run in a copy, so that the checkout stays as it is."""
    shutil.rmtree(scratch, ignore_errors=True)
    checkout = checkouts / (CODE_BASES[name].folder or name)
    shutil.copytree(checkout, scratch, ignore=shutil.ignore_patterns(".git"))
    write_samples(scratch / "samples")


def place_of(base: CodeBase, checkouts: Path, python: Sequence[str], scratch: Path) -> Place:
    paths = scratch, *(checkouts / other for other in base.needs), Path(__file__).parent / "plugins"
    flags = base.flags, os.getenv("THEANO_FLAGS", "")
    environment = {
        "KERAS_BACKEND": "theano",
        "MPLBACKEND": "Agg",
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "THEANO_FLAGS": ",".join(filter(None, flags)),
    }
    return Place(scratch, python, environment)


def runner_of(base: CodeBase) -> list[str]:
    return [sys.executable, "-m", "seqlm.compat", *base.options.split()]


def outcomes_of(name: str, checkouts: Path, python: Sequence[str], scratch: Path) -> Outcomes:
    base = CODE_BASES[name]
    copy(name, checkouts, scratch)
    place = place_of(base, checkouts, python, scratch)
    return {test: passed for check in base.checks for test, passed in check.run(place).items()}


def agreements_of(name: str, checkouts: Path, old_python: str, scratch: Path) -> Outcomes:
    """Whether each script gives Theano's numbers. The records of an earlier run serve again."""
    base, is_recorded = CODE_BASES[name], scratch / name / ".recorded"
    scripts = [check for check in base.checks if isinstance(check, Script)]
    if scripts and not is_recorded.exists():
        shutil.rmtree(scratch / name, ignore_errors=True)
        copy(name, checkouts, scratch / name / name)
        for script in scripts:
            script.record(place_of(base, checkouts, [old_python], scratch / name / name))
        is_recorded.touch()
    place = place_of(base, checkouts, runner_of(base), scratch / name / name)
    return {test: agrees for script in scripts for test, agrees in script.compare(place).items()}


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
    parser.add_argument(
        "--compare", action="store_true", help="compare the scripts' numbers with the real Theano's"
    )
    options = parser.parse_args()
    if options.compare and not (options.theano2 or options.theano3):
        parser.error("--compare needs --theano2 or --theano3")
    known = CODE_BASES if options.compare else RUN_WHOLE
    options.names = options.names or list(known)
    for name in options.names:
        if name not in known:
            parser.error(f"{name} is not one of {', '.join(known)}")
        for folder in (CODE_BASES[name].folder or name, *CODE_BASES[name].needs):
            if not (options.checkouts / folder).is_dir():
                parser.error(f"{name} needs a checkout in {options.checkouts / folder}")
    return options


def compare(options: argparse.Namespace, checkouts: Path, scratch: Path) -> None:
    print("| Code base | Scripts that give Theano's numbers |\n| --- | --- |")
    for name in options.names:
        python = getattr(options, f"theano{CODE_BASES[name].python}")
        found = agreements_of(name, checkouts, python, scratch / "compared") if python else {}
        print(f"| {name} | {count(found) if found else 'not compared'} |", flush=True)
        for script in (script for script in found if not found[script]):
            print(f"{name}: {script} is not shown to agree", file=sys.stderr)


def run(options: argparse.Namespace, checkouts: Path, scratch: Path) -> None:
    print("| Code base | seqlm | Theano |\n| --- | --- | --- |")
    for name in options.names:
        base = CODE_BASES[name]
        ours = outcomes_of(name, checkouts, runner_of(base), scratch / "seqlm" / name)
        python = getattr(options, f"theano{base.python}")
        real = outcomes_of(name, checkouts, [python], scratch / "theano" / name) if python else {}
        print(f"| {name} | {count(ours)} | {count(real) if real else 'not run'} |", flush=True)
        for test in ours:
            if not ours[test] and real.get(test, True):
                print(f"{name}: {test} fails under seqlm", file=sys.stderr)


def main() -> None:
    options = parse_arguments()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (options.logs or Path(temporary)).resolve()
        (compare if options.compare else run)(options, options.checkouts.resolve(), scratch)


if __name__ == "__main__":
    main()
