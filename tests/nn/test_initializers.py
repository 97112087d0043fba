import tracemalloc

import numpy as np
import pytest

import seqlm
from seqlm import nn
from seqlm.nn import initializers as init


@pytest.fixture(autouse=True)
def no_feeds():
    yield
    init.clear_init_feed_collection()


@pytest.mark.parametrize(
    ("initializer", "mean", "deviation"),
    [
        (init.Uniform(1, 3), 2, 3**-0.5),
        (init.Normal(1, 2), 1, 2),
        (init.GlorotUniform(), 0, (2 / 500) ** 0.5),
        (init.GlorotNormal(), 0, (2 / 500) ** 0.5),
        (init.Constant(4), 4, 0),
    ],
)
@pytest.mark.parametrize("blocks", [1, 7])
def test_distributions(initializer, mean, deviation, blocks, params):
    value = params.create("w", (300, 200), initializer, blocks=blocks).get_value()
    assert abs(value.mean() - mean) <= deviation / 50
    assert abs(value.std() - deviation) <= deviation / 50


def test_each_gate_of_a_cell_is_orthogonal_and_its_own(params):
    nn.LSTMCell(params, "c", 3, 9)
    gates = np.split(params["c/step_input/W"].get_value(), 4, axis=1)
    for gate in gates:
        np.testing.assert_allclose(gate @ gate.T, np.eye(9), atol=1e-12)
    assert not np.allclose(gates[0], gates[1])
    np.testing.assert_array_equal(params["c/layer_input/b"].get_value(), np.repeat([0, 1, 0, 0], 9))


def test_values_depend_on_the_seed_and_path_alone():
    def values(seed, *paths):
        params = seqlm.Parameters(seed=seed)
        return {p: params.create(p, (5,), init.Normal()).get_value().tobytes() for p in paths}

    assert values(1, "a", "b") == values(1, "b", "a")
    assert len({*values(1, "a", "b").values(), *values(2, "a").values()}) == 3


def test_a_memory_mapped_matrix_loads_without_a_second_copy(tmp_path):
    source = np.lib.format.open_memmap(tmp_path / "m.npy", "w+", "float64", (4001, 250))
    source[:] = np.arange(4001)[:, None]
    tracemalloc.start()
    variable = seqlm.Parameters().create(
        "w", source.shape, init.PartitionConstant(source), blocks=16
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * source.size * 4
    np.testing.assert_array_equal(variable.get_value(), source)


@pytest.mark.parametrize(
    ("value", "info", "message"),
    [
        ([[1, 2], [3, 4]], init.PartitionInfo((2, 2), (0, 0)), "must be an array"),
        (np.ones((2, 2)), init.PartitionInfo((2, 2), (2, 0)), "overruns"),
        (np.ones((2, 2)), None, r"shape \(1, 2\), found \(2, 2\)"),
        (np.ones((1, 2), complex), None, "dtype float32, found complex"),
    ],
)
def test_partition_constant_refuses(value, info, message):
    with pytest.raises(ValueError, match=message):
        init.PartitionConstant(value)((1, 2), "float32", info)


def test_a_placeholder_is_fed_after_the_graph_is_built(params, tmp_path):
    placeholder = init.PlaceholderInitializer((5, 2), "float64")
    embed = nn.Embedding(params, "e", 5, 2, initializer=placeholder, blocks=2)
    function = seqlm.function([], embed([4]))
    for use in (function, embed.weights.get_value, lambda: params.initialize({})):
        with pytest.raises(
            seqlm.InputError, match="e/W comes from a placeholder that was never fed"
        ):
            use()
    with pytest.raises(ValueError, match="dtype float64, not float32"):
        placeholder.feed(np.ones((5, 2), "float32"))
    placeholder.feed(np.arange(10.0).reshape(5, 2))
    params.initialize(init.get_init_feed_dict())
    np.testing.assert_array_equal(function(), [[8, 9]])
    init.clear_init_feed_collection()
    assert init.get_init_feed_dict() == {}
