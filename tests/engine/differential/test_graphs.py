"""Random graphs, beside NumPy, finite differences, and the same graph without rewrites."""

import pytest

from tests.engine.differential.comparing import check

slow = pytest.mark.slow
pytestmark = pytest.mark.filterwarnings("ignore")
_IN_A_TEST = 10


@pytest.mark.parametrize(
    ("way", "kind", "first"),
    [
        *(("seqlm", "plain", first) for first in (0, 10)),
        *(pytest.param("seqlm", "plain", first, marks=slow) for first in range(20, 200, 10)),
        *(pytest.param("theano", "plain", first, marks=slow) for first in range(200, 250, 10)),
        *(pytest.param("aesara-without-c", "plain", n, marks=slow) for n in range(250, 300, 10)),
        *(pytest.param("kernels", "plain", first, marks=slow) for first in range(370, 420, 10)),
        pytest.param("kernels", "looped", 420, marks=slow),
        pytest.param("aesara", "plain", 300, marks=slow),
        *(pytest.param("xla", "plain", first, marks=slow) for first in (310, 320)),
        *(pytest.param("seqlm", "curvature", first, marks=slow) for first in (330, 340)),
        *(pytest.param("seqlm", "undeclared", first, marks=slow) for first in (350, 360)),
    ],
)
def test_values_types_and_gradients(way, kind, first):
    if way == "xla":
        pytest.importorskip("jax")
    for seed in range(first, first + _IN_A_TEST):
        check(seed, way, kind)
