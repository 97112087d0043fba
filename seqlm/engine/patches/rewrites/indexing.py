"""Rewrites of indexing."""

from aesara.graph import Apply
from aesara.tensor.basic import Alloc
from aesara.tensor.elemwise import Elemwise
from aesara.tensor.rewriting import subtensor, uncanonicalize

from seqlm.engine.patches.rewrites.guard import decline, source, switch_off

switch_off(
    subtensor.local_adv_sub1_adv_inc_sub1,  # wrong if an index is repeated
    subtensor.local_set_to_inc_subtensor,  # likewise, and it drops the third term of a sum
    subtensor.local_join_subtensors,  # wrong for slices that are empty, or that follow an integer
    subtensor.local_uint_constant_indices,  # the lengths of slices then overflow
    uncanonicalize.local_dimshuffle_subtensor,  # it miscounts the axes
)


@decline(subtensor.local_subtensor_lift)
def _operands_may_differ_in_length(node: Apply) -> bool:
    """Each would be indexed by itself, and one of length 1 not at all."""
    operation = node.inputs[0].owner
    if not (operation and isinstance(operation.op, Elemwise)) or len(operation.inputs) == 1:
        return False
    return len({x for x in operation.inputs if not all(x.broadcastable)}) != 1


@decline(subtensor.local_subtensor_of_alloc)
def _index_falls_on_a_repeated_axis(node: Apply) -> bool:
    """The value would keep that axis, and those before it would move."""
    alloc = source(node.inputs[0], Alloc)
    if alloc is None or all(repeated := alloc.inputs[0].broadcastable):
        return False
    indices = node.op.idx_list[alloc.out.ndim - len(repeated) :]
    return any(r and not isinstance(i, slice) for r, i in zip(repeated, indices, strict=False))
