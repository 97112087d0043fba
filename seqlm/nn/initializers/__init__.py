"""Initial values for the weights.

An initializer is called as `(shape, dtype=None, partition_info=None)`, once for each block of a
variable. `PartitionInfo` has the variable's `full_shape`, the block's `var_offset`, and a `seed`.
"""

from seqlm.engine.blocks import PartitionInfo
from seqlm.nn.initializers.given import (
    Constant,
    PartitionConstant,
    PlaceholderInitializer,
    clear_init_feed_collection,
    get_init_feed_dict,
    partition_constant_initializer,
)
from seqlm.nn.initializers.random import GlorotNormal, GlorotUniform, Normal, Orthogonal, Uniform

__all__ = [
    "Constant",
    "GlorotNormal",
    "GlorotUniform",
    "Normal",
    "Orthogonal",
    "PartitionConstant",
    "PartitionInfo",
    "PlaceholderInitializer",
    "Uniform",
    "clear_init_feed_collection",
    "get_init_feed_dict",
    "partition_constant_initializer",
]
