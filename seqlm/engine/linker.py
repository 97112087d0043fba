"""A linker that calls the C compiler only for Ops that need it.

Aesara compiles each Op on its own, at a second or more apiece. Most Ops in a graph only move
shapes and scalars about, or do what one NumPy call does as quickly.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any

import aesara.scalar as aes
import numpy as np
from aesara import config
from aesara.compile.ops import DeepCopyOp, ViewOp
from aesara.graph import Apply, FunctionGraph, Variable
from aesara.link.vm import VMLinker
from aesara.raise_op import CheckAndRaise
from aesara.scan.op import Scan
from aesara.tensor import basic, blas, extra_ops, math, special, subtensor
from aesara.tensor.elemwise import CAReduce
from aesara.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape, Unbroadcast

from seqlm.engine.direct import numpy_function
from seqlm.engine.patches.threads import COMPILING
from seqlm.engine.plans.fusion import grouped
from seqlm.engine.plans.sizes import remembering, size_nodes
from seqlm.engine.plans.thunks import Offer, Thunk, donors, offer_for, offering
from seqlm.engine.stepping import SteppedLoop

_QUICK_IN_PYTHON = (
    CAReduce,
    CheckAndRaise,
    DeepCopyOp,
    ViewOp,
    aes.ScalarOp,
    basic.Alloc,
    basic.AllocEmpty,
    basic.Join,
    basic.MakeVector,
    basic.ScalarFromTensor,
    basic.Split,
    basic.TensorFromScalar,
    blas.BatchedDot,
    extra_ops.BroadcastTo,
    extra_ops.CumOp,
    extra_ops.SearchsortedOp,
    math.Argmax,
    math.Dot,
    math.MaxAndArgmax,
    Reshape,
    Shape,
    Shape_i,
    SpecifyShape,
    Unbroadcast,
    special.LogSoftmax,
    special.Softmax,
    special.SoftmaxGrad,
    subtensor.AdvancedSubtensor1,
    subtensor.IncSubtensor,
    subtensor.Subtensor,
)
_content = itemgetter(0)


class NumpyLinker(VMLinker):
    """Runs an Op on the kernels or through NumPy where that is quick, and else as its C code."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{**options, "use_cloop": False, "c_thunks": False})

    def reduce_storage_allocations(self, storage_map: Any, order: Any) -> tuple[()]:
        return ()  # it would move cells from under the thunks that are already made

    def make_vm(
        self,
        nodes: list[Apply],
        thunks: list[Any],
        input_storage: Any,
        output_storage: Any,
        storage_map: Any,
        post_thunk_clear: Any,
        computed: Any,
        compute_map: Any,
        updated_vars: Any,
    ) -> Any:
        fgraph, python = self.fgraph, dict(zip(nodes, thunks, strict=True))
        sizes: list[Apply] = []
        groups: list[tuple[Apply, ...]] = [(node,) for node in nodes]
        spent: dict[Apply, list[Variable]] = {}
        if self._runs_in_turn(thunks):
            sizes = size_nodes(nodes)
            groups = grouped(fgraph, nodes, done=set(sizes))
            nodes[:] = chain(sizes, *groups)
            if self.allow_gc:  # otherwise an Op may write to its last result again
                spent = _last_uses(fgraph, nodes)
                post_thunk_clear = [[storage_map[x] for x in spent[n] if x.owner] for n in nodes]

        def plain(group: Sequence[Apply], is_needed: bool = True) -> list[Thunk]:
            return [_plain_thunk(n, python[n], storage_map, compute_map, is_needed) for n in group]

        made = remembering(fgraph, sizes, plain(sizes), storage_map)
        for group in groups:
            if offer := offer_for(fgraph, group):
                spare = donors(offer, [x for n in group for x in spent.get(n, ())], updated_vars)
                made += offering(offer, plain(group, False), spare, storage_map, compute_map)
            else:
                made += plain(group)
        thunks[:] = map(_described_as, made, map(python.get, nodes))
        storage = input_storage, output_storage, storage_map, post_thunk_clear
        with config.change_flags(cxx=""):  # or Aesara compiles a C loop that is not used
            vm = super().make_vm(nodes, thunks, *storage, computed, compute_map, updated_vars)
        return _without_float_warnings(vm)

    def _runs_in_turn(self, thunks: list[Any]) -> bool:
        """Otherwise nodes run when they are needed, or someone looks at each result."""
        is_watched = self.callback or self.callback_input or config.profile_memory
        is_lazy = self.lazy or config.vm__lazy or any(thunk.lazy for thunk in thunks)
        return not (is_watched or is_lazy or self.allow_partial_eval)


def _last_uses(fgraph: FunctionGraph, nodes: list[Apply]) -> dict[Apply, list[Variable]]:
    """For each node, the inputs that nothing needs after it."""
    spent: dict[Apply, list[Variable]] = {node: [] for node in nodes}
    results = set(fgraph.outputs)
    for variable, user in {x: node for node in nodes for x in node.inputs}.items():
        if variable not in results:
            spent[user].append(variable)
    return spent


def _plain_thunk(
    node: Apply, python: Any, storage_map: Any, compute_map: Any, is_needed: bool
) -> Thunk:
    """Unless it `is_needed`, C code is compiled only if the thunk is ever called."""
    if function := numpy_function(node):
        return _thunk(function, python.inputs, python.outputs[0], compute_map[node.out])
    is_quick = _is_quick_in_python(node.op)
    if is_quick and isinstance(node.op, Scan) and SteppedLoop.can_run(node.op):
        loop = SteppedLoop(node.op)
        offer = Offer(lambda values, _: loop(values), node.inputs, node.outputs)
        return offering(offer, [python], [], storage_map, compute_map)[0]
    if is_quick:
        return python

    @cache
    def compiled() -> Thunk:
        with COMPILING:
            return node.op.make_thunk(node, storage_map, compute_map, [])

    return compiled() if is_needed else lambda: compiled()()


def _described_as(thunk: Any, python: Any) -> Thunk:
    thunk.inputs, thunk.outputs, thunk.lazy = python.inputs, python.outputs, python.lazy
    return thunk


def _is_quick_in_python(op: Any) -> bool:
    if isinstance(op, Scan):
        return isinstance(op.mode_instance.linker, NumpyLinker)
    return isinstance(op, _QUICK_IN_PYTHON)


def _thunk(
    function: Callable[..., Any], inputs: list[list[Any]], output: list[Any], done: list[bool]
) -> Callable[[], None]:
    def thunk() -> None:
        output[0] = function(*map(_content, inputs))
        done[0] = True

    return thunk


def _without_float_warnings(vm: Any) -> Any:
    """Compiled code overflows silently, as in the branch of a `switch` that is not taken."""
    call = type(vm).__call__

    def quiet_call(self: Any, **options: Any) -> Any:
        with np.errstate(all="ignore"):
            return call(self, **options)

    vm.__class__ = type(type(vm).__name__, (type(vm),), {"__call__": quiet_call})
    return vm
