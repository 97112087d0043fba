import aesara
import aesara.tensor as at
import numpy as np
import pytest
from scipy.special import expit, softmax

import seqlm
from seqlm.network.noise import Noise
from seqlm.text import LinearBatchIterator
from seqlm.training.costs import BlackoutCost, CrossEntropyCost, NCECost
from seqlm.training.optimizers import build_optimizer
from seqlm.training.update import BatchUpdate
from tests import models

SHARINGS = [None, "seq", "batch"]


def batch_for(network, files=(models.SENTENCES,)):
    return next(LinearBatchIterator(list(files), network.vocabulary, 6))


def step(cost, batch, **options):
    """The outcome of one plain update of rate 1, and the gradients that it implies."""
    before = {path: v.get_value() for path, v in cost.network.params.items()}
    optimizer = build_optimizer("sgd", 1.0, max_gradient_norm=None)
    outcome = BatchUpdate(cost, optimizer, **options)(batch)
    gradients = {path: before[path] - v.get_value() for path, v in cost.network.params.items()}
    for path, value in before.items():
        cost.network.params[path].set_value(value)
    return outcome, gradients


def nce(target, noise):
    count = noise.shape[2]
    wrong = np.log(1 - expit(noise - np.log(count))).sum(2)
    return -np.log(expit(target - np.log(count))) - wrong


def blackout(target, noise):
    shares = softmax(np.concatenate([target[..., None], noise], 2), axis=2)
    return -np.log(shares[..., 0]) - np.log(1 - shares[..., 1:]).sum(2)


@pytest.mark.parametrize(
    ("kind", "formula", "sharing"),
    [*((NCECost, nce, sharing) for sharing in SHARINGS), (BlackoutCost, blackout, None)],
)
def test_sampled_costs_and_their_gradients_follow_the_papers(kind, formula, sharing):
    network = models.build(dtype="float64")
    batch, head, vocabulary = batch_for(network), network.output_layer, network.vocabulary
    noise = Noise(head.size, "unigram", 0.5, sharing, np.arange(1.0, head.size + 1))
    drawn = noise.sample(network.params.random, *batch.input_ids.shape, 3)
    features, _ = network.forward(batch.input_ids, mask=batch.target_mask)
    drawn, features = seqlm.function([], [drawn, features], no_default_updates=True)()
    assert [size == 1 for size in drawn.shape] == [sharing == "batch", sharing is not None, False]

    def expected(weights):
        odds = features @ weights + head.bias.get_value() - np.log(noise.probabilities)
        target = np.take_along_axis(odds, vocabulary.to_classes(batch.target_ids)[..., None], 2)
        losses = formula(target[..., 0], np.take_along_axis(odds, drawn, 2))
        return losses[batch.target_mask == 1].mean()

    weights = head.weights.get_value()
    outcome, gradients = step(kind(network, epsilon=0, noise=noise, num_samples=3), batch)
    assert outcome.loss == pytest.approx(expected(weights))
    nudge = np.random.default_rng(0).normal(0, 1e-6, weights.shape)
    slope = (expected(weights + nudge) - expected(weights - nudge)) / 2
    assert (gradients["layers/out/input/W"] * nudge).sum() == pytest.approx(slope, 1e-5, 0)


@pytest.mark.parametrize("sharing", SHARINGS)
@pytest.mark.parametrize("name", ["lstm", "tied"])
def test_sampled_costs_touch_only_the_sampled_classes(name, sharing):
    network = models.build(models.ARCHITECTURES[name])
    cost = NCECost(network, noise=Noise(network.output_layer.size, sharing=sharing))
    nodes = BatchUpdate(cost, build_optimizer("adagrad", 0.1)).function.maker.fgraph.apply_nodes
    whole = [node for node in nodes if type(node.op).__name__ == "Scatter"]
    assert len(whole) == 2  # the two uses of the bias


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [
        ("uniform", [1, 1, 1, 1]),
        ("unigram", [1, 0, 3, 2]),
        ("log-uniform", np.log([4 / 3, 5 / 4, 2, 3 / 2])),
    ],
)
def test_noise_has_the_distribution_that_it_reports(distribution, expected):
    noise = Noise(4, distribution, 0.5, None, np.array([1, 0, 9, 4]) / 14)
    drawn = noise.sample(seqlm.Parameters(seed=1).random, 50, 40, 20)
    drawn, reported = seqlm.function([], [drawn, noise.probs(at.arange(4))])()
    np.testing.assert_allclose(reported, expected / np.sum(expected))
    np.testing.assert_allclose(np.bincount(drawn.ravel()) / drawn.size, reported, atol=0.01)


def test_a_sampled_cost_refuses_an_hsoftmax():
    with pytest.raises(seqlm.ArgumentError, match="not an hsoftmax"):
        BatchUpdate(
            NCECost(models.build(models.ARCHITECTURES["hsoftmax"])), build_optimizer("adagrad", 0.1)
        )


def test_cross_entropy_is_the_mean_over_the_counted_tokens_plus_the_penalties():
    network = models.build(dtype="float64")
    batch, excluded = batch_for(network), network.vocabulary.word_to_id["the"]
    scores = seqlm.TextScorer(network).score_sentences(
        ["<s>", *line.split(), "</s>"] for line in models.SENTENCES
    )
    scores = np.concatenate(scores)[batch.target_ids.T[batch.target_mask.T == 1] != excluded]
    outcome, plain = step(CrossEntropyCost(network, excluded), batch)
    assert (outcome.loss, outcome.count) == (pytest.approx(-scores.mean()), len(scores))
    _, penalized = step(CrossEntropyCost(network, excluded, 0.1, 0.3), batch)
    for path, variable in network.params.items():
        pull = 0.1 * np.sign(variable.get_value()) + 0.6 * variable.get_value()
        np.testing.assert_allclose(penalized[path], plain[path] + pull, atol=1e-9)


def test_file_weights_scale_each_file_s_share_of_the_gradient():
    network = models.build(dtype="float64")
    files, cost = (models.SENTENCES[:2], models.SENTENCES[2:]), CrossEntropyCost(network)
    (first, alone), (second, other) = (step(cost, batch_for(network, [f])) for f in files)
    _, mixed = step(cost, batch_for(network, files), file_weights=[0.25, 2])
    for path, found in mixed.items():
        total = 0.25 * first.count * alone[path] + 2 * second.count * other[path]
        np.testing.assert_allclose(found, total / (first.count + second.count), atol=1e-9)


def test_frozen_layers_stay():
    network = models.build(models.describe("lstm size=7 frozen=true"))
    _, gradients = step(CrossEntropyCost(network), batch_for(network))
    assert {path.split("/")[1] for path, moved in gradients.items() if moved.any()} == {"p", "out"}


def test_activation_penalties_change_the_gradients_and_not_the_reported_loss():
    network = models.build(models.LSTM, dtype="float64")
    cost, batch = CrossEntropyCost(network), batch_for(network)
    plain, before = step(cost, batch)
    penalized, after = step(cost, batch, activation_penalties=(2.0, 1.0))
    features, _ = network.forward(batch.input_ids, mask=batch.target_mask)
    penalty = seqlm.nn.activation_penalty(features, 2, 1, batch.target_mask)
    expected = aesara.grad(penalty, [*network.params.values()], disconnected_inputs="ignore")
    assert penalized.loss == pytest.approx(plain.loss)
    for path, gradient in zip(network.params, seqlm.function([], expected)(), strict=True):
        np.testing.assert_allclose(after[path] - before[path], gradient, atol=1e-10)
