"""Random graphs on the interpreter and the NumPy back end, beside NumPy and finite differences."""

import pytest

from tests.engine.differential.comparing import EXPORTS, USUAL_WAYS, check

pytestmark = pytest.mark.filterwarnings("ignore")
RUNTIMES = {"xla": "jax", "jax": "jax", "onnx": "onnxruntime", "torch": "torch"}


@pytest.mark.parametrize("seed", range(30))
def test_a_few_graphs(seed):
    check(seed)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ways", "kind", "first"),
    [
        *((USUAL_WAYS, "plain", first) for first in range(30, 500, 10)),
        *((["aesara-without-c"], "plain", first) for first in (1000, 1010)),
        (["aesara"], "plain", 1100),
        *((["xla"], "plain", first) for first in (1200, 1210)),
        *((EXPORTS, "plain", first) for first in (1220, 1230)),
        *((USUAL_WAYS, "curvature", first) for first in (1300, 1310)),
        *((USUAL_WAYS, "undeclared", first) for first in (1400, 1410)),
    ],
)
def test_many_graphs(ways, kind, first):
    for way in set(ways) & RUNTIMES.keys():
        pytest.importorskip(RUNTIMES[way])
    for seed in range(first, first + 10):
        check(seed, ways, kind)
