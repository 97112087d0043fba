"""Warn of options that the others leave without effect.

These are no errors, as TheanoLM's recipes pass every option whatever the method.
"""

from collections.abc import Iterator

from seqlm.core.messages import flag, warn
from seqlm.training.options import Options


def warn_of_idle_options(options: Options) -> None:
    changed = {n for n in options.given if getattr(options, n) != getattr(Options, n, None)}
    for names, cause in _idle(options):
        for name in names.split():
            if name in changed:
                changed.remove(name)
                warn(f"{flag(name)} has no effect {cause}")


def _idle(options: Options) -> Iterator[tuple[str, str]]:
    """The names of options, and why they are of no use."""

    def cause(name: str) -> str:
        value = getattr(options, name)
        return f"without {flag(name)}" if value is None else f"with {flag(name)} {value}"

    method, is_sampled = options.optimization_method, options.cost != "cross-entropy"
    if options.vocabulary is None:
        yield "vocabulary_format", cause("vocabulary")
    else:
        yield "num_classes", "as --vocabulary decides the classes"
    if not method.endswith("nesterov"):
        yield "momentum", cause("optimization_method")
    if method in ("sgd", "nesterov", "adagrad"):
        yield "gradient_decay_rate", cause("optimization_method")
    if method != "adam":
        yield "sqr_gradient_decay_rate", cause("optimization_method")
    if method in ("sgd", "nesterov") and not is_sampled:
        yield "numerical_stability_term", cause("optimization_method")
    if not is_sampled:
        yield "num_noise_samples noise_distribution noise_sharing noise_dampening", cause("cost")
    if options.noise_distribution != "unigram":
        yield "noise_dampening", cause("noise_distribution")
    if options.stopping_criterion == "epoch-count":
        yield "min_epochs", cause("stopping_criterion")
    if options.stopping_criterion != "annealing-count":
        yield "max_annealing_count", cause("stopping_criterion")
    if options.min_epochs > options.max_epochs:
        yield "min_epochs", f"beyond --max-epochs {options.max_epochs}"
    # Both of the other criteria count annealings. To ask for none of those is never idle.
    on_annealing = "min_epochs max_annealing_count"
    on_annealing += " stopping_criterion" * (options.stopping_criterion != "epoch-count")
    if options.patience < 0:
        yield on_annealing, cause("patience")
    if options.validation_file is None:
        on_annealing += " patience" * (options.patience >= 0)
        yield f"validation_frequency validation_samples {on_annealing}", cause("validation_file")
