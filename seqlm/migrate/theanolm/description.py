"""A language model's architecture, as it lies among a checkpoint's attributes."""

import re
from typing import Any

from seqlm.core.errors import InputError
from seqlm.core.state import as_text
from seqlm.migrate.checkpoint import Checkpoint

Fields = dict[str, Any]
OPTIMIZER_SUFFIX = re.compile(
    r"_(average|velocity|((mean|sum|max)_(sqr_)?)?gradient|mean_sqr_delta)$"
)
_LISTS = ("inputs", "devices")


def layer_fields(checkpoint: Checkpoint, group: str = "architecture/layers") -> list[Fields]:
    """The fields of each layer, or of each input, in order. Empty if this is no model."""
    attributes = checkpoint.attributes
    entries: list[Fields] = []
    while (path := f"{group}/{len(entries)}") in attributes:
        fields = {k: as_text(v) if isinstance(v, bytes) else v for k, v in attributes[path].items()}
        for name in _LISTS:
            listed = attributes.get(f"{path}/{name}", {})
            fields[name] = [as_text(listed.get(str(index))) for index in range(len(listed))]
        if not all(isinstance(fields.get(name), str) for name in ("name", "type")):
            raise InputError(f"{path} lacks the name or the type of its layer")
        entries.append(fields)
    return entries


def store_fields(
    checkpoint: Checkpoint, entries: list[Fields], group: str = "architecture/layers"
) -> None:
    for index, fields in enumerate(entries):
        path = f"{group}/{index}"
        checkpoint.attributes[path] = {k: v for k, v in fields.items() if k not in _LISTS}
        for name in _LISTS if group.endswith("layers") else ():
            values = fields.get(name, [])
            checkpoint.attributes[f"{path}/{name}"] = {str(i): v for i, v in enumerate(values)}


def require_model(checkpoint: Checkpoint, purpose: str) -> list[Fields]:
    layers = layer_fields(checkpoint)
    if not layers or "vocabulary/words" not in checkpoint.arrays:
        raise InputError(
            f"{purpose} needs a whole language model, with its architecture and vocabulary, "
            "and the source gives only arrays"
        )
    return layers


def with_state(checkpoint: Checkpoint, parameter: str) -> list[str]:
    """The suffixes that `parameter` is stored with: "" and those of an optimizer's arrays."""
    paths = (path for path in checkpoint.arrays if f"{path}_".startswith(f"{parameter}_"))
    return [path.removeprefix(parameter) for path in paths]
