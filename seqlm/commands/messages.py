"""Where a command's log, warnings and errors go. Standard output is for results alone."""

import argparse
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_LEVELS = ("debug", "info", "warn", "warning")
# Aesara appends a dump of the graph to any error that passes through a compiled function.
_AESARA_APPENDIX = "\nApply node that caused the error"

log = logging.getLogger("seqlm")


def add_message_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("messages")
    group.add_argument(
        "--log-file", metavar="FILE", default="-", help="append the log here, not to standard error"
    )
    group.add_argument(
        "--log-level", choices=_LEVELS, default="info", help="how much to log (default: info)"
    )
    group.add_argument("--debug", action="store_true", help="show the traceback of an error")


@contextmanager
def messages(arguments: argparse.Namespace) -> Iterator[None]:
    """Send the `seqlm` logger and warnings where the arguments say. Warnings always show."""
    handlers: list[logging.Handler] = [logging.StreamHandler(sys.stderr)]
    if arguments.log_file != "-":
        handlers[0].setLevel(logging.WARNING)
        handlers.append(logging.FileHandler(arguments.log_file, encoding="utf-8"))
        handlers[1].setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    before = log.handlers, log.level, log.propagate
    log.handlers, log.propagate = handlers, False
    log.setLevel(arguments.log_level.upper())
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _log_warning
            yield
    finally:
        for handler in handlers:
            handler.close()
        log.handlers, log.propagate = before[0], before[2]
        log.setLevel(before[1])


def describe(error: BaseException) -> str:
    """An error's message as one line."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    message = str(error).partition(_AESARA_APPENDIX)[0]
    if isinstance(error, MemoryError):
        message = f"out of memory. {message}"
    return " ".join(line.strip() for line in message.splitlines()).strip()


def _log_warning(message: Warning | str, *_: object, **__: object) -> None:
    log.warning("warning: %s", message)
