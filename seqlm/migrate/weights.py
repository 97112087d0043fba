"""A checkpoint's weights, without what was saved beside them."""

from collections.abc import Collection
from contextlib import suppress

from seqlm.core.atomic import StrPath
from seqlm.core.errors import InputError
from seqlm.migrate.checkpoint import Checkpoint, is_foreign_training_state
from seqlm.migrate.readers import read_checkpoint
from seqlm.migrate.theanolm import with_current_parameters
from seqlm.migrate.theanolm.devices import join_devices
from seqlm.model import groups
from seqlm.model.training_state import training_state


def read_weights(path: StrPath, wanted: Collection[str] = ()) -> Checkpoint:
    """Whole arrays of numbers. Training state and vocabularies stay only if they are `wanted`."""
    checkpoint = read_checkpoint(path)
    with suppress(InputError):  # its weights may be whole even so
        checkpoint = with_current_parameters(checkpoint)
    join_devices(checkpoint)
    beside = training_state(checkpoint, is_foreign_training_state)
    if groups.ARCHITECTURE in checkpoint:
        beside |= {name for name in checkpoint.arrays if not groups.is_within(name, groups.LAYERS)}
    checkpoint.name = str(path)
    checkpoint.arrays = {
        name: array
        for name, array in checkpoint.arrays.items()
        if name in wanted or (name not in beside and array.dtype.kind in "biufc")
    }
    return checkpoint
