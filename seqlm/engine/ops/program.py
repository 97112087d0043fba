"""Translate an element-wise Aesara expression into a program for the update kernel."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import aesara.scalar as aes
import aesara.tensor as at
from aesara.tensor.elemwise import DimShuffle, Elemwise

from seqlm.core.errors import ArgumentError
from seqlm.engine.variables import Tensor
from seqlm.kernels.portable import OPERATIONS

Rule = Callable[..., Sequence[Tensor]]

_NAMES = {
    aes.add: "add",
    aes.sub: "subtract",
    aes.mul: "multiply",
    aes.true_divide: "divide",
    aes.scalar_maximum: "maximum",
    aes.scalar_minimum: "minimum",
    aes.sqrt: "sqrt",
}
_SPELLED_OUT: dict[Any, Callable[[Tensor], Tensor]] = {
    aes.neg: lambda x: x * -1,
    aes.square: lambda x: x * x,
    aes.abs: lambda x: at.maximum(x, x * -1),
}


class Program(NamedTuple):
    """Registers are numbered through the arrays, then the scalars, then the instructions."""

    arrays: int
    code: tuple[tuple[int, int, int], ...]
    results: tuple[int, ...]


def translate(rule: Rule, arrays: int, dtype: str) -> tuple[Program, list[Tensor]]:
    """Trace `rule` on so many arrays. Gives the program and the scalars that the rule refers to."""
    inputs = [at.vector(dtype=dtype) for _ in range(arrays)]
    results = rule(*inputs)
    scalars: dict[Tensor, None] = {}
    computed: dict[Tensor, list[Tensor]] = {}

    def visit(variable: Tensor) -> Tensor:
        if variable in inputs or variable in computed:
            return variable
        node = variable.owner
        if node is None or isinstance(node.op, DimShuffle):  # a scalar, made to broadcast
            scalar = variable[0] if node is None else node.inputs[0]
            scalars[scalar] = None
            return scalar
        operation = node.op.scalar_op if isinstance(node.op, Elemwise) else None
        if operation in _SPELLED_OUT:
            return visit(_SPELLED_OUT[operation](node.inputs[0]))
        if operation not in _NAMES or len(node.inputs) > 2:
            raise ArgumentError(
                f"an update rule cannot apply {operation or node.op} to arrays; it may use "
                "+, -, *, /, abs, square, sqrt, maximum and minimum"
            )
        computed[variable] = [visit(operand) for operand in node.inputs]
        return variable

    outputs = [visit(result) for result in results]
    register = {variable: index for index, variable in enumerate([*inputs, *scalars, *computed])}
    code = tuple(
        (
            OPERATIONS.index(_NAMES[variable.owner.op.scalar_op]),
            register[operands[0]],
            register[operands[-1]],
        )
        for variable, operands in computed.items()
    )
    return Program(arrays, code, tuple(register[output] for output in outputs)), list(scalars)
