"""Apply an element-wise rule to a parameter and its optimizer state, in the parameter's dtype."""

from collections.abc import Callable, Sequence

import aesara.tensor as at
import numpy as np
from aesara.graph.basic import io_toposort
from aesara.tensor.elemwise import DimShuffle, Elemwise

from seqlm.core.errors import ArgumentError
from seqlm.engine.variables import Tensor

Rule = Callable[..., Sequence[Tensor]]


def in_own_dtype(rule: Rule, *arrays: Tensor) -> list[Tensor]:
    """`rule(*arrays)`, with each scalar that it brings in cast to the arrays' dtype."""
    dtype = arrays[0].dtype
    known = {at.vector(dtype=dtype): array for array in arrays}
    results = rule(*known)

    def operand(x: Tensor) -> Tensor:
        if x in known:
            return known[x]
        is_padded = x.owner and isinstance(x.owner.op, DimShuffle) and not x.owner.inputs[0].ndim
        return at.cast(x.owner.inputs[0] if is_padded else x[0] if x.ndim else x, dtype)

    for node in io_toposort(list(known), results):
        if any(x in known for x in node.inputs):
            if not isinstance(node.op, Elemwise):
                raise ArgumentError(f"an update rule must be element-wise, and {node.op} is not")
            known.update(
                zip(
                    node.outputs, node.op(*map(operand, node.inputs), return_list=True), strict=True
                )
            )
    return [at.cast(operand(result), dtype) for result in results]


def _rows_of(arrays: Sequence[Tensor], rows: Tensor | None) -> list[Tensor]:
    return [array if rows is None else array[rows] for array in arrays]


def sum_of_squares(
    gradient: Tensor,
    rule: Rule | None = None,
    arrays: Sequence[Tensor] = (),
    rows: Tensor | None = None,
    columns: Sequence[Tensor] = (),
) -> Tensor:
    """In float64, of `gradient` or of the one result of a rule, which is called as in `update`."""
    operands = *_rows_of(arrays, rows), *columns
    (values,) = in_own_dtype(rule, gradient, *operands) if rule else [gradient]
    return at.square(values.astype("float64")).sum()


def update(
    gradient: Tensor,
    rule: Rule,
    arrays: Sequence[Tensor],
    rows: Tensor | None,
    enabled: Tensor,
    columns: Sequence[Tensor] = (),
) -> list[Tensor]:
    """`rule(gradient, *arrays)`, which gives the arrays' new values, or the old if not `enabled`.

    With `rows`, the gradient has only those rows, and only they change. The rule also gets any
    `columns`, which have a number for each of the gradient's rows.
    """
    old = _rows_of(arrays, rows)
    weights, *slots = in_own_dtype(rule, gradient, *old, *columns)
    # A slot that only decays would reach denormal numbers, which take a hundred times longer.
    tiny = np.finfo(gradient.dtype).tiny
    slots = [at.switch(abs(slot) < tiny, 0, slot) for slot in slots]
    new = [at.switch(enabled, *pair) for pair in zip([weights, *slots], old, strict=True)]
    if rows is None:
        return new
    return [at.set_subtensor(*pair) for pair in zip(old, new, strict=True)]
