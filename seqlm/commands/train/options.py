"""The options of `seqlm train`: all of TheanoLM's, with its defaults, and seqlm's own."""

import argparse
from typing import Any

from seqlm.commands.devices import add_device_arguments
from seqlm.commands.numbers import amount, count, fraction, positive, size

METHODS = ("sgd", "nesterov", "adagrad", "adadelta", "rmsprop-sgd", "rmsprop-nesterov", "adam")
DEFAULT_ARCHITECTURE, DEFAULT_LEARNING_RATE = "lstm300", 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for title, add in (
        ("text", _add_text),
        ("model", _add_model),
        ("batches", _add_batches),
        ("optimization", _add_optimization),
        ("clipping and regularization", _add_restraints),
        ("cost", _add_cost),
        ("validation and stopping", _add_stopping),
        ("saving and reporting", _add_reporting),
    ):
        add(_Group(parser.add_argument_group(title)))
    add_device_arguments(parser)


class _Group:
    """Adds an option from its usage, such as "--name N", and puts its default in its help."""

    def __init__(self, group: Any) -> None:
        self._group = group

    def __call__(
        self, usage: str, text: str, kind: Any = str, default: Any = None, **more: Any
    ) -> None:
        *names, metavar = usage.split()
        if isinstance(kind, tuple):
            kind, more["choices"], text = str, kind, f"{text}: {', '.join(kind)}"
        if default not in (None, []):
            text = f"{text} (default: {default})"
        self._group.add_argument(
            *names, metavar=metavar, type=kind, default=default, help=text, **more
        )

    def flag(self, name: str, text: str) -> None:
        self._group.add_argument(name, action="store_true", help=text)


def _add_text(add: _Group) -> None:
    add("model_path MODEL-FILE", "where to keep the model; an existing one is trained further")
    add("--training-set FILE", "text, a sentence on each line", nargs="+", required=True)
    add("--validation-file FILE", "held-out text, which picks the model and steers annealing")
    add("--encoding NAME", "of all the text files, if it is not UTF-8 or UTF-16")


def _add_model(add: _Group) -> None:
    add("--vocabulary FILE", "the words to predict (default: all those of the training set)")
    formats = ("words", "classes", "srilm-classes")
    add("--vocabulary-format FORMAT", "how that file is laid out", formats, "words")
    add("--num-classes N", "without --vocabulary, deal the words into N classes", size)
    add(
        "--architecture FILE",
        f"a description, lstm300 or lstm1500 (default: the model's, or {DEFAULT_ARCHITECTURE})",
    )
    add("--initial-model FILE", "start a new model from this one's vocabulary and weights")
    add(
        "--dtype TYPE", "the precision, by default the model's or the first", ("float32", "float64")
    )
    add("--random-seed N", "fixes a new model's weights, shuffling, dropout and noise", count)


def _add_batches(add: _Group) -> None:
    add("--batch-size N", "sequences in a batch", size, 16)
    add("--sequence-length N", "split longer sentences; in a stream, a batch's steps", size, 100)
    add.flag("--stream", "read the text as one stream, and carry the state from batch to batch")
    add(
        "--sampling FRACTION",
        "how much of each training file an epoch takes",
        amount,
        [],
        nargs="*",
    )
    add("--weights WEIGHT", "multiplies the loss of each training file", amount, [], nargs="*")


def _add_optimization(add: _Group) -> None:
    add("--optimization-method NAME", "the update rule", METHODS, "adagrad")
    add(
        "--learning-rate RATE",
        f"before any annealing (default: the model's, or {DEFAULT_LEARNING_RATE})",
        positive,
    )
    add("--learning-rate-schedule JSON", "a serialized schedule over the updates, or a file of one")
    add("--momentum X", "of nesterov and rmsprop-nesterov", fraction, 0.9)
    add("--gradient-decay-rate X", "of the means of adadelta, rmsprop and adam", fraction, 0.9)
    add("--sqr-gradient-decay-rate X", "of adam's mean square", fraction, 0.999)
    add("--numerical-stability-term X", "keeps divisors and logarithms from 0", amount, 1e-6)
    add("--ema-momentum X", "make the model a moving average of the weights", fraction)
    add("--average-from N", "make the model the mean of the weights from update N on", count)


def _add_restraints(add: _Group) -> None:
    add(
        "--gradient-normalization --max-gradient-norm NORM",
        "limit the whole update, after the method has adapted it; 0 for no limit",
        amount,
        5.0,
    )
    add("--global-clipnorm NORM", "limit the norm of all the gradients together", positive)
    add("--clipnorm NORM", "limit the norm of each parameter's gradient", positive)
    add("--clipvalue X", "limit each element of the gradients", positive)
    add("--l1-regularization X", "add X times the sum of the weights' magnitudes", amount)
    add("--l2-regularization X", "add X times the sum of the weights' squares", amount)
    add("--weight-decay X", "shrink the weights by X times the rate at each update", amount)


def _add_cost(add: _Group) -> None:
    add("--cost NAME", "what to minimize", ("cross-entropy", "nce", "blackout"), "cross-entropy")
    add("--num-noise-samples K", "for each word, with nce and blackout", size, 5)
    distributions = ("uniform", "log-uniform", "unigram")
    add("--noise-distribution NAME", "where they come from", distributions, "uniform")
    add("--noise-dampening X", "the power that unigram noise is raised to", amount, 0.5)
    add("--noise-sharing NAME", "draw once for a time step or for a batch", ("seq", "batch"))
    add.flag("--exclude-unk", "leave <unk> out of the cost and of the validation perplexity")


def _add_stopping(add: _Group) -> None:
    add("--validation-frequency N", "validations in an epoch", size, 5)
    add("--validation-samples N", "take the median over N successive updates", size, 1)
    add(
        "--patience N",
        "after more than N validations without a gain, go back to the best model and halve the "
        "rate; never if negative",
        int,
        4,
    )
    criteria = ("epoch-count", "no-improvement", "annealing-count")
    add("--stopping-criterion --stopping-condition NAME", "when to stop", criteria, criteria[2])
    add("--min-epochs N", "ignore that criterion for N epochs", count, 1)
    add("--max-epochs N", "stop after N epochs in any case", count, 100)
    add("--max-annealing-count N", "the halvings that annealing-count allows", count, 0)
    add("--max-updates N", "save and pause once the model has had N updates in all", count)


def _add_reporting(add: _Group) -> None:
    add("--checkpoint-interval SECONDS", "between saves of the point to resume from", positive, 600)
    add("--log-interval N", "updates between lines of progress; 0 for none", int, 1000)
    add.flag("--print-graph", "print the compiled graph of an update")
    add.flag("--profile", "report where the updates spend their time")
