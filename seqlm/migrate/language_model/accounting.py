"""Everything in a checkpoint is used, known to have no effect on its predictions, or an error."""

import re
from collections import defaultdict

import numpy as np

from seqlm.core.errors import InputError
from seqlm.migrate.checkpoint import TF_SLOT, Checkpoint, is_foreign_training_state

_HARMLESS_OMISSIONS = (
    "not arrays",
    "not numbers",
    "not selected",
    "not parameters",
    "training state",
)
_RECORD = re.compile(
    r"(?i)(^|[/_])(loss(es)?|costs?|ppl|perplexit(y|ies)|acc(uracy)?|errs?|history|epochs?|lr|"
    r"learning_rate|rng|(global_)?steps?|iter(ations?)?)(_[^./]*|/[^./]*|_history/\d+)?$"
)
_UNNAMED = re.compile(r"(^|/)Variable(_\d+)?$")
_DIRECTION = re.compile(r"(?i)(^|/)(is_)?(?P<way>backwards?|reversed?|forward)(_lm|_text)?$")


def set_aside(source: Checkpoint) -> None:
    """Take out what is known to have no effect."""
    _remove_learning_rate(source)
    source.remove(is_foreign_training_state, "training state")
    _remove_copies(source)


def check_readable(source: Checkpoint) -> None:
    """A layer whose weights were not read must not pass for absent."""
    for reason, paths in source.left_out.items():
        lost = [path for path in paths if not is_foreign_training_state(path) and "@" not in path]
        if lost and reason not in _HARMLESS_OMISSIONS and not reason.startswith("Theano"):
            raise InputError(
                f"seqlm does not read {lost[0]} ({reason}); "
                "--exclude leaves out what had no part in the model's predictions"
            )
    for path, value in source.loose_values.items():
        match = _DIRECTION.search(path)
        if match and value in (0, 1) and bool(value) != (match["way"].lower() == "forward"):
            raise InputError(
                f"{path} is {value}, so the model read its text backwards; to score text that you "
                "have reversed, --exclude that setting"
            )


def check_used(source: Checkpoint, used: set[str]) -> None:
    left = (path for path, array in source.arrays.items() if path not in used and array.ndim < 2)
    source.remove({*filter(_RECORD.search, left)}.__contains__, "training state")
    source.account_for(used)


def _remove_learning_rate(source: Checkpoint) -> None:
    """TensorFlow 1's scripts give it no name. A scalar that was trained would have slots."""
    slots = [array for path, array in source.arrays.items() if re.search(TF_SLOT, path)]
    unnamed = [path for path in source.arrays if _UNNAMED.search(path)]
    rates = [path for path in unnamed if not source.arrays[path].ndim]
    rates = [path for path in rates if source.arrays[path].dtype.kind == "f"]
    if slots and all(slot.ndim for slot in slots) and len(rates) == 1:
        source.remove(rates.__contains__, "training state")
        source.notes.append(f"assumed that {rates[0]}, which was not trained, is the learning rate")


def _remove_copies(source: Checkpoint) -> None:
    """A file may have both a module and its state dict."""
    members: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for path, array in source.arrays.items():
        group, _, rest = path.partition("/")
        members[group][rest] = array
    kept: dict[frozenset[str], dict[str, np.ndarray]] = {}
    for group in sorted(members, key=lambda group: "state" in group):  # a module tells more
        arrays = members[group]
        first = kept.setdefault(frozenset(arrays), arrays)
        if (
            first is not arrays
            and len(arrays) > 3
            and all(np.array_equal(first[p], arrays[p]) for p in arrays)
        ):
            for rest in arrays:
                del source.arrays[f"{group}/{rest}"]
            source.notes.append(f"{group} is a second copy of the weights")
