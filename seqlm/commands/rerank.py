"""`seqlm rerank`: score n-best lists with a model, and sort each utterance's hypotheses anew."""

import argparse
from dataclasses import replace

from seqlm.commands import hypotheses, recognition
from seqlm.commands.options import add_encoding_argument, add_model_arguments, open_model
from seqlm.core.errors import ArgumentError
from seqlm.lattice import rerank
from seqlm.lattice.options import Weights
from seqlm.lattice.words import WordRules


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model_path", metavar="MODEL", help="the model file")
    parser.add_argument("lists", metavar="FILE", nargs="*", help="default: standard input")
    recognition.add_list_arguments(parser)
    add_encoding_argument(parser)
    recognition.add_word_arguments(parser)
    hypotheses.add_result_arguments(parser).add_argument(
        "--output",
        choices=(*hypotheses.STYLES, "costs"),
        default="ref",
        help="ref: ID WORDS (the default); trn: WORDS (ID); full: ID ACOUSTIC LM TOTAL COUNT "
        "WORDS; costs: every hypothesis's key and interpolated LM cost, for linear-to-nbest",
    )
    hypotheses.add_weight_arguments(parser)
    add_model_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    options = hypotheses.weighted_options(arguments)
    references = recognition.references(arguments)
    if not (ranks := arguments.output != "costs" or references is not None):
        options = replace(options, default_lm_scale=1.0)  # the costs are unscaled
    inputs = recognition.Inputs(arguments, arguments.lists, arguments.nbest_list)
    if arguments.nbest_format == "kaldi" and not arguments.lm_costs and options.nnlm_weight != 1:
        raise ArgumentError("--nnlm-weight needs --lm-costs")
    lists = inputs.lists(ranked=ranks)
    weights, model = Weights.of(options, "n-best lists"), open_model(arguments)
    report = hypotheses.Report(arguments, inputs, WordRules(model, options), references)
    with report.open() as file:
        for utterance_id, ranked in rerank(model, lists, options).items():
            report.compare(utterance_id, next(iter(ranked.values())))
            if arguments.output == "costs":
                for key in lists[utterance_id]:
                    scores = ranked[key].nn_lm_logprob, ranked[key].lat_lm_logprob
                    file.write(f"{key} {-float(weights.interpolate(*scores))}\n")
            else:
                report.write(file, utterance_id, list(ranked.values()))
    return report.finish()
