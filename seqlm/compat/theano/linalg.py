"""Linear algebra under the old names."""

from collections.abc import Callable
from functools import partial
from typing import Any

import aesara.tensor as at
from aesara.tensor import slinalg

__all__ = ["Solve", "alloc_diag", "diag", "extract_diag"]

alloc_diag = at.basic.AllocDiag()
extract_diag = at.basic.ExtractDiag()


def diag(x: Any) -> Any:
    """A diagonal matrix from a vector, or the diagonal of a matrix."""
    return at.diag(x)


def Solve(
    A_structure: str = "general",
    lower: bool = False,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
) -> Callable[[Any, Any], Any]:
    """A function that solves `A x = b`. Leave to overwrite is never needed."""
    if A_structure in ("lower_triangular", "upper_triangular"):
        return partial(slinalg.solve_triangular, lower=A_structure == "lower_triangular")
    return partial(slinalg.solve, lower=lower)
