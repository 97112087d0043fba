"""`seqlm rerank`: score n-best lists with a model, and sort each utterance's hypotheses anew."""

import argparse
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from seqlm.commands import hypotheses
from seqlm.commands.devices import add_device_arguments, default_device
from seqlm.commands.messages import flag
from seqlm.commands.textoptions import add_encoding_argument, check_shortlist
from seqlm.core.errors import ArgumentError, InputError

if TYPE_CHECKING:
    from seqlm.lattice import Hypothesis
    from seqlm.lattice.nbest import NBestLists

_KALDI_FILES = ("ac_costs", "lm_costs", "kaldi_vocabulary")
_HYPOTHESES_AT_ONCE = 5000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model_path", metavar="MODEL", help="the model file")
    parser.add_argument("lists", metavar="FILE", nargs="*", help="default: standard input")
    inputs = parser.add_argument_group("n-best lists")
    option = inputs.add_argument
    option("--nbest-list", metavar="FILE", help="more files, one path a line")
    option(
        "--nbest-format",
        choices=("srilm", "kaldi"),
        default="srilm",
        help="srilm: a file an utterance, or an id at the start of each line (the default); "
        "kaldi: the table of words from nbest-to-linear",
    )
    option("--ac-costs", metavar="FILE", help="Kaldi's table of acoustic costs")
    option("--lm-costs", metavar="FILE", help="Kaldi's table of graph costs")
    option("--kaldi-vocabulary", metavar="FILE", help="words.txt, if the words are given as ids")
    add_encoding_argument(inputs)
    hypotheses.add_result_arguments(parser).add_argument(
        "--output",
        choices=(*hypotheses.STYLES, "costs"),
        default="ref",
        help="ref: ID WORDS (the default); trn: WORDS (ID); full: ID ACOUSTIC LM TOTAL COUNT "
        "WORDS; costs: every hypothesis's key and interpolated LM cost, for linear-to-nbest",
    )
    hypotheses.add_weight_arguments(parser)
    add_device_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from seqlm.lattice import DecodingOptions
    from seqlm.lattice.reranking import Rescorer
    from seqlm.text import open_output

    options = DecodingOptions(**hypotheses.weight_options(arguments))
    report = hypotheses.Report(arguments)
    paths = hypotheses.listed_paths(arguments.lists, arguments.nbest_list, arguments)
    read = _read_kaldi if arguments.nbest_format == "kaldi" else _read_srilm
    lists = read(paths, arguments, report)

    from seqlm.network import Network
    from seqlm.scoring import TextScorer

    network = Network.from_file(arguments.model_path, default_device=default_device(arguments))
    check_shortlist(arguments, network.vocabulary)
    scorer = TextScorer(network, use_shortlist=False)  # the rescorer applies --shortlist
    rescorer = Rescorer(scorer.score_sentences, network.vocabulary, options)
    with open_output(arguments.output_file) as file:
        for batch in _batches(lists.items()):
            for utterance_id, entries in rescorer.rescore(batch).items():
                ranked = sorted(entries.values(), key=lambda entry: -entry.total_logprob)
                report.compare(utterance_id, ranked[0])
                if arguments.output == "costs":
                    file.writelines(f"{key} {rescorer.cost(entries[key])}\n" for key in entries)
                else:
                    report.write(file, utterance_id, ranked)
    return report.finish()


def _read_srilm(
    paths: list[str], arguments: argparse.Namespace, report: hypotheses.Report
) -> "NBestLists":
    from seqlm.lattice.nbest import read_srilm_nbest

    for name in _KALDI_FILES:
        if getattr(arguments, name) is not None:
            raise ArgumentError(f"{flag(name)} needs --nbest-format kaldi")
    lists: NBestLists = {}
    for path in paths:
        try:
            found = read_srilm_nbest(path, encoding=arguments.encoding)
            if repeated := [utterance_id for utterance_id in found if utterance_id in lists]:
                raise InputError(f"{path}: an earlier file has the utterance {repeated[0]} too")
            lists.update(found)
        except (InputError, OSError) as error:
            report.fail(error)
    return lists


def _read_kaldi(
    paths: list[str], arguments: argparse.Namespace, _: hypotheses.Report
) -> "NBestLists":
    from seqlm.lattice import read_kaldi_vocabulary
    from seqlm.lattice.nbest import read_kaldi_nbest

    if len(paths) > 1:
        raise ArgumentError("--nbest-format kaldi reads one table of words; join them with cat")
    if arguments.ac_costs is None and arguments.output != "costs":
        raise ArgumentError("ranking Kaldi's hypotheses needs --ac-costs")
    if arguments.lm_costs is None and arguments.nnlm_weight != 1:
        raise ArgumentError("--nnlm-weight needs --lm-costs")
    symbols, encoding = arguments.kaldi_vocabulary, arguments.encoding
    word_to_id = None if symbols is None else read_kaldi_vocabulary(symbols, encoding=encoding)
    return read_kaldi_nbest(
        paths[0], arguments.ac_costs, arguments.lm_costs, word_to_id, encoding=encoding
    )


def _batches(lists: Iterable[tuple[str, dict[str, "Hypothesis"]]]) -> Iterator["NBestLists"]:
    batch: NBestLists = {}
    size = 0
    for utterance_id, entries in lists:
        batch[utterance_id] = entries
        size += len(entries)
        if size >= _HYPOTHESES_AT_ONCE:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch
