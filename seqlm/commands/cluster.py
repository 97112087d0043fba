"""`seqlm cluster`."""

import argparse

from seqlm.commands.options import add_encoding_argument, add_output_argument, count, size
from seqlm.training.clustering import FORMATS, MAX_ITERATIONS, cluster


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--training-set", metavar="FILE", nargs="+", required=True, help="a sentence on each line")
    add("--num-classes", metavar="N", type=size, required=True, help="how many to make")
    add("--vocabulary", metavar="FILE", help="the words to group (default: all those of the text)")
    add(
        "--max-iterations",
        metavar="N",
        type=count,
        default=MAX_ITERATIONS,
        help="the most passes over the words (default: %(default)s)",
    )
    add_encoding_argument(parser)
    add_output_argument(parser)
    add(
        "--output-format",
        choices=FORMATS,
        default="classes",
        help="lines of WORD CLASS (the default), or SRILM's CLASS PROBABILITY WORD",
    )


def run(arguments: argparse.Namespace) -> None:
    cluster(
        arguments.training_set,
        arguments.num_classes,
        output_file=arguments.output_file,
        output_format=arguments.output_format,
        vocabulary=arguments.vocabulary,
        max_iterations=arguments.max_iterations,
        encoding=arguments.encoding,
    )
