"""`LazyAdam`, against a NumPy version and against `Adam`."""

import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm import nn, optim

ROWS, RATE, BETA_1, BETA_2, EPSILON, DECAY = 6, 0.1, 0.8, 0.9, 1e-3, 0.3
BATCHES = [[1, 1, 4], [0, 4], [4], [4, 5], [1, 4, 0], [5, 4, 1]]


class Table:
    def __init__(self, optimizer, transposed=False, dtype="float64"):
        self.params, self.optimizer = seqlm.Parameters(dtype=dtype), optimizer
        self.start, self.transposed = np.random.default_rng(0).normal(size=(ROWS, 3)), transposed
        table = self.table = self.params.add("e/W", self.start.T if transposed else self.start)
        words, scale = at.lvector(), at.scalar(dtype=dtype)
        vectors = seqlm.engine.ops.lookup(table.T if transposed else table, words)
        updates = optimizer.updates(at.sin(vectors).sum() * scale, self.params)
        self.step = seqlm.function([words, scale], updates=updates)

    def run(self, batches):
        for words in batches:
            self.step(words, 1)
        return self.table.get_value().T if self.transposed else self.table.get_value()


def lazy(rule=optim.LazyAdam, **options):
    return rule(RATE, BETA_1, BETA_2, EPSILON, weight_decay=DECAY, **options)


def in_numpy(weights, limit=np.inf):
    weights, (m, v), last = weights.copy(), np.zeros((2, *weights.shape)), np.zeros((ROWS, 1))
    for step, words in enumerate(BATCHES, 1):
        rows, times = np.unique(words, return_counts=True)
        gradient, elapsed = np.cos(weights[rows]) * times[:, None], step - last[rows]
        m[rows] = BETA_1 * m[rows] + (1 - BETA_1) * gradient
        v[rows] = BETA_2**elapsed * v[rows] + (1 - BETA_2) * gradient**2
        direction = m[rows] / (np.sqrt(v[rows]) + EPSILON)
        direction *= [[sum(BETA_1**n for n in range(int(steps)))] for (steps,) in elapsed]
        m[rows] *= BETA_1 ** (elapsed - 1)
        direction *= min(1, limit / np.linalg.norm(direction))
        unbiasing = np.sqrt(1 - BETA_2**step) / (1 - BETA_1**step)
        weights[rows] = weights[rows] * (1 - RATE * DECAY) ** elapsed - RATE * unbiasing * direction
        last[rows] = step
    return weights


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("dtype", "limit"), [("float32", None), ("float64", 1.5)])
def test_a_row_makes_up_for_the_steps_that_it_missed(transposed, dtype, limit):
    table = Table(lazy(update_clipnorm=limit), transposed, dtype)
    expected = in_numpy(table.start, limit or np.inf)
    np.testing.assert_allclose(table.run(BATCHES), expected, atol=1e-5 if limit is None else 1e-12)


def test_it_is_adam_for_rows_in_steady_use_and_leaves_unused_ones_alone():
    table = Table(lazy())
    found, dense = table.run(BATCHES), Table(lazy(optim.Adam)).run(BATCHES)
    np.testing.assert_allclose(found[4], dense[4])
    assert (found[[2, 3]] == table.start[[2, 3]]).all()


def test_with_averaging_it_is_adam():
    rules = optim.LazyAdam, optim.Adam
    np.testing.assert_allclose(*(Table(lazy(rule, use_ema=True)).run(BATCHES) for rule in rules))


def test_a_skipped_step_is_not_one_that_a_row_missed():
    table = Table(lazy())
    table.run(BATCHES[:3])
    with pytest.warns(seqlm.SeqlmWarning, match="skipped"):
        table.step([4], np.nan)
    np.testing.assert_allclose(table.run(BATCHES[3:]), in_numpy(table.start))


@pytest.mark.parametrize("loads_first", [False, True])
def test_it_resumes_exactly(tmp_path, loads_first):
    first, path = Table(lazy()), tmp_path / "state.h5"
    first.run(BATCHES[:4])
    with seqlm.open_state(path, "w") as state:
        first.params.get_state(state), first.optimizer.get_state(state)
    second = Table(optim.load(path) if loads_first else lazy())
    second.params.set_state(path)
    if not loads_first:
        second.optimizer.set_state(path)
    assert (second.run(BATCHES[4:]) == first.run(BATCHES[4:])).all()


def test_several_lookups_make_no_gradient_of_the_table_s_size():
    params, words = seqlm.Parameters(seed=1), at.lmatrix()
    embed = nn.Embedding(params, "e", 50, 4, drop_words=0.1)
    cost = (embed(words, training=True) * embed(words[::-1])).sum()
    step = seqlm.function([words], updates=lazy(global_clipnorm=1).updates(cost, params))
    assert "Scatter" not in {type(node.op).__name__ for node in step.maker.fgraph.apply_nodes}
