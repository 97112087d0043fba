"""Language models of TensorFlow 1.15, and of Keras 2.2.4 on it."""

import keras
import numpy as np
import tensorflow as tf
from common import WORDS, compress, record, scrambled

V, cells = len(WORDS), tf.nn.rnn_cell


def save_graph(name, file, make_cells, **saver_options):
    with tf.Graph().as_default(), tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})) as run:
        ids = tf.placeholder(tf.int32, [None])
        with tf.device("/cpu:1"):  # so that a sharded checkpoint has two shards
            embedding = tf.get_variable("embedding", [V, 4])
        inputs = tf.gather(embedding, ids)[None]
        hidden = tf.nn.dynamic_rnn(cells.MultiRNNCell(make_cells()), inputs, dtype=tf.float32)[0][0]
        logits = hidden @ tf.get_variable("softmax_w", [4, V]) + tf.get_variable("softmax_b", [V])
        tf.train.AdamOptimizer().minimize(logits, tf.train.get_or_create_global_step())
        run.run(tf.global_variables_initializer())
        for variable in tf.trainable_variables():
            variable.load(scrambled([run.run(variable)])[0], run)
        probabilities = tf.nn.softmax(logits)
        record(file, lambda given: run.run(probabilities, {ids: given}))
        tf.train.Saver(**saver_options).save(run, name, write_meta_graph=False, write_state=False)


def keras_model(library, lstm, gru):
    layers = library.layers
    stack = [layers.Embedding(V, 3), lstm, gru, layers.Dense(V, activation="softmax")]
    return library.models.Sequential(stack)


save_graph(
    "./tf-lstm", "tf-lstm.index", lambda: [cells.BasicLSTMCell(4) for _ in "ab"], sharded=True
)
save_graph(
    "./tf-mixed.ckpt",
    "tf-mixed.ckpt",
    lambda: [cells.GRUCell(4), cells.LSTMCell(4, use_peepholes=True), cells.BasicRNNCell(4)],
    write_version=tf.train.SaverDef.V1,
)

# Without a GPU the CuDNN layers cannot run, so their step is a stand-in. They still make and save
# their weights, and Keras loads those into plain layers.
for layer in keras.layers.CuDNNLSTM, keras.layers.CuDNNGRU:
    layer._process_batch = lambda self, x, state: (x @ self.kernel[:, : self.units], state)
options = {"return_sequences": True}
fast = keras_model(keras, keras.layers.CuDNNLSTM(4, **options), keras.layers.CuDNNGRU(5, **options))
fast.set_weights(scrambled(fast.get_weights()))
fast.save("keras2-cudnn.h5")
options["recurrent_activation"] = "sigmoid"
gru = keras.layers.GRU(5, reset_after=True, **options)
plain = keras_model(keras, keras.layers.LSTM(4, **options), gru)
plain.load_weights("keras2-cudnn.h5")
record("keras2-cudnn.h5.gz", lambda ids: plain.predict(ids[None]))
compress("keras2-cudnn.h5")

gru = tf.keras.layers.GRU(5, reset_after=True, **options)
objects = keras_model(tf.keras, tf.keras.layers.LSTM(4, **options), gru)
objects.set_weights(scrambled(objects.get_weights()))
record("tf-objects.index", lambda ids: objects.predict(np.array([ids])))
tf.train.Checkpoint(model=objects).write("./tf-objects", tf.keras.backend.get_session())
