"""Element-wise functions, beside NumPy, SciPy and Aesara's own Python."""

import operator

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.ifelse import ifelse
from scipy import special

import seqlm
from seqlm.engine.runtime import REFERENCE
from tests.engine.runtime.support import calls_into_python, compiled

UNARY = """
    abs sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh
    arcsinh arccosh arctanh floor ceil trunc isnan isinf reciprocal square
""".split()
FUNCTIONS = {name: (getattr(at, name), getattr(np, name)) for name in UNARY} | {
    "sigmoid": (at.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
    "softplus": (at.softplus, lambda x: np.logaddexp(x, 0)),
    "erf": (at.erf, lambda x: special.erf(x.astype("float64"))),
    "sign": (at.sgn, np.sign),
    "round": (at.round_half_to_even, np.rint),
    "maximum": (at.maximum, np.maximum),
    "minimum": (at.minimum, np.minimum),
    "arctan2": (at.arctan2, np.arctan2),
    **{f.__name__: (f, f) for f in (operator.truediv, operator.mod, operator.le, operator.pow)},
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_at_the_ends_of_its_range(name, dtype):
    info, (ours, numpys) = np.finfo(dtype), FUNCTIONS[name]
    edges = [0, info.tiny / 4, 1e-5, 0.3, 0.5, 1, 2.5, 7, 30, 86.5, 88.5, 89, 95, 707.5, 709.5, 720]
    x = np.array([*edges, info.max, np.inf, *np.negative(edges), -info.max, -np.inf, np.nan], dtype)
    is_binary = name not in UNARY and getattr(numpys, "nin", 1 + (ours is numpys)) == 2
    operands = [x[:, None], x[None]] if is_binary else [x]
    function = compiled(ours, *operands)
    (found,) = function(*operands)
    with np.errstate(all="ignore"):
        expected = numpys(*(x.astype(np.longdouble) for x in operands)).astype(found.dtype)
    np.testing.assert_allclose(found, expected, 4 * info.eps, info.tiny)
    assert not calls_into_python(function)
    if name == "exp":
        np.testing.assert_array_equal(found == 0, expected == 0)


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "sigmoid", "softplus"])
def test_the_vector_functions_are_right_to_the_last_digits(name, dtype):
    random, (ours, numpys) = np.random.default_rng(0), FUNCTIONS[name]
    x = (random.normal(size=100_000) * 10 ** random.uniform(-8, 1.2, 100_000)).astype(dtype)
    x = np.concatenate([x, 1 + x])
    with np.errstate(all="ignore"):
        expected = numpys(x.astype(np.longdouble)).astype(dtype)
    np.testing.assert_allclose(compiled(ours, x)(x)[0], expected, 3 * np.finfo(dtype).eps)


INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_divide_as_numpys_do(dtype):
    info = np.iinfo(dtype)
    x = np.array([info.min + 1, info.max, info.max - 2, 1, 2, 7, *[-1, -7] * (info.min < 0)], dtype)
    functions = operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod
    functions += operator.and_, operator.xor, operator.lt
    operands = x[:, None], x[None]
    found = compiled(lambda a, b: [f(a, b) for f in functions], *operands)(*operands)
    for ours, function in zip(found, functions, strict=True):
        np.testing.assert_array_equal(ours, function(*operands), strict=True)


@pytest.mark.parametrize("mode", [None, REFERENCE])
def test_int64_is_compared_with_uint64_exactly(mode):
    signed, unsigned = [2**62 + 1, -1, 2**63 - 1, 5], [2**62, 2**64 - 1, 2**63, 5]
    arrays = np.array(signed, "int64"), np.array(unsigned, "uint64")
    function = compiled(lambda a, b: [a > b, b > a, at.eq(a, b)], *arrays, mode=mode)
    pairs = [(a > b, b > a, a == b) for a, b in zip(signed, unsigned, strict=True)]
    np.testing.assert_array_equal(function(*arrays), np.transpose(pairs))


@pytest.mark.parametrize("mode", [None, REFERENCE])
def test_an_integer_is_not_divided_by_zero(mode):
    n = np.array([3, 0])
    with pytest.raises(ZeroDivisionError):
        compiled(lambda n: 7 // n + 1, n, mode=mode)(n)


EXPRESSIONS = [
    lambda x, n: at.sigmoid(x) * at.tanh(x) * x + at.softplus(900 * x),
    lambda x, n: at.switch(x > 0, at.log(x), at.clip(x, -0.5, 0.5)).T[None],
    lambda x, n: at.exp(n) + at.erf(x) ** 2,
    lambda x, n: n // 3 + n % 3 - abs(n) * at.sgn(n),
    lambda x, n: n / 2 + at.round(4 * x) + at.cast(x * 3, "int8"),
    lambda x, n: at.invert(n > 0) | at.isnan(at.sqrt(x)),
    lambda x, n: at.special.softmax(x, axis=1).max(0) + x.argmax(0) + x.var(0),
    lambda x, n: ifelse(x.sum() > 0, x + 1, x - 1).sum(keepdims=True).dimshuffle(0),
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_results_are_those_of_aesaras_own_python(expression):
    x, n, random = at.fmatrix(), at.bmatrix(), np.random.default_rng(0)
    values = random.normal(size=(5, 7)).astype("float32"), random.integers(-9, 9, (5, 7), "int8")
    plain = aesara.Mode("py", None)
    with np.errstate(all="ignore"):
        found, wanted = (
            seqlm.function([x, n], expression(x, n), mode, on_unused_input="ignore")(*values)
            for mode in (None, plain)
        )
    assert found.dtype == wanted.dtype
    np.testing.assert_allclose(found, wanted, rtol=2e-6, atol=1e-6)


def test_a_large_formula_with_a_row():
    x, row = at.matrix(), at.row()
    values = np.random.default_rng(0).normal(size=(701, 203))
    found = seqlm.function([x, row], at.exp(x) * row + x)(values, values[:1])
    np.testing.assert_allclose(found, np.exp(values) * values[:1] + values)


def test_no_operand_is_narrowed():
    z, n, x = at.zvector(), at.bvector(), at.fvector()
    tenth = np.float64(0.1)
    outputs = [abs(z), at.add(n, n, at.cast(n, "int64")), at.switch(x > 1, x, tenth), x > tenth]
    found = seqlm.function([z, n, x], outputs)([3 + 4j], [100], np.float32([0.1]))
    assert [array.item() for array in found] == [5, 300, 0.1, True]
