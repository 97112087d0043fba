"""Which of a file's arrays only training needs.

A slot is an optimizer's array for a parameter, at the parameter's path with a suffix. The
attributes of `groups.SLOTS` give each slot's suffix, and an empty one for each parameter.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress

from seqlm.core.store import State, Store, as_text
from seqlm.model import groups

# TheanoLM and the first seqlm listed nothing. The earliest releases put a dot before the suffix.
KNOWN_SUFFIX = re.compile(
    r"[_.](average|velocity|((mean|sum|max)_(sqr_)?)?gradient|mean_sqr_delta)$"
)
_GROUPS = (groups.TRAINER, groups.ITERATOR, groups.OPTIMIZER, groups.STOPPER, groups.OWN)
STREAM_MARK = "trained_on_stream"  # an attribute of the architecture, so that it outlasts stripping
_NEEDED_TO_RUN = (groups.DEVICES, groups.ESTIMATOR)


def record_suffix(store: Store, path: str, suffix: str) -> None:
    """Say that the array at `path`, whole or in parts, is a slot or, with "", a parameter."""
    if not groups.is_within(path, groups.OWN):
        store.annotate(groups.SLOTS, {path.lstrip("/"): suffix})


def slot_suffixes(store: Store) -> dict[str, str]:
    """The suffix of each slot by its path, in a store in memory."""
    listed = {p: as_text(suffix) for p, suffix in store.attributes.get(groups.SLOTS, {}).items()}
    by_length = sorted(set(listed.values()) - {""}, key=len, reverse=True)

    def suffix_of(path: str) -> str:
        if path in listed:
            return listed[path]
        owner = path.rpartition("/")[0]  # if this is the part for a device
        for suffix in by_length:
            if path.endswith(suffix) and listed.get(owner + suffix) == suffix:
                return suffix
        return _guess(path, store)

    return {path: suffix for path in store.arrays if (suffix := suffix_of(path))}


def with_slots(store: Store, parameter: str) -> list[str]:
    """The suffixes that a layer's parameter is stored with, its own empty one included."""
    paths = (path for path in store.arrays if f"{path}_".startswith(f"{parameter}_"))
    return [path.removeprefix(parameter) for path in paths]


def is_bookkeeping(path: str) -> bool:
    """Whether `path` is in one of the groups that a trainer keeps beside the model."""
    return groups.is_within(path.replace(".", "/"), *_GROUPS)  # the earliest releases had dots


def training_state(store: Store, is_foreign: Callable[[str], bool] = lambda _: False) -> set[str]:
    """The arrays and groups that a store in memory can run without.

    `is_foreign` knows those of other libraries by their paths.
    """
    paths = {*store.arrays, *store.attributes} - {*_NEEDED_TO_RUN}
    by_name = {p for p in paths if is_bookkeeping(p) or is_foreign(p) or _guess(p, store)}
    listed = store.attributes.get(groups.SLOTS, {})
    if misnamed := {path for path in by_name if listed.get(path) == ""}:
        by_name -= {*misnamed, groups.SLOTS}  # without the list they would be mistaken again
    return by_name | set(slot_suffixes(store))


def trained_on_stream(state: State) -> bool:
    """Whether the model's last training carried the state from one sentence to the next."""
    attributes = Store.of(state).attributes
    if attributes.get(groups.ARCHITECTURE, {}).get(STREAM_MARK):
        return True
    with suppress(KeyError, TypeError, ValueError):  # release 0.1 has it only among the options
        record = json.loads(attributes[groups.RECORD]["record"])
        return bool(record["model_updates"] and record["settings"]["stream"])
    return False


def _guess(path: str, store: Store) -> str:
    match = KNOWN_SUFFIX.search(path)
    return match[0] if match and path[: match.start()] in store.arrays else ""
