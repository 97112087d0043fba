import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.compile.mode import Mode
from aesara.graph import graph_rewriter

import seqlm


@pytest.fixture
def pool():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(8) as pool:
        yield pool
    sys.setswitchinterval(interval)


def test_threads_can_share_a_function_and_its_copies(pool):
    x, calls = at.vector(), aesara.shared(0)
    first = seqlm.function([x], at.tanh(x).cumsum()[::-1] * x.sum(), updates={calls: calls + 1})
    functions = [first, first.copy(share_memory=True)]
    inputs = [np.arange(n % 50 + 1.0) for n in range(800)]
    found = pool.map(lambda a: functions[len(a) % 2](a), inputs)
    for a, result in zip(inputs, found, strict=True):
        np.testing.assert_allclose(result, np.tanh(a).cumsum()[::-1] * a.sum())
    assert calls.get_value() == len(inputs)


def test_threads_can_compile_at_once_and_leave_the_settings_alone(pool):
    @graph_rewriter
    def with_own_setting(fgraph):
        own = threading.get_native_id()
        with aesara.config.change_flags(DebugMode__patience=own):
            time.sleep(0.01)  # to let another thread in
            assert aesara.config.DebugMode__patience == own

    def compile_and_call(n):
        x = at.vector()
        aesara.function([x], x, Mode("py", with_own_setting))
        return seqlm.function([x], (x + at.ones((n + 1 - 1,))).sum())(np.ones(n))

    compiler = aesara.config.cxx
    assert list(pool.map(compile_and_call, range(2, 10))) == list(range(4, 20, 2))
    assert aesara.config.cxx == compiler


def test_copies_take_turns_in_a_loop_that_they_share():
    x = at.dvector()
    with aesara.config.change_flags(cxx=""):
        sums = aesara.function([x], aesara.scan(at.add, x, at.zeros((), "float64"))[0])
        functions = [sums, sums.copy(), sums.copy()]
    rows = np.arange(3.0)[:, None] + np.arange(10_000)
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda function, row: function(row), functions, rows))
    np.testing.assert_array_equal(found, rows.cumsum(1))
