"""Short programs, for either Python, that call a code base with small sizes."""

KERAS_ROUND_TRIP = """
import numpy as np
from keras import layers, models

np.random.seed(0)
words = np.random.randint(9, size=(64, 5))
labels = np.eye(9)[words[:, -1]]
model = models.Sequential([
    layers.Embedding(9, 8), layers.LSTM(8), layers.BatchNormalization(), layers.Dropout(0.1),
    layers.Dense(9, activation="softmax"),
])
model.compile("adam", "categorical_crossentropy")
losses = model.fit(words, labels, 8, 10, verbose=2).history["loss"]
assert losses[-1] < losses[0]
model.save("model.h5")
assert np.allclose(models.load_model("model.h5").predict(words), model.predict(words))
"""

_DL4MT_OPTIONS = """
    dim_word=8, dim=12, n_words=12, batch_size=10, max_epochs=4, optimizer="adadelta",
    dispFreq=2, validFreq=10, saveFreq=10, sampleFreq=10, saveto="model.npz",
"""
DL4MT_LANGUAGE_MODEL = f"""
import lm, numpy
numpy.random.seed(0)
text = "../samples/source"
lm.train(dataset=text, valid_dataset=text, dictionary=text + ".pkl", {_DL4MT_OPTIONS})
"""
DL4MT_TRANSLATION = f"""
import nmt, numpy
numpy.random.seed(0)
texts = ["../samples/source", "../samples/target"]
nmt.train(
    datasets=texts, valid_datasets=texts, dictionaries=[text + ".pkl" for text in texts],
    n_words_src=12, {_DL4MT_OPTIONS})
"""
SENTIMENT = """
import lstm, os
os.chdir("../samples")
lstm.train_lstm(dim_proj=8, max_epochs=3, validFreq=6, n_words=50)
"""
SENTENCE_CLASSES = """
import cPickle
from conv_net_sentence import *
execfile("conv_net_classes.py", train_conv_net.func_globals)
reviews, vectors, _, ids, _ = cPickle.load(open("mr.p", "rb"))
datasets = make_idx_data_cv(reviews[::50], ids, 0, max_l=56)
print train_conv_net(datasets, vectors, hidden_units=[4, 2], n_epochs=1, batch_size=20)
"""
DIALOGUES = """
import os, state, train
os.mkdir("tests/models")
train.prototype_short = lambda: dict(state.prototype_test(), loop_iters=12, valid_freq=10)
options = train.parse_args()
options.prototype = "prototype_short"
train.main(options)
"""
SENTENCE_VECTORS = """
import train, vocab
sentences = open("../samples/source").read().splitlines()
vocab.save_dictionary(*vocab.build_dictionary(sentences), loc="words.pkl")
train.trainer(
    sentences, dim_word=5, dim=6, max_epochs=1, n_words=14, batch_size=10, saveto="model.npz",
    dictionary="words.pkl", saveFreq=3)
"""
