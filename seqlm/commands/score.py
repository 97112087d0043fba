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
from seqlm.scoring.reader import Lexicon, Reader
from seqlm.scoring.reports import REPORTS, Perplexity, Report, Style
from seqlm.scoring.totals import Coverage
from seqlm.text import TextFile, open_output, open_text
from seqlm.text.sentences import END, START

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_NEWS = 10
_CHARACTERS_AT_ONCE = 1 << 20
_FEWEST_WORDS_TO_REFUSE = 20  # for rows, as a few unknown words may be just what is asked about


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
        action=argparse.BooleanOptionalAction,
        help="score a blank line as an empty sentence (default: for utterance scores, so that "
        "every line has its row)",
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
    parser.set_defaults(
        normalize_unicode=True,
        renormalize_hsoftmax=True,
        shortlist_needs_unigrams=False,
        subwords_in_utterances=True,
        theanolm_totals=False,
    )


def run(arguments: argparse.Namespace) -> None:
    by_utterance, subwords = arguments.output == "utterance-scores", arguments.subwords
    if subwords and by_utterance and not arguments.subwords_in_utterances:
        warn("--subwords does not change utterance scores")
        subwords = None
    keep_empty = by_utterance if arguments.keep_empty_lines is None else arguments.keep_empty_lines
    style = Style(
        arguments.log_base, subwords, arguments.skip_impossible, arguments.theanolm_totals
    )
    reader = _make_reader(arguments)
    with (
        open_text(arguments.input_file, arguments.encoding) as text,
        open_output(arguments.output_file) as output,
    ):
        text.keeps_stray_cr = by_utterance and keep_empty
        report = REPORTS[arguments.output](output, reader, style)
        skipped = _score_text(reader, text, report, keep_empty)
        coverage = Coverage(
            report.evaluation.word_counts, report.evaluation.knows, report.vocabulary
        )
        is_enough = arguments.output == "perplexity" or coverage.words >= _FEWEST_WORDS_TO_REFUSE
        if is_enough and not arguments.allow_unknown:
            coverage.check(text.name)
        report.finish()
    if skipped and by_utterance:
        warn(
            f"{skipped} of {text.line_number} lines are blank and got no row, so the rows do not "
            "line up with the lines; --keep-empty-lines gives every line one"
        )
    _log_coverage(report, coverage)
    for profile in reader.predictor.profiles or ():
        profile.summary(file=sys.stderr)


def _make_reader(arguments: argparse.Namespace) -> Reader:
    if arguments.random_seed is not None and not arguments.mc_samples:
        raise ArgumentError("--random-seed needs --mc-samples")
    if arguments.profile and arguments.dynamic:
        raise ArgumentError("--profile does not go with --dynamic")
    model = open_model(arguments, shortlist=arguments.shortlist)
    reader = model.perplexity_reader if arguments.output == "perplexity" else model.scorer.reader
    if arguments.stream is None and reader.stream:
        log.info("The text is read as one stream, as in training; --no-stream parts the sentences.")
    elif arguments.stream is None and model.perplexity_streams:
        log.info("The sentences are scored apart; --stream reads them as in training.")
    if arguments.subwords and reader.lexicon.spells:
        raise ArgumentError("--subwords is for text that comes cut up, and this model cuts its own")
    vocabulary = model.vocabulary
    needs_unigrams = arguments.shortlist and arguments.shortlist_needs_unigrams
    if needs_unigrams and not vocabulary.has_unigram_probs():
        warn("--shortlist has no effect: the model has no unigram probabilities")
        reader = replace(reader, lexicon=Lexicon(vocabulary, False, arguments.exclude_unk))
    if arguments.random_seed is not None:
        model.network.reseed(arguments.random_seed)
    if arguments.profile:
        predictor = as_predictor(reader.predictor, dropout=bool(reader.mc_samples), profile=True)
        reader = replace(reader, predictor=predictor)
    reader.predictor.renormalize_hsoftmax = arguments.renormalize_hsoftmax
    return reader


def _score_text(reader: Reader, text: TextFile, report: Report, keep_empty: bool) -> int:
    """Gives the number of blank lines that were skipped."""
    last_news, skipped = time.monotonic(), 0
    report.start()
    blank = [START, END] if keep_empty else [START]  # which has nothing to predict
    for scored in reader.read(text.blocks(_CHARACTERS_AT_ONCE), blank):
        for line_number, (words, logprobs) in enumerate(scored, text.line_number - len(scored) + 1):
            if len(logprobs):
                report.add(words, logprobs, line_number)
            elif words:
                skipped += 1
            else:
                report.add_marker()
        report.file.flush()
        if len(scored) > 1 and time.monotonic() - last_news > _SECONDS_BETWEEN_NEWS:
            log.info("%d sentences scored", report.sentences)
            last_news = time.monotonic()
    return skipped


def _log_coverage(report: Report, coverage: Coverage) -> None:
    totals = report.evaluation.totals
    if coverage.words == 0:
        warn("the text has no words")
    elif coverage.share < HIGH_UNKNOWN_SHARE:
        log.info("%s", coverage)
    else:
        treatment = "left out" if totals.excluded else "scored as <unk>"
        warn("; ".join(filter(None, [f"{coverage}, and are {treatment}", coverage.cause()])))
    if totals.impossible:
        if isinstance(report, Perplexity) and totals.skip_impossible:
            effect = "the perplexity leaves them out"
        elif isinstance(report, Perplexity):
            effect = "the perplexity is infinite unless --skip-impossible leaves them out"
        else:
            effect = "they and their sentences score -inf"
        warn(f"{totals.impossible} words have probability zero; {effect}")
