"""Ordinary graphs of many kinds, from tiny to large, as people wrote them for Theano."""

from functools import partial
from itertools import cycle, islice

import numpy as np
from library import (
    REAL,
    Step,
    T,
    Tensor,
    batched_dot,
    filled,
    ifelse,
    numbers,
    random,
    sigmoid,
    softmax,
    theano,
    until,
    weights,
)


class Layers(list):
    """Makes the weights of a network, and is the list of them."""

    def new(self, *shape: int) -> Tensor:
        self.append(weights(*shape))
        return self[-1]

    def dense(self, x: Tensor, inputs: int, outputs: int) -> Tensor:
        return T.dot(x, self.new(inputs, outputs)) + self.new(outputs)

    def gru(self, units: int) -> Step:
        """A step from the mask, the input's share of the three gates, and the state."""
        to_gates = self.new(units, 3 * units)

        def step(real: Tensor, direct: Tensor, hidden: Tensor) -> Tensor:
            recurrent = T.dot(hidden, to_gates)
            gates = sigmoid(direct[:, units:] + recurrent[:, units:])
            candidate = T.tanh(direct[:, :units] + gates[:, :units] * recurrent[:, :units])
            return hidden + real[:, None] * gates[:, units:] * (candidate - hidden)

        return step

    def read(self, x: Tensor, mask: Tensor, inputs: int, units: int) -> Tensor:
        """The states of a GRU."""
        sequences = [mask, self.dense(x, inputs, 3 * units)]
        return theano.scan(self.gru(units), sequences, T.zeros((x.shape[1], units)))[0]

    def momentum(self, cost: Tensor) -> list:
        updates = []
        for index, gradient in enumerate(T.grad(cost, list(self))):
            velocity = filled(0, *self[index].get_value().shape)
            moved = 0.875 * velocity - gradient / 256
            updates += [(velocity, moved), (self[index], self[index] + moved)]
        return updates

    def rmsprop(self, cost: Tensor) -> list:
        """With a clip of the gradients' norm."""
        gradients, updates = T.grad(cost, list(self)), []
        scale = 5 / T.maximum(5, T.sqrt(sum((gradient**2).sum() for gradient in gradients)))
        for index, gradient in enumerate(scale * gradient for gradient in gradients):
            squares = filled(0, *self[index].get_value().shape)
            mean = 0.95 * squares + 0.05 * gradient**2
            move = 0.002 * gradient / T.sqrt(mean + 1e-4)
            updates += [(squares, mean), (self[index], self[index] - move)]
        return updates


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    rows = softmax(logits.reshape((-1, logits.shape[-1])))
    return -T.mean(T.log(rows[T.arange(rows.shape[0]), labels.flatten()]))


def _normalized(x: Tensor, axis: "int | tuple") -> Tensor:
    centred = x - x.mean(axis, keepdims=True)
    return centred / T.sqrt(T.square(centred).mean(axis, keepdims=True) + 1e-5)


def q_learning() -> Step:
    """A network of 6, 16 and 3 units learns from one transition, and chooses the next action."""
    before, after, action, reward, ended = (
        T.vector(),
        T.vector(),
        T.lscalar(),
        T.scalar(),
        T.bscalar(),
    )
    net = Layers()
    values = net.dense(T.maximum(net.dense(T.stack([before, after]), 6, 16), 0), 16, 3)
    future = theano.gradient.disconnected_grad(values[1].max())
    error = ifelse(ended, reward, reward + 0.875 * future) - values[0, action]
    inputs = [before, after, action, reward, ended]
    learn = theano.function(inputs, [error, values[1].argmax()], updates=net.momentum(error**2))
    return partial(learn, numbers(6), numbers(6), 2, 1, 0)


def pendulum() -> Step:
    """The gradient of a path of 200 steps with respect to two constants. All are scalars."""
    gravity, friction, seen = T.scalar(), T.scalar(), T.vector()

    def swing(angle: Tensor, speed: Tensor) -> list:
        speed = speed - (gravity * T.sin(angle) + friction * speed) / 64
        return [angle + speed / 64, speed]

    (angles, _), _ = theano.scan(swing, None, [seen[0], T.zeros_like(seen[0])], n_steps=seen.size)
    misfit = T.square(angles - seen).mean()
    fit = theano.function([gravity, friction, seen], [misfit, *T.grad(misfit, [gravity, friction])])
    return partial(fit, 9.75, 0.25, np.cos(np.arange(200) / 20).astype(REAL))


def k_means() -> Step:
    """An iteration over 4,000 points of 32 features, with 24 centres."""
    points, centres = T.matrix(), theano.shared(numbers(24, 32))
    distances = T.square(centres).sum(1) - 2 * T.dot(points, centres.T)
    nearest = distances.argmin(1)
    totals = T.inc_subtensor(T.zeros_like(centres)[nearest], points)
    counts = T.inc_subtensor(T.zeros_like(centres[:, 0])[nearest], 1)
    updates = [(centres, totals / T.maximum(counts, 1)[:, None])]
    iterate = theano.function([points], [distances.min(1).mean(), T.sort(counts)], updates=updates)
    return partial(iterate, numbers(4000, 32))


def factorization() -> Step:
    """256 ratings update the rows of 20,000 users and 5,000 items, under Adagrad."""
    ratings, ids = T.vector(), [T.lvector(), T.lvector()]
    tables = [weights(20000, 48), weights(5000, 48)]
    rows = [tables[0][ids[0]], tables[1][ids[1]]]
    cost = (
        T.square((rows[0] * rows[1]).sum(1) - ratings).sum()
        + sum(T.square(r).sum() for r in rows) / 8
    )
    updates = []
    for side, gradient in enumerate(T.grad(cost, rows)):
        squares = filled(1, *tables[side].get_value().shape)
        move = gradient / T.sqrt(squares[ids[side]] + gradient**2) / 16
        updates.append((squares, T.inc_subtensor(squares[ids[side]], gradient**2)))
        updates.append((tables[side], T.inc_subtensor(rows[side], -move)))
    train = theano.function([ratings, *ids], cost, updates=updates)
    return partial(train, numbers(256), *(random.randint(n, size=256) for n in (20000, 5000)))


def viterbi() -> Step:
    """The best path of a hidden Markov model with 40 states, through 60 symbols."""
    symbols = T.lvector()
    moves, emissions = theano.shared(numbers(40, 40)), theano.shared(numbers(500, 40))

    def extend(symbol: Tensor, best: Tensor) -> list:
        paths = best[:, None] + moves
        return [paths.max(0) + emissions[symbol], paths.argmax(0)]

    (best, origins), _ = theano.scan(extend, symbols[1:], [emissions[symbols[0]], None])
    last = best[-1].argmax()
    path, _ = theano.scan(lambda origin, state: origin[state], origins, last, go_backwards=True)
    decode = theano.function([symbols], [best[-1].max(), T.concatenate([path[::-1], [last]])])
    return partial(decode, random.randint(500, size=60))


def sinkhorn() -> Step:
    """Scale a matrix of 64 by 64 until its rows and columns each sum to 1."""
    costs = T.matrix()
    kernel = T.exp(-2 * costs)

    def rescale(rows: Tensor) -> tuple:
        new = 1 / T.dot(kernel, 1 / T.dot(rows, kernel))
        return new, until(abs(new / rows - 1).max() < 1e-4)

    rows = theano.scan(rescale, None, T.ones_like(costs[:, 0]), n_steps=1000)[0][-1]
    plan = rows[:, None] * kernel / T.dot(rows, kernel)
    return partial(theano.function([costs], (plan * costs).sum()), numbers(64, 64))


def changing_shapes() -> Step:
    """Twenty batches for a GRU classifier of 48 units. A shape returns after 320 calls."""
    words, mask, labels, net = T.lmatrix(), T.matrix(), T.lvector(), Layers()
    states = net.read(net.new(1000, 32)[words], mask, 32, 48)
    cost = _loss(net.dense(states[-1], 48, 5), labels)
    train = theano.function([words, mask, labels], cost, updates=net.momentum(cost))
    # Each run of twenty has every length once, so that the runs take equally long.
    shapes = [(3 + 2 * (7 * call % 20), 1 + (call + call // 20) % 16) for call in range(320)]
    batches = cycle(
        [
            (random.randint(1000, size=s), np.ones(s, REAL), random.randint(5, size=s[1]))
            for s in shapes
        ]
    )
    return lambda: [train(*batch) for batch in islice(batches, 20)]


def nested_loops() -> Step:
    """One recurrence reads the 12 words of a sentence, within another over 8 sentences."""
    document, label, net = T.lmatrix(), T.lvector(), Layers()
    table, within, across = net.new(2000, 64), net.new(64, 64), net.new(64, 64)

    def sentence(words: Tensor, context: Tensor) -> Tensor:
        states, _ = theano.scan(lambda x, h: T.tanh(x + T.dot(h, within)), words, context)
        return T.tanh(states.max(0) + T.dot(context, across))

    contexts, _ = theano.scan(sentence, table[document], T.zeros((64,)))
    cost = _loss(net.dense(contexts[-1:], 64, 4), label)
    train = theano.function([document, label], cost, updates=net.momentum(cost))
    return partial(train, random.randint(2000, size=(8, 12)), np.array([1]))


def maxout_with_dropout() -> Step:
    """Two layers of 240 units with five pieces each, on 100 examples of 784 features."""
    from theano.sandbox.rng_mrg import MRG_RandomStreams

    features, labels, net, streams = T.matrix(), T.lvector(), Layers(), MRG_RandomStreams(3)
    x = features
    for inputs in (784, 240):
        x = 2 * x * streams.binomial(x.shape, p=0.5, dtype=REAL)
        x = net.dense(x, inputs, 1200).reshape((x.shape[0], 240, 5)).max(2)
    cost = _loss(net.dense(x, 240, 10), labels)
    train = theano.function([features, labels], cost, updates=net.momentum(cost))
    return partial(train, numbers(100, 784), random.randint(10, size=100))


def residual_convnet() -> Step:
    """A residual block of 16 channels with batch normalization, on 16 images of 32 by 32."""
    from theano.tensor.signal.pool import pool_2d

    images, labels, net = T.tensor4(), T.lvector(), Layers()

    def convolved(x: Tensor, channels: int) -> Tensor:
        x = T.nnet.conv2d(x, net.new(16, channels, 3, 3), border_mode="half")
        gain, shift = (net.new(16).dimshuffle("x", 0, "x", "x") for _ in range(2))
        return _normalized(x, (0, 2, 3)) * (1 + gain) + shift

    x = pool_2d(T.nnet.relu(convolved(images, 3)), (2, 2), ignore_border=True)
    x = T.nnet.relu(x + convolved(T.nnet.relu(convolved(x, 16)), 16))
    x = pool_2d(x, (4, 4), ignore_border=True, mode="average_exc_pad")
    cost = _loss(net.dense(x.flatten(2), 256, 10), labels)
    train = theano.function([images, labels], cost, updates=net.momentum(cost))
    return partial(train, numbers(16, 3, 32, 32), random.randint(10, size=16))


def self_attention() -> Step:
    """A Transformer block of width 128 with four heads, on 16 sequences of 48 words."""
    words, net = T.lmatrix(), Layers()
    batch, length = words.shape[0], words.shape[1] - 1
    x = net.new(1000, 128)[words[:, :-1]] + net.new(48, 128)[:length]

    def heads() -> Tensor:
        apart = net.dense(x, 128, 128).reshape((batch, length, 4, 32)).dimshuffle(0, 2, 1, 3)
        return apart.reshape((batch * 4, length, 32))

    scores = batched_dot(heads(), heads().dimshuffle(0, 2, 1)) / 32**0.5
    scores = T.switch(T.arange(length)[:, None] < T.arange(length), -1024, scores.astype(REAL))
    attention = softmax(scores.reshape((-1, length))).reshape((-1, length, length))
    mixed = batched_dot(attention, heads()).reshape((batch, 4, length, 32)).dimshuffle(0, 2, 1, 3)
    x = _normalized(x + net.dense(mixed.reshape((batch, length, 128)), 128, 128), 2)
    x = _normalized(x + net.dense(T.maximum(net.dense(x, 128, 512), 0), 512, 128), 2)
    cost = _loss(net.dense(x, 128, 1000), words[:, 1:])
    train = theano.function([words], cost, updates=net.rmsprop(cost))
    return partial(train, random.randint(1000, size=(16, 49)))


def character_lstm() -> Step:
    """384 units on 24 streams of 50 characters, with the state kept from call to call."""
    text, net, units = T.lmatrix(), Layers(), 384
    recurrent, kept = net.new(units, 4 * units), [filled(0, 24, units), filled(0, 24, units)]

    def step(direct: Tensor, hidden: Tensor, memory: Tensor) -> list:
        total = direct + T.dot(hidden, recurrent)
        write, keep, show, new = (total[:, k * units : (k + 1) * units] for k in range(4))
        memory = sigmoid(keep) * memory + sigmoid(write) * T.tanh(new)
        return [sigmoid(show) * T.tanh(memory), memory]

    (hidden, memory), _ = theano.scan(step, net.new(80, 4 * units)[text[:-1]], kept)
    cost = _loss(net.dense(hidden, units, 80), text[1:])
    updates = [*net.rmsprop(cost), (kept[0], hidden[-1]), (kept[1], memory[-1])]
    return partial(
        theano.function([text], cost, updates=updates), random.randint(80, size=(51, 24))
    )


def translator(units: int = 16, vocabulary: int = 50) -> Step:
    """A graph of many nodes and small arrays, for the time that a large project takes to start.

    Two bidirectional GRU layers, and a decoder of three GRUs with attention. One function trains,
    and one validates.
    """
    source, target, mask, net = T.lmatrix(), T.lmatrix(), T.matrix(), Layers()
    memory = net.new(vocabulary, 2 * units)[source]
    for _ in range(2):
        backward = net.read(memory[::-1], mask[::-1], 2 * units, units)[::-1]
        memory = T.concatenate([net.read(memory, mask, 2 * units, units), backward], 2)
    keys, to_query, to_score = (
        net.dense(memory, 2 * units, units),
        net.new(units, units),
        net.new(units),
    )
    first, *later = (net.gru(units) for _ in range(3))
    from_context = [net.new(2 * units, 3 * units) for _ in later]

    def decode(real: Tensor, direct: Tensor, hidden: Tensor) -> list:
        hidden = first(real, direct, hidden)
        shares = T.exp(T.dot(T.tanh(keys + T.dot(hidden, to_query)), to_score)) * mask
        context = (memory * (shares / shares.sum(0))[:, :, None]).sum(0)
        for index, gru in enumerate(later):
            hidden = gru(real, _normalized(T.dot(context, from_context[index]), 1), hidden)
        return [hidden, context]

    sequences = [mask[1:], net.new(vocabulary, 3 * units)[target[:-1]]]
    start = T.tanh(net.dense(memory.mean(0), 2 * units, units))
    (states, contexts), _ = theano.scan(decode, sequences, [start, None])
    features = T.tanh(net.dense(states, units, units) + net.dense(contexts, 2 * units, units))
    cost = _loss(net.dense(features, units, vocabulary), target[1:])
    train = theano.function([source, target, mask], cost, updates=net.rmsprop(cost))
    validate = theano.function([source, target, mask], cost)
    batch = [*random.randint(vocabulary, size=(2, 9, 4)), np.ones((9, 4), REAL)]
    return lambda: [train(*batch), validate(*batch)]
