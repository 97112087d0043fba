"""Options that others leave without effect: an error, or a warning if the run lacks nothing."""

from collections.abc import Iterator

from seqlm.core.errors import ArgumentError
from seqlm.core.messages import flag, warn
from seqlm.training.options import Options

# Unlike --patience, these ask for no annealing and no early stop.
_ONLY_ABOUT_VALIDATING = ("validation_frequency", "validation_samples", "min_epochs")


def check_combination(options: Options) -> None:
    """Stop at an option without effect, if the run may then not be the one that was meant.

    Where the caller has chosen the part that leaves it unused, nothing is in doubt, and it warns.
    """
    if options.sequence_length < 2 and not (options.stream or options.recipe):
        raise ArgumentError("--sequence-length counts <s> too, so it must be at least 2")
    changed = {n for n in options.given if getattr(options, n) != getattr(Options, n, None)}
    if "momentum" in options.given and options.optimization_method == "sgd":
        changed.add("momentum")  # in other libraries, SGD has one
    for names, cause in _unused(options):
        value = getattr(options, cause)
        setting = f"without {flag(cause)}" if value is None else f"with {flag(cause)} {value}"
        for name in (name for name in names.split() if name in changed):
            changed.remove(name)
            message = f"{flag(name)} has no effect {setting}"
            report_unused(options, message, _remedy(name, cause, options))


def report_unused(options: Options, message: str, remedy: str | None) -> None:
    if remedy and not options.allow_unused_options:
        raise ArgumentError(f"{message}; {remedy}, or give --allow-unused-options")
    warn(message)


def _remedy(name: str, cause: str, options: Options) -> str | None:
    """How to get what an unused option asks for, or None if the run lacks nothing."""
    if name == "momentum":
        return "choose the method nesterov or rmsprop-nesterov" if options.momentum else None
    if name == "num_classes" and options.vocabulary_format in ("words", "counts"):
        return "make classes of those words with `seqlm cluster --vocabulary`"
    if name == "vocabulary_format":
        return None if options.stored or options.initial_model else "name the file"
    if cause == "validation_file" and name in _ONLY_ABOUT_VALIDATING:
        return None
    return None if cause in options.given | options.stored else f"set {flag(cause)}"


def _unused(options: Options) -> Iterator[tuple[str, str]]:
    """The names of options, and that of the option whose value leaves them unused."""
    method, is_sampled = options.optimization_method, options.cost != "cross-entropy"
    yield "vocabulary_format" if options.vocabulary is None else "num_classes", "vocabulary"
    if not method.endswith("nesterov"):
        yield "momentum", "optimization_method"
    if method in ("sgd", "nesterov", "adagrad"):
        yield "gradient_decay_rate", "optimization_method"
    if not options.uses_adam:
        yield "sqr_gradient_decay_rate", "optimization_method"
    if method in ("sgd", "nesterov") and not is_sampled:
        yield "numerical_stability_term", "optimization_method"
    if not is_sampled:
        yield "num_noise_samples noise_distribution noise_sharing noise_dampening", "cost"
    if options.noise_distribution != "unigram":
        yield "noise_dampening", "noise_distribution"
    if options.stopping_criterion == "epoch-count":
        yield "min_epochs", "stopping_criterion"
    if options.stopping_criterion != "annealing-count":
        yield "max_annealing_count", "stopping_criterion"
    if options.min_epochs > options.max_epochs:
        yield "min_epochs", "max_epochs"
    # Both of the other criteria count annealings. To ask for none of those always has its effect.
    on_annealing = "min_epochs max_annealing_count"
    on_annealing += " stopping_criterion" * (options.stopping_criterion != "epoch-count")
    if options.patience < 0:
        yield on_annealing, "patience"
    if options.validation_file is None:
        on_annealing += " patience" * (options.patience >= 0)
        yield f"validation_frequency validation_samples {on_annealing}", "validation_file"
