"""`seqlm sample`."""

import argparse

from seqlm.commands.options import add_model_arguments, add_output_argument, count, open_model, size
from seqlm.scoring import TextSampler
from seqlm.text import open_output

_SENTENCES_AT_ONCE = 4096


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("files")
    group.add_argument("model_path", metavar="MODEL-FILE", help="a model of seqlm's or TheanoLM's")
    add_output_argument(group)

    group = parser.add_argument_group("sampling")
    group.add_argument(
        "--num-sentences",
        metavar="N",
        type=count,
        default=10,
        help="how many sentences (default: 10)",
    )
    group.add_argument(
        "--sentence-length",
        metavar="N",
        type=size,
        help="the most words in one, with its tags and without the seed sequence "
        "(default: 30, or 200 characters)",
    )
    group.add_argument("--seed-sequence", metavar="WORDS", help="start each with these words")
    group.add_argument("--random-seed", metavar="N", type=count, help="makes the output repeatable")
    group.add_argument(
        "--temperature",
        metavar="T",
        type=float,
        default=1.0,
        help="below 1 favours likely words, and 0 takes the likeliest (default: 1)",
    )
    group.add_argument(
        "--top-k", metavar="K", type=size, help="draw among the K likeliest words only"
    )
    group.add_argument(
        "--exclude-unk", dest="never_unk", action="store_true", help="never draw <unk>"
    )
    add_model_arguments(parser, ngram=False)
    parser.set_defaults(normalize_unicode=True)


def run(arguments: argparse.Namespace) -> None:
    model = open_model(arguments)
    sampler = TextSampler(
        model.scorer.predictor,
        arguments.random_seed,
        temperature=arguments.temperature,
        top_k=arguments.top_k,
        exclude_unk=arguments.never_unk,
    )
    tokenizer, prompt = model.vocabulary.tokenizer, arguments.seed_sequence
    length = arguments.sentence_length or (200 if tokenizer.kind == "characters" else 30)
    with open_output(arguments.output_file) as output:
        for remaining in range(arguments.num_sentences, 0, -_SENTENCES_AT_ONCE):
            at_once = min(remaining, _SENTENCES_AT_ONCE)
            for units in sampler.generate(length, at_once, prompt, stop_at_end=True):
                output.write(tokenizer.join(units).removesuffix("\n") + "\n")
