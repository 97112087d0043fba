import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm import nn, optim
from tests.engine.xla.support import strict
from tests.nn.test_draws_in_loops import Dropping


def test_skipped_updates_are_reported_and_lose_no_weights():
    params, x = seqlm.Parameters(default_device="xla:0"), at.fvector()
    weights = params.add("W", [1.0, 1.0])
    step = seqlm.function([x], updates=optim.SGD(1).updates((weights * x).sum(), params))
    with pytest.warns(seqlm.SeqlmWarning, match="gradient of W") as said:
        for _ in range(19):
            step([np.nan, 0])
    assert len(said) == 1
    with pytest.raises(seqlm.NumberError, match="20 updates"):
        step([np.nan, 0])
    step([1, 2])
    assert weights.get_value().tolist() == [0, -1]


@strict
def test_a_loop_draws_as_on_the_cpu():
    found = []
    for device in ("cpu", "xla:0"):
        params = seqlm.Parameters(seed=1, default_device=device)
        x = params.add("x", np.ones((5, 2, 64), "float32"))
        outputs, _ = nn.unroll(Dropping(params), x, recompute=True)
        step = seqlm.function([], outputs, updates=optim.SGD(0.25).updates(outputs.sum(), params))
        found.append([step(), step()])
    np.testing.assert_array_equal(*found)
