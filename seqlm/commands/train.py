"""`seqlm train`."""

import argparse
import logging
from dataclasses import MISSING
from typing import Any

from seqlm.core.differences import THEANOLM_DEFAULTS
from seqlm.core.messages import flag
from seqlm.engine import ranks
from seqlm.kernels.build import working_time
from seqlm.training.options import GROUPS, SWITCH, Option, Options, options_of

log = logging.getLogger(__name__)

# A model's file, a recipe or the name `theanolm` can turn these on, so each has a --no-... too.
_OFTEN_ON = {"stream", "keep_epochs", *THEANOLM_DEFAULTS["train"]}
_OTHER_FLAGS = {
    "gradient_normalization": ["--max-gradient-norm"],
    "stopping_criterion": ["--stopping-condition"],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    *_, path = options_of(Options)
    parser.add_argument("model_path", metavar="MODEL-FILE", help=path.help)
    for group in GROUPS:
        section = parser.add_argument_group(group.__doc__, argument_default=argparse.SUPPRESS)
        for option in options_of(group):
            flags = flag(option.name), *_OTHER_FLAGS.get(option.name, ())
            section.add_argument(*flags, help=option.help, **_form(option))
    parser.set_defaults(theanolm_totals=False)


def _form(option: Option) -> dict[str, Any]:
    kind, is_required = option.kind, option.default is MISSING
    if kind is SWITCH:
        has_negation = option.name in _OFTEN_ON
        return {"action": argparse.BooleanOptionalAction if has_negation else "store_true"}
    return {
        "metavar": kind.placeholder,
        "type": kind.parse,
        "choices": kind.choices,
        "nargs": ("+" if is_required else "*") if kind.many else None,
        "required": is_required,
    }


def run(arguments: argparse.Namespace) -> int:
    started = working_time()
    names = vars(arguments).keys() & {option.name for option in options_of(Options)}
    options = Options(arguments.model_path, **{name: getattr(arguments, name) for name in names})
    if ranks.rank():
        logging.getLogger("seqlm").setLevel(logging.ERROR)
    log.info("Training %s on %s.", options.path, ", ".join(options.files))

    from seqlm.training.session import run_training

    ending = run_training(options, started)
    if ending.best_cost is not None and ranks.rank() == 0:
        kind = (
            "perplexity" if ending.is_causal or arguments.theanolm_totals else "pseudo-perplexity"
        )
        print(f"Best validation set {kind}:", ending.best_cost)
    return 128 + ending.signal if ending.signal else 0
