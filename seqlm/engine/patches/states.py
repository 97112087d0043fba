"""Let the state of a `scan` and its next value differ in the axes declared to have length 1.

Aesara refuses such a loop. Here it runs, and the lengths are compared at each step. It also gets a
linker that can run its step.
"""

from typing import Any

from aesara import config
from aesara.compile.mode import Mode
from aesara.link.basic import PerformLinker
from aesara.link.c.basic import CLinker, OpWiseCLinker
from aesara.link.vm import VMLinker
from aesara.scan.op import Scan, ScanInfo
from aesara.tensor import TensorType
from aesara.tensor.shape import specify_shape, unbroadcast

from seqlm.engine.patches.patching import Original, around


@around(Scan, "__init__")
def _declare_alike(
    init: Original, op: Scan, inputs: Any, outputs: Any, info: ScanInfo, *rest: Any, **options: Any
) -> None:
    outputs = list(outputs)
    place = info.n_seqs + sum(map(len, info.mit_mot_in_slices))
    states = info.mit_sot_in_slices + info.sit_sot_in_slices
    for index, taps in enumerate(states, info.n_mit_mot_outs):
        outputs[index] = _declared_like(inputs[place], outputs[index])
        place += len(taps)
    init(op, inputs, outputs, info, *rest, **options)


@around(Scan, "__init__")
def _step_in_a_virtual_machine(init: Original, op: Scan, *arguments: Any, **options: Any) -> None:
    """The loop counts on its step to apply updates, which these linkers leave to the caller."""
    init(op, *arguments, **options)
    mode = op.mode_instance
    if type(mode.linker) in (PerformLinker, OpWiseCLinker, CLinker):
        in_c = not isinstance(mode.linker, PerformLinker)
        linker = VMLinker(op.allow_gc, use_cloop=False, c_thunks=in_c and bool(config.cxx))
        op.mode_instance = Mode(linker, mode.provided_optimizer)


def _declared_like(old: Any, new: Any) -> Any:
    is_comparable = isinstance(new.type, TensorType) and new.ndim == old.ndim
    if not is_comparable or new.broadcastable == old.broadcastable:
        return new
    return specify_shape(unbroadcast(new, *range(new.ndim)), tuple(old.shape))


@around(Scan, "make_node")
def _pass_as_declared(make_node: Original, op: Scan, *inputs: Any) -> Any:
    """A rewrite may find that an argument has an axis of length 1, and then rebuild the loop."""
    inner = op.inner_non_seqs(op.inner_inputs)
    first = len(inputs) - len(inner)
    return make_node(op, *inputs[:first], *map(_no_more_specific, inner, inputs[first:]))


def _no_more_specific(inner: Any, outer: Any) -> Any:
    if not isinstance(inner.type, TensorType) or getattr(outer, "ndim", None) != inner.ndim:
        return outer
    return unbroadcast(outer, *(axis for axis, one in enumerate(inner.broadcastable) if not one))
