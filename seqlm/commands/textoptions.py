"""Options and argument types for commands that read or write text."""

import argparse
from collections.abc import Callable
from typing import Any


def add_encoding_argument(group: Any) -> None:
    group.add_argument(
        "--encoding",
        metavar="NAME",
        help="the encoding of text without a byte-order mark, such as latin-1 (default: utf-8)",
    )


def add_output_argument(group: Any) -> None:
    group.add_argument(
        "--output-file",
        metavar="FILE",
        default="-",
        help="write here, not to standard output; a name that ends in .gz is compressed",
    )


def integer_from(minimum: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"must be at least {minimum}, not {text}")
        return int(text)

    return integer


def logarithm_base(text: str) -> float:
    if not 1 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"must be above 1, not {text}")
    return float(text)
