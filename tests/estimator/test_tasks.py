"""The four tasks of TensorFlow's tests, with thresholds that a model without memory fails."""

from pathlib import Path

import numpy as np

from seqlm import estimator

OPTIONS = {
    "optimizer_type": "Adam",
    "learning_rate": 0.02,
    "config": estimator.RunConfig(tf_random_seed=1),
}


def test_the_next_sample_of_a_sine():
    random = np.random.default_rng(0)

    def sines():
        waves = np.sin(random.uniform(0, 2 * np.pi, (16, 1)) + 0.5 * np.arange(33))
        return {"inputs": waves[:, :-1, None]}, waves[:, 1:]

    model = estimator.multi_value_rnn_regressor(8, **OPTIONS).fit(input_fn=sines, steps=200)
    without_memory = np.sin(0.5) ** 2 / 2
    assert model.evaluate(input_fn=sines, steps=4)["loss"] < without_memory / 8


def test_the_previous_bit():
    bits = np.random.default_rng(0).integers(2, size=(400, 13))
    model = estimator.multi_value_rnn_classifier(2, 6, "gru", **OPTIONS)
    model.fit(bits[:300, 1:], bits[:300, :-1], steps=150, batch_size=16)
    results = model.evaluate(bits[300:, 1:], bits[300:, :-1])
    assert results["accuracy"] > 0.94  # chance is 0.5, and the first step is a guess
    assert results["global_step"] == 150


def test_the_mean_of_a_ragged_sequence():
    random = np.random.default_rng(0)
    rows = [random.normal(size=length) for length in random.integers(4, 9, 500)]
    means = np.array([row.mean() for row in rows])
    model = estimator.single_value_rnn_regressor(8, "lstm", **OPTIONS)
    model.fit(rows[:400], means[:400], steps=200, batch_size=32)
    assert model.evaluate(rows[400:], means[400:])["loss"] < means.var() / 10


def test_the_majority_of_three_symbols():
    counts = np.eye(3)[np.random.default_rng(0).integers(3, size=(900, 7))]
    counts = counts[np.diff(np.sort(counts.sum(1)))[:, -1] > 0]
    winners = counts.sum(1).argmax(1)
    model = estimator.single_value_rnn_classifier(3, 8, "lstm", num_rnn_layers=2, **OPTIONS)
    model.fit(counts[100:], winners[100:], steps=200, batch_size=32)
    assert model.evaluate(counts[:100], winners[:100])["accuracy"] > 0.95
    assert (counts[:100, -1].argmax(1) == winners[:100]).mean() < 0.7


def test_the_example_in_the_docs():
    page = (Path(__file__).parents[2] / "docs/estimator.md").read_text()
    names = {}
    exec(page.split("```python")[1].split("```")[0], names)
    assert names["model"].evaluate(names["x"], names["y"])["accuracy"] > 0.9
