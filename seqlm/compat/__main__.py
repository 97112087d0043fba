"""`python -m seqlm.compat`."""

import argparse
import sys
from pathlib import Path

from seqlm.compat.executable import create_executable
from seqlm.compat.runner import run
from seqlm.core.errors import SeqlmError


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m seqlm.compat",
        usage="%(prog)s [--python2 | --python3] [--replace] (SCRIPT | -m MODULE) [ARGS ...]\n"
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
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the script and its arguments"
    )
    options = parser.parse_args()
    if bool(options.command) == bool(options.executable):
        parser.error("give either a script or --executable")
    try:
        if options.executable:
            print(create_executable(options.executable))
            return 0
        target, *arguments = options.command
        return run(
            target,
            arguments,
            is_module=options.is_module,
            python=options.python,
            replace=options.replace,
        )
    except (SeqlmError, OSError) as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")


if __name__ == "__main__":
    sys.exit(main())
