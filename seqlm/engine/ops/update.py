"""Apply an element-wise rule to a parameter and its optimizer state, in one pass and in place."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seqlm.engine.ops.base import FusedOp, tensor_type, work_in_place
from seqlm.engine.ops.program import Program, Rule, translate
from seqlm.engine.variables import Tensor
from seqlm.kernels import kernels_for
from seqlm.kernels.arrays import as_rows, expect_ids, expect_shape, packed, writable


class _ProgramOp(FusedOp):
    """The inputs begin with the program's arrays, the gradient first, and then `rows`.

    With `rows`, the gradient has only those rows of the other arrays. The scalars come last.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self._code = np.array(program.code, "int64").reshape(-1, 3)
        self._results = np.array(program.results, "int64")

    def __str__(self) -> str:
        return type(self).__name__

    def run(self, arrays: list[np.ndarray], rows: Any, scalars: Sequence[Any], out: Any) -> None:
        gradient, *others = arrays
        for array in others:
            expect_shape("the optimizer's state", array, others[0].shape)
            wanted = array.shape if rows is None else (len(rows), *array.shape[1:])
            expect_shape("the gradient", gradient, wanted)
        if rows is not None and others:
            expect_ids("the gradient's rows", rows, len(others[0]))
        matrices = [a.reshape(1, a.size) if rows is None else as_rows(a) for a in arrays]
        values = np.array(scalars, gradient.dtype)
        kernels_for(gradient.dtype).run_program(
            self._code, self._results, values, rows, matrices, len(matrices), out
        )


class SumOfSquares(_ProgramOp):
    """The sum of the squares of the program's result, in float64."""

    __props__ = ("program",)

    def output_types(self, *inputs: Any) -> list[Any]:
        return [tensor_type("float64", 0)]

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        count, total = self.program.arrays, np.zeros(1)
        self.run([*map(packed, inputs[:count])], inputs[count], inputs[count + 1 :], total)
        return [total.reshape(())]


class Update(_ProgramOp):
    """The program's results, as new values of the arrays after the gradient.

    A flag follows `rows`. If it is false, the arrays come back unchanged.
    """

    __props__ = ("program", "inplace")

    def __init__(self, program: Program, inplace: bool = False) -> None:
        super().__init__(program)
        self.inplace = inplace
        self.destroy_map = {i: [i + 1] for i in range(program.arrays - 1)} if inplace else {}

    def output_types(self, *inputs: Any) -> list[Any]:
        return [variable.type for variable in inputs[1 : self.program.arrays]]

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        count = self.program.arrays
        gradient, arrays = packed(inputs[0]), [writable(a, self.inplace) for a in inputs[1:count]]
        rows, enabled, *scalars = inputs[count:]
        if enabled:
            self.run([gradient, *arrays], rows, scalars, None)
        return arrays

    def infer_shape(self, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
        return shapes[1 : self.program.arrays]


work_in_place(Update, lambda op: Update(op.program, inplace=True))


def sum_of_squares(
    gradient: Tensor, rule: Rule | None = None, arrays: Sequence[Tensor] = (), rows: Any = None
) -> Tensor:
    """The sum of the squares of `gradient`, or of the one result of `rule(gradient, *arrays)`."""
    program, scalars = translate(rule or (lambda g: [g]), 1 + len(arrays), gradient.dtype)
    return SumOfSquares(program)(gradient, *arrays, rows, *scalars)


def update(
    gradient: Tensor, rule: Rule, arrays: Sequence[Tensor], rows: Any, enabled: Tensor
) -> list[Tensor]:
    """`rule(gradient, *arrays)`, which gives the arrays' new values, or the old if not `enabled`.

    The rule may use +, -, *, /, abs, square, sqrt, maximum and minimum.
    With `rows`, the gradient has only those rows, and only they change.
    """
    program, scalars = translate(rule, 1 + len(arrays), gradient.dtype)
    return Update(program).make_node(gradient, *arrays, rows, enabled, *scalars).outputs
