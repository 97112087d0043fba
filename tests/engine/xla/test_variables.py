import copy
import pickle

import aesara
import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm import nn
from seqlm.engine.devices import Preferred
from tests.engine.xla.support import compilations, jax, strict

pytestmark = strict


def on_device(variable):
    return variable.get_value(borrow=True, return_internal_type=True)


@pytest.fixture
def weights():
    return seqlm.Parameters().add("W", np.arange(3.0), "xla:1")


def test_a_variable_stays_on_its_device_and_reads_as_numpy(weights):
    count = aesara.shared(np.array(0))
    step = seqlm.function([], updates={weights: weights * 2, count: count + 1})
    given = np.ones(3)
    weights.set_value(given)
    given[:] = 5
    with jax.transfer_guard_device_to_device("disallow"):
        step(), step()
    assert on_device(weights).devices() == {jax.devices()[1]}
    value = weights.get_value()
    assert (type(value), value.dtype, value.tolist()) == (np.ndarray, "float64", [4] * 3)
    assert value.flags.writeable and type(on_device(count)) is np.ndarray
    assert not jax.config.jax_enable_x64
    with pytest.raises(TypeError):
        weights.set_value(np.ones((1, 3)))


@pytest.mark.parametrize(
    ("shape", "part"), [((4, 6), (4, 3)), ((4, 7), (2, 7)), ((3,), (3,)), ((), ())]
)
def test_each_listed_device_holds_a_part(monkeypatch, shape, part):
    monkeypatch.setenv("THEANO_FLAGS", "contexts=dev0->xla:0;dev1->xla:1")
    variable = seqlm.Parameters().add("W", np.ones(shape), Preferred(("dev1", "dev0")))
    assert [shard.data.shape for shard in on_device(variable).addressable_shards] == [part] * 2


def test_one_function_uses_variables_on_different_devices(weights):
    other = seqlm.Parameters(default_device="xla:0").add("V", np.ones(3))
    seqlm.function([], updates=[(weights, other), (other, weights + other)])()
    assert (weights.get_value().tolist(), other.get_value().tolist()) == ([1] * 3, [1, 2, 3])
    assert [on_device(v).devices() for v in (other, weights)] == [{d} for d in jax.devices()]


def test_plain_aesara_computes_with_a_placed_variable(weights):
    assert weights.eval().tolist() == [0, 1, 2]
    aesara.function([], updates={weights: weights + 1}, mode="FAST_COMPILE")()
    assert seqlm.function([], weights.sum())() == 6
    assert on_device(weights).devices() == {jax.devices()[1]}


def test_a_copy_stays_on_the_device_and_a_pickle_leaves_it(weights):
    twin, pickled = copy.deepcopy(weights), pickle.loads(pickle.dumps(weights))
    weights.zero()
    assert on_device(twin).devices() == {jax.devices()[1]}
    assert twin.get_value().tolist() == on_device(pickled).tolist() == [0, 1, 2]


def test_float64_on_a_gpu_is_a_configuration_error(monkeypatch):
    gpu = type("Gpu", (), {"platform": "gpu"})()
    monkeypatch.setattr("seqlm.engine.xla.variables.find_device", lambda name: gpu)
    with pytest.raises(seqlm.TheanoConfigurationError, match="W is float64"):
        seqlm.Parameters().add("W", np.ones(2), "cuda0")


def test_the_error_for_an_absent_device_lists_those_present():
    with pytest.raises(seqlm.DeviceError, match=r"present: cpu, xla:0, xla:1\)"):
        seqlm.Parameters(default_device="xla:2")


def test_bad_input_gets_the_error_of_the_cpu_and_changes_nothing():
    embed = nn.Embedding(seqlm.Parameters(default_device="xla:1"), "e", 3, 2)
    ids, x, before = at.lvector(), at.fmatrix(), embed.weights.get_value()
    total = (embed(ids) + x).sum()
    step = seqlm.function([ids, x], total, updates={embed.weights: embed.weights + 1})
    with pytest.raises(seqlm.InputError, match="expected ids from 0 to 2, found 3"):
        step([0, 3], [[0, 0]] * 2)
    with pytest.raises(ValueError, match="broadcast"):
        step([0, 1, 2], [[0, 0]] * 4)
    np.testing.assert_array_equal(embed.weights.get_value(), before)
    np.testing.assert_allclose(step([2], [[0, 0]]), before[2].sum(), atol=1e-6)


def test_a_size_that_is_an_input_is_bucketed_too(weights):
    count = at.lscalar()
    total = seqlm.function([count], (at.ones((count, 1)) * weights).sum())
    with compilations() as compiled:
        assert [total(n) for n in range(3, 9)] == [3 * n for n in range(3, 9)]
    assert len(compiled) == 2


def test_an_op_without_a_lowering_runs_on_the_cpu_between_the_others(weights):
    with pytest.warns(seqlm.SeqlmWarning, match="Unique.* has no lowering") as said:
        ordered = seqlm.function([], at.extra_ops.Unique()(-weights) * weights)
    assert ordered().tolist() == [0, -1, 0] and len(said) == 1


def test_a_shape_that_depends_on_the_weights_is_worked_out_on_the_cpu(weights):
    ramp = seqlm.function([], at.arange(weights.sum().astype("int64")) * weights[2])
    with pytest.warns(seqlm.SeqlmWarning, match="ARange.* depends on the data"):
        assert ramp().tolist() == [0, 2, 4]
    assert ramp().tolist() == [0, 2, 4]
