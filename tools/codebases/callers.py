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

# These put local data in the place of what the code bases download.

TEXT_GENERATION = """
import io, urllib2
text = "The quick brown fox jumps\\n" + open("../samples/target").read()
urllib2.urlopen = lambda url: io.BytesIO(text)
import lstm_text_generation as recipe
recipe.N_HIDDEN, recipe.PRINT_FREQ = 8, 1
print "characters:", recipe.vocab_size
recipe.main(1)
"""
_COMMENTS = """
import nltk, os
nltk.download, nltk.sent_tokenize = len, lambda text: [text]
nltk.word_tokenize = lambda text: text.split()
if not os.path.isdir("data"):
    os.mkdir("data")
with open("data/reddit-comments-2015-08.csv", "w") as comments:
    print >>comments, "body"
    for number, line in enumerate(open("samples/target")):
        print >>comments, line.strip(), "word%d" % number
"""
SHIPPED_WEIGHTS = f"""{_COMMENTS}
os.environ.update(HIDDEN_DIM="50", NEPOCH="1", MODEL_FILE="data/trained-model-theano.npz")
execfile("train-theano.py")
"""
COMMENTS = f"""{_COMMENTS}
os.environ.update(VOCABULARY_SIZE="40", HIDDEN_DIM="8", EMBEDDING_DIM="6", NEPOCH="1")
os.environ.update(INPUT_DATA_FILE=comments.name)
execfile("train.py")
"""
_DIGITS = """
import gzip, numpy, pickle
images, labels = map(numpy.array, pickle.load(gzip.open("samples/mnist.pkl.gz"))[0])
"""
DIGITS_NET = f"""{_DIGITS}
import load
load.mnist = lambda onehot: [images] * 2 + [load.one_hot(labels, 10)] * 2
execfile("2_logistic_regression.py")
"""
AUTOENCODER = f"""{_DIGITS}
from VAE import VAE
model = VAE(False, 20, 20, 3, images)
for batch in range(12):
    print(model.update(batch % 6, 1 + batch // 6))
"""
SLOT_FILLING = """
import numpy, os, sys, types
package = sys.modules["is13"] = types.ModuleType("is13")
package.__path__ = [os.getcwd()]
from is13.data import load
sentences = [line.split() for line in open("samples/target")]
ids = dict((word, n) for n, word in enumerate(set(sum(sentences, []))))
def part():
    rows = [numpy.array([ids[word] for word in words], "int32") for words in sentences]
    return rows, rows[:], [row % 2 for row in rows]
names = {"words2idx": ids, "labels2idx": {"O": 0, "B-city": 1}}
load.atisfold = lambda fold: (part(), part(), part(), names)
from is13.metrics import accuracy
accuracy.conlleval = lambda *_: {"f1": 0, "p": 0, "r": 0}
execfile("examples/elman-forward.py")
"""
RANKING = """
import sys
with open("seen.csv", "w") as seen:
    for number, line in enumerate(open("samples/target")):
        for word in line.split():
            print >>seen, "user%d,%s" % (number, word)
sys.argv[1:] = [seen.name] * 2
execfile("examples/example.py")
"""
PASSAGE = """
from passage.layers import Dense, Embedding, GatedRecurrent
from passage.models import RNN
texts = open("samples/target", encoding="utf-8").read().splitlines()
rows = [[len(word) for word in text.split()] for text in texts]
layers = [Embedding(8, 12), GatedRecurrent(8), Dense(1, "sigmoid")]
model = RNN(layers, "bce")
model.fit(rows, [int("Katze" in text) for text in texts], batch_size=8)
print(model.predict(rows))
"""
STACKED_CELLS = """
import numpy, theano, theano.tensor as T, theano_lstm as cells
model = cells.StackedCells(4, layers=[6], celltype=cells.LSTM)
model.layers.insert(0, cells.Embedding(9, 4))
model.layers.append(cells.Layer(6, 9, T.nnet.softmax))
words = T.imatrix()
start = T.repeat(model.layers[1].initial_hidden_state[None, :], words.shape[0], 0)
def step(word, state):
    return model.forward(word, [None, state, None])[1:]
(_, chances), _ = theano.scan(step, words.T[:-1], [start, None])
cost = T.nnet.categorical_crossentropy(chances.reshape((-1, 9)), words.T[1:].flatten()).mean()
updates = cells.create_optimization_updates(cost, model.params, method="adadelta")[0]
train = theano.function([words], cost, updates=updates)
for _ in range(12):
    print(train(numpy.random.randint(9, size=(3, 5)).astype("int32")))
"""
HESSIAN_FREE = """
import numpy
from hf_examples import SequenceDataset, hf_optimizer, simple_RNN
weights, inputs, outputs, costs, hidden, summed = simple_RNN(6)
bits = [[numpy.random.randint(2, size=(14, 1)) * 1.0 for _ in xrange(8)]]
data = SequenceDataset(bits, None, 2)
optimizer = hf_optimizer(weights, inputs, outputs, costs, 0.5 * (hidden + 1), summed)
optimizer.train(data, data, num_updates=2)
"""
