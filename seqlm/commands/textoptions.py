"""Options for commands that read or write text."""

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
