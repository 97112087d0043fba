"""What `decode` and `rerank` share: the weights, the printed hypotheses and the error rate."""

import argparse
import math
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TextIO

from seqlm.commands.numbers import logarithm_base, size
from seqlm.commands.recognition import Inputs, decoding_options
from seqlm.commands.results import open_results
from seqlm.commands.textoptions import add_output_argument
from seqlm.lattice import DecodingOptions, Hypothesis, WordErrors, read_references
from seqlm.lattice.accuracy import ErrorCounter

STYLES = ("ref", "trn", "full")


def add_result_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Add the options for results, and return their group, which still lacks `--output`."""
    group = parser.add_argument_group("results")
    option = group.add_argument
    add_output_argument(group)
    option("--n-best", metavar="N", type=size, default=1, help="hypotheses to print (default: 1)")
    option("--no-sentence-tags", action="store_true", help="leave out <s> and </s>")
    option(
        "--log-base",
        metavar="B",
        type=logarithm_base,
        help="the base of printed scores and of --wi-penalty (default: e)",
    )
    option(
        "--reference",
        metavar="FILE",
        help="print the word error rate against these ref or trn lines, on standard error",
    )
    return group


def add_weight_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("scores")
    option = group.add_argument
    option(
        "--nnlm-weight",
        metavar="W",
        type=float,
        default=1.0,
        help="the model's share of the LM score; the old LM has the rest (default: 1)",
    )
    add_interpolation_argument(group)
    option(
        "--lm-scale",
        metavar="S",
        type=float,
        help="multiplies the LM score (default: the lattice's, or 1)",
    )
    option(
        "--wi-penalty",
        metavar="P",
        type=float,
        help="added for each word, unscaled (default: the lattice's, or 0)",
    )
    option(
        "--unk-penalty",
        metavar="LOGPROB",
        type=float,
        help="the natural-log score of an unknown word (default: the model's score of <unk>)",
    )


def add_interpolation_argument(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--linear-interpolation",
        action="store_true",
        help="mix the two LMs' probabilities of a sentence, not their logarithms",
    )


def weighted_options(arguments: argparse.Namespace) -> DecodingOptions:
    options, penalty, base = decoding_options(arguments), arguments.wi_penalty, arguments.log_base
    return replace(options, wi_penalty=penalty * math.log(base)) if penalty and base else options


class Report:
    """Prints hypotheses and, if there are references, their word error rate."""

    def __init__(
        self, arguments: argparse.Namespace, options: DecodingOptions, inputs: Inputs
    ) -> None:
        self._arguments, self._inputs = arguments, inputs
        self._counter, self._errors = None, WordErrors()
        if arguments.reference is not None:
            references = read_references(arguments.reference, encoding=arguments.encoding)
            self._counter = ErrorCounter(references, options)

    def open(self) -> AbstractContextManager[TextIO]:
        return open_results(self._arguments.output_file, lambda: not self._inputs.failures)

    def write(self, file: TextIO, utterance_id: str, ranked: Sequence[Hypothesis]) -> None:
        arguments = self._arguments
        for hypothesis in ranked[: arguments.n_best]:
            line = hypothesis.format(
                utterance_id,
                arguments.output,
                log_base=arguments.log_base,
                sentence_tags=not arguments.no_sentence_tags,
            )
            file.write(f"{line}\n")

    def compare(self, utterance_id: str, best: Hypothesis) -> None:
        if self._counter and self._counter.has(utterance_id):
            self._errors += self._counter.compare(utterance_id, best.words)

    def finish(self) -> int:
        """Print the word error rate, and return the command's exit status."""
        if self._counter:
            self._counter.check()
            print(self._counter.summary(self._errors), file=sys.stderr)
        return 1 if self._inputs.failures else 0
