"""Second derivatives and `Rop` through each fused Op, against central differences."""

import aesara
import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm.engine import ops
from seqlm.engine.ops.grouped import GroupedProduct
from seqlm.engine.ops.zoneout import Hold
from tests.engine.ops.layers import CELLS, floats_of, operands

IDS = at.constant([2, 0, 2], dtype="int64")
HEAD = [(3, 4), (4, 5), (5,)]
CHANGES = np.arange(24.0).reshape(4, 2, 3) % 5 // 2


def layer(name, extras):
    given = operands(CELLS[name], (3, 2, 2, 3), "float64", extras)
    floats = floats_of(given)

    def build(*variables):
        constants = given._make(None if a is None else at.constant(a) for a in given)
        changed = constants._replace(**dict(zip(floats, variables, strict=True)))
        outputs, final = ops.recur(CELLS[name], changed)
        return outputs + final[-1]

    return build, [array.shape for array in floats.values()]


CASES = {
    "affine": (ops.affine, HEAD),
    "lookup": (lambda table: ops.lookup(table, IDS), [(4, 3)]),
    "scores": (lambda *head: ops.target_logprobs(*head, IDS, IDS), HEAD),
    "normalizer": (ops.log_normalizer, HEAD),
    "cross_entropy": (lambda x, w, b, r: ops.cross_entropy(x, w, b, IDS, r), [*HEAD, (3,)]),
    "grouped": (lambda x, w: GroupedProduct()(x, w, IDS), [(3, 4), (3, 4, 2)]),
    "hold": (lambda x: Hold()(x, at.constant(CHANGES), None), [(4, 2, 3)]),
    "rnn": layer("rnn", "padding"),
    "peepholes": layer("peepholes", "padding dropout zoneout bias"),
    "reset_before": layer("reset_before", "dropout per_gate"),
}
SLOW = {"peepholes", "reset_before"}


@pytest.fixture
def kernels():
    """One set of kernels is enough here."""


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.slow) if n in SLOW else n for n in CASES]
)
def test_second_derivatives_and_jacobian_products(name):
    build, shapes = CASES[name]
    random = np.random.default_rng(0)
    arrays, moves = ([random.normal(0, 0.5, shape) for shape in shapes] for _ in range(2))
    inputs = [at.TensorType("float64", (None,) * len(shape))() for shape in shapes]
    result = build(*inputs)
    gradients = aesara.grad(at.sin(result).sum(), inputs)
    along = sum((gradient * move).sum() for gradient, move in zip(gradients, moves, strict=True))
    pushed = aesara.gradient.Rop(result, inputs, [*map(at.constant, moves)])
    first = seqlm.function(inputs, [result, *gradients])
    second = seqlm.function(inputs, [pushed, *aesara.grad(along, inputs)])
    ends = [
        first(*(a + step * m for a, m in zip(arrays, moves, strict=True))) for step in (1e-6, -1e-6)
    ]
    for found, above, below in zip(second(*arrays), *ends, strict=True):
        np.testing.assert_allclose(found, (above - below) / 2e-6, atol=1e-7)
