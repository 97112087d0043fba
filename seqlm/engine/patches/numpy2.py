"""Let Aesara, which was written for NumPy 1, run on NumPy 2. NumPy itself is left as it is."""

import builtins
import re
from collections.abc import Callable
from copy import deepcopy
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any

from seqlm.engine.patches.patching import ModulePatch, Original, around, on_load

# The modules that use a name which NumPy 2 has removed or moved.
USE_OLD_NAMES = re.compile(
    r"aesara\.(link\.c\.basic|scalar\.basic|tensor\.nnet\.(abstract_conv|batchnorm|conv)"
    r"|tensor\.(basic|elemwise|extra_ops|slinalg|special|type))"
)

# With NumPy 2 as the target, a dtype has the field `elsize` again.
_C_PRELUDE = """
#define NPY_PY3K 1
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PyArray_MoveInto PyArray_CopyInto
#define PyInt_AS_LONG PyLong_AsLong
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


def _is_numpy_2() -> bool:
    return not import_module("numpy").__version__.startswith("1.")


def _on_load_with_numpy_2(name: str) -> Callable[[ModulePatch], ModulePatch]:
    return lambda patch: on_load(name)(lambda module: patch(module) if _is_numpy_2() else None)


def give_old_names(module: ModuleType) -> None:
    """Before the module runs, arrange that its own `import numpy` finds NumPy 1's names."""
    if _is_numpy_2():
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}


def _import(name: str, *arguments: Any, **options: Any) -> ModuleType:
    name = re.sub(r"^numpy\.core\b", "numpy._core", name)
    module = builtins.__import__(name, *arguments, **options)
    return _numpy_with_old_names() if module.__name__ == "numpy" else module


@cache
def _numpy_with_old_names() -> ModuleType:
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


@_on_load_with_numpy_2("aesara.link.c.cmodule")
def _update_c_code(cmodule: Any) -> None:
    compile_str = cmodule.GCC_compiler.compile_str

    def patched(module_name: str, src_code: str, *arguments: Any, **options: Any) -> Any:
        for old, new in _C_CHANGES.items():
            src_code = re.sub(old, new, src_code)
        return compile_str(module_name, _C_PRELUDE + src_code, *arguments, **options)

    cmodule.GCC_compiler.compile_str = staticmethod(patched)


class _Double(float):
    """A float that a comparison does not round to the precision of the other side."""

    def __eq__(self, other: Any) -> Any:
        return float(self) == float(other)


@_on_load_with_numpy_2("aesara.scalar.basic")
def _keep_constants_exact(scalar: Any) -> None:
    """0.1 now equals float32(0.1), so every constant would silently lose half of its digits."""

    @around(scalar.NumpyAutocaster, "__call__")
    def cast(original: Original, caster: Any, number: Any) -> Any:
        return original(caster, _Double(number) if type(number) is float else number)


@_on_load_with_numpy_2("aesara.scalar.basic")
def _keep_reciprocals_exact(scalar: Any) -> None:
    """float32(1) over a Python float is a float32 now."""
    scalar.Reciprocal.impl = lambda _, x: scalar.np.float32(1) / scalar.np.asarray(x)[()]


@_on_load_with_numpy_2("aesara.scalar.basic")
def _let_types_stand_for_dtypes(scalar: Any) -> None:
    """Aesara gives types and variables where a dtype is due, and `dtype` is no longer read."""
    for kind in (scalar.ScalarType, scalar.Variable):
        kind.__numpy_dtype__ = property(lambda self: scalar.np.dtype(self.dtype))


@_on_load_with_numpy_2("aesara.sandbox.rng_mrg")
def _widen_mask(rng_mrg: Any) -> None:
    """A Python integer no longer widens an int32."""

    @around(rng_mrg, "mrg_next_value")
    def draw(
        original: Original, rstate: Any, new_rstate: Any, NORM: Any, mask: Any, offset: Any
    ) -> Any:
        return original(rstate, new_rstate, NORM, rng_mrg.np.int64(mask), offset)


@_on_load_with_numpy_2("aesara.tensor.subtensor")
def _increment_rows_in_python(subtensor: Any) -> None:
    """The C version needs an iterator that NumPy no longer offers."""

    def refuse(*_: Any, **__: Any) -> str:
        raise NotImplementedError

    subtensor.AdvancedIncSubtensor1.c_code = refuse


@_on_load_with_numpy_2("aesara.tensor.extra_ops")
def _keep_inverse_flat(extra_ops: Any) -> None:
    """`unique` now gives its inverse the shape of its input."""

    @around(extra_ops.Unique, "perform")
    def perform(original: Original, op: Any, node: Any, inputs: Any, outputs: Any) -> None:
        original(op, node, inputs, outputs)
        for cell in outputs[1:]:
            cell[0] = cell[0].ravel()


@_on_load_with_numpy_2("aesara.tensor.random.op")
def _copy_generators_whole(op: Any) -> None:
    """A shallow copy of a generator now shares its state."""
    op.copy = deepcopy


@_on_load_with_numpy_2("aesara.sandbox.multinomial")
def _widen_number_of_draws(multinomial: Any) -> None:
    """A small constant is an int8, which no longer widens when it meets the number of rows."""

    def perform(original: Original, op: Any, node: Any, inputs: Any, outputs: Any) -> None:
        original(op, node, [*inputs[:2], *map(int, inputs[2:])], outputs)

    for kind in (multinomial.MultinomialFromUniform, multinomial.ChoiceFromUniform):
        around(kind, "perform")(perform)
