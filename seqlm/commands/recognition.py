"""The flags by which `decode`, `rerank` and `tune` read a recognizer's output and weigh it."""

import argparse
import logging
from collections.abc import Container, Iterator, Mapping
from dataclasses import fields
from functools import cached_property

from seqlm.commands.messages import describe
from seqlm.commands.overwriting import check_outputs
from seqlm.commands.textoptions import add_encoding_argument
from seqlm.core.errors import ArgumentError
from seqlm.core.messages import flag, warn
from seqlm.lattice import (
    DecodingOptions,
    Lattice,
    read_kaldi_nbest,
    read_kaldi_vocabulary,
    read_lattices,
    read_srilm_nbest,
)
from seqlm.lattice.files import MISSING_IDS, listed_paths
from seqlm.lattice.nbest import NBestLists

FORMATS = ("slf", "kaldi")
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


def add_lattice_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("lattices")
    option = group.add_argument
    option("--lattices", metavar="FILE", nargs="*", default=[], help="default: standard input")
    option("--lattice-list", metavar="FILE", help="more lattice files, one path a line")
    option(
        "--lattice-format",
        choices=FORMATS,
        default="slf",
        help="slf: HTK's (the default); kaldi: an archive, text or binary, or an .scp list",
    )
    option(
        "--missing-ids",
        choices=MISSING_IDS,
        help="name a lattice that has no id after its file, or by its number as TheanoLM does "
        "(default: file, until a lattice has an id of its own)",
    )
    option("--unk-from-lattice", action="store_true", help="an unknown word keeps its LM score")
    option = parser.add_argument_group("pruning").add_argument
    for name, metavar, kind, default, text in _PRUNING:
        option(flag(name), metavar=metavar, type=kind, default=default, help=text)
    return group


def add_list_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("n-best lists")
    option = group.add_argument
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
    return group


def add_word_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("words")
    option = group.add_argument
    add_encoding_argument(group)
    option("--kaldi-vocabulary", metavar="FILE", help="words.txt, where words are given as ids")
    option(
        "--drop-fillers",
        action="store_true",
        help="labels such as <sil>, [NOISE], ++UH++ and !SIL are no words",
    )
    option(
        "--filler",
        metavar="LABEL",
        dest="fillers",
        action="append",
        default=[],
        help="another label that is no word; may be repeated",
    )
    option("--drop-pronunciation-marks", action="store_true", help="read word(2) as word")
    option(
        "--fold-case",
        action="store_true",
        help="look an unknown word up in other cases, and ignore case in the error rate",
    )
    option(
        "--shortlist",
        action="store_true",
        help="share the probability of <unk> among the words outside the shortlist, by frequency",
    )


def decoding_options(
    arguments: argparse.Namespace, without: Container[str] = ()
) -> DecodingOptions:
    """Each option is the flag of the same name, where the command has one."""
    names = [field.name for field in fields(DecodingOptions) if field.name in arguments]
    given = {name: getattr(arguments, name) for name in names if name not in without}
    options = DecodingOptions(**given, use_shortlist=arguments.shortlist)
    if options.prune_relative and options.beam is options.max_tokens_per_node is None:
        warn("--prune-relative has no effect without --beam or --max-tokens-per-node")
    return options


class Inputs:
    """Reads what the flags name. A faulty lattice or list is reported, and the rest are read."""

    def __init__(self, arguments: argparse.Namespace, named: list[str], listed: str | None) -> None:
        self._arguments, self._encoding = arguments, arguments.encoding
        self.paths = listed_paths(named, listed, self._encoding)
        check_outputs(arguments, self.paths)
        self.failures = 0

    def fail(self, error: Exception) -> None:
        self.failures += 1
        log.error("error: %s", describe(error))

    @cached_property
    def word_to_id(self) -> Mapping[str, int]:
        if self._arguments.kaldi_vocabulary is None:
            raise ArgumentError("Kaldi lattices need --kaldi-vocabulary")
        return read_kaldi_vocabulary(self._arguments.kaldi_vocabulary, encoding=self._encoding)

    def lattices(self) -> Iterator[Lattice]:
        return read_lattices(
            self.paths,
            self.word_to_id if self._arguments.lattice_format == "kaldi" else None,
            missing_ids=self._arguments.missing_ids,
            encoding=self._encoding,
            on_error=self.fail,
        )

    def lists(self, *, ranked: bool = True) -> NBestLists:
        arguments = self._arguments
        if arguments.nbest_format == "srilm":
            for name in ("ac_costs", "lm_costs", "kaldi_vocabulary"):
                if getattr(arguments, name) is not None:
                    raise ArgumentError(f"{flag(name)} needs --nbest-format kaldi")
            return read_srilm_nbest(*self.paths, encoding=self._encoding, on_error=self.fail)
        if len(self.paths) > 1:
            raise ArgumentError("--nbest-format kaldi reads one table of words; join them with cat")
        if ranked and arguments.ac_costs is None:
            raise ArgumentError("ranking Kaldi's hypotheses needs --ac-costs")
        word_to_id = None if arguments.kaldi_vocabulary is None else self.word_to_id
        tables = self.paths[0], arguments.ac_costs, arguments.lm_costs
        return read_kaldi_nbest(*tables, word_to_id, encoding=self._encoding)
