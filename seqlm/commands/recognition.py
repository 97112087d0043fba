"""The flags by which `decode`, `rerank` and `tune` read a recognizer's output and weigh it."""

import argparse
import logging
from collections.abc import Container, Iterator, Mapping
from dataclasses import fields
from functools import cached_property
from typing import Any

from seqlm.commands.messages import describe
from seqlm.commands.outputs import check_outputs
from seqlm.core.errors import ArgumentError
from seqlm.core.messages import flag, warn
from seqlm.lattice import (
    DecodingOptions,
    Lattice,
    read_kaldi_nbest,
    read_kaldi_vocabulary,
    read_lattices,
    read_references,
    read_srilm_nbest,
)
from seqlm.lattice.accuracy import REFERENCE_FORMATS
from seqlm.lattice.files import MISSING_IDS, listed_paths
from seqlm.lattice.nbest import NBestLists
from seqlm.lattice.slf import SLF_DIALECTS

FORMATS = ("slf", "kaldi")
_PRUNING = (
    (
        "max_tokens_per_node",
        "T",
        int,
        None,
        "keep the T best tokens at a node, in place of the default pruning",
    ),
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
        "when a lattice has more than N tokens at once, prune and warn, or with --exact stop "
        "(default: 100000 where nodes have no limit)",
    ),
)
_WHERE_LACKING = "(default: where the model lacks the label as it stands)"
_WORD_SWITCHES = (
    (
        "--drop-fillers",
        "drop_fillers",
        f"labels such as <sil>, [NOISE], ++UH++ and !SIL are no words {_WHERE_LACKING}",
    ),
    (
        "--drop-pronunciation-marks",
        "drop_pronunciation_marks",
        f"read word(2) as word {_WHERE_LACKING}",
    ),
    (
        "--fold-case",
        "fold_case",
        f"ignore case in looking a word up, and in the error rate {_WHERE_LACKING}",
    ),
    (
        "--shortlist",
        "use_shortlist",
        "a word outside the shortlist gets its own share of <unk>, by frequency (the default)",
    ),
    (
        "--share-unk",
        "share_unk",
        "an unknown word gets a rare word's share of <unk>, not all of it (the default)",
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
        default="file",
        help="name a lattice that has no id after its file (the default), or by its number",
    )
    option(
        "--slf-dialect",
        choices=SLF_DIALECTS,
        default="htk",
        help="theanolm: read only a= and l=, unscaled, and no word on the first node",
    )
    option("--unk-from-lattice", action="store_true", help="an unknown word keeps its LM score")
    option = parser.add_argument_group("pruning").add_argument
    option("--exact", action="store_true", help="prune nothing, which can take very long")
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
    option = parser.add_argument_group("words").add_argument
    option("--kaldi-vocabulary", metavar="FILE", help="words.txt, where words are given as ids")
    option(
        "--filler",
        metavar="LABEL",
        dest="fillers",
        action="append",
        default=[],
        help="another label that is no word; may be repeated",
    )
    for name, dest, text in _WORD_SWITCHES:
        option(name, dest=dest, action=argparse.BooleanOptionalAction, help=text)


def add_reference_arguments(group: argparse._ArgumentGroup, purpose: str) -> None:
    option = group.add_argument
    option("--reference", metavar="FILE", help=f"what was said, as ref or trn lines, {purpose}")
    option(
        "--reference-format",
        choices=REFERENCE_FORMATS,
        help="ref: ID WORDS; trn: WORDS (ID) (default: the one that the lines have)",
    )
    option(
        "--partial",
        action="store_true",
        help="leave out the references that have no hypothesis, rather than count them as errors",
    )


def references(arguments: argparse.Namespace) -> dict[str, tuple[str, ...]] | None:
    if arguments.reference is not None:
        style = arguments.reference_format
        return read_references(arguments.reference, encoding=arguments.encoding, style=style)
    for name in ("reference_format", "partial"):
        if getattr(arguments, name):
            raise ArgumentError(f"{flag(name)} needs --reference")
    return None


def decoding_options(
    arguments: argparse.Namespace, without: Container[str] = ()
) -> DecodingOptions:
    """Each option is the argument of the same name, where the command has one and it is set."""
    names = [field.name for field in fields(DecodingOptions) if field.name not in without]
    values = {name: getattr(arguments, name, None) for name in names}
    given: dict[str, Any] = {name: value for name, value in values.items() if value is not None}
    options = DecodingOptions(**given)
    has_limit = options.default_tokens or options.max_tokens_per_node or options.beam is not None
    if options.prune_relative and not has_limit:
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
            slf_dialect=self._arguments.slf_dialect,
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
