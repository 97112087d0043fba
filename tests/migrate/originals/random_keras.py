"""Seeded random models of whichever Keras is installed: 0.3.3, 1.2.2, 2.2.4, tf.keras 2 or 3.

`python random_keras.py FOLDER FIRST COUNT` writes a folder for each seed, with the model, its
inputs and Keras's own outputs. `tests.migrate.keras_comparison` then reads them with seqlm.
"""

import json
import random
import sys
from pathlib import Path

import keras
import numpy as np
from keras import backend, layers, models

RELEASE = tuple(int(part) for part in keras.__version__.split(".")[:2])
OLD, MODERN = RELEASE < (2,), RELEASE >= (2, 4)
ROWS, STEPS, IDS = 3, 7, 9
OLD_KEYS = {
    "recurrent_activation": "inner_activation",
    "use_bias": "bias",
    "padding": "border_mode",
}


def shape_of(x):
    return tuple(x.shape) if MODERN else x._keras_shape


class Maker:
    def __init__(self, seed):
        self.random, self.arrays = random.Random(seed), np.random.RandomState(seed)
        self.pick, self.inputs, self.values = self.random.choice, [], []
        self.is_masked = False

    def maybe(self, chance=0.3):
        return self.random.random() < chance

    def size(self):
        return self.random.randint(2, 5)

    def function(self):
        names = ["linear", "tanh", "relu", "sigmoid", "hard_sigmoid", "softplus", "softsign"]
        names += [] if OLD else ["elu", "selu"]
        return self.pick(names + (["gelu", "swish", "mish"] if MODERN else []))

    def options(self, **given):
        return {OLD_KEYS.get(key, key) if OLD else key: given[key] for key in given}

    def input(self, values, free=()):
        shape = tuple(None if i in free else n for i, n in enumerate(values.shape))[1:]
        self.inputs.append(layers.Input(shape=shape, dtype=values.dtype.name))
        self.values.append(values)
        return self.inputs[-1]

    def floats(self, *shape):
        return self.arrays.normal(size=(ROWS, *shape)).astype("float32")

    def sequence(self, is_masked):
        """Its rows are padded in front, behind, and in the middle."""
        real = np.ones((ROWS, STEPS), "int32")
        real[0, :2] = real[1, -3:] = real[2, 3] = 0
        free = [1] if self.is_free else []
        if self.maybe(0.6):
            ids = self.input(self.arrays.randint(1, IDS, real.shape).astype("int32") * real, free)
            return layers.Embedding(IDS, self.size(), mask_zero=is_masked)(ids)
        x = self.input(self.floats(STEPS, self.size()) * real[..., None].astype("float32"), free)
        return layers.Masking()(x) if is_masked else x

    def dense(self, units=None):
        options = self.options(activation=self.function(), use_bias=self.maybe(0.8))
        return layers.Dense(units or self.size(), **options)

    def cell_options(self, kind):
        options = {"activation": self.pick(["tanh", "tanh", "relu", "softsign"])}
        if kind != "SimpleRNN":
            options["recurrent_activation"] = self.pick(["sigmoid", "hard_sigmoid"])
        if OLD:
            return self.options(consume_less=self.pick(["mem", "gpu"]), **options)
        if kind == "GRU":
            options["reset_after"] = self.maybe(0.5)
        return dict(options, use_bias=self.maybe(0.8))

    def recurrent(self, sequences, units=None, **more):
        kinds = ["LSTM", "GRU", "SimpleRNN"]
        more.update(return_sequences=sequences, go_backwards=self.maybe(0.2))
        if not OLD and not units and self.maybe(0.2):
            cells = [
                getattr(layers, kind + "Cell")(self.size(), **self.cell_options(kind))
                for kind in self.random.sample(kinds, 2)
            ]
            return layers.RNN(cells, **more)
        kind = self.pick(kinds)
        layer = getattr(layers, kind)(units or self.size(), **self.cell_options(kind), **more)
        if not units and not more["go_backwards"] and self.maybe():
            return layers.Bidirectional(layer, self.pick(["concat", "sum", "mul", "ave"]))
        return layer

    def pointwise(self):
        makers = [
            lambda: layers.Activation(self.function()),
            lambda: layers.Dropout(0.5),
            lambda: layers.LeakyReLU(self.pick([0.3, 0.1])),
            lambda: layers.ELU(0.7),
            lambda: layers.BatchNormalization(trainable=self.maybe(0.7)),
        ]
        if not OLD:
            makers.append(lambda: layers.BatchNormalization(scale=False, center=self.maybe()))
            makers.append(lambda: layers.ReLU(self.pick([None, 1.0]), 0.1, self.pick([0.0, 0.3])))
        if MODERN:
            makers.append(lambda: layers.LayerNormalization(center=self.maybe(0.7)))
            makers.append(layers.UnitNormalization)
            makers += [] if self.is_masked else [lambda: layers.GroupNormalization(1)]
        return self.pick(makers)()

    def merge(self, a, b):
        modes = {"sum": "Add", "mul": "Multiply", "ave": "Average", "concat": "Concatenate"}
        modes.update({} if self.is_masked and OLD else {"max": "Maximum"})
        mode = self.pick(sorted(modes)) if shape_of(a) == shape_of(b) else "concat"
        return layers.merge([a, b], mode=mode) if OLD else getattr(layers, modes[mode])()([a, b])

    def window(self, rank, is_first=False):
        """A convolution or a pooling."""
        size = [self.random.randint(1, 4) for _ in range(rank)]
        strides, padding = [self.pick([1, 1, 2])] * rank, self.pick(["same", "same", "valid"])
        size = [min(n, 2) for n in size] if padding == "valid" else size
        order = self.order(is_first) if rank == 2 else {}
        if self.maybe(0.35):
            pool = getattr(layers, self.pick(["MaxPooling%dD", "AveragePooling%dD"]) % rank)
            size, strides = (some[0] if rank == 1 else tuple(some) for some in (size, strides))
            key = "stride" if OLD and rank == 1 else "strides"
            return pool(size, **self.options(padding=padding, **{key: strides}, **order))
        options = self.options(activation=self.function(), use_bias=self.maybe(0.8), **order)
        if OLD:
            options["border_mode"] = padding
            options.update(
                {"subsample_length": strides[0]} if rank == 1 else {"subsample": strides}
            )
            return getattr(layers, f"Convolution{rank}D")(self.size(), *size, **options)
        kinds = ["Conv%dD"] * 3 + ["SeparableConv%dD"] + ["Conv%dDTranspose"] * MODERN
        kind = self.pick(kinds + ["DepthwiseConv%dD"] * (MODERN or rank == 2)) % rank
        if "Depthwise" in kind:
            options.update(strides=strides, padding=padding, depth_multiplier=self.pick([1, 2]))
            return getattr(layers, kind)(size, **options)
        if kind == "Conv1D" and self.maybe():
            padding = "causal"
        if kind in ("Conv1D", "Conv2D") and strides[0] == 1 and padding != "valid":
            options["dilation_rate"] = self.pick([1, 2])
        if "Separable" in kind:
            options["depth_multiplier"] = self.pick([1, 2])
        return getattr(layers, kind)(self.size(), size, strides=strides, padding=padding, **options)

    def order(self, is_first):
        if OLD:
            return {"dim_ordering": "th" if is_first else "tf"}
        return {"data_format": "channels_first" if is_first else "channels_last"}

    def along_time(self, x):
        choice, width = self.random.random(), shape_of(x)[-1]
        if choice < 0.35:
            return self.recurrent(True)(x)
        if choice < 0.5:
            return layers.TimeDistributed(self.dense())(x)
        if choice < 0.65:
            return self.merge(x, self.recurrent(True, width)(x))
        if choice < 0.72:
            entry = layers.Input(shape=shape_of(x)[1:])
            return models.Model(entry, self.recurrent(True)(self.pointwise()(entry)))(x)
        if choice < 0.8 or self.is_masked:
            return self.pointwise()(x)
        if choice < 0.86:
            return self.pick([layers.ZeroPadding1D, layers.UpSampling1D])(2)(x)
        return self.window(1)(x)

    def summary(self, x):
        choice = self.random.random()
        if choice < 0.15 and not OLD:
            _, *states = layers.LSTM(4, return_state=True)(x)
            return layers.LSTM(4)(x, initial_state=states)
        if choice < 0.6 or (self.is_masked and OLD):
            return self.recurrent(False)(x)
        if choice < 0.75 or self.is_masked:
            return layers.GlobalAveragePooling1D()(x)
        return (layers.GlobalMaxPooling1D if self.is_free else layers.Flatten)()(x)

    def image(self):
        is_first = self.maybe(0.5) and not (MODERN and RELEASE < (3,))
        shape = (2, 9, 8) if is_first else (9, 8, 2)
        if not OLD and self.maybe(0.25):
            options = dict(self.order(is_first), padding=self.pick(["same", "valid"]))
            layer = layers.ConvLSTM2D(2, (2, 3), go_backwards=self.maybe(), **options)
            x = layer(self.input(self.floats(3, *shape)))
        else:
            x = self.input(self.floats(*shape))
            if MODERN and not is_first and self.maybe():
                x = layers.RandomRotation(0.1)(layers.RandomFlip()(layers.Rescaling(0.5, 1)(x)))
        for _ in range(self.random.randint(1, 3)):
            x = self.window(2, is_first)(x)
            if self.maybe():
                x = layers.BatchNormalization(axis=1 if is_first else -1)(x)
            if self.maybe():
                other = self.pick([layers.ZeroPadding2D, layers.UpSampling2D])
                x = other((1, 2), **self.order(is_first))(x)
                x = layers.Cropping2D(((0, 0), (1, 0)), **self.order(is_first))(x)
        if self.maybe(0.6):
            return layers.Flatten(**({} if OLD else self.order(is_first and self.maybe(0.5))))(x)
        pool = self.pick([layers.GlobalMaxPooling2D, layers.GlobalAveragePooling2D])
        return pool(**self.order(is_first))(x)

    def branch(self):
        if self.maybe(0.25):
            return self.image()
        if self.maybe(0.1):  # sentences of a document
            ids = self.input(self.arrays.randint(0, 3, (ROWS, 4, STEPS)).astype("int32"))
            first = layers.Embedding(IDS, 3, mask_zero=self.maybe(0.5), input_shape=(STEPS,))
            reader = models.Sequential([first, self.recurrent(False)])
            return self.recurrent(False)(layers.TimeDistributed(reader)(ids))
        self.is_masked, self.is_free = self.maybe(0.45), self.maybe(0.4) and not OLD
        x = self.sequence(self.is_masked)
        for _ in range(self.random.randint(0, 3)):
            x = self.along_time(x)
        return self.summary(x)

    def inner_model(self, width):
        x = entry = layers.Input(shape=(width,))
        stack = [self.dense(), self.pointwise(), layers.BatchNormalization(), self.dense(width)]
        stack[0].trainable = self.maybe(0.5)
        for layer in stack:
            x = layer(x)
        return models.Model(entry, x)

    def on_vectors(self, x):
        choice, width = self.random.random(), shape_of(x)[-1]
        if choice < 0.25:
            shared = self.dense(width) if self.maybe(0.5) else self.inner_model(width)
            return self.merge(shared(x), shared(layers.Activation("tanh")(x)))
        if choice < 0.35:
            y = layers.Permute((2, 1))(layers.RepeatVector(3)(x))
            return layers.Reshape((3 * width,))(layers.PReLU()(y))
        if choice < 0.45:
            if OLD:
                return (layers.Highway() if self.maybe(0.5) else layers.MaxoutDense(3, 2))(x)
            return layers.Dot(1, normalize=self.maybe(0.5))([x, self.dense(width)(x)])
        if choice < 0.52 and MODERN:
            return x * 0.5 + self.dense(width)(x)
        return (self.dense() if choice < 0.8 else self.pointwise())(x)

    def functional(self):
        x = self.branch()
        if self.maybe(0.25):
            y, self.is_masked = self.branch(), False
            x = self.merge(x, y)
        self.is_masked = False
        for _ in range(self.random.randint(0, 2)):
            x = self.on_vectors(x)
        outputs = [layers.Dense(3, activation=self.pick(["softmax", "sigmoid", "linear"]))(x)]
        return models.Model(self.inputs, outputs + ([self.dense()(x)] if self.maybe(0.15) else []))

    def sequential(self):
        is_masked = self.is_masked = self.maybe(0.5)
        self.values = [self.arrays.randint(0, 4, (ROWS, STEPS))]
        first = layers.Embedding(IDS, self.size(), mask_zero=is_masked, input_shape=(STEPS,))
        stack = [first, self.recurrent(True) if is_masked else self.window(1), self.pointwise()]
        stack += [layers.TimeDistributed(self.dense())] * self.maybe()
        return models.Sequential(
            [*stack, self.recurrent(self.maybe()), layers.Activation("softmax")]
        )

    def branching(self):
        """Before Keras 2, a `Sequential` could start with a merge of others."""
        self.values = [self.floats(STEPS, 2), self.floats(5)]
        first = models.Sequential([layers.LSTM(3, input_shape=(STEPS, 2))])
        second = models.Sequential([layers.Dense(3, input_dim=5), layers.Dense(3)])
        mode = self.pick(["sum", "mul", "ave", "concat", "dot", "cos"])
        merge = layers.Merge([first, second], mode=mode, dot_axes=[1, 1])
        return models.Sequential([merge, layers.Activation("tanh")])

    def earliest(self):
        """Keras 0.3 has only `Sequential` and `Graph`."""
        from keras.layers import convolutional, core, embeddings, normalization, recurrent

        self.values = [self.arrays.randint(0, 4, (ROWS, STEPS))]
        cell = self.pick([recurrent.LSTM, recurrent.GRU, recurrent.SimpleRNN])
        stack = [embeddings.Embedding(IDS, 4, input_length=STEPS, mask_zero=self.maybe(0.4))]
        if not stack[0].mask_zero:
            mode = self.pick(["same", "valid"])
            stack += [convolutional.Convolution1D(3, self.size() - 1, border_mode=mode)]
            stack += [convolutional.MaxPooling1D(2, 2)]
        stack += [cell(self.size(), go_backwards=self.maybe())]
        if self.maybe():
            self.values = [self.floats(2, 8, 7)]
            stack = [
                convolutional.Convolution2D(3, 2, 3, border_mode="same", input_shape=(2, 8, 7))
            ]
            stack += [convolutional.MaxPooling2D(), core.Flatten()]
        stack += [normalization.BatchNormalization(), core.Highway(), core.Dropout(0.5)]
        if self.maybe(0.5):
            return models.Sequential([*stack, core.Dense(3, activation="softmax")])
        graph, is_ids = models.Graph(), self.values[0].ndim == 2
        graph.add_input("0", self.values[0].shape[1:], dtype="int" if is_ids else "float")
        for number, layer in enumerate(stack):
            graph.add_node(layer, str(number + 1), input=str(number))
        last = [str(len(stack)), str(len(stack) - 2)]
        graph.add_node(core.Dense(3), "end", inputs=last, merge_mode=self.pick(["sum", "concat"]))
        graph.add_output("out", input="end")
        return graph

    def scramble(self, model):
        """Only variances start at one and must stay positive, but gains may too."""
        drawn = [(w, self.arrays.normal(0, 0.5, w.shape)) for w in model.get_weights()]
        model.set_weights([abs(new) + 0.3 if (old == 1).all() else new for old, new in drawn])


def predictions(model, values):
    if MODERN:
        return model(values if len(values) > 1 else values[0], training=False)
    if RELEASE >= (1,):
        return model.predict(values)
    if isinstance(model, models.Graph):
        model.compile("sgd", {"out": "mse"})
        return model.predict({"0": values[0]})["out"]
    model.compile("sgd", "mse")
    return model.predict(values if len(values) > 1 else values[0])


def save(model, folder, pick):
    formats = ["weights.h5"] + ["model.h5"] * 2 * (RELEASE >= (1,))
    formats += ["model.keras"] * (6 if RELEASE >= (3,) else MODERN)
    formats += ["model"] * (MODERN and RELEASE < (3,))
    name = pick(formats)
    if name == "weights.h5":
        name = "model.weights.h5" if RELEASE >= (3,) else name
        model.save_weights(str(folder / name), overwrite=True)
        with (folder / "model.json").open("w") as file:
            file.write(model.to_json())
    else:
        model.save(str(folder / name))
    return name


def write(folder, seed):
    maker = Maker(seed)
    if OLD and seed % 8 == 7:
        model = maker.branching()
    elif RELEASE < (1,):
        model = maker.earliest()
    else:
        model = maker.sequential() if maker.maybe(0.25) else maker.functional()
    maker.scramble(model)
    outputs = predictions(model, maker.values)
    outputs = list(outputs) if isinstance(outputs, (list, tuple)) else [outputs]
    outputs = [keras.ops.convert_to_numpy(y) if RELEASE >= (3,) else np.array(y) for y in outputs]
    folder.mkdir(parents=True, exist_ok=True)
    name = save(model, folder, maker.pick)
    with (folder / "case.json").open("w") as file:
        lists = [[array.tolist() for array in some] for some in (maker.values, outputs)]
        json.dump({"file": name, "inputs": lists[0], "outputs": lists[1]}, file)


if __name__ == "__main__":
    first, count = map(int, sys.argv[2:])
    for seed in range(first, first + count):
        try:
            write(Path(sys.argv[1], f"keras{keras.__version__}-{seed}"), seed)
        except Exception as error:  # not every draw is a model that this release can run
            print(f"seed {seed}: {error!r:.200}", file=sys.stderr)
        if MODERN:
            backend.clear_session()
