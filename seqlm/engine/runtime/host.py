"""Calls back into Python, for the Ops that have no primitives."""

import copy
from functools import cached_property
from typing import Any

import aesara.scalar as aes
import numpy as np
from aesara.graph import Apply, Type
from aesara.tensor import TensorType
from aesara.tensor.elemwise import CAReduce, Elemwise
from aesara.tensor.extra_ops import SearchsortedOp

from seqlm.engine.patches.threads import COMPILING
from seqlm.engine.runtime.program import OBJECT, Kind, scalar


def is_array(kind: Type) -> bool:
    """A sparse matrix's type is a subclass, which holds no array."""
    is_dense = isinstance(kind, TensorType) and not hasattr(kind, "format")
    return is_dense or isinstance(kind, aes.ScalarType)


def kind_of(kind: Type) -> Kind:
    if not is_array(kind):
        return OBJECT, ()
    return kind.dtype, [None if n is None else scalar(n) for n in getattr(kind, "shape", ())]


class HostCall:
    """Runs a node through its Op's own C code or `perform`."""

    def __init__(self, node: Apply) -> None:
        self.node, self.op = node, node.op
        self.kinds = [kind_of(y.type) for y in node.outputs]
        self._destroyed = {place for places in node.op.destroy_map.values() for place in places}
        self._scalars = [i for i, x in enumerate(node.inputs) if isinstance(x.type, aes.ScalarType)]

    @property
    def gives_new_arrays(self) -> bool:
        """Whether the Op keeps neither its inputs nor its results, so both may be overwritten."""
        is_known = getattr(self.op, "keeps_nothing", False)
        return is_known and all(dtype != OBJECT for dtype, _ in self.kinds)

    def __call__(self, *values: Any) -> list[Any]:
        thunk, inputs, outputs = self._thunk
        try:
            for cell, value in zip(inputs, values, strict=True):
                cell[0] = value
            for place in self._scalars:
                inputs[place][0] = values[place][()]
            for place in self._destroyed:
                inputs[place][0] = copy.deepcopy(values[place])
            with np.errstate(all="ignore"):  # as in C, and as in the branch of a `switch`
                thunk()
            pairs = zip(outputs, self.kinds, strict=True)
            return [y if dtype == OBJECT else np.asarray(y, dtype) for (y,), (dtype, _) in pairs]
        finally:
            for cell in (*inputs, *outputs):
                cell[0] = None

    @cached_property
    def _thunk(self) -> tuple[Any, list[list[Any]], list[list[Any]]]:
        """C code is compiled only if the node ever runs."""
        node = self.node.clone()
        node.inputs = [x.type() for x in node.inputs]  # one variable may be given twice
        cells: dict[Any, list[Any]] = {x: [None] for x in (*node.inputs, *node.outputs)}
        computed = {x: [x in node.inputs] for x in cells}
        options = {"impl": "py"} if _is_quick_in_python(self.op) else {}
        with COMPILING:
            thunk = self.op.make_thunk(node, cells, computed, node.outputs, **options)
        return thunk, [cells[x] for x in node.inputs], [cells[y] for y in node.outputs]


def _is_quick_in_python(op: Any) -> bool:
    """The compiler takes a second or more for each Op."""
    if isinstance(op, Elemwise):
        return bool(getattr(op.scalar_op, "nfunc_spec", None))
    return isinstance(op, aes.ScalarOp | CAReduce | SearchsortedOp)
