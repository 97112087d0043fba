"""Let Aesara, which was written for NumPy 1, run on NumPy 2. NumPy itself is left as it is."""

import builtins
import re
from collections.abc import Callable
from copy import deepcopy
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any

# The modules that use a name which NumPy 2 has removed or moved.
USE_OLD_NAMES = {
    f"aesara.{name}"
    for name in """
        link.c.basic scalar.basic tensor.basic tensor.elemwise tensor.extra_ops tensor.slinalg
        tensor.special tensor.type tensor.nnet.abstract_conv tensor.nnet.batchnorm tensor.nnet.conv
    """.split()  # noqa: SIM905
}

# With NumPy 2 as the target, a dtype has the field `elsize` again.
_C_PRELUDE = """
#define NPY_PY3K 1
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PyArray_MoveInto PyArray_CopyInto
#define PyInt_AsLong PyLong_AsLong
#define PyInt_Check PyLong_Check
#define PyInt_FromLong PyLong_FromLong
"""
_C_CHANGES = {
    r"numpy/noprefix\.h": "numpy/arrayobject.h",
    # All the axes at once have a number of their own now.
    r"(PyArray_(?:ArgMax|Max|Min|CumSum|CumProd)\(\s*\w+,\s*)(\w+)(?=,)": (
        r"\1(\2 == NPY_MAXDIMS ? NPY_RAVEL_AXIS : \2)"
    ),
    # NumPy's complex numbers have lost their two fields.
    r"(struct aesara_complex\d+) : public (npy_complex\d+)\s*\{([^;]*;[^;]*scalar_type;)": (
        r"\1 { \3 scalar_type real, imag;"
        r" operator \2() const { \2 z; memcpy(&z, this, sizeof z); return z; }"
    ),
}


def is_numpy_2() -> bool:
    return int(import_module("numpy").__version__.split(".")[0]) >= 2


@cache
def _old_numpy() -> ModuleType:
    np: Any = import_module("numpy")

    class Casts:
        def __getitem__(self, dtype: Any) -> Callable[[Any], Any]:
            return lambda value: np.asarray(value).astype(dtype)

    def scalar_type(dtype: Any) -> Any:
        try:
            return np.dtype(dtype).type
        except (TypeError, ValueError):
            return None

    old = ModuleType("numpy")
    vars(old).update(
        vars(np),
        __getattr__=partial(getattr, np),
        AxisError=np.exceptions.AxisError,
        ComplexWarning=np.exceptions.ComplexWarning,
        MAXDIMS=64,
        cast=Casts(),
        core=np._core,
        obj2sctype=scalar_type,
        sctype2char=lambda dtype: np.dtype(dtype).char,
    )
    return old


def _import(name: str, *arguments: Any, **options: Any) -> ModuleType:
    name = re.sub(r"^numpy\.core\b", "numpy._core", name)
    module = builtins.__import__(name, *arguments, **options)
    return _old_numpy() if module.__name__ == "numpy" else module


def give_old_names(module: ModuleType) -> None:
    """Before the module runs, arrange that its own `import numpy` finds NumPy 1's names."""
    if is_numpy_2():
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}


class _Double(float):
    """A float that a comparison does not round to the precision of the other side."""

    def __eq__(self, other: Any) -> Any:
        return float(self) == float(other)


def _keep_constants_exact(scalar: Any) -> None:
    """0.1 now equals float32(0.1), so every constant would silently lose half of its digits."""
    cast = scalar.NumpyAutocaster.__call__
    scalar.NumpyAutocaster.__call__ = lambda self, x: cast(
        self, _Double(x) if type(x) is float else x
    )


def _mend_scalars(scalar: Any) -> None:
    np = import_module("numpy")
    _keep_constants_exact(scalar)
    # Aesara gives types and variables where a dtype is due; NumPy no longer reads their `dtype`.
    for kind in (scalar.ScalarType, scalar.Variable):
        kind.__numpy_dtype__ = property(lambda self: np.dtype(self.dtype))
    # float32(1) over a Python float is a float32 now.
    scalar.Reciprocal.impl = lambda _, x: np.float32(1) / np.asarray(x)[()]


def _widen_mask(rng_mrg: Any) -> None:
    """A Python integer no longer widens an int32."""
    draw, int64 = rng_mrg.mrg_next_value, import_module("numpy").int64
    rng_mrg.mrg_next_value = lambda rstate, new_rstate, NORM, mask, offset: draw(
        rstate, new_rstate, NORM, int64(mask), offset
    )


def _update_c_code(cmodule: Any) -> None:
    compile_str = cmodule.GCC_compiler.compile_str

    def mended(module_name: str, src_code: str, *arguments: Any, **options: Any) -> Any:
        for old, new in _C_CHANGES.items():
            src_code = re.sub(old, new, src_code)
        return compile_str(module_name, _C_PRELUDE + src_code, *arguments, **options)

    cmodule.GCC_compiler.compile_str = staticmethod(mended)


def _increment_rows_in_python(subtensor: Any) -> None:
    """The C version needs an iterator that NumPy no longer offers."""

    def refuse(*_: Any, **__: Any) -> str:
        raise NotImplementedError

    subtensor.AdvancedIncSubtensor1.c_code = refuse


def _keep_inverse_flat(extra_ops: Any) -> None:
    perform = extra_ops.Unique.perform

    def mended(op: Any, node: Any, inputs: Any, outputs: Any) -> None:
        perform(op, node, inputs, outputs)
        for cell in outputs[1:]:
            cell[0] = cell[0].ravel()

    extra_ops.Unique.perform = mended


def _copy_generators_whole(op: Any) -> None:
    """A shallow copy of a generator now shares its state."""
    op.copy = deepcopy


NUMPY_2_MENDS: dict[str, Callable[[ModuleType], None]] = {
    "aesara.link.c.cmodule": _update_c_code,
    "aesara.sandbox.rng_mrg": _widen_mask,
    "aesara.scalar.basic": _mend_scalars,
    "aesara.tensor.extra_ops": _keep_inverse_flat,
    "aesara.tensor.random.op": _copy_generators_whole,
    "aesara.tensor.subtensor": _increment_rows_in_python,
}
