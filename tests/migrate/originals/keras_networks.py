"""Networks with one feature each, written by tf.keras 2.15 and, if subclassed, by Keras 3.

Run it in ../data/keras. `outputs.json` has what each gave for the windows of one sentence.
"""

import gzip
import json
import shutil
from pathlib import Path

import keras
import numpy as np
from keras import layers as L

IDS, WINDOW, SENTENCE = 7, 4, [3, 1, 6, 6, 2, 5, 4, 1]
WINDOWS = np.array([([0] * WINDOW + SENTENCE)[n : n + WINDOW] for n in range(1, len(SENTENCE))])
RANDOM, SEQUENCES = np.random.RandomState(0), {"return_sequences": True}


class Pooling(L.Layer):
    def build(self, shape):
        self.query = self.add_weight("query", shape[-1:])

    def call(self, x, mask):
        scores = keras.backend.exp(x @ self.query[:, None])
        scores *= keras.backend.cast(mask, "float32")[..., None]
        return keras.backend.sum(x * scores, 1) / keras.backend.sum(scores, 1)


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.words, self.memory = L.Embedding(IDS, 3), L.GRU(5, **SEQUENCES)
        self.head = L.Dense(IDS)

    def call(self, ids):
        return keras.activations.softmax(self.head(self.memory(self.words(ids))))


def write(name, model, *batches):
    model(batches[0]) if not model.built else None
    drawn = [(w, RANDOM.normal(0, 0.7, w.shape)) for w in model.get_weights()]
    model.set_weights([abs(new) + 0.3 if (old == 1).all() else new for old, new in drawn])
    model.save(name)
    if name.endswith(".h5"):
        Path(name + ".gz").write_bytes(gzip.compress(Path(name).read_bytes(), mtime=0))
        Path(name).unlink()
    elif Path(name).is_dir():  # TensorFlow's own graph is large, and is not read
        shutil.rmtree(Path(name, "assets"))
        for unread in ("saved_model.pb", "fingerprint.pb"):
            Path(name, unread).unlink()
    path = Path("outputs.json")
    table = json.loads(path.read_text()) if path.exists() else {}
    outputs = [model.predict(x, verbose=0).astype(float).round(7).tolist() for x in batches]
    table[name.partition(".")[0]] = outputs
    rows = (f" {json.dumps(key)}: {json.dumps(table[key])}" for key in sorted(table))
    path.write_text("{\n" + ",\n".join(rows) + "\n}\n")


def stack(*layers, masks=False, **shape):
    first = L.Embedding(IDS, 3, mask_zero=masks, **shape or {"input_length": WINDOW})
    return keras.Sequential([first, *layers, L.Dense(IDS, activation="softmax")])


def branches():
    ids, shared = L.Input((WINDOW,)), L.Dense(4)
    cells = [L.LSTMCell(5, recurrent_activation="hard_sigmoid"), L.GRUCell(4)]
    x = L.RNN(cells, **SEQUENCES)(L.Embedding(IDS, 3, mask_zero=True)(ids))
    first = shared(L.SimpleRNN(4)(L.LayerNormalization()(x)))
    second = shared(L.Activation("gelu")(first)) * 0.5
    x = L.Concatenate()([L.Add()([first, second]), L.LeakyReLU(0.1)(first)])
    return keras.Model(ids, L.Dense(IDS)(L.BatchNormalization()(x)))


if hasattr(keras, "ops"):
    write("subclassed.keras", Subclassed(), np.array([SENTENCE]))
else:
    both = L.Bidirectional(L.GRU(3, **SEQUENCES))
    write("backwards.h5", stack(both, L.LSTM(4, go_backwards=True)), WINDOWS)
    write("masked.h5", stack(L.Bidirectional(L.LSTM(3)), masks=True), WINDOWS)
    write("branches.h5", branches(), WINDOWS)
    write("flattened.h5", stack(L.Flatten(), L.Dense(5, activation="elu")), WINDOWS)
    cells = [L.GRUCell(3, activation="relu"), L.LSTMCell(4)]
    write("saved_model", stack(L.RNN(cells), L.BatchNormalization()), WINDOWS)
    first = [L.LSTM(4, input_shape=(WINDOW, IDS)), L.Dense(IDS), L.Activation("softmax")]
    write("one_hot.h5", keras.Sequential(first), np.eye(IDS)[WINDOWS] * (WINDOWS > 0)[..., None])
    stateful = stack(L.LSTM(4, stateful=True), batch_input_shape=WINDOWS.shape)
    write("stateful.h5", stateful, WINDOWS, WINDOWS[::-1])
    halved = L.Lambda(lambda x, factor: x[:, :2] * factor, arguments={"factor": 2.0}, name="half")
    write("custom.h5", stack(L.GRU(4, **SEQUENCES), Pooling(), halved, masks=True), WINDOWS)
