"""What `decode` and `rerank` share: the weights, the results and the error rate."""

import argparse
import math
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from seqlm.commands.options import add_output_argument, logarithm_base, size
from seqlm.commands.recognition import Inputs, add_reference_arguments, decoding_options
from seqlm.core.errors import InputError
from seqlm.core.messages import warn
from seqlm.lattice import DecodingOptions, Hypothesis, WordErrors
from seqlm.lattice.accuracy import ErrorCounter
from seqlm.lattice.words import WordRules
from seqlm.text import open_output
from seqlm.text.files import is_device

STYLES = ("ref", "trn", "full")


def add_result_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Add the options for results, and return their group, which still lacks `--output`."""
    group = parser.add_argument_group("results")
    option = group.add_argument
    add_output_argument(group)
    option("--n-best", metavar="N", type=size, default=1, help="hypotheses to print (default: 1)")
    option(
        "--sentence-tags",
        action=argparse.BooleanOptionalAction,
        help="print <s> and </s> around the words (default: no)",
    )
    option(
        "--log-base",
        metavar="B",
        type=logarithm_base,
        help="the base of printed scores and of --wi-penalty (default: e)",
    )
    add_reference_arguments(group, "for a word error rate on standard error")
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
        help="multiplies the LM score (default: the lattice's; `seqlm tune` finds one)",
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
        help="the natural-log score of an unknown word (default: a rare word's share of <unk>)",
    )
    option("--allow-unknown", action="store_true", help="go on where nearly all words are unknown")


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
        self,
        arguments: argparse.Namespace,
        inputs: Inputs,
        rules: WordRules,
        references: Mapping[str, Sequence[str]] | None,
    ) -> None:
        self._arguments, self._inputs = arguments, inputs
        self._counter, self._errors = None, WordErrors()
        self._awaits_input = rules.options.strict and bool(inputs.paths)  # a job may get no file
        if references is not None:
            partial = arguments.partial or getattr(arguments, "num_jobs", 1) > 1
            self._counter = ErrorCounter(references, rules, partial=partial)

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        inputs = self._inputs
        with _open_results(self._arguments.output_file, lambda: not inputs.failures) as file:
            yield file
            if self._awaits_input and not inputs.failures:
                raise InputError("the input has no utterances; did the program that made it fail?")

    def write(self, file: TextIO, utterance_id: str, ranked: Sequence[Hypothesis]) -> None:
        arguments = self._arguments
        for hypothesis in ranked[: arguments.n_best]:
            line = hypothesis.format(
                utterance_id,
                arguments.output,
                log_base=arguments.log_base,
                sentence_tags=bool(arguments.sentence_tags),
            )
            file.write(f"{line}\n")

    def compare(self, utterance_id: str, best: Hypothesis) -> None:
        self._awaits_input = False
        if self._counter and self._counter.admit(utterance_id):
            self._errors += self._counter.compare(utterance_id, best.words)

    def finish(self) -> int:
        """Print the word error rate, and return the command's exit status."""
        if self._counter:
            errors = sum(self._counter.missing(), self._errors)
            print(self._counter.summary(errors), file=sys.stderr)
        return 1 if self._inputs.failures else 0


class _Incomplete(Exception):
    """Makes `open_output` keep the old file."""


@contextmanager
def _open_results(name: str, is_complete: Callable[[], bool]) -> Iterator[TextIO]:
    """Like `open_output`. Results that turn out incomplete go beside an old file, not over it."""
    path = Path(name)
    with suppress(_Incomplete), open_output(name) as file:
        if name == "-" or is_device(path) or not (path.is_file() and path.stat().st_size):
            yield file
            return
        folder = path.resolve().parent
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="", dir=folder) as held:
            yield held
            is_empty = not held.tell()
            held.seek(0)
            if is_complete():
                shutil.copyfileobj(held, file)
                return
            message = f"{name} is left as it was"
            if not is_empty:
                with open_output(partial := path.with_stem(f"{path.stem}.partial")) as beside:
                    shutil.copyfileobj(held, beside)
                message += f"; the incomplete results are in {partial}"
        warn(message)
        raise _Incomplete
