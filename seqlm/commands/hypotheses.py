"""What `decode` and `rerank` share: weights, printed hypotheses, failures and word error rate."""

import argparse
import logging
import math
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TextIO

from seqlm.commands.messages import describe
from seqlm.commands.numbers import logarithm_base, size
from seqlm.commands.overwriting import check_outputs
from seqlm.commands.textoptions import add_output_argument
from seqlm.core.errors import ArgumentError

if TYPE_CHECKING:
    from seqlm.lattice import Hypothesis

STYLES = ("ref", "trn", "full")

log = logging.getLogger(__name__)


def add_result_arguments(parser: argparse.ArgumentParser) -> Any:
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


def add_weight_arguments(parser: argparse.ArgumentParser) -> Any:
    """Add the options that weigh scores, and return their group."""
    group = parser.add_argument_group("scores")
    option = group.add_argument
    option(
        "--nnlm-weight",
        metavar="W",
        type=float,
        default=1.0,
        help="the model's share of the LM score; the old LM has the rest (default: 1)",
    )
    option(
        "--linear-interpolation",
        action="store_true",
        help="mix the two LMs' probabilities of a sentence, not their logarithms",
    )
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
    option(
        "--shortlist",
        action="store_true",
        help="share the probability of <unk> among the words outside the shortlist, by frequency",
    )
    return group


def weight_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `DecodingOptions` that `add_weight_arguments` stands for."""
    penalty, base = arguments.wi_penalty, arguments.log_base
    return {
        "nnlm_weight": arguments.nnlm_weight,
        "linear_interpolation": arguments.linear_interpolation,
        "lm_scale": arguments.lm_scale,
        "wi_penalty": penalty * math.log(base) if penalty and base else penalty,
        "unk_penalty": arguments.unk_penalty,
        "use_shortlist": arguments.shortlist,
    }


class Report:
    """Prints hypotheses, and keeps count of word errors and of inputs that failed."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        from seqlm.lattice import WordErrors, read_references

        self.arguments = arguments
        self.references = None
        if arguments.reference is not None:
            self.references = read_references(arguments.reference, encoding=arguments.encoding)
        self.errors = WordErrors()
        self.compared: list[str] = []
        self.failures = 0

    def write(self, file: TextIO, utterance_id: str, ranked: Sequence["Hypothesis"]) -> None:
        arguments = self.arguments
        for hypothesis in ranked[: arguments.n_best]:
            line = hypothesis.format(
                utterance_id,
                arguments.output,
                log_base=arguments.log_base,
                sentence_tags=not arguments.no_sentence_tags,
            )
            file.write(f"{line}\n")

    def compare(self, utterance_id: str, best: "Hypothesis") -> None:
        from seqlm.lattice import word_errors

        if self.references is None:
            return
        if utterance_id in self.references:
            self.errors += word_errors(self.references[utterance_id], best.words)
            self.compared.append(utterance_id)
        else:
            log.warning(
                "warning: %s has no reference in %s", utterance_id, self.arguments.reference
            )

    def fail(self, error: Exception) -> None:
        self.failures += 1
        log.error("error: %s", describe(error))

    def finish(self) -> int:
        """Print the word error rate, and return the command's exit status."""
        if self.references is not None:
            if not self.compared:
                self.fail(ArgumentError(f"no utterance id is found in {self.arguments.reference}"))
            else:
                unused = len(self.references.keys() - set(self.compared))
                note = f" ({unused} of {len(self.references)} references unused)" if unused else ""
                print(f"{self.errors}{note}", file=sys.stderr)
        return 1 if self.failures else 0


def listed_paths(
    paths: Sequence[str], list_file: str | None, arguments: argparse.Namespace
) -> list[str]:
    """The paths named directly and in a list. With neither, standard input."""
    from seqlm.text import open_text

    found = list(paths)
    if list_file is not None:
        with open_text(list_file, arguments.encoding) as lines:
            found += filter(None, map(str.strip, lines))
            if not found:
                raise lines.error("the list names no files")
    check_outputs(arguments, found or ["-"])
    return found or ["-"]
