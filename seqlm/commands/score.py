"""`seqlm score`."""

import argparse
import logging
import sys
import time
from dataclasses import replace

from seqlm.commands.options import (
    add_encoding_argument,
    add_model_arguments,
    add_output_argument,
    add_stream_arguments,
    count,
    logarithm_base,
    open_model,
    size,
)
from seqlm.core.errors import ArgumentError
from seqlm.core.messages import HIGH_UNKNOWN_SHARE, warn
from seqlm.network.opening import as_predictor
from seqlm.scoring import TextScorer
from seqlm.scoring.reports import REPORTS, Report
from seqlm.text import TextFile, open_output, open_text
from seqlm.text.sentences import END, START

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
        choices=REPORTS,
        default="perplexity",
        help="totals for the text (the default), a row for each sentence, or one for each word: "
        "in TheanoLM's form, or with its surprisal as a table or as JSON",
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
    add_stream_arguments(parser)
    add_model_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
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
    if skipped and arguments.output == "utterance-scores" and not arguments.document_marker:
        warn(
            f"{skipped} of {text.line_number} lines are blank and got no row, so the rows do not "
            "line up with the lines; --keep-empty-lines gives every line one"
        )
    _report_coverage(scorer, report, arguments)
    for profile in scorer.predictor.profiles or ():
        profile.summary(file=sys.stderr)


def _make_scorer(arguments: argparse.Namespace) -> TextScorer:
    scorer = open_model(arguments).scorer
    if arguments.subwords and scorer.reader.lexicon.spells:
        raise ArgumentError("--subwords is for text that comes cut up, and this model cuts its own")
    if arguments.random_seed is not None and arguments.mc_samples:
        scorer.network.reseed(arguments.random_seed)
    elif arguments.random_seed is not None:
        warn("--random-seed has no effect without --mc-samples")
    if arguments.profile and arguments.dynamic:
        raise ArgumentError("--profile does not go with --dynamic")
    if arguments.profile:
        dropout = bool(scorer.mc_samples)
        scorer.predictor = as_predictor(scorer.predictor, dropout=dropout, profile=True)
        scorer.reader = replace(scorer.reader, predictor=scorer.predictor)
    return scorer


def _score_text(scorer: TextScorer, text: TextFile, report: Report, keep_empty: bool) -> None:
    last_news = time.monotonic()
    report.start()
    for scored in scorer.reader.read(text.blocks(_CHARACTERS_AT_ONCE), [START, END] * keep_empty):
        for line_number, (words, logprobs) in enumerate(scored, text.line_number - len(scored) + 1):
            if words:
                report.add(words, logprobs, line_number)
        report.file.flush()
        if len(scored) > 1 and time.monotonic() - last_news > _SECONDS_BETWEEN_NEWS:
            log.info("%d sentences scored", report.sentences)
            last_news = time.monotonic()
    report.finish()


def _report_coverage(scorer: TextScorer, report: Report, arguments: argparse.Namespace) -> None:
    """Say what would otherwise flatter a model unnoticed."""
    if report.sentences == 0:
        warn("the text has no words")
        return
    words, unknown = scorer.num_words - 2 * report.sentences, scorer.num_unks
    if not (arguments.shortlist and scorer.vocabulary.has_unigram_probs()):
        unknown += scorer.num_oos
    share = unknown / max(words, 1)
    news = f"{unknown} of {words} words ({share:.1%}) are unknown to the model"
    if share < HIGH_UNKNOWN_SHARE:
        log.info(news)
    else:
        treatment = "left out" if report.totals.excluded else "scored as <unk>"
        warn(f"{news}. They are {treatment}, which makes the scores look better than they are")
    if impossible := report.totals.impossible:
        by_sentence = arguments.output == "utterance-scores"
        effect = "their sentences score -inf" if by_sentence else "the perplexity leaves them out"
        warn(f"{impossible} words have probability zero; {effect}")
