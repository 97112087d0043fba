"""`seqlm score`."""

import argparse
import logging
import sys
import time
from typing import Any

from seqlm.commands.devices import add_device_arguments, default_device
from seqlm.commands.messages import HIGH_UNKNOWN_SHARE, warn
from seqlm.commands.numbers import count, logarithm_base, size
from seqlm.commands.textoptions import add_encoding_argument, add_output_argument, check_shortlist

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_NEWS = 10
_CHARACTERS_AT_ONCE = 1 << 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("files")
    group.add_argument("model_path", metavar="MODEL-FILE", help="a model of seqlm's or TheanoLM's")
    group.add_argument(
        "input_file", metavar="TEXT-FILE", help="a sentence on each line; - is standard input"
    )
    add_output_argument(group)
    add_encoding_argument(group)

    group = parser.add_argument_group("scoring")
    group.add_argument(
        "--output",
        choices=("perplexity", "utterance-scores", "word-scores"),
        default="perplexity",
        help="totals for the text (the default), a row for each sentence, or one for each word",
    )
    group.add_argument(
        "--log-base", metavar="B", type=logarithm_base, help="the base of logarithms (default: e)"
    )
    group.add_argument(
        "--exclude-unk",
        action="store_true",
        help="skip unknown words, and give the probability of <unk> to the others",
    )
    group.add_argument(
        "--shortlist",
        action="store_true",
        help="skip unknown words, and let those outside the shortlist share the probability of "
        "<unk> by their frequency",
    )
    group.add_argument(
        "--subwords",
        choices=("word-boundary", "prefix-affix"),
        help="count whole words, made of the tokens between <w> marks, or joined as in 'un+ +done'",
    )
    group.add_argument(
        "--keep-empty-lines",
        action="store_true",
        help="score a blank line as an empty sentence, so that every line gets a row",
    )
    group.add_argument(
        "--stream", action="store_true", help="carry the state from each sentence to the next"
    )
    group.add_argument(
        "--mc-samples",
        metavar="N",
        type=size,
        help="keep dropout on, and average each word's probability over N masks",
    )
    group.add_argument(
        "--random-seed",
        metavar="N",
        type=count,
        help="the seed of those masks (default: the model's own)",
    )
    group.add_argument("--profile", action="store_true", help="show the time that each Op takes")
    add_device_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from seqlm.scoring.reports import REPORTS
    from seqlm.text import open_output, open_text

    subwords = arguments.subwords
    if subwords and arguments.output == "utterance-scores":
        warn("--subwords does not change utterance scores")
        subwords = None
    scorer = _make_scorer(arguments)
    with (
        open_text(arguments.input_file, arguments.encoding) as text,
        open_output(arguments.output_file) as output,
    ):
        report = REPORTS[arguments.output](output, scorer.vocabulary, arguments.log_base, subwords)
        _score_text(scorer, text, report, arguments.keep_empty_lines)
    skipped = text.line_number - report.sentences
    if skipped and arguments.output == "utterance-scores":
        warn(
            f"{skipped} of {text.line_number} lines are blank and got no row, so the rows do not "
            "line up with the lines; --keep-empty-lines gives every line one"
        )
    _report_coverage(scorer, report, arguments)
    for profile in scorer.predictor.profiles or ():
        profile.summary(file=sys.stderr)


def _make_scorer(arguments: argparse.Namespace) -> Any:
    from seqlm.network import Network
    from seqlm.scoring import TextScorer

    device, exclude_unk = default_device(arguments), arguments.exclude_unk
    network = Network.from_file(arguments.model_path, None, exclude_unk, device)
    check_shortlist(arguments, network.vocabulary)
    if arguments.random_seed is not None:
        if not arguments.mc_samples:
            warn("--random-seed has no effect without --mc-samples")
        network.reseed(arguments.random_seed)
    options = {"stream": arguments.stream, "mc_samples": arguments.mc_samples}
    return TextScorer(network, arguments.shortlist, exclude_unk, arguments.profile, **options)


def _score_text(scorer: Any, text: Any, report: Any, keep_empty: bool) -> None:
    from seqlm.text.sentences import END, START, utterance_from_line

    last_news = time.monotonic()
    for lines in text.blocks(_CHARACTERS_AT_ONCE):
        sentences = [utterance_from_line(line) or [START, END] * keep_empty for line in lines]
        for words, logprobs in zip(sentences, scorer.score_sentences(sentences), strict=True):
            if words:
                report.add(words, logprobs)
        report.file.flush()
        if len(lines) > 1 and time.monotonic() - last_news > _SECONDS_BETWEEN_NEWS:
            log.info("%d sentences scored", report.sentences)
            last_news = time.monotonic()
    report.finish()


def _report_coverage(scorer: Any, report: Any, arguments: argparse.Namespace) -> None:
    """Say what would otherwise flatter a model unnoticed."""
    if report.sentences == 0:
        warn("the text has no words")
        return
    words, unknown = scorer.num_words - 2 * report.sentences, scorer.num_unks
    if not (arguments.shortlist and scorer.vocabulary.has_unigram_probs()):
        unknown += scorer.num_oos
    share = unknown / max(words, 1)
    news = f"{unknown} of {words} words ({share:.1%}) are unknown to the network"
    if share < HIGH_UNKNOWN_SHARE:
        log.info(news)
    else:
        treatment = "left out" if report.totals.excluded else "scored as <unk>"
        warn(f"{news}. They are {treatment}, which makes the scores look better than they are")
    if impossible := report.totals.impossible:
        by_sentence = arguments.output == "utterance-scores"
        effect = "their sentences score -inf" if by_sentence else "the perplexity leaves them out"
        warn(f"{impossible} words have probability zero; {effect}")
