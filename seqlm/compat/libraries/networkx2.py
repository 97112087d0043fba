"""NetworkX before 3, whose graphs became matrices, on which `*` is the matrix product."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

_SPARSE = "adjacency_matrix incidence_matrix laplacian_matrix normalized_laplacian_matrix"


def changes(networkx: ModuleType) -> dict[str, object]:
    return {
        **{name: partial(_as_matrix, getattr(networkx, name)) for name in _SPARSE.split()},
        "adj_matrix": partial(_as_matrix, networkx.adjacency_matrix),
        "from_numpy_matrix": networkx.from_numpy_array,
        "from_scipy_sparse_matrix": networkx.from_scipy_sparse_array,
        "to_numpy_matrix": partial(_as_matrix, networkx.to_numpy_array),
        "to_scipy_sparse_matrix": partial(_as_matrix, networkx.to_scipy_sparse_array),
    }


def _as_matrix(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    array = function(*arguments, **options)
    if isinstance(array, np.ndarray):
        return array.view(np.matrix)
    return getattr(import_module("scipy.sparse"), f"{array.format}_matrix")(array)
