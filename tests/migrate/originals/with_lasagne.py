"""Language models of Lasagne 0.1, on Theano 0.8.2."""

import pickle
from pathlib import Path

import numpy as np
import theano
from common import CHARACTERS, WORDS, one_hot, record, scrambled
from lasagne import layers, nonlinearities


def weights_of(name, inputs, hidden, tokens, encode):
    output = layers.DenseLayer(hidden, len(tokens), nonlinearity=nonlinearities.softmax)
    layers.set_all_param_values(output, scrambled(layers.get_all_param_values(output)))
    predict = theano.function([inputs.input_var], layers.get_output(output))
    record(name, lambda ids: predict(encode(ids)[None]), tokens)
    return layers.get_all_param_values(output)


ids = layers.InputLayer((1, None), theano.tensor.imatrix())
hidden = layers.LSTMLayer(layers.LSTMLayer(layers.EmbeddingLayer(ids, len(WORDS), 4), 4), 4)
hidden = layers.DenseLayer(layers.ReshapeLayer(hidden, (-1, 4)), 4)
np.savez_compressed("lasagne.npz", *weights_of("lasagne.npz", ids, hidden, WORDS, lambda ids: ids))

inputs = layers.InputLayer((1, None, len(CHARACTERS)))
hidden = layers.ReshapeLayer(layers.GRULayer(inputs, 5), (-1, 5))
name = "lasagne-characters.pkl"
values = weights_of(name, inputs, hidden, CHARACTERS, lambda ids: one_hot(ids, CHARACTERS))
saved = {"param values": values, "ix_to_char": dict(enumerate(CHARACTERS))}
Path(name).write_bytes(pickle.dumps(saved, 2))
