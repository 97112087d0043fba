"""`seqlm decode`: find the best paths through lattices, or rescore them."""

import argparse
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import TextIO

from seqlm.commands import hypotheses, recognition
from seqlm.commands.options import add_encoding_argument, add_model_arguments, open_model, size
from seqlm.commands.recognition import FORMATS, Inputs
from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.messages import warn
from seqlm.lattice import Decoding, LatticeDecoder, write_kaldi, write_slf
from seqlm.lattice.files import is_pipe, share_of_job
from seqlm.lattice.transcripts import one_word_id
from seqlm.lattice.words import WordRules

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model_path", metavar="MODEL", help="the model file")
    option = recognition.add_lattice_arguments(parser).add_argument
    option("--num-jobs", metavar="J", type=size, default=1, help="deal the files out to J jobs")
    option("--job", metavar="I", type=int, default=0, help="which job this is, from 0")
    add_encoding_argument(parser)
    recognition.add_word_arguments(parser)
    option = hypotheses.add_result_arguments(parser).add_argument
    option(
        "--output",
        choices=(*hypotheses.STYLES, *FORMATS),
        default="ref",
        help="ref: ID WORDS (the default); trn: WORDS (ID); "
        "full: ID ACOUSTIC LM TOTAL COUNT WORDS; slf, kaldi: a rescored lattice",
    )
    option(
        "--word-scores",
        action=argparse.BooleanOptionalAction,
        help="give each link of a rescored lattice its own interpolated LM score (the default), "
        "or write TheanoLM's lattice",
    )
    hypotheses.add_weight_arguments(parser)
    add_model_arguments(parser)
    parser.add_argument("--profile", action="store_true", help="show where the time went")


def run(arguments: argparse.Namespace) -> int:
    rescoring = arguments.output in FORMATS
    if arguments.word_scores and not rescoring:
        raise ArgumentError("--word-scores needs --output slf or --output kaldi")
    if rescoring and arguments.nnlm_weight != 1 and arguments.word_scores is False:
        warn("without --word-scores, --nnlm-weight has no effect on a rescored lattice's scores")
    if arguments.output == "kaldi" and arguments.kaldi_vocabulary is None:
        raise ArgumentError("--output kaldi needs --kaldi-vocabulary")
    options = replace(hypotheses.weighted_options(arguments), keep_recombined=rescoring)
    if rescoring and arguments.n_best > 1:
        if options.strict:
            raise ArgumentError("--n-best does not go with a rescored lattice, which has all paths")
        warn("--n-best has no effect on a rescored lattice")
    options = options.for_n_best(arguments.n_best)
    inputs = Inputs(arguments, arguments.lattices, arguments.lattice_list)
    inputs.paths = share_of_job(inputs.paths, arguments.job, arguments.num_jobs)
    references, lattices = recognition.references(arguments), inputs.lattices()
    model = open_model(arguments)
    rules = WordRules(model, options)
    report = hypotheses.Report(arguments, inputs, rules, references)
    decoder = LatticeDecoder(model, options)
    # Whoever feeds a pipe may wait for one lattice's result before sending the next.
    piped = any(map(is_pipe, inputs.paths))
    decodings = decoder.decode_all(lattices, ahead=1) if piped else decoder.decode_all(lattices)
    with report.open() as file, _profile() if arguments.profile else nullcontext():
        for decoding in decodings:
            utterance_id = str(decoding.lattice.utterance_id)
            best = decoding.best(arguments.n_best)
            log.info("decoded %s", utterance_id)
            report.compare(utterance_id, best[0])
            if rescoring:
                _write_lattice(decoding, file, arguments, inputs, rules)
            else:
                report.write(file, utterance_id, best)
            file.flush()
    return report.finish()


def _write_lattice(
    decoding: Decoding,
    file: TextIO,
    arguments: argparse.Namespace,
    inputs: Inputs,
    rules: WordRules,
) -> None:
    word_scores = arguments.word_scores is not False
    lattice = decoding.rescored(word_scores=word_scores)
    if not word_scores:
        lattice.lm_scale, lattice.wi_penalty = arguments.lm_scale, arguments.wi_penalty
    if arguments.output == "slf":
        write_slf(lattice, file)
        return
    lattice.utterance_id, word_to_id = one_word_id(str(lattice.utterance_id)), inputs.word_to_id
    lattice.links = [  # labels from SLF, such as <sil>, need not be among Kaldi's words
        link if link.word in word_to_id else rules.plain_links([link])[0] for link in lattice.links
    ]
    try:
        write_kaldi(lattice, file, word_to_id)
    except InputError as error:
        inputs.fail(InputError(f"{lattice.utterance_id}: {error}"))


@contextmanager
def _profile() -> Iterator[None]:
    import cProfile
    import pstats

    with cProfile.Profile() as profile:
        yield
    pstats.Stats(profile, stream=sys.stderr).sort_stats("tottime").print_stats(25)
