"""Language models of whichever Keras is installed: 0.3.3, 1.2.2 and 2.2.4 on Theano, and 3."""

from pathlib import Path

import keras
from common import CHARACTERS, SENTENCES, WORDS, compress, one_hot, record, scrambled
from keras import layers, models

V, SEQUENCES = len(WORDS), {"return_sequences": True}


def ready(names, model, tokens=WORDS):
    model.compile(optimizer="adam", loss="categorical_crossentropy")
    weights = scrambled(model.get_weights())
    if "normalized" in names:
        weights[-3] = abs(weights[-3]) + 0.1  # the variance
    model.set_weights(weights)
    encode = (lambda ids: ids) if tokens is WORDS else (lambda ids: one_hot(ids, tokens))
    record(names, lambda ids: model.predict(encode(ids)[None], verbose=0), tokens)
    return model


def saved(name, save):
    save(name)
    compress(name)


def keras_0():
    from keras.layers.core import TimeDistributedDense
    from keras.layers.embeddings import Embedding
    from keras.layers.recurrent import GRU, LSTM

    graph = models.Graph()
    graph.add_input("ids", input_shape=(None,), dtype="int")
    stack = [Embedding(V, 4), LSTM(4, **SEQUENCES), LSTM(4, **SEQUENCES), GRU(5, **SEQUENCES)]
    previous = "ids"
    for number, layer in enumerate([*stack, TimeDistributedDense(V, activation="softmax")]):
        graph.add_node(layer, str(number), input=previous)
        previous = str(number)
    graph.add_output("next", input=previous)
    graph.set_weights(scrambled(graph.get_weights()))
    graph.compile("sgd", {"next": "categorical_crossentropy"})
    record("keras0-graph.h5.gz", lambda ids: graph.predict({"ids": ids[None]})["next"])
    saved("keras0-graph.h5", graph.save_weights)


def keras_1():
    stack = [layers.Embedding(V, 3), layers.LSTM(4, **SEQUENCES), layers.Dropout(0.25)]
    stack += [layers.GRU(4, **SEQUENCES), layers.TimeDistributed(layers.Dense(V))]
    model = models.Sequential([*stack, layers.Activation("softmax")])
    ready("keras1.h5.gz keras1-weights.h5.gz", model)
    saved("keras1.h5", model.save)
    saved("keras1-weights.h5", model.save_weights)


def keras_2():
    from keras.preprocessing.text import Tokenizer

    ids = layers.Input((None,))
    embedded = layers.Embedding(V, 3)(ids)
    first = layers.LSTM(4, **SEQUENCES)(embedded)
    second = layers.GRU(4, reset_after=True, recurrent_activation="sigmoid", **SEQUENCES)(first)
    joined = layers.concatenate([layers.add([first, second]), embedded])
    hidden = layers.Activation("relu")(layers.Dense(5)(joined))
    model = models.Model(ids, layers.Dense(V, activation="softmax")(hidden))
    saved("keras2-graph.h5", ready("keras2-graph.h5.gz", model).save)

    stack = [layers.SimpleRNN(4, input_shape=(None, len(CHARACTERS)), **SEQUENCES)]
    stack += [layers.BatchNormalization(), layers.Dense(len(CHARACTERS), activation="softmax")]
    model = ready("keras2-normalized.h5.gz", models.Sequential(stack), CHARACTERS)
    saved("keras2-normalized.h5", model.save)

    tokenizer = Tokenizer(filters="", oov_token="<unk>")
    tokenizer.fit_on_texts([sentence + " <eos>" for sentence in SENTENCES])
    Path("tokenizer.json").write_text(tokenizer.to_json())
    stack = [layers.Embedding(V + 1, 3, mask_zero=True), layers.LSTM(4, **SEQUENCES)]
    model = models.Sequential([*stack, layers.Dense(V + 1, activation="softmax")])
    model.set_weights(scrambled(model.get_weights()))
    tokens = ["", *(tokenizer.index_word[number + 1] for number in range(V))]
    record("keras2-tokenizer.h5.gz", lambda ids: model.predict(ids[None]), tokens)
    saved("keras2-tokenizer.h5", model.save)


def keras_3():
    def model_of(names, gate):
        stack = [layers.Input((None,)), layers.Embedding(V, 4, name="words")]
        stack += [layers.LSTM(4, recurrent_activation=gate, name=n, **SEQUENCES) for n in "za"]
        stack += [layers.GRU(5, recurrent_activation=gate, **SEQUENCES)]
        stack += [layers.TimeDistributed(layers.Dense(V, activation="softmax"))]
        return ready(names, models.Sequential(stack))

    model = model_of("keras3.keras.gz keras3.h5.gz", "hard_sigmoid")
    saved("keras3.keras", model.save)
    saved("keras3.h5", model.save)
    saved("keras3.weights.h5", model_of("keras3.weights.h5.gz", "sigmoid").save_weights)


[keras_0, keras_1, keras_2, keras_3][int(keras.__version__[0])]()
