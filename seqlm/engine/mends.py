"""The faults of Aesara 2.9.4, each mended by a function of the module that has it."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

from seqlm.core.cache import is_writable, temporary_folder
from seqlm.engine.postponed import Postponed

_MOST_ELEMENTS_IN_PYTHON = 100_000  # Aesara may visit them one at a time
_LARGEST_GRAPH_TO_REWRITE = 30  # variables


def _tolerate_unwritable_cache(configparser: ModuleType) -> None:
    """Aesara cannot even be imported when it has nowhere to compile."""
    config = configparser._config
    for key in ("compiledir", "base_compiledir"):
        try:
            folder = config.fetch_val_for_key(key)
            break
        except KeyError:
            folder = "~/.aesara"
    if not is_writable(Path(folder).expanduser()):
        config._flags_dict["compiledir"] = str(temporary_folder() / "aesara")


def _skip_blas_detection(cmodule: ModuleType) -> None:
    """Detection needs numpy.distutils, which is noisy on Python 3.11 and gone in 3.12."""
    cmodule.config._config_var_dict["blas__ldflags"]._default = ""


def _mend_switch_gradient(scalar: Any) -> None:
    """Between integers, Aesara gives Python's zeros where variables are due."""
    gradient = scalar.Switch.L_op

    def mended(op: Any, inputs: Any, outputs: Any, gradients: Any) -> list[Any]:
        terms = gradient(op, inputs, outputs, gradients)
        return [terms[0] if isinstance(term, float) else term for term in terms]

    scalar.Switch.L_op = mended


def _with_fresh_types(rewrite: Callable[..., Any]) -> Callable[..., Any]:
    """Some rewrites assert that a type is unchanged, although earlier ones may have narrowed it."""

    def mended(fgraph: Any, node: Any) -> Any:
        with suppress(AssertionError):
            return rewrite(fgraph, node)
        with suppress(AssertionError):
            return rewrite(fgraph, node.op.make_node(*node.inputs))
        return None

    return mended


def _mend_power_rewrites(rewriting: ModuleType) -> None:
    for rewriter in (rewriting.local_pow_specialize, rewriting.local_pow_specialize_device):
        rewriter.fn = _with_fresh_types(rewriter.fn)


def _mend_increment_rewrite(rewriting: ModuleType) -> None:
    rewriter = rewriting.local_IncSubtensor_serialize
    rewriter.fn = _with_fresh_types(rewriter.fn)


def _fold_constants_in_python(rewriting: ModuleType) -> None:
    """Otherwise the compiler runs for every constant expression."""
    fold, config = rewriting.constant_folding.fn, sys.modules["aesara.configparser"]._config
    numpy = sys.modules["numpy"]

    def mended(fgraph: Any, node: Any) -> Any:
        if not all(isinstance(variable, rewriting.Constant) for variable in node.inputs):
            return False
        if isinstance(node.op, rewriting.Elemwise) and any(
            variable.data.size > _MOST_ELEMENTS_IN_PYTHON for variable in node.inputs
        ):
            return fold(fgraph, node)
        try:
            with config.change_flags(cxx=""), numpy.errstate(all="ignore"):
                return fold(fgraph, node)
        except Exception:  # an Op may have C code only
            return fold(fgraph, node)

    rewriting.constant_folding.fn = mended


def _infer_static_shapes_locally(basic: Any) -> None:
    """Each `zeros` would copy and rewrite the whole graph above it, which is slow after a scan."""
    infer, ancestors = basic.infer_static_shape, sys.modules["aesara.graph.basic"].ancestors

    def mended(shape: Any) -> Any:
        sizes = [basic.as_tensor_variable(size, ndim=0) for size in shape]
        above = islice(ancestors(sizes), _LARGEST_GRAPH_TO_REWRITE, None)
        if next(above, None) is None or any("int" not in size.dtype for size in sizes):
            return infer(sizes)
        return sizes, tuple(int(s.data) if isinstance(s, basic.Constant) else None for s in sizes)

    basic.infer_static_shape = mended


def _broadcast_shapes_briefly(elemwise: Any) -> None:
    """Aesara builds twenty nodes for each axis of each Op, and rewriting a scan crawls."""

    def joint(size: Any, other: Any) -> Any:
        tensor = sys.modules["aesara.tensor"]
        return tensor.switch(tensor.eq(size, 1), other, size)

    def infer_shape(op: Any, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
        axes = zip(*(variable.type.shape for variable in node.inputs), strict=True)
        shape = []
        for axis, static in enumerate(axes):
            sizes = [s[axis] for s, known in zip(shapes, static, strict=True) if known != 1]
            shape.append(reduce(joint, dict.fromkeys(sizes or [shapes[0][axis]])))
        return [tuple(shape)] * len(node.outputs)

    elemwise.Elemwise.infer_shape = infer_shape


def _start_mpi_on_first_use(io: Any) -> None:
    io.comm = Postponed("mpi4py.MPI:COMM_WORLD")


MENDS: dict[str, Callable[[ModuleType], None]] = {
    "aesara.configparser": _tolerate_unwritable_cache,
    "aesara.link.c.cmodule": _skip_blas_detection,
    "aesara.scalar.basic": _mend_switch_gradient,
    "aesara.tensor.basic": _infer_static_shapes_locally,
    "aesara.tensor.elemwise": _broadcast_shapes_briefly,
    "aesara.tensor.io": _start_mpi_on_first_use,
    "aesara.tensor.rewriting.basic": _fold_constants_in_python,
    "aesara.tensor.rewriting.math": _mend_power_rewrites,
    "aesara.tensor.rewriting.subtensor": _mend_increment_rewrite,
}
