"""The options of training: all of TheanoLM's, and seqlm's own.

Each is a keyword of `seqlm.train` and a flag of `seqlm train`, and is declared as
`name: Annotated[type, kind, help] = default`. A `Literal` or a `bool` needs no kind. A group's
docstring is its title.
"""

import copy
import os
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple, Protocol, get_args, get_origin

from seqlm.core.atomic import StrPath
from seqlm.core.checks import (
    check_flag,
    check_integer,
    check_number,
    check_positive,
    check_rate,
    choose,
)
from seqlm.core.errors import ArgumentError
from seqlm.core.messages import flag
from seqlm.model.architecture import Architecture
from seqlm.model.elements import Format

DEFAULT_ARCHITECTURE, DEFAULT_LEARNING_RATE = "lstm300", 0.1
USUAL_ADAM_RATE = 0.01
Method = Literal[
    "sgd", "nesterov", "adagrad", "adadelta", "rmsprop-sgd", "rmsprop-nesterov", "adam", "lazy-adam"
]
Criterion = Literal["epoch-count", "no-improvement", "annealing-count"]

_EXCLUSIVE = (
    ("learning_rate", "learning_rate_schedule"),
    ("ema_momentum", "average_from"),
    ("stream", "sampling"),
    ("sentencepiece", "characters"),
    ("sentencepiece", "vocabulary"),
    ("sentencepiece", "min_count"),
    ("sentencepiece", "vocabulary_size"),
    ("characters", "vocabulary"),
    ("grow_vocabulary", "num_classes"),
)
_ANNEALING = ("patience", "stopping_criterion", "min_epochs", "max_annealing_count")
_SECONDS_IN = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_TIME = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([dhms]) ?")


class Kind(NamedTuple):
    """What the help calls a value, how to `parse` a typed one, and how to `check` any."""

    placeholder: str
    parse: Callable[[str], object] = str
    check: Callable[[str, Any], object] = lambda name, value: value
    many: bool = False
    choices: tuple[str, ...] | None = None


def _check_file(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ArgumentError(f"{name} must be a path, not {value!r:.60}")
    return os.fspath(value)


def _check_size_or_file(name: str, value: object) -> int | str:
    if isinstance(value, str) and value.isdecimal():
        value = int(value)
    return (_check_file if isinstance(value, str | os.PathLike) else check_integer)(name, value)


def _check_duration(name: str, value: object) -> float:
    """In seconds. A typed number must have its unit."""
    if isinstance(value, str):
        if not value or _TIME.sub("", value.lower()):
            raise ArgumentError(f"{name} must be like 40s, 30m, 2h or 1h30m, not {value!r:.40}")
        value = sum(float(n) * _SECONDS_IN[unit] for n, unit in _TIME.findall(value.lower()))
    return float(check_positive(name, value))


def _several(kind: Kind) -> Kind:
    def check(name: str, value: object) -> list[object]:
        values = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return [kind.check(name, one) for one in values]

    return kind._replace(check=check, many=True)


SWITCH = Kind("", check=check_flag)
NAME = Kind("NAME")
FILE = Kind("FILE", check=_check_file)
SIZE_OR_FILE = Kind("SIZE-OR-FILE", check=_check_size_or_file)
DURATION = Kind("TIME", check=_check_duration)
INTEGER = Kind("N", int, partial(check_integer, minimum=-(2**63)))
COUNT = Kind("N", int, partial(check_integer, minimum=0))
SIZE = Kind("N", int, check_integer)
AMOUNT = Kind("X", float, partial(check_number, minimum=0))
POSITIVE = Kind("X", float, check_positive)
FRACTION = Kind("X", float, check_rate)
FILES, AMOUNTS = _several(FILE), _several(AMOUNT)


class Option(NamedTuple):
    name: str
    default: object
    kind: Kind
    help: str


def options_of(group: type) -> Iterator[Option]:
    """The fields of a dataclass. The help is completed with any choices and the default."""
    for field in fields(group):
        declared, *given, text = get_args(field.type)
        kind = given[0] if given else SWITCH if declared is bool else _choice(declared)
        if kind.choices:
            text += f": {', '.join(kind.choices)}"
        if type(field.default) in (int, float, str):
            text += f" (default: {field.default})"
        yield Option(field.name, field.default, kind, text)


def _choice(declared: object) -> Kind:
    names = get_args(declared if get_origin(declared) is Literal else get_args(declared)[0])
    return NAME._replace(check=partial(choose, choices={n: n for n in names}), choices=names)


class Schedule(Protocol):
    """One of `seqlm.optim.schedules`, which would take Aesara to import."""

    def get_config(self) -> dict[str, Any]: ...


@dataclass(kw_only=True)
class _Text:
    """text"""

    training_set: Annotated[StrPath | Sequence[StrPath], FILES, "text, a sentence on each line"]
    validation_file: Annotated[
        StrPath | None, FILE, "held-out text, which picks the model and steers annealing"
    ] = None
    encoding: Annotated[str | None, NAME, "of all the text files, if it is not UTF-8"] = None
    sentencepiece: Annotated[
        int | StrPath | None,
        SIZE_OR_FILE,
        "model pieces of words: train SentencePiece for so many, or take its .model file",
    ] = None
    characters: Annotated[bool, "model characters, spaces included, and not words"] = False
    normalize_unicode: Annotated[bool, "match words whatever their Unicode normal form"] = True
    allow_unknown: Annotated[bool, "go on with a text most of whose words the model lacks"] = False


@dataclass(kw_only=True)
class _Model:
    """model"""

    recipe: Annotated[
        Literal["recommended", "none"] | None,
        "the first chooses a network and settings that suit the text, and is the default for a new "
        "model with no --architecture and no flag of optimization, clipping, cost or annealing",
    ] = None
    architecture: Annotated[
        StrPath | Architecture | None,
        Kind("FILE"),
        "a description, lstm300 or lstm1500 (default: the model's, the recipe's, or "
        f"{DEFAULT_ARCHITECTURE})",
    ] = None
    architecture_format: Annotated[
        Format, "the second lets fields without effect pass, and takes any reverse_time for true"
    ] = "seqlm"
    vocabulary: Annotated[
        StrPath | None, FILE, "the words to predict (default: from the training set)"
    ] = None
    min_count: Annotated[
        int | None, SIZE, "predict only the words that come so often, in that file or in the text"
    ] = None
    vocabulary_size: Annotated[
        int | None, SIZE, "predict at most so many of the most frequent words, besides the tags"
    ] = None
    vocabulary_format: Annotated[
        Literal["words", "counts", "classes", "srilm-classes"], "how that file is laid out"
    ] = "words"
    num_classes: Annotated[
        int | None, SIZE, "without a vocabulary file, deal the words into so many classes"
    ] = None
    unseen_count: Annotated[
        float, AMOUNT, "within its class, the count of a listed word that the training set lacks"
    ] = 0.5
    initial_model: Annotated[
        StrPath | None, FILE, "start a new model from this one's vocabulary and weights"
    ] = None
    grow_vocabulary: Annotated[
        bool, "add to that model the training set's new words, or those of --vocabulary"
    ] = False
    dtype: Annotated[
        Literal["float32", "float64"] | None, "of the weights, by default the model's or the first"
    ] = None
    random_seed: Annotated[
        int | None, COUNT, "fixes a new model's weights, shuffling, dropout and noise"
    ] = None


@dataclass(kw_only=True)
class _Batches:
    """batches"""

    batch_size: Annotated[int, SIZE, "sequences in a batch"] = 16
    sequence_length: Annotated[
        int, SIZE, "split longer sentences; in a stream, a batch's steps"
    ] = 100
    stream: Annotated[
        bool, "read the text as one stream, and carry the state from batch to batch"
    ] = False
    sampling: Annotated[Sequence[float], AMOUNTS, "the share of each file in an epoch"] = ()
    weights: Annotated[Sequence[float], AMOUNTS, "multiply the loss of each training file"] = ()


@dataclass(kw_only=True)
class _Optimization:
    """optimization"""

    optimization_method: Annotated[Method, "the update rule"] = "adagrad"
    learning_rate: Annotated[
        float | None,
        POSITIVE,
        f"before any annealing (default: the model's, or {DEFAULT_LEARNING_RATE})",
    ] = None
    learning_rate_schedule: Annotated[
        StrPath | Mapping[str, object] | Schedule | None,
        Kind("JSON"),
        "a schedule over the updates, its serialized form, or a file of that",
    ] = None
    momentum: Annotated[float, FRACTION, "of nesterov and rmsprop-nesterov"] = 0.9
    gradient_decay_rate: Annotated[float, FRACTION, "of adadelta, rmsprop and adam's mean"] = 0.9
    sqr_gradient_decay_rate: Annotated[float, FRACTION, "of adam's mean square"] = 0.999
    numerical_stability_term: Annotated[float, AMOUNT, "keeps divisors and logs from 0"] = 1e-6
    ema_momentum: Annotated[
        float | None, FRACTION, "make the model a moving average of the weights"
    ] = None
    average_from: Annotated[
        int | None, COUNT, "make the model the mean of the weights from this update on"
    ] = None


@dataclass(kw_only=True)
class _Restraints:
    """clipping and regularization"""

    gradient_normalization: Annotated[
        float, AMOUNT, "limit the norm of the update, after the method has adapted it; 0 for none"
    ] = 5.0
    clip_adam: Annotated[
        bool, f"keep that default for adam at a rate of {USUAL_ADAM_RATE} or less, where it is 0"
    ] = False
    global_clipnorm: Annotated[float | None, POSITIVE, "limit the norm of all the gradients"] = None
    clipnorm: Annotated[float | None, POSITIVE, "limit each parameter's gradient norm"] = None
    clipvalue: Annotated[float | None, POSITIVE, "limit each element of the gradients"] = None
    l1_regularization: Annotated[float | None, AMOUNT, "the cost of a weight's magnitude"] = None
    l2_regularization: Annotated[float | None, AMOUNT, "the cost of a weight's square"] = None
    weight_decay: Annotated[
        float | None, AMOUNT, "shrink the weights by this times the rate at each update"
    ] = None
    activation_penalty: Annotated[
        float, AMOUNT, "the cost of the mean square of the output layer's inputs"
    ] = 0.0
    change_penalty: Annotated[float, AMOUNT, "the same of their change from step to step"] = 0.0


@dataclass(kw_only=True)
class _Cost:
    """cost"""

    cost: Annotated[Literal["cross-entropy", "nce", "blackout"], "what to minimize"] = (
        "cross-entropy"
    )
    num_noise_samples: Annotated[int, SIZE, "for each word, with nce and blackout"] = 5
    noise_distribution: Annotated[
        Literal["uniform", "log-uniform", "unigram"], "where they come from"
    ] = "uniform"
    noise_dampening: Annotated[float, AMOUNT, "the power that unigram noise is raised to"] = 0.5
    noise_sharing: Annotated[
        Literal["seq", "batch"] | None, "draw once for a time step or for a batch"
    ] = None
    exclude_unk: Annotated[bool, "leave <unk> out of the cost and of validation"] = False


@dataclass(kw_only=True)
class _Stopping:
    """validation and stopping"""

    validation_frequency: Annotated[int, SIZE, "validations in an epoch"] = 5
    validation_samples: Annotated[int, SIZE, "take the median over so many updates"] = 1
    patience: Annotated[
        int,
        INTEGER,
        "after more validations than this without a gain, go back to the best model and halve the "
        "rate; never if negative",
    ] = 4
    stopping_criterion: Annotated[Criterion, "when to stop"] = "annealing-count"
    min_epochs: Annotated[int, COUNT, "ignore that criterion for so many epochs"] = 1
    max_epochs: Annotated[int, COUNT, "stop after so many epochs in any case"] = 100
    max_annealing_count: Annotated[int, COUNT, "the halvings that annealing-count allows"] = 0
    time_limit: Annotated[
        float | str | None,
        DURATION,
        "fit the recipe's width, updates and schedule to a time such as 40s, 30m or 2h",
    ] = None
    max_updates: Annotated[
        int | None, COUNT, "save and pause once the model has had so many updates in all"
    ] = None


@dataclass(kw_only=True)
class _Running:
    """resuming, reporting and devices"""

    reset_options: Annotated[
        bool, "on resuming, take only the learning rate from the file, and not the other options"
    ] = False
    allow_unused_options: Annotated[bool, "only warn of an option that has no effect"] = False
    checkpoint_interval: Annotated[float, POSITIVE, "seconds between saves to resume from"] = 600
    keep_epochs: Annotated[bool, "also keep each epoch's model, as NAME.epoch1.h5 and so on"] = (
        False
    )
    precision: Annotated[
        Literal["float32", "bfloat16"], "of the factors in a float32 model's products"
    ] = "float32"
    log_interval: Annotated[int, INTEGER, "updates between lines of progress; 0 for none"] = 1000
    print_graph: Annotated[bool, "print the compiled graph of an update"] = False
    profile: Annotated[bool, "report where the updates spend their time"] = False
    default_device: Annotated[
        str | None, NAME, "of layers that name none, such as cuda0 (default: as in THEANO_FLAGS)"
    ] = None
    contexts: Annotated[
        str | None, Kind("MAP"), "names for devices, such as 'dev0->cuda0;dev1->cuda1'"
    ] = None


@dataclass
class Options(_Running, _Stopping, _Cost, _Restraints, _Optimization, _Batches, _Model, _Text):
    """Checked options. `given` names those that the caller chose, and `stored` a file's."""

    path: Annotated[StrPath, FILE, "where to keep the model; an existing one is trained further"]

    def __new__(cls, *args: object, **keywords: object) -> "Options":
        options = super().__new__(cls)
        options.given = frozenset(name for name, value in keywords.items() if value is not None)
        return options

    def __post_init__(self) -> None:
        self.given: frozenset[str]
        self.stored: frozenset[str] = frozenset()
        for name, default, kind, _ in options_of(Options):
            if (value := getattr(self, name)) is not None or default is not None:
                setattr(self, name, kind.check(flag(name), value))
        for pair in _EXCLUSIVE:
            if all(map(self._is_on, pair)):
                raise ArgumentError(f"give {flag(pair[0])} or {flag(pair[1])}, not both")
        for name in ("sampling", "weights"):
            if (count := len(getattr(self, name))) > len(self.files):
                raise ArgumentError(
                    f"--{name} has {count} numbers, but --training-set has {len(self.files)} files"
                )
        if self.grow_vocabulary and self.initial_model is None:
            raise ArgumentError("--grow-vocabulary needs --initial-model")
        if self.time_limit and self.recipe == "none":
            raise ArgumentError(
                "--time-limit needs --recipe recommended, which it fits to the time"
            )

    def with_defaults(self, **values: object) -> "Options":
        """A copy that has these values, where neither the caller nor a file has chosen one."""
        options, chosen = copy.copy(self), self.given | self.stored
        vars(options).update({name: v for name, v in values.items() if name not in chosen})
        return options

    def with_stored(self, values: Mapping[str, object]) -> "Options":
        """A copy that has a file's values, but for those that the caller's replace or exclude."""
        pairs = (*_EXCLUSIVE, *(pair[::-1] for pair in _EXCLUSIVE))
        replaced = self.given | {other for one, other in pairs if self._is_on(one)}
        options = copy.copy(self)
        options.stored = frozenset(values.keys() - replaced)
        for name, default, kind, _ in options_of(Options):
            if name in options.stored and (values[name] is not None or default is not None):
                setattr(options, name, kind.check(flag(name), values[name]))
        return options

    def _is_on(self, name: str) -> bool:
        value = getattr(self, name)
        return value is not None and value is not False and value != []

    @property
    def leaves_all_open(self) -> bool:
        """Whether the caller has said nothing of the network or of how to optimize it."""
        groups = (_Optimization, _Restraints, _Cost)
        names = {field.name for group in groups for field in fields(group)} - {"exclude_unk"}
        return not self.given & {"architecture", *names, *_ANNEALING}

    @property
    def uses_adam(self) -> bool:
        return self.optimization_method in ("adam", "lazy-adam")

    @property
    def files(self) -> list[str]:
        """The training set, which the check has made a list."""
        return vars(self)["training_set"]


GROUPS = Options.__bases__[::-1]


def described() -> str:
    """The options, as a section of a docstring."""
    lines = [f"{option.name}: {option.help}" for option in options_of(Options)]
    indents: dict[str, Any] = {"initial_indent": " " * 4, "subsequent_indent": " " * 8}
    wrapped = [textwrap.fill(line, 88, **indents) for line in (lines[-1], *lines[:-1])]
    return "\n".join(["", "Args:", *wrapped])
