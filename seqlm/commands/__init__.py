"""The command line. A command is a module with `add_arguments(parser)` and `run(arguments)`."""

import argparse
import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from seqlm import __version__
from seqlm.commands.abbreviations import spell_out
from seqlm.commands.messages import add_message_arguments, describe, messages
from seqlm.commands.outputs import check_outputs
from seqlm.core.differences import THEANOLM_DEFAULTS
from seqlm.core.errors import SeqlmError

__all__ = ["main"]

AS_THEANOLM = "--theanolm"  # what the `theanolm` executable puts before the command

_COMMANDS = {
    "train": "train a language model, or go on training one",
    "cluster": "group the words of a text into classes",
    "score": "score text with a model",
    "sample": "generate sentences from a model",
    "decode": "decode or rescore word lattices",
    "rerank": "rescore and rerank n-best lists",
    "tune": "find the best weights for decode, rerank or score",
    "convert": "convert a checkpoint from one format to another",
    "info": "describe a model and its training",
    "plot": "draw a model's learning curves",
    "demo": "train a small model on text that comes with Python",
    "version": "print the versions of seqlm and of what it runs on",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if argv is None:  # the process is ours
        _collect_garbage_seldom()
    argv = sys.argv[1:] if argv is None else list(argv)
    program = "seqlm"
    if argv[:1] == [AS_THEANOLM]:
        program, argv = "theanolm", argv[1:]
    name = argv[0] if argv else ""
    arguments = _parser(program, name).parse_args([spell_out(name, word) for word in argv])
    try:
        check_outputs(arguments)
        with messages(arguments):
            status = arguments.run(arguments) or 0
            sys.stdout.flush()
            return status
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        if arguments.debug:
            raise
        expected = isinstance(error, SeqlmError | OSError | MemoryError)
        hint = "" if expected else f" ({type(error).__name__}; --debug shows where)"
        print(f"{program} {name}: error: {describe(error)}{hint}", file=sys.stderr)
        import_module("seqlm.engine.ranks").abort()
        return 1


def _collect_garbage_seldom() -> None:
    """Aesara makes many lasting objects, which the collector would visit again and again."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _parser(program: str, chosen: str) -> argparse.ArgumentParser:
    """Only the chosen command is imported."""
    parser = argparse.ArgumentParser(program, description="Recurrent language models on Aesara.")
    parser.add_argument("--version", action="version", version=f"seqlm {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        if name == chosen:
            module = import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            add_message_arguments(command)
            command.set_defaults(run=module.run)
            if program == "theanolm" and (defaults := THEANOLM_DEFAULTS.get(name)):
                command.set_defaults(**defaults)
                listed = ", ".join(f"{key}={value}" for key, value in defaults.items())
                command.epilog = f"Under this name, TheanoLM's defaults hold instead: {listed}."
    return parser
