"""Train an LSTM and a convolutional network with Lasagne 0.1.

Theano 1.0.5 has no `tensor.signal.downsample`, so for its numbers `pool_2d` stood in for that.
"""

import lasagne
import numpy as np
import theano
import theano.tensor as T
from lasagne import layers

from report import report

rng = np.random.RandomState(0)
lasagne.random.set_rng(rng)


def train(name, features, inputs, values):
    labels = T.ivector()
    output = layers.DenseLayer(
        layers.dropout(features, 0.2), 3, nonlinearity=lasagne.nonlinearities.softmax
    )
    loss = lasagne.objectives.categorical_crossentropy(layers.get_output(output), labels).mean()
    params = layers.get_all_params(output, trainable=True)
    gradients = lasagne.updates.total_norm_constraint(T.grad(loss, params), 1.0)
    updates = lasagne.updates.adam(gradients, params, 0.05)
    step = theano.function([*inputs, labels], loss, updates=updates, allow_input_downcast=True)
    report(name, [step(*values, [0, 1, 2, 1]) for _ in range(6)])


sequences, mask = layers.InputLayer((None, 5, 3)), layers.InputLayer((None, 5))
lstm = layers.LSTMLayer(sequences, 4, mask_input=mask, grad_clipping=1.0)
values = [rng.randn(4, 5, 3), np.arange(5) < [[5], [3], [4], [2]]]
train("lstm", layers.SliceLayer(lstm, -1, 1), [sequences.input_var, mask.input_var], values)

images = layers.InputLayer((None, 1, 8, 8))
pooled = layers.MaxPool2DLayer(layers.Conv2DLayer(images, 2, 3, pad="same"), 2)
train("convnet", layers.Conv2DLayer(pooled, 3, 3), [images.input_var], [rng.randn(4, 1, 8, 8)])
