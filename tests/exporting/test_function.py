"""`seqlm.export`: what is written, what is proved, and what is refused."""

import ast

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.graph import Apply, Op
from aesara.ifelse import ifelse
from aesara.sandbox.rng_mrg import MRG_RandomStream
from aesara.scan.utils import until

import seqlm
from seqlm import nn, optim

rng = np.random.default_rng(0)
pytestmark = pytest.mark.filterwarnings("ignore:The module `aesara.(sandbox|tensor)")


def only(*names):
    return pytest.mark.parametrize("target", names, indirect=True)


def weights(name, *shape):
    return aesara.shared(rng.normal(size=shape) / 2, name)


def elman():
    """The graph, and the same in NumPy."""
    words, E, U = at.lmatrix("words"), weights("E", 7, 3), weights("U", 3, 3)
    start = at.zeros((words.shape[1], 3), "float64")
    states = aesara.scan(lambda e, h: at.tanh(e + h @ U), E[words], start)[0]

    def reference(words):
        rows = [np.zeros((words.shape[1], 3))]
        for e in E.get_value()[words]:
            rows.append(np.tanh(e + rows[-1] @ U.get_value()))
        return np.array(rows[1:])

    return words, states, [E, U], reference


def test_a_loop_runs_at_other_lengths_and_batch_sizes(target):
    words, states, _, reference = elman()
    report = target.export(seqlm.function([words], [states]), [rng.integers(7, size=(4, 2))])
    assert report.largest_difference < 1e-12 and "largest difference" in str(report)
    for shape in [(1, 1), (6, 5)]:
        other = rng.integers(7, size=shape)
        np.testing.assert_allclose(target(other)[0], reference(other), atol=1e-12)


@only("onnx")
def test_any_function_is_exported(target):
    """Aesara's own rewrites would leave Ops that work in place."""
    words, states, _, reference = elman()
    with aesara.config.change_flags(cxx=""):
        function = aesara.function([words], [states[-1]], mode="FAST_RUN")
    target.export(function)
    other = rng.integers(7, size=(3, 2))
    np.testing.assert_allclose(target(other)[0], reference(other)[-1], atol=1e-12)


@only("torch", "jax")
def test_the_targets_gradients_are_aesaras(target):
    words, states, parameters, _ = elman()
    cost, given = (states**2).sum(), rng.integers(7, size=(4, 2))
    expected = seqlm.function([words], aesara.grad(cost, parameters))(given)
    target.export(seqlm.function([words], cost))
    model = target.load()
    if target.name == "torch":
        model(given).backward()
        found = {name: x.grad for name, x in model.named_parameters()}
    else:
        found = target.runtime.grad(model[0])(model[1], given)
    assert list(found) == ["E", "U"]
    for gradient, right in zip(found.values(), expected, strict=True):
        np.testing.assert_allclose(gradient, right, atol=1e-12)


def test_a_training_step_goes_on_in_the_target(target):
    params, words = seqlm.Parameters(seed=1), at.lmatrix("words")
    vectors = nn.Embedding(params, "embedding", 9, 4)(words[:-1])
    outputs, _ = nn.unroll(nn.LSTMCell(params, "lstm", 4, 5), vectors)
    cost = nn.Softmax(params, "output", 5, 9).loss(outputs, words[1:])
    optimizer = optim.Adam(optim.schedules.ExponentialDecay(0.1, 2, 0.5), global_clipnorm=0.1)
    train = seqlm.function([words], cost, updates=optimizer.updates(cost, params))
    batches = rng.integers(9, size=(3, 4, 2))
    before = [x.get_value() for x in train.get_shared()]
    target.export(train, [batches[0]])
    np.testing.assert_equal([x.get_value() for x in train.get_shared()], before)
    model, state = target.load(), {}
    for batch in batches:
        if target.name == "onnx":
            found, *news = model.run(None, {"words": batch} | state)
            names = [y.name.removeprefix("next/") for y in model.get_outputs()[1:]]
            state = dict(zip(names, news, strict=True))
        elif target.name == "torch":
            found = model.step(batch)
        else:
            found, state = target.runtime.jit(model[0])(model[1] | state, batch)
        assert float(found) == pytest.approx(train(batch), rel=1e-5)


@only("onnx", "torch")
@pytest.mark.parametrize(
    ("kind", "options", "own"),
    [
        (nn.LSTMCell, {}, {"onnx": "LSTM", "torch": "nn.LSTM("}),
        (nn.GRUCell, {"reset_after": True}, {"onnx": "GRU", "torch": "nn.GRU("}),
        (nn.GRUCell, {"reset_after": False}, {"onnx": "GRU", "torch": "for t in"}),
        (nn.RNNCell, {}, {"onnx": "RNN", "torch": "nn.RNN("}),
    ],
)
def test_a_built_in_cell_is_the_targets_own_where_that_is_exact(target, kind, options, own):
    params, x = seqlm.Parameters(dtype="float32"), at.ftensor3("x")
    outputs, _ = nn.unroll(kind(params, "cell", 3, 4, **options), x)
    for variable in params.values():
        variable.set_value(rng.normal(size=variable.get_value().shape).astype("float32"))
    function, given = seqlm.function([x], [outputs]), rng.normal(size=(5, 2, 3)).astype("float32")
    target.export(function)
    assert own[target.name].encode() in target.path.read_bytes()
    np.testing.assert_allclose(target(given)[0], function(given)[0], atol=1e-5)


def test_a_convolution_keeps_its_flip(target):
    from aesara.tensor.nnet import conv2d
    from scipy.signal import convolve2d

    images, filters = at.dtensor4("images"), weights("filters", 1, 1, 2, 3)
    target.export(seqlm.function([images], [conv2d(images, filters, border_mode="full")]))
    given = rng.normal(size=(1, 1, 4, 5))
    expected = convolve2d(given[0, 0], filters.get_value()[0, 0])
    np.testing.assert_allclose(target(given)[0][0, 0], expected, atol=1e-12)


def test_a_batch_is_cut_from_a_data_set(target):
    index, data = at.lscalar("index"), weights("data", 12, 2)
    batch = data[3 * index : 3 * (index + 1)]
    assert len(target.export(seqlm.function([index], [batch.mean(0)]), [0]).notes) == 1
    np.testing.assert_allclose(target(np.array(2))[0], data.get_value()[6:9].mean(0))


def test_a_loop_stops_where_it_did(target):
    x = at.dscalar("x")
    doubled = aesara.scan(lambda y: (2 * y, until(2 * y > 100)), outputs_info=x, n_steps=50)[0]
    target.export(seqlm.function([x], [doubled[-1]]), [1.0])
    assert [target(np.array(start))[0] for start in (1.0, 60.0, 7.0)] == [128, 120, 112]


@only("onnx")
def test_functions_that_onnx_lacks_keep_their_precision(target):
    from scipy import special

    names = "erf erfc gammaln arctan arcsinh sinh cosh tan expm1".split()
    x, given = at.dvector("x"), np.array([-7.3, -1.2, -0.4, 1e-9, 0.3, 0.99, 1.5, 4.5, 20.0])
    small = [at.arcsin(x / 21), at.arccos(x / 21), at.arctanh(x / 21), at.log1p(x / 21)]
    target.export(seqlm.function([x], [*(getattr(at, name)(x) for name in names), *small]))
    expected = [(getattr(np, name, None) or getattr(special, name))(given) for name in names]
    expected += [f(given / 21) for f in (np.arcsin, np.arccos, np.arctanh, np.log1p)]
    np.testing.assert_allclose(target(given), expected, rtol=1e-11)


@pytest.mark.slow
@only("onnx")
def test_ops_that_the_runtime_leaves_to_their_own_code(target):
    from aesara.tensor.nnet import neighbours, ultra_fast_sigmoid
    from aesara.tensor.signal.conv import conv2d

    x = at.dmatrix("x")
    outputs = [
        at.diag(x[0], 1),
        at.permute_row_elements(x, at.argsort(x[0]), inverse=True),
        neighbours.images2neibs(x[None, None], (2, 2), (1, 2)),
        ultra_fast_sigmoid(4 * x),
        conv2d(x, x[:2, :3]),
        at.arange(0, x[0, 0] ** 2, 0.1),
    ]
    report = target.export(seqlm.function([x], outputs), [rng.normal(size=(3, 4))])
    assert report.largest_difference < 1e-6


def test_draws_are_the_targets_own(target):
    x, streams = at.dvector("x"), MRG_RandomStream(1)
    outputs = [2 * x, x + streams.normal(x.shape, avg=3, std=2, dtype="float64")]
    report = target.export(seqlm.function([x], outputs), [np.zeros(4)])
    assert report.largest_difference == 0 and "they will differ" in str(report)
    key = [target.runtime.random.key(0)] if target.name == "jax" else []
    drawn = target(np.zeros(20_000), *key)[1]
    assert (drawn.mean(), drawn.std()) == pytest.approx((3, 2), abs=0.1)


@only("torch")
def test_a_steps_gradient_has_the_masks_of_its_cost(target):
    params, x = seqlm.Parameters(seed=1), at.ftensor3("x")
    cell = nn.VariationalDropoutCell(nn.LSTMCell(params, "a", 3, 4), drop_states=0.5)
    cost = nn.unroll(cell, x, training=True)[0].sum()
    target.export(seqlm.function([x], cost, updates=optim.SGD(1.0).updates(cost, params)))
    model, given = target.load(), rng.normal(size=(5, 2, 3))
    target.runtime.manual_seed(0)
    model(given).backward()
    expected = [(w - w.grad).detach() for w in model.parameters()]
    target.runtime.manual_seed(0)
    model.step(given)
    for found, right in zip(model.parameters(), expected, strict=True):
        np.testing.assert_allclose(found.detach(), right, atol=1e-5)


@only("onnx")
@pytest.mark.parametrize("choose", [at.switch, ifelse, lambda on, a, b: on * a + (1 - on) * b])
def test_noise_that_is_turned_off_is_compared(target, choose):
    x, use_noise = at.dvector("x"), aesara.shared(0.0)
    noisy = x * MRG_RandomStream(1).uniform(x.shape)
    function = seqlm.function([x], choose(use_noise, noisy, x / 2))
    assert target.export(function, [np.ones(3)]).largest_difference == 0
    use_noise.set_value(1.0)
    assert "nothing was compared" in str(target.export(function, [np.ones(3)]))


def test_a_name_never_becomes_code(target):
    names = [
        '"""\nraise SystemExit #',
        "x); print(1",
        "lambda",
        "torch",
        "forward",
        "../é",
        "a",
        "a",
    ]
    inputs = [at.dscalar(name) for name in names[:4]]
    hidden = [(x * weights(name)) for x, name in zip(inputs * 2, names, strict=True)]
    for y, name in zip(hidden, names, strict=True):
        y.name = name
    function = seqlm.function(inputs, {names[0]: at.tanh(sum(hidden))})
    assert target.export(function, [1.0, 2.0, 3.0, 4.0]).largest_difference < 1e-12
    if target.name != "onnx":
        nodes = ast.walk(ast.parse(target.path.read_text("utf-8")))
        assert not {"print", "SystemExit"} & {node.id for node in nodes if hasattr(node, "id")}


class Doubling(Op):
    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = 2 * inputs[0]


@only("onnx")
def test_an_op_of_ones_own_is_named_with_its_line(target):
    x = at.dvector()
    with pytest.raises(seqlm.ExportError, match=r"Doubling \(from .*test_function.py:\d+\)"):
        target.export(seqlm.function([x], Doubling()(x) + 1))
    assert not any(target.path.parent.iterdir())


@only("onnx")
def test_an_export_that_differs_replaces_nothing(target, monkeypatch):
    monkeypatch.setitem(pytest.importorskip("seqlm.exporting.onnx.writer")._FUNCTIONS, "sin", "Cos")
    x = at.fvector()
    target.path.write_text("earlier")
    with pytest.raises(seqlm.ExportError, match="output_0 differs from the function's by 1"):
        target.export(seqlm.function([x], at.sin(x)), [np.zeros(2, "float32")])
    assert target.path.read_text() == "earlier"


@only("onnx")
def test_large_weights_lie_beside_the_model(target, monkeypatch):
    monkeypatch.setattr("seqlm.exporting.onnx.writer._LARGEST_INSIDE", 1000)
    x, W = at.dvector("x"), weights("W", 30, 20)
    report = target.export(seqlm.function([x], [x @ W]))
    assert [file.name for file in report.files] == ["model.onnx", "model.onnx.data"]
    assert report.largest_difference is None and "Nothing was compared" in str(report)
    np.testing.assert_allclose(target(np.ones(30))[0], W.get_value().sum(0))


@pytest.mark.parametrize(
    ("name", "to", "message"),
    [("m.py", None, "name the target"), ("m.onnx", "torch", "a .py file"), ("m.py", "tf", "must")],
)
def test_the_path_must_fit_the_target(tmp_path, name, to, message):
    x = at.dvector()
    with pytest.raises(seqlm.ArgumentError, match=message):
        seqlm.export(seqlm.function([x], 2 * x), tmp_path / name, to)
