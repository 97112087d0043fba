"""Join and split the parameters that are stored in parts, one for each device."""

import re
from collections.abc import Sequence

import numpy as np

from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.state import as_text
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.theanolm.description import OPTIMIZER_SUFFIX, Fields, layer_fields, store_fields
from seqlm.model import shards
from seqlm.model.shards import ORDERS


def join_devices(checkpoint: Checkpoint) -> int:
    """Make each parameter whole, and return how many arrays that gave."""
    layers, arrays, joined = layer_fields(checkpoint), checkpoint.arrays, 0
    orders = {f"layers/{layer['name']}": layer["devices"] for layer in layers if layer["devices"]}
    for path, names in checkpoint.attributes.pop(ORDERS, {}).items():
        orders[path] = [as_text(name) for name in np.ravel(names)]
    for prefix, devices in orders.items():
        first_part = re.compile(rf"({re.escape(prefix)}(?:/.+)?)/{re.escape(devices[0])}(_[^/]+)?")
        for match in filter(None, map(first_part.fullmatch, list(arrays))):
            owner, suffix = match[1], match[2] or ""
            parts = [f"{owner}/{device}{suffix}" for device in devices]
            if missing := [part for part in parts if part not in arrays]:
                raise InputError(f"{owner} cannot be joined: {missing[0]} is missing")
            arrays[owner + suffix] = np.concatenate([arrays.pop(part) for part in parts], axis=-1)
            joined += 1
    if any(layer["devices"] for layer in layers):
        store_fields(checkpoint, [layer | {"devices": []} for layer in layers])
    return joined


def split_devices(checkpoint: Checkpoint, devices: Sequence[str]) -> None:
    if len(set(devices)) < len(devices) or not all(re.fullmatch(r"[^/\s]+", d) for d in devices):
        raise ArgumentError(f"devices need distinct names without slashes, not {list(devices)}")
    join_devices(checkpoint)
    layers, arrays = layer_fields(checkpoint), checkpoint.arrays
    chosen = [layer for layer in layers if _can_split(layer)]
    prefixes = tuple(f"layers/{layer['name']}/" for layer in chosen) if layers else ""
    for path, array in list(arrays.items()):
        owner = OPTIMIZER_SUFFIX.sub("", path)
        is_weight = path.startswith(prefixes) and array.dtype.kind == "f"
        if is_weight and shards.is_splittable(owner, array.ndim) and not path.startswith("seqlm/"):
            for device, part in shards.split(arrays.pop(path), devices).items():
                arrays[f"{owner}/{device}{path.removeprefix(owner)}"] = part
            if not layers:
                checkpoint.attributes.setdefault(ORDERS, {})[owner] = np.array(devices, object)
    for layer in chosen:
        layer["devices"] = list(devices)
    store_fields(checkpoint, layers)


def _can_split(layer: Fields) -> bool:
    return layer["type"] not in ("dropout", "glu", "hsoftmax") and "tied_to" not in layer
