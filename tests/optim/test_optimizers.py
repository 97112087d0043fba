import json
from functools import partial

import aesara
import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm import nn, optim

SHAPES = [(7, 41), (3,), ()]
RANDOM = np.random.default_rng(0)
START = [RANDOM.normal(size=shape) for shape in SHAPES]
GRADIENTS = [[RANDOM.normal(size=shape) for shape in SHAPES] for _ in range(4)]
FLAT = [np.concatenate(arrays, axis=None) for arrays in [START, *GRADIENTS]]


class Problem:
    """A cost whose gradients are its inputs."""

    def __init__(self, optimizer, start=START):
        self.optimizer, self.params = optimizer, seqlm.Parameters(dtype="float64")
        weights = [self.params.add(f"layer/w{i}", value) for i, value in enumerate(start)]
        inputs = [w.type() for w in weights]
        cost = sum((w * g).sum() for w, g in zip(weights, inputs, strict=True))
        updates = optimizer.updates(cost, self.params)
        self.step = seqlm.function(
            inputs, optimizer.gradient_norm, updates=updates, on_unused_input="ignore"
        )

    def run(self, steps=GRADIENTS):
        for gradients in steps:
            self.step(*gradients)
        return np.concatenate([w.get_value() for w in self.params.values()], axis=None)


def descend(rule, slots=(0.0, 0.0, 0.0)):
    """`rule(gradient, step, *slots)` gives the change and the new slots."""
    weights = FLAT[0]
    for step, gradient in enumerate(FLAT[1:]):
        change, *slots = rule(gradient, step, *slots)
        weights = weights + change
    return weights


def nesterov(g, t, v, *rest):
    v = 0.8 * v - 0.1 * g
    return 0.8 * v - 0.1 * g, v


def adagrad(g, t, a, *rest):
    return -0.1 * g / (np.sqrt(a + g * g + 0.1) + 0.01), a + g * g


def limited_adadelta(g, t, a, d, *rest):
    a = 0.9 * a + 0.1 * g * g
    u = g * np.sqrt((d + 0.01) / (a + 0.01))
    u *= min(1, 2 / np.linalg.norm(u))
    return -u, a, 0.9 * d + 0.1 * u * u


def centered_rmsprop(g, t, a, c, m):
    a, c = 0.9 * a + 0.1 * g * g, 0.9 * c + 0.1 * g
    m = 0.5 * m + 0.1 * g / np.sqrt(a - c * c + 0.01)
    return -m, a, c, m


def amsgrad(g, t, m, v, top):
    m, v = 0.9 * m + 0.1 * g, 0.5 * v + 0.5 * g * g
    top = np.maximum(top, v)
    return (
        -0.1 * np.sqrt(1 - 0.5 ** (t + 1)) / (1 - 0.9 ** (t + 1)) * m / (top**0.5 + 0.01),
        m,
        v,
        top,
    )


def clipped(g, t, *rest):
    parts = np.split(np.clip(g, -1, 1), [287, 290])
    g = np.concatenate([part * min(1, 1.2 / np.linalg.norm(part)) for part in parts])
    return (-(0.5**t) / (1 + t) * g * min(1, 1.5 / np.linalg.norm(g)),)


HALVING = optim.schedules.ExponentialDecay(1, 1, 0.5)
RULES = {
    nesterov: lambda: optim.SGD(0.1, 0.8, True),
    adagrad: lambda: optim.Adagrad(0.1, epsilon=0.01),
    limited_adadelta: lambda: optim.Adadelta(1, 0.9, 0.01, update_clipnorm=2),
    centered_rmsprop: lambda: optim.RMSprop(0.1, momentum=0.5, epsilon=0.01, centered=True),
    amsgrad: lambda: optim.Adam(0.1, beta_2=0.5, epsilon=0.01, amsgrad=True),
    clipped: lambda: optim.SGD(HALVING, decay=1, clipvalue=1, clipnorm=1.2, global_clipnorm=1.5),
}


@pytest.mark.parametrize("rule", RULES)
def test_contract(rule, tmp_path):
    """The numbers are NumPy's, through JSON, a poisoned step, a save and a load."""
    problem = Problem(optim.deserialize(json.dumps(optim.serialize(RULES[rule]()))))
    problem.run(GRADIENTS[:2])
    with pytest.warns(seqlm.SeqlmWarning, match="skipped"):
        for poison in (np.nan, np.inf):
            problem.step(*GRADIENTS[0][:2], poison)
    with seqlm.open_state(tmp_path / "state.h5", "w") as h5:
        for _ in range(2):
            problem.params.get_state(h5)
            problem.optimizer.get_state(h5)
    with seqlm.open_state(tmp_path / "state.h5") as h5:
        resumed = Problem(optim.load(h5))
        resumed.params.set_state(h5)
        np.testing.assert_allclose(problem.run(GRADIENTS[2:]), descend(rule), rtol=1e-10)
        np.testing.assert_array_equal(resumed.run(GRADIENTS[2:]), problem.run([]))
        problem.params.set_state(h5)
        problem.optimizer.set_state(h5)
    np.testing.assert_array_equal(problem.run(GRADIENTS[2:]), resumed.run([]))
    assert resumed.optimizer.iterations.get_value() == 4
    assert resumed.optimizer.skipped_steps.get_value() == 2


def test_the_gradient_norm_is_that_before_clipping():
    found = Problem(optim.SGD(clipvalue=0.1)).step(*GRADIENTS[0])
    assert found == pytest.approx(np.linalg.norm(FLAT[1]))


def test_hyperparameters_of_every_kind_can_be_swapped_after_compiling():
    shared, calls = aesara.shared(1.0), iter([4, 5])
    problem = Problem(optim.SGD(shared), [0.0])
    rates = []
    for rate in [shared, 3, lambda: next(calls), None, HALVING, shared]:
        if rate is not None:
            problem.optimizer.learning_rate = rate
        before = problem.run([])
        rates += list(before - problem.run([[1.0]]))
        shared.set_value(2.0)
    assert rates == [1, 3, 4, 5, 1 / 16, 2]
    assert problem.optimizer.get_config()["learning_rate"] == 2
    with pytest.raises(seqlm.ArgumentError, match="momentum was off"):
        problem.optimizer.momentum = 0.9


def test_a_plain_list_and_a_rate_that_is_an_input():
    weights = [aesara.shared(np.ones(2, "float32"), "W") for _ in range(2)]
    rate = at.scalar()
    optimizer = optim.SGD(rate, momentum=0.5)
    updates = optimizer.updates((weights[0] * weights[1]).sum() * 0.1, weights)
    seqlm.function([rate], updates=updates)(5)
    np.testing.assert_allclose([w.get_value() for w in weights], 0.5)
    np.testing.assert_allclose(optimizer.get_slot(weights[1], "momentum").get_value(), -0.5)
    assert optimizer.get_slot_names() == ["momentum"]
    assert optimizer.get_config()["learning_rate"] == 5


def test_weight_decay_spares_frozen_variables():
    found = Problem(optim.SGD(0.5, weight_decay=0.2, frozen=["*/w[12]"])).run(GRADIENTS[:1])
    np.testing.assert_allclose(found[:287], (0.9 * FLAT[0] - 0.5 * FLAT[1])[:287])
    np.testing.assert_array_equal(found[287:], FLAT[0][287:])


def test_frozen_can_be_set_after_compiling():
    options = {"momentum": 0.5, "weight_decay": 0.2, "global_clipnorm": 1, "update_clipnorm": 0.5}
    late, early = (Problem(optim.SGD(0.5, frozen=f, **options)) for f in ([], "*/w[02]"))
    late.optimizer.frozen = ["layer/w0", late.params["layer/w2"]]
    poisoned = [[first, second, np.nan] for first, second, _ in GRADIENTS]
    np.testing.assert_allclose(late.run(poisoned), early.run(poisoned), rtol=1e-12)
    np.testing.assert_array_equal(late.run([])[:287], FLAT[0][:287])
    late.optimizer.frozen = early.optimizer.frozen = []
    assert (late.run() != FLAT[0]).all()
    with pytest.raises(seqlm.ArgumentError, match=r"layer/w0, layer/w2 was frozen.*updates\(\)"):
        early.run()
    with pytest.raises(seqlm.ArgumentError, match="typo is not among"):
        late.optimizer.frozen = "typo"


@pytest.mark.parametrize(
    ("rule", "name"),
    [
        *((optim.SGD, name) for name in ("nesterov", "use_ema", "clipvalue_last", "data_parallel")),
        (optim.RMSprop, "centered"),
        (optim.Adagrad, "epsilon_inside_root"),
        (optim.AdamW, "amsgrad"),
    ],
)
def test_a_flag_that_shapes_the_graph_is_fixed_once_that_is_built(rule, name):
    params, optimizer = seqlm.Parameters(), rule()
    setattr(optimizer, name, True)
    optimizer.updates(params.add("w", 1.0) ** 2, params)
    setattr(optimizer, name, True)
    with pytest.raises(seqlm.ArgumentError, match=f"{name} cannot change"):
        setattr(optimizer, name, False)
    assert getattr(optimizer, name) is True


@pytest.mark.parametrize("is_built_again", [False, True])
def test_the_average_of_a_thawed_variable_starts_from_its_value(is_built_again):
    params, optimizer = seqlm.Parameters(), optim.SGD(1, use_ema=True, ema_momentum=0.5)
    cost = params.add("a", 0.0) + (late := params.add("b", 8.0))
    optimizer.frozen = "b" if is_built_again else ()
    step = seqlm.function([], updates=optimizer.updates(cost, params))
    for frozen, wanted in (("b", 8), ((), 7.5)):
        optimizer.frozen = frozen
        if is_built_again:
            step = seqlm.function([], updates=optimizer.updates(cost, params))
        step()
        with optimizer.averaged_weights():
            assert late.get_value() == wanted


@pytest.mark.parametrize("compile", [seqlm.function, partial(aesara.function, mode="FAST_COMPILE")])
def test_a_skipped_update_warns_once_and_twenty_in_a_row_stop(compile):
    params, x, optimizer = seqlm.Parameters(), at.fscalar(), optim.SGD(1)
    cost = params.add("sound", 0.0) + params.add("broken", 0.0) * x
    step = compile([x], updates=optimizer.updates(cost, params))
    with pytest.warns(seqlm.SeqlmWarning, match="gradient of broken is not finite") as said:
        for value in [np.nan] * 19 + [1] + [np.inf] * 19:
            step(value)
    assert len(said) == 1
    with pytest.raises(seqlm.NumberError, match="20 updates in a row.*gradient of broken"):
        step(np.nan)
    with optimizer.skip_reporter.muted():
        step(np.nan)
    step(1)
    assert [variable.get_value() for variable in params.values()] == [-2, -2]


def test_a_script_with_test_values_trains_as_one_without():
    def trained():
        params, words = seqlm.Parameters(seed=1), at.lmatrix()
        words.tag.test_value = batch = np.arange(6).reshape(3, 2)
        embed, head = nn.Embedding(params, "e", 6, 3, drop_words=0.2), nn.Softmax(params, "o", 3, 6)
        cell = nn.ZoneoutCell(nn.LSTMCell(params, "c", 3, 3), zoneout_outputs=0.2)
        cost = head.loss(nn.unroll(cell, embed(words, training=True), training=True)[0], words)
        optimizer = optim.Adagrad(HALVING, clipvalue=1, update_clipnorm=1)
        updates = [(old, new + 0) for old, new in optimizer.updates(cost, params)]
        step = seqlm.function([words], norm := optimizer.gradient_norm * 2, updates=updates)
        return norm, [step(batch) for _ in range(2)]

    with aesara.config.change_flags(compute_test_value="raise", cxx=""):  # or each Op is compiled
        norm, found = trained()
    np.testing.assert_allclose(found, trained()[1], rtol=1e-6)
    assert norm.tag.test_value == pytest.approx(found[0])


@pytest.mark.parametrize(
    ("options", "average"),
    [({"average_from": 1}, 3), ({"use_ema": True, "ema_momentum": 0.5}, 3.125)],
)
def test_averaged_weights(options, average):
    problem = Problem(optim.SGD(1, **options), [0.0])
    problem.run([[-1.0]] * 4)
    with problem.optimizer.averaged_weights():
        assert problem.run([]) == pytest.approx(average)
    assert problem.run([]) == 4


@pytest.mark.parametrize(
    ("make", "sparse"),
    [
        (lambda: optim.Adagrad(1, update_clipnorm=0.1, clipnorm=1), True),
        (lambda: optim.SGD(1, momentum=0.5), False),
        (lambda: optim.SGD(1, weight_decay=0.1), False),
    ],
)
def test_embeddings_are_updated_by_row_only_where_that_is_exact(make, sparse):
    found = []
    for by_lookup in (True, False):
        params = seqlm.Parameters(seed=1, dtype="float64")
        embed, words = nn.Embedding(params, "e", 6, 3), at.lvector()
        vectors = embed(words) if by_lookup else at.eq(words[:, None], np.arange(6)) @ embed.weights
        step = seqlm.function([words], updates=make().updates(at.sin(vectors).sum(), params))
        step([1, 1, 4]), step([0, 4])
        found.append(embed.weights.get_value())
        names = {type(node.op).__name__ for node in step.maker.fgraph.apply_nodes}
        assert ("DistinctRows" in names) == (sparse and by_lookup)
    np.testing.assert_allclose(*found)


def test_state_of_another_rule_is_refused_whole(tmp_path):
    problem = Problem(optim.Adam(0.5))
    with seqlm.open_state(tmp_path / "state.h5", "w") as h5:
        Problem(optim.RMSprop()).optimizer.get_state(h5)
        with pytest.raises(seqlm.IncompatibleStateError, match="layer/w0_mean_gradient is missing"):
            problem.optimizer.set_state(h5)
    assert problem.optimizer.learning_rate == 0.5


def test_configs_have_the_keys_of_keras():
    assert optim.serialize(optim.SGD(np.float32(0.5), clipnorm=1)) == {
        "class_name": "SGD",
        "config": {
            "name": "SGD",
            "learning_rate": 0.5,
            "decay": 0,
            "clipnorm": 1,
            "momentum": 0,
            "nesterov": False,
        },
    }


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: optim.SGD(-1), "learning_rate must be at least 0"),
        (lambda: optim.SGD(momentum=2), r"momentum must be in \[0, 1\]"),
        (lambda: optim.Adam(beta_1=1), "beta_1"),
        (lambda: optim.Adam(clipnorm=0), "clipnorm must be above 0"),
        (lambda: Problem(optim.SGD(frozen="other")), "other is not among layer/w0"),
        (lambda: Problem(optim.SGD(frozen="layer")), "nothing to train"),
        (lambda: optim.SGD().updates(at.scalar(), [at.scalar()]), "only shared variables"),
        (lambda: optim.deserialize({"class_name": "Ftrl"}), "unknown optimizer"),
    ],
)
def test_bad_arguments_are_refused(make, message):
    with pytest.raises(seqlm.ArgumentError, match=message):
        make()


def test_lr_is_another_name_for_the_rate():
    problem = Problem(optim.SGD(lr=1), [0.0])
    assert problem.run([[-1.0]]) == 1
    problem.optimizer.lr = 2
    assert problem.run([[-1.0]]) == 3
    assert problem.optimizer.get_config()["learning_rate"] == problem.optimizer.lr == 2


def test_the_gradients_of_a_repeated_variable_add_up():
    weight = aesara.shared(np.zeros(1))
    pairs = [(at.ones(1), weight), (None, weight), (2 * at.ones(1), weight)]
    seqlm.function([], updates=optim.SGD(1).apply_gradients(pairs))()
    assert weight.get_value() == -3


def test_a_rule_of_ones_own():
    class Softsign(optim.Optimizer):
        def slots(self):
            return {"squares": optim.Slot("_squares", 1)}

        def direction(self, hyper, gradient, slots):
            slots.squares = slots.squares + at.square(gradient)
            return -gradient / (abs(gradient) + slots.squares)

    assert Problem(Softsign(1), [0.0]).run([[-2.0]]) == pytest.approx(-2 / 7)
    Softsign.direction = lambda self, hyper, gradient, slots: at.tanh(gradient)
    assert Problem(Softsign(1), [0.0]).run([[-2.0]]) == pytest.approx(-np.tanh(-2))
    Softsign.direction = lambda self, hyper, gradient, slots: gradient / gradient.sum()
    with pytest.raises(seqlm.ArgumentError, match="must be element-wise"):
        Problem(Softsign(1))
