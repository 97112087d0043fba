import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.ifelse import ifelse

import seqlm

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


def test_large_fused_expressions_are_evaluated_in_pieces():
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
