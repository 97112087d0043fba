"""What runs on the host, what runs on the device, and what passes between them."""

import pickle
import sys
from functools import singledispatch
from types import SimpleNamespace

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.compile.profiling import ProfileStats
from aesara.graph import Apply, Op
from aesara.ifelse import ifelse
from aesara.raise_op import Assert
from aesara.tensor.random.utils import RandomStream

import seqlm
from seqlm import nn
from tests.engine.xla.support import compilations, strict

pytestmark = strict


class Double(Op):
    """It has no rule, and counts its runs on the CPU."""

    def __init__(self):
        self.runs = 0

    def __str__(self):
        return "Double"

    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        self.runs += 1
        outputs[0][0] = inputs[0] * 2

    def grad(self, inputs, gradients):
        return [self(gradients[0])]


@pytest.fixture
def weights():
    return seqlm.Parameters().add("W", np.arange(3.0), "xla:1")


def test_a_host_call_in_a_branch_runs_only_when_that_is_taken(weights):
    double, test = Double(), at.bscalar()
    step = seqlm.function([test], updates={weights: ifelse(test, double(weights), weights + 1)})
    with pytest.warns(seqlm.SeqlmWarning, match="Double cannot be lowered") as said:
        step(0), step(0)
        assert double.runs == 0
        step(1), step(0)
    assert (weights.get_value().tolist(), double.runs, len(said)) == ([5, 7, 9], 1, 1)


def test_a_failure_counts_only_in_the_branch_that_is_taken(weights, monkeypatch):
    from seqlm.engine.xla.stages import HostStage

    test, x = at.bscalar(), at.dvector()
    endless = aesara.scan(lambda a: a + 1, None, weights[0], n_steps=x[1].astype("int64"))[0][-1]
    risky = [Assert("too small")(x[0], x[0] > 0), (weights + x).sum(), weights[7], endless]
    choose = seqlm.function([test, x], [ifelse(test, y, weights[1]) for y in risky])
    with pytest.raises(AssertionError, match="too small"):
        choose(1, [0, 1])
    monkeypatch.delattr(HostStage, "__call__")
    assert choose(0, [0, 1e15]) == [1] * 4


def test_a_loop_with_a_host_call_runs_on_the_host(weights):
    double = Double()
    rows, _ = aesara.scan(lambda row: double(row), None, weights + 1, n_steps=2)
    with pytest.warns(seqlm.SeqlmWarning, match="Double has no lowering"):
        total = seqlm.function([], rows.sum(0) * weights)
    assert total().tolist() == [0, 12, 36]


def test_a_recurrent_layer_has_its_gradient_across_a_host_call():
    x, found = at.ftensor3(), []
    for device in ("cpu", "xla:1"):
        params = seqlm.Parameters(seed=0, default_device=device)
        outputs, _ = nn.unroll(nn.RNNCell(params, "rnn", 2, 2), x)
        double = Double()
        double.runs_on_host = True
        gradients = aesara.grad((double(outputs) ** 2).sum(), list(params.values()))
        found.append(seqlm.function([x], gradients)(np.ones((3, 1, 2), "float32")))
    for expected, gradient in zip(*found, strict=True):
        np.testing.assert_allclose(gradient, expected, 1e-5)


def test_random_draws_come_from_the_host_and_updates_still_overwrite(weights):
    x, random = at.dvector(), RandomStream(1)
    noise = random.normal(size=x.shape)
    step = seqlm.function([x], noise, updates={weights: weights + (noise * x)[1:].sum()})
    old = weights.get_value(borrow=True, return_internal_type=True)
    with compilations() as compiled:
        draws = [step(np.ones(size)) for size in range(2, 8)]
    assert old.is_deleted() and len(compiled) == 2
    np.testing.assert_allclose(weights.get_value()[0], sum(draw[1:].sum() for draw in draws))


def test_a_users_jax_funcify_serves_while_nothing_is_padded(weights, monkeypatch):
    funcify = singledispatch(lambda op, **_: None)
    funcify.register(Double, lambda op, **_: lambda x: x * 2)
    dispatch = SimpleNamespace(jax_funcify=funcify)
    monkeypatch.setitem(sys.modules, "aesara.link.jax.dispatch", dispatch)
    double, x = Double(), at.dvector()
    scaled = seqlm.function([x], double(x * weights[2]).sum())
    assert (scaled([1, 2]), double.runs) == (12, 0)
    with pytest.warns(seqlm.SeqlmWarning, match="Double .* knows nothing of padding"):
        assert scaled([1, 2, 3]) == 24
    assert (scaled([1]), double.runs) == (4, 2)


def test_an_integer_division_by_zero_is_the_cpus_error(weights):
    n = at.lvector()
    divide = seqlm.function([n], weights.sum().astype("int64") // n)
    assert [divide([1, 2]).tolist(), divide([3]).tolist()] == [[3, 1], [1]]
    with pytest.raises(ZeroDivisionError):
        divide([1, 0, 1])


def test_a_function_is_called_as_any_other(weights):
    x, profile = at.dscalar("x"), ProfileStats(atexit_print=False)
    scale = seqlm.function([x], [weights * x, x, at.constant([1, 2])], profile=profile)
    assert scale(x=2, output_subset=[0])[0].tolist() == [0, 2, 4]
    assert [y.tolist() for y in scale(3)] == [[0, 3, 6], 3, [1, 2]] and profile.fct_callcount == 2
    plain = seqlm.function([x], weights * x)
    for same in (plain.copy(), pickle.loads(pickle.dumps(plain))):
        assert same(2).tolist() == [0, 2, 4]
    with pytest.raises(TypeError, match="Bad input argument"):
        plain([1, 2])
