"""`seqlm decode`: find the best paths through lattices, or rescore them."""

import argparse
import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from seqlm.commands import hypotheses
from seqlm.commands.devices import add_device_arguments, default_device
from seqlm.commands.messages import flag, warn
from seqlm.commands.numbers import size
from seqlm.commands.textoptions import add_encoding_argument, check_shortlist
from seqlm.core.errors import ArgumentError, InputError

if TYPE_CHECKING:
    from seqlm.lattice import Decoding, DecodingOptions, Lattice

_FORMATS = ("slf", "kaldi")
_PRUNING = (
    ("max_tokens_per_node", "T", int, None, "keep at most T tokens at a node"),
    ("beam", "B", float, None, "drop tokens that are B or more below the best at their time"),
    ("recombination_order", "N", int, None, "merge a node's tokens whose last N words agree"),
    ("prune_relative", "R", int, None, "at a node with n > R tokens, scale T and B by R / n"),
    ("abs_min_max_tokens", "T", float, 30, "--prune-relative leaves at least this T (default: 30)"),
    ("abs_min_beam", "B", float, 150, "--prune-relative leaves at least this B (default: 150)"),
    (
        "max_live_tokens",
        "N",
        int,
        None,
        "prune and warn when a lattice has more than N tokens at once "
        "(default: 100000 unless --max-tokens-per-node is given)",
    ),
)

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model_path", metavar="MODEL", help="the model file")
    inputs = parser.add_argument_group("lattices")
    option = inputs.add_argument
    option("--lattices", metavar="FILE", nargs="*", default=[], help="default: standard input")
    option("--lattice-list", metavar="FILE", help="more lattice files, one path a line")
    option("--lattice-format", choices=_FORMATS, default="slf", help="default: slf")
    option("--kaldi-vocabulary", metavar="FILE", help="words.txt, to read or write Kaldi lattices")
    add_encoding_argument(inputs)
    option("--num-jobs", metavar="J", type=size, default=1, help="deal the files out to J jobs")
    option("--job", metavar="I", type=int, default=0, help="which job this is, from 0")

    option = hypotheses.add_result_arguments(parser).add_argument
    option(
        "--output",
        choices=(*hypotheses.STYLES, *_FORMATS),
        default="ref",
        help="ref: ID WORDS (the default); trn: WORDS (ID); "
        "full: ID ACOUSTIC LM TOTAL COUNT WORDS; slf, kaldi: a rescored lattice",
    )
    option(
        "--word-scores",
        action="store_true",
        help="give each link of a rescored lattice its own interpolated LM score",
    )
    hypotheses.add_weight_arguments(parser).add_argument(
        "--unk-from-lattice", action="store_true", help="an unknown word keeps its link's LM score"
    )

    option = parser.add_argument_group("pruning").add_argument
    for name, metavar, kind, default, text in _PRUNING:
        option(flag(name), metavar=metavar, type=kind, default=default, help=text)
    add_device_arguments(parser)
    parser.add_argument("--profile", action="store_true", help="show where the time went")


def run(arguments: argparse.Namespace) -> int:
    from seqlm.lattice import LatticeDecoder, read_kaldi_vocabulary
    from seqlm.text import open_output

    options = _options(arguments)
    paths = _paths_of_job(arguments)
    report = hypotheses.Report(arguments)
    word_to_id = {}
    if "kaldi" in (arguments.lattice_format, arguments.output):
        if arguments.kaldi_vocabulary is None:
            raise ArgumentError("Kaldi lattices need --kaldi-vocabulary")
        word_to_id = read_kaldi_vocabulary(arguments.kaldi_vocabulary, encoding=arguments.encoding)

    from seqlm.network import Network

    network = Network.from_file(arguments.model_path, default_device=default_device(arguments))
    check_shortlist(arguments, network.vocabulary)
    decoder = LatticeDecoder(network, options)
    lattices = _lattices(paths, arguments, word_to_id, report)
    # Whoever feeds a pipe may wait for one lattice's result before sending the next.
    piped = any(path == "-" or Path(path).is_fifo() for path in paths)
    decodings = decoder.decode_all(lattices, ahead=1) if piped else decoder.decode_all(lattices)
    profile = _profile() if arguments.profile else nullcontext()
    with open_output(arguments.output_file) as file, profile:
        for decoding in decodings:
            utterance_id = str(decoding.lattice.utterance_id)
            best = decoding.best(arguments.n_best)
            log.info("decoded %s", utterance_id)
            report.compare(utterance_id, best[0])
            if arguments.output in _FORMATS:
                _write_lattice(decoding, file, arguments, word_to_id, report)
            else:
                report.write(file, utterance_id, best)
            file.flush()
    return report.finish()


def _options(arguments: argparse.Namespace) -> "DecodingOptions":
    from seqlm.lattice import DecodingOptions

    if arguments.word_scores and arguments.output not in _FORMATS:
        raise ArgumentError("--word-scores needs --output slf or --output kaldi")
    if arguments.output in _FORMATS and (arguments.n_best > 1 or arguments.no_sentence_tags):
        warn("--n-best and --no-sentence-tags have no effect on a rescored lattice")
    if arguments.prune_relative and arguments.beam is arguments.max_tokens_per_node is None:
        warn("--prune-relative has no effect without --beam or --max-tokens-per-node")
    return DecodingOptions(
        **hypotheses.weight_options(arguments),
        **{name: getattr(arguments, name) for name, *_ in _PRUNING},
        unk_from_lattice=arguments.unk_from_lattice,
        keep_recombined=arguments.output in _FORMATS,
    )


def _paths_of_job(arguments: argparse.Namespace) -> list[str]:
    jobs = arguments.num_jobs
    if not 0 <= arguments.job < jobs:
        raise ArgumentError(f"--job must be from 0 to {jobs - 1}, not {arguments.job}")
    paths = hypotheses.listed_paths(arguments.lattices, arguments.lattice_list, arguments)
    return paths[arguments.job :: jobs]


def _lattices(
    paths: list[str],
    arguments: argparse.Namespace,
    word_to_id: Mapping[str, int],
    report: hypotheses.Report,
) -> Iterator["Lattice"]:
    """A lattice without an id is given its number in the job, which failures do not shift."""
    from seqlm.lattice import read_kaldi, read_slf

    number = 0

    def skip(error: Exception) -> None:
        nonlocal number
        number += 1
        report.fail(error)

    kaldi = arguments.lattice_format == "kaldi"
    read = partial(read_kaldi, word_to_id=word_to_id) if kaldi else partial(read_slf)
    for path in paths:
        for lattice in read(path, encoding=arguments.encoding, on_error=skip):
            lattice.utterance_id = lattice.utterance_id or str(number)
            number += 1
            yield lattice


def _write_lattice(
    decoding: "Decoding",
    file: TextIO,
    arguments: argparse.Namespace,
    word_to_id: Mapping[str, int],
    report: hypotheses.Report,
) -> None:
    from seqlm.lattice import write_kaldi, write_slf

    lattice = decoding.rescored(word_scores=arguments.word_scores)
    if not arguments.word_scores:
        lattice.lm_scale, lattice.wi_penalty = arguments.lm_scale, arguments.wi_penalty
    try:
        if arguments.output == "slf":
            write_slf(lattice, file)
        else:
            write_kaldi(lattice, file, word_to_id)
    except InputError as error:
        report.fail(InputError(f"{lattice.utterance_id}: {error}"))


@contextmanager
def _profile() -> Iterator[None]:
    import cProfile
    import pstats

    with cProfile.Profile() as profile:
        yield
    pstats.Stats(profile, stream=sys.stderr).sort_stats("tottime").print_stats(25)
