"""Let Aesara, which was written for NumPy 1, run on NumPy 2. NumPy itself is left as it is."""

import builtins
import re
from collections.abc import Callable
from copy import deepcopy
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any

from seqlm.engine.patches.patching import FAULTS, Original, around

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


_on_load = partial(FAULTS.on_load, only_if=_is_numpy_2)


@FAULTS.declare("import numpy", test="test_numpy_is_left_as_it_is")
def give_old_names(module: ModuleType) -> None:
    """Some of Aesara's modules use names that NumPy 2 has removed.

    This runs before such a module does, so that its own import finds them.
    """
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


@_on_load("aesara.link.c.cmodule", "GCC_compiler.compile_str", test="test_c_code_compiles")
def _update_c_code(cmodule: Any) -> None:
    """The generated C code uses parts of NumPy's C interface that NumPy 2 has changed."""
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


@_on_load("aesara.scalar.basic", "NumpyAutocaster", test="test_a_constant_keeps_its_digits")
def _keep_constants_exact(scalar: Any) -> None:
    """In NumPy 2, 0.1 equals `float32(0.1)`, so every constant would lose half of its digits."""

    @around(scalar.NumpyAutocaster, "__call__")
    def cast(original: Original, caster: Any, number: Any) -> Any:
        return original(caster, _Double(number) if type(number) is float else number)


@_on_load("aesara.scalar.basic", "Reciprocal.impl", test="test_a_reciprocal_keeps_its_digits")
def _keep_reciprocals_exact(scalar: Any) -> None:
    """In NumPy 2, `float32(1)` over a Python float is a float32."""
    scalar.Reciprocal.impl = lambda _, x: scalar.np.float32(1) / scalar.np.asarray(x)[()]


@_on_load("aesara.scalar.basic", "ScalarType", "Variable", test="test_a_type_stands_for_its_dtype")
def _let_types_stand_for_dtypes(scalar: Any) -> None:
    """Aesara gives these where a dtype is due, and NumPy 2 no longer reads their `dtype`."""
    for kind in (scalar.ScalarType, scalar.Variable):
        kind.__numpy_dtype__ = property(lambda self: scalar.np.dtype(self.dtype))


@_on_load("aesara.sandbox.rng_mrg", "mrg_next_value", test="test_mrg_draws_in_half_precision")
def _widen_mask(rng_mrg: Any) -> None:
    """In NumPy 2, a Python integer does not widen an int32."""

    @around(rng_mrg, "mrg_next_value")
    def draw(
        original: Original, rstate: Any, new_rstate: Any, NORM: Any, mask: Any, offset: Any
    ) -> Any:
        return original(rstate, new_rstate, NORM, rng_mrg.np.int64(mask), offset)


@_on_load(
    "aesara.tensor.subtensor",
    "AdvancedIncSubtensor1.c_code",
    test="test_rows_are_incremented_in_aesaras_own_mode",
)
def _increment_rows_in_python(subtensor: Any) -> None:
    """The C version needs an iterator that NumPy 2 lacks."""

    def refuse(*_: Any, **__: Any) -> str:
        raise NotImplementedError

    subtensor.AdvancedIncSubtensor1.c_code = refuse


@_on_load(
    "aesara.tensor.extra_ops", "Unique.perform", test="test_the_inverse_of_unique_is_a_vector"
)
def _keep_inverse_flat(extra_ops: Any) -> None:
    """NumPy 2 gives the inverse the shape of the input."""

    @around(extra_ops.Unique, "perform")
    def perform(original: Original, op: Any, node: Any, inputs: Any, outputs: Any) -> None:
        original(op, node, inputs, outputs)
        for cell in outputs[1:]:
            cell[0] = cell[0].ravel()


@_on_load(
    "aesara.tensor.random.op",
    "RandomVariable.perform",
    test="test_a_draw_leaves_its_generator_alone",
)
def _copy_generators_whole(op: Any) -> None:
    """In NumPy 2, a shallow copy of a generator shares its state."""
    op.copy = deepcopy


@_on_load(
    "aesara.sandbox.multinomial",
    "MultinomialFromUniform",
    "ChoiceFromUniform",
    test="test_many_rows_of_a_multinomial",
)
def _widen_number_of_draws(multinomial: Any) -> None:
    """A small number of draws is an int8, which NumPy 2 does not widen for the number of rows."""

    def perform(original: Original, op: Any, node: Any, inputs: Any, outputs: Any) -> None:
        original(op, node, [*inputs[:2], *map(int, inputs[2:])], outputs)

    for kind in (multinomial.MultinomialFromUniform, multinomial.ChoiceFromUniform):
        around(kind, "perform")(perform)
