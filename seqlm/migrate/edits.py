"""Changes to a checkpoint on its way through."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from seqlm.core.errors import ArgumentError, NumberError
from seqlm.migrate.checkpoint import Checkpoint, ancestors, is_foreign_training_state
from seqlm.model import groups
from seqlm.model.sections import rename_paths
from seqlm.model.training_state import STREAM_MARK, slot_suffixes, trained_on_stream, training_state


def edit_snapshots(checkpoint: Checkpoint, edit: Callable[[Checkpoint], object]) -> None:
    """Edit the model, and alike the copies of it that seqlm's training resumes from."""
    snapshots = {
        prefix: Checkpoint(
            arrays=_take_group(checkpoint.arrays, prefix),
            attributes=_take_group(checkpoint.attributes, prefix),
        )
        for prefix in (f"{group}/" for group in groups.SNAPSHOTS)
    }
    edit(checkpoint)
    for prefix, snapshot in snapshots.items():
        edit(snapshot)
        checkpoint.arrays |= {prefix + path: array for path, array in snapshot.arrays.items()}
        checkpoint.attributes |= {prefix + p: values for p, values in snapshot.attributes.items()}


def _take_group(entries: dict[str, Any], prefix: str) -> dict[str, Any]:
    paths = [path for path in entries if path.startswith(prefix)]
    return {path.removeprefix(prefix): entries.pop(path) for path in paths}


def keep_stream_mark(checkpoint: Checkpoint) -> None:
    """Release 0.1 said only in its training state that a model was trained on a stream."""
    if trained_on_stream(checkpoint):
        checkpoint.annotate(groups.ARCHITECTURE, {STREAM_MARK: 1})


def strip_training_state(checkpoint: Checkpoint) -> None:
    keep_stream_mark(checkpoint)
    unwanted = training_state(checkpoint, is_foreign_training_state)
    checkpoint.remove(unwanted.__contains__, "training state")
    if checkpoint.attributes.get("", {}).pop("training_config", None) is not None:
        checkpoint.leave_out("training state", "@training_config")


def model_paths(checkpoint: Checkpoint) -> set[str]:
    """What a language model needs in order to score. Empty for any other checkpoint."""
    paths = checkpoint.arrays | checkpoint.attributes if groups.ARCHITECTURE in checkpoint else ()
    return {p for p in paths if groups.is_within(p, *groups.MODEL)} - set(slot_suffixes(checkpoint))


def select(checkpoint: Checkpoint, keep: Sequence[str], drop: Sequence[str]) -> None:
    """Keep what matches any of `keep`, if given, and none of `drop`."""
    paths = list(checkpoint.arrays | checkpoint.attributes)
    kept = set(paths)
    if keep:
        kept = {path for pattern in keep for path in _matches(pattern, paths)}
    unread = [path for listed in checkpoint.left_out.values() for path in listed]
    settings = [
        f"{p}/{key}".lstrip("/") for p, m in checkpoint.modules.items() for key in m.settings
    ]
    others = [*checkpoint.modules, *checkpoint.loose_values, *settings, *unread]
    dropped = {path for pattern in drop for path in _matches(pattern, paths + others)}
    _drop_descriptions(checkpoint, dropped)
    kept -= dropped
    kept |= ancestors(kept)
    checkpoint.remove(lambda path: path not in kept, "not selected")


def _drop_descriptions(checkpoint: Checkpoint, dropped: set[str]) -> None:
    """A module stays in its place, so that the others keep their order, but does nothing."""
    for path, module in checkpoint.modules.items():
        module.is_excluded = path in dropped
        for key in [key for key in module.settings if f"{path}/{key}".lstrip("/") in dropped]:
            del module.settings[key]
    for path in dropped:
        checkpoint.loose_values.pop(path, None)
    for listed in checkpoint.left_out.values():
        listed[:] = [path for path in listed if path not in dropped]


def rename(checkpoint: Checkpoint, pattern: str, replacement: str) -> None:
    _matches(pattern, list(checkpoint.arrays))
    try:
        new_paths = {path: re.sub(pattern, replacement, path) for path in checkpoint.arrays}
    except (re.error, IndexError) as error:
        raise ArgumentError(f"{replacement!r} is no valid replacement: {error}") from None
    renamed = Checkpoint()
    for old, new in new_paths.items():
        renamed.add(new, checkpoint.arrays[old])
        if next(reversed(renamed.arrays)) != new:
            raise ArgumentError(f"{old} cannot become {new!r}: that path is invalid or taken")
    if listed := checkpoint.attributes.get(groups.SLOTS):
        checkpoint.attributes[groups.SLOTS] = {new_paths.get(p, p): s for p, s in listed.items()}
    rename_paths(checkpoint, lambda path: new_paths.get(path, path))
    attributes = {}
    for path, values in checkpoint.attributes.items():
        # A group moves as the arrays in it do.
        group = re.sub(pattern, replacement, f"{path}/").strip("/") if path else ""
        if (new := new_paths.get(path, group)) in attributes:
            raise ArgumentError(f"the attributes of {path} cannot move to {new!r}: it has its own")
        attributes[new] = values
    checkpoint.arrays, checkpoint.attributes = renamed.arrays, attributes


def change_float_width(checkpoint: Checkpoint, dtype: str) -> None:
    """In a language model only the layers change: probabilities and histories stay exact."""
    is_model = groups.ARCHITECTURE in checkpoint
    for path, array in checkpoint.arrays.items():
        if path == groups.TIMESTEP:  # TheanoLM wants it as wide as the weights
            checkpoint.arrays[path] = array.astype(np.promote_types(dtype, "float32"))
        elif array.dtype.kind == "f" and _is_weight(path, is_model):
            try:
                with np.errstate(over="raise"):
                    checkpoint.arrays[path] = array.astype(dtype)
            except FloatingPointError:
                raise NumberError(f"{path} has values too large for {dtype}") from None


def _is_weight(path: str, is_model: bool) -> bool:
    return (
        groups.is_within(path, groups.LAYERS)
        if is_model
        else not groups.is_within(path, groups.OWN)
    )


def _matches(pattern: str, paths: list[str]) -> list[str]:
    try:
        found = list(filter(re.compile(pattern).search, paths))
    except re.error as error:
        raise ArgumentError(f"{pattern!r} is no regular expression: {error}") from None
    if not found:
        raise ArgumentError(f"no path matches {pattern!r}; --list shows them")
    return found
