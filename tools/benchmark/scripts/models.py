"""Three training steps with the structure and the sizes of well-known scripts."""

from typing import Any

import numpy as np
from library import REAL, Step, T, Tensor, random, theano, weights
from theano.sandbox.rng_mrg import MRG_RandomStreams


def padded_words(vocabulary: int, length: int, batch: int) -> "tuple[Any, Any]":
    """Ids and their mask, as (time, batch). The first sentence is the longest."""
    lengths = np.linspace(length, length // 2, batch)
    mask = np.arange(length)[:, None] < lengths
    return random.randint(vocabulary, size=mask.shape) * mask, mask.astype(REAL)


def adadelta_step(inputs: list, cost: Tensor, parameters: list, batch: Any) -> Step:
    """One function stores the gradients, and a second applies them, as was the habit."""
    storing, applying = [], []
    for index, gradient in enumerate(T.grad(cost, parameters)):
        value = parameters[index]
        stored, squares, moves = (theano.shared(0 * value.get_value()) for _ in range(3))
        move = T.sqrt(moves + 1e-6) / T.sqrt(squares + 1e-6) * stored
        storing += [(stored, gradient), (squares, 0.95 * squares + 0.05 * gradient**2)]
        applying += [(value, value - move), (moves, 0.95 * moves + 0.05 * move**2)]
    store = theano.function(inputs, cost, updates=storing)
    apply = theano.function([], [], updates=applying)
    return lambda: (store(*batch), apply())[0]


def classifier(batch: int, units: int = 128, vocabulary: int = 10000, length: int = 100) -> Step:
    """The LSTM tutorial's structure and sizes: an LSTM, its mean over time, and two classes."""
    words, mask, labels = T.lmatrix(), T.matrix(), T.lvector()
    table, bias = weights(vocabulary, units), weights(4 * units)
    from_input, from_state = weights(units, 4 * units), weights(units, 4 * units)
    to_class, class_bias = weights(units, 2), weights(2)

    def step(real: Tensor, direct: Tensor, hidden: Tensor, memory: Tensor) -> list:
        total = T.dot(hidden, from_state) + direct
        parts = [total[:, k * units : (k + 1) * units] for k in range(4)]
        write, keep, show = map(T.nnet.sigmoid, parts[:3])
        real, padding = real[:, None], (1.0 - real)[:, None]
        memory = real * (keep * memory + write * T.tanh(parts[3])) + padding * memory
        return [real * (show * T.tanh(memory)) + padding * hidden, memory]

    embedded = table[words.flatten()].reshape([words.shape[0], words.shape[1], units])
    start = T.zeros((words.shape[1], units))
    (states, _), _ = theano.scan(step, [mask, T.dot(embedded, from_input) + bias], [start, start])
    mean = (states * mask[:, :, None]).sum(0) / mask.sum(0)[:, None]
    dropped = mean * MRG_RandomStreams(1).binomial(mean.shape, p=0.5, dtype=REAL)
    classes = T.nnet.softmax(T.dot(dropped, to_class) + class_bias)
    cost = -T.log(classes[T.arange(labels.shape[0]), labels] + 1e-8).mean()
    parameters = [table, from_input, from_state, bias, to_class, class_bias]
    given = (*padded_words(vocabulary, length, batch), random.randint(2, size=batch))
    return adadelta_step([words, mask, labels], cost, parameters, given)


def lasagne_lstm(batch: int, units: int = 256, vocabulary: int = 100, length: int = 50) -> Step:
    """A character model of two masked `LSTMLayer`s, with peepholes and clipping, under Adam."""
    import lasagne
    from lasagne import layers

    lasagne.random.set_rng(random)
    words, mask, targets = T.lmatrix(), T.matrix(), T.lmatrix()
    real = layers.InputLayer((None, None), mask)
    network = layers.EmbeddingLayer(layers.InputLayer((None, None), words), vocabulary, 64)
    for _ in range(2):
        network = layers.LSTMLayer(network, units, mask_input=real, grad_clipping=5)
    network = layers.ReshapeLayer(network, (-1, units))
    network = layers.DenseLayer(network, vocabulary, nonlinearity=lasagne.nonlinearities.softmax)
    losses = T.nnet.categorical_crossentropy(layers.get_output(network), targets.flatten())
    cost = (losses * mask.flatten()).sum() / mask.sum()
    updates = lasagne.updates.adam(cost, layers.get_all_params(network, trainable=True))
    train = theano.function([words, mask, targets], cost, updates=updates)
    ids, present = (array.T.copy() for array in padded_words(vocabulary, length + 1, batch))
    return lambda: train(ids[:, :-1], present[:, 1:], ids[:, 1:])


def language_model(
    batch: int, width: int = 512, units: int = 1024, vocabulary: int = 30000, length: int = 30
) -> Step:
    """DL4MT's structure and sizes: a GRU, a layer that also sees the last word, and a softmax."""
    words, mask = T.lmatrix(), T.matrix()
    parameters = [weights(vocabulary, width), weights(units, 2 * units), weights(units, units)]
    table, to_gates, to_candidate = parameters

    def dense(x: Tensor, inputs: int, outputs: int) -> Tensor:
        parameters.extend([weights(inputs, outputs), weights(outputs)])
        return T.dot(x, parameters[-2]) + parameters[-1]

    def step(real: Tensor, for_gates: Tensor, for_candidate: Tensor, hidden: Tensor) -> Tensor:
        gates = T.dot(hidden, to_gates) + for_gates
        reset, keep = T.nnet.sigmoid(gates[:, :units]), T.nnet.sigmoid(gates[:, units:])
        candidate = T.tanh(T.dot(hidden, to_candidate) * reset + for_candidate)
        new = keep * hidden + (1.0 - keep) * candidate
        return real[:, None] * new + (1.0 - real)[:, None] * hidden

    embedded = table[words.flatten()].reshape([words.shape[0], words.shape[1], width])
    last = T.set_subtensor(T.zeros_like(embedded)[1:], embedded[:-1])
    sequences = [mask, dense(last, width, 2 * units), dense(last, width, units)]
    states, _ = theano.scan(step, sequences, T.zeros((words.shape[1], units)))
    features = T.tanh(dense(states, units, width) + dense(last, width, width))
    logits = dense(features, width, vocabulary)
    rows = logits.reshape([logits.shape[0] * logits.shape[1], logits.shape[2]])
    places = T.arange(words.size) * vocabulary + words.flatten()
    losses = -T.log(T.nnet.softmax(rows).flatten()[places]).reshape(words.shape)
    cost = (losses * mask).sum(0).mean()
    return adadelta_step([words, mask], cost, parameters, padded_words(vocabulary, length, batch))
