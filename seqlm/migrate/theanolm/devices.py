"""Join and split the parameters that are stored in parts, one for each device."""

import re
from collections.abc import Sequence

from seqlm.core.errors import ArgumentError
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.model import groups, shards
from seqlm.model.elements import Element, named_elements, write_elements
from seqlm.model.layers import LAYER_TYPES
from seqlm.model.training_state import is_bookkeeping, slot_suffixes


def join_devices(checkpoint: Checkpoint) -> None:
    """Make each parameter whole."""
    layers = named_elements(checkpoint)
    shards.join_all(checkpoint)
    if any(layer["devices"] for layer in layers):
        write_elements(checkpoint, [layer | {"devices": []} for layer in layers])


def split_devices(checkpoint: Checkpoint, devices: Sequence[str]) -> None:
    if len(set(devices)) < len(devices) or not all(re.fullmatch(r"[^/\s]+", d) for d in devices):
        raise ArgumentError(f"devices need distinct names without slashes, not {list(devices)}")
    join_devices(checkpoint)
    layers, arrays, suffixes = (
        named_elements(checkpoint),
        checkpoint.arrays,
        slot_suffixes(checkpoint),
    )
    chosen = [groups.layer_path(layer["name"]) for layer in layers if _can_split(layer)]
    orders = {}
    for path, array in list(arrays.items()):
        layout = shards.Layout(tuple(devices), suffixes.get(path, ""))
        owner = path.removesuffix(layout.suffix)
        is_weight = groups.is_within(path, *chosen) if layers else not is_bookkeeping(path)
        if is_weight and array.dtype.kind == "f" and shards.is_splittable(owner, array.ndim):
            arrays |= shards.split(path, arrays.pop(path), layout)
            orders[owner] = devices
    if not layers:
        shards.record_orders(checkpoint, orders)
    split = [layer | {"devices": list(devices)} if _can_split(layer) else layer for layer in layers]
    write_elements(checkpoint, split)


def _can_split(layer: Element) -> bool:
    is_whole = layer["type"] in LAYER_TYPES and not LAYER_TYPES[layer["type"]].splits
    return not is_whole and "tied_to" not in layer
