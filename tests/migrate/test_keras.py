"""Whole Keras networks, against the outputs that Keras gave for its own files."""

import gzip
import json
import os
import runpy
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import aesara
import aesara.tensor as at
import h5py
import numpy as np
import pytest
import scipy.special

import seqlm
from seqlm import ArgumentError, InputError, SeqlmWarning, migrate
from tests.migrate import keras_comparison, keras_fuzzing
from tests.migrate.files import DATA

KERAS = DATA / "keras"
OUTPUTS = json.loads((KERAS / "outputs.json").read_text())
SENTENCE = [3, 1, 6, 6, 2, 5, 4, 1]
WINDOWS = np.array([([0] * 4 + SENTENCE)[n : n + 4] for n in range(1, len(SENTENCE))])
WORDS = dict(zip("abcdef", range(1, 7), strict=True))
TEXT = " ".join("abcdef"[number - 1] for number in SENTENCE)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def path_of(name):
    return next(KERAS.glob(f"{name}*"))


def unpacked(name, target="copy.h5"):
    Path(target).write_bytes(gzip.decompress(path_of(name).read_bytes()))
    return h5py.File(target, "r+")


def edited(name, number, **settings):
    """A copy in which a layer has other settings."""
    with unpacked(name) as file:
        config = json.loads(file.attrs["model_config"])
        layer = config["config"]["layers"][number]
        layer["class_name"] = settings.pop("class_name", layer["class_name"])
        layer["config"] |= settings
        file.attrs["model_config"] = json.dumps(config)
    return "copy.h5"


def split(name, weights, architecture, version=None):
    """As `save_weights` and `to_json` would have it."""
    with unpacked(name, weights) as file:
        Path(architecture).write_text(file.attrs.pop("model_config"))
        file.attrs["keras_version"] = version or file.attrs["keras_version"]
    return weights


def language_model(source, **options):
    Path("words.json").write_text(json.dumps(WORDS))
    return migrate.convert_language_model(source, "new.h5", vocabulary="words.json", **options)


@pytest.mark.parametrize("folder", sorted((KERAS / "random").iterdir()), ids=lambda path: path.name)
def test_a_model_of_each_release_gives_its_outputs(folder):
    keras_comparison.compare(folder)


@pytest.mark.slow
def test_random_models_of_the_installed_keras_give_its_outputs():
    backend = next(filter(find_spec, ["jax", "torch", "tensorflow"]), None)
    if not find_spec("keras") or not backend:
        pytest.skip("needs Keras and a back end")
    script = Path(__file__).parent / "originals" / "random_keras.py"
    environment = {"KERAS_BACKEND": backend} | dict(os.environ)
    subprocess.run([sys.executable, script, "made", "0", "12"], check=True, env=environment)
    counts = keras_comparison.verdicts(sorted(Path("made").iterdir()))
    assert sum(n for (_, verdict), n in counts.items() if verdict == "equal") >= 10
    assert "WRONG" not in {verdict for _, verdict in counts}


@pytest.mark.parametrize("name", ["backwards", "branches", "saved_model"])
def test_a_network_predicts_what_keras_did(name):
    found = migrate.load_model(path_of(name)).predict(WINDOWS)
    np.testing.assert_allclose(found, OUTPUTS[name][0], atol=1e-5)


@pytest.mark.parametrize(
    "name", ["backwards", "masked", "branches", "flattened", "one_hot", "saved_model"]
)
def test_a_window_model_gives_its_own_probabilities(name):
    expected = np.array(OUTPUTS[name][0])
    if name == "branches":  # which gives logits
        expected = scipy.special.softmax(expected, axis=1)
    found = [score for _, score in language_model(path_of(name)).token_scores(TEXT)]
    np.testing.assert_allclose(np.exp(found[1:8]), expected[range(7), SENTENCE[1:]], 1e-4, 1e-7)


def test_a_subclassed_model_is_a_language_model_but_no_network():
    with pytest.raises(InputError, match="subclassed model's network is Python code"):
        migrate.load_model(path_of("subclassed"))
    model = migrate.convert_language_model(
        path_of("subclassed"), "new.h5", vocabulary=["<unk>", *"ab", "<eos>", *"def"]
    )
    expected = np.log(OUTPUTS["subclassed"][0][0])[range(7), SENTENCE[1:]]
    found = [score for _, score in model.token_scores("a f f b e d a")]
    np.testing.assert_allclose(found[:7], expected, atol=1e-4)


def test_a_stateful_layer_goes_on_until_it_is_reset():
    model = migrate.load_model(path_of("stateful"))
    first, second = OUTPUTS["stateful"]
    np.testing.assert_allclose(model.predict(WINDOWS), first, atol=1e-5)
    np.testing.assert_allclose(model.predict(WINDOWS[::-1]), second, atol=1e-5)
    with pytest.raises(ArgumentError, match="reset_states"):
        model.predict(WINDOWS[:2])
    model.reset_states()
    np.testing.assert_allclose(model.predict(WINDOWS[:2]), first[:2], atol=1e-5)


def test_the_user_supplies_what_was_python_code():
    def pooling(x, weights, mask):
        scores = (at.exp(at.dot(x, weights[0])) * mask)[:, :, None]
        return (x * scores).sum(1) / scores.sum(1)

    functions = {"Pooling": pooling, "half": lambda x, factor: x[:, :2] * factor}
    model = migrate.load_model(path_of("custom"), functions=functions)
    np.testing.assert_allclose(model.predict(WINDOWS), OUTPUTS["custom"][0], atol=1e-5)
    for wrong, message in [
        ({"Pooling": pooling}, r"'half' \(Lambda\) is Python code"),
        ({"half": abs}, r"'pooling' \(Pooling\) is of a class"),
        (functions | {"Pooling": lambda x: x[:, 0]}, "must take weights="),
        (functions | {"half": lambda x: x}, "function for layer 'half'.*factor"),
        (functions | {"halv": abs}, "no 'halv'"),
    ]:
        with pytest.raises(seqlm.SeqlmError, match=message):
            migrate.load_model(path_of("custom"), functions=wrong)


def test_it_is_callable_on_variables_and_trains():
    model, ids = migrate.load_model(path_of("masked"), dtype="float64"), at.lmatrix()
    cost = -at.log(model(ids)[:, 2]).mean()
    weights = list(model.params.values())
    measure = seqlm.function([ids], [cost, *aesara.grad(cost, weights)])
    before, *gradients = measure(WINDOWS)
    assert before == pytest.approx(-np.log(OUTPUTS["masked"][0])[:, 2].mean(), abs=1e-5)
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.set_value(weight.get_value() - 1e-6 * gradient)
    slope = (before - measure(WINDOWS)[0]) / 1e-6
    assert slope == pytest.approx(sum((gradient**2).sum() for gradient in gradients), rel=1e-3)
    assert all(gradient.any() for gradient in gradients)


@pytest.mark.parametrize(
    ("number", "settings", "message"),
    [
        (3, {"temperature": 2}, "'dense_.*temperature=2"),
        (3, {"activation": "sparsemax"}, "no activation 'sparsemax'"),
        (3, {"class_name": "EinsumDense"}, r"\(EinsumDense\) is of a class"),
        (3, {"units": 6}, "kernel:0 should be floats of shape"),
        (3, {"use_bias": False}, "should have 1 arrays, and the file has 2"),
        (3, {"dtype": "int8_from_float32"}, "is quantized"),
        (3, {"class_name": "Dropout", "units": None}, "should have 0 arrays"),
        (2, {"class_name": "RepeatVector", "n": 10**9}, "n=1000000000"),
    ],
)
def test_what_cannot_be_computed_is_named(number, settings, message):
    with pytest.raises(InputError, match=message):
        migrate.load_model(edited("flattened", number, **settings))
    with pytest.raises(InputError, match=message):
        language_model("copy.h5")


def test_an_array_of_no_layer_is_an_error_until_it_is_excluded():
    with unpacked("flattened") as file:
        file["model_weights/top_level_model_weights/gain"] = np.ones(3, "float32")
    with pytest.raises(InputError, match="top_level_model_weights/gain"):
        migrate.load_model("copy.h5")
    assert migrate.load_model("copy.h5", exclude=["gain"]).output_shapes.popitem()[1] == (None, 7)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (WINDOWS[:, :3], r"shape \(None, 4\), not \(7, 3\)"),
        (WINDOWS + 1, "ids from 0 to 6, not 7"),
        (WINDOWS - 1, "not -1"),
        (WINDOWS / 2, "not 1.5"),
        ([[1, 2], [3]], "array of numbers"),
        ({"words": WINDOWS}, "inputs are"),
    ],
)
def test_a_wrong_input_is_named(x, message):
    with pytest.raises(ArgumentError, match=message):
        migrate.load_model(path_of("flattened")).predict(x)


def test_the_architecture_may_lie_beside_the_weights():
    split("flattened", "net_weights.h5", "other.json")
    with pytest.raises(InputError, match="only weights; --architecture"):
        migrate.load_model("net_weights.h5")
    text = Path("other.json").read_text()
    Path("other.json").write_text(json.dumps(text.replace("dense", "renamed")), "utf-8-sig")
    model = migrate.load_model("net_weights.h5", architecture="other.json")
    np.testing.assert_allclose(model.predict(WINDOWS), OUTPUTS["flattened"][0], atol=1e-5)
    Path("other.json").rename("net-architecture.json")
    with pytest.warns(SeqlmWarning, match="net-architecture.json"):
        assert "renamed" in str(migrate.load_model("net_weights.h5").params)


@pytest.mark.parametrize("is_named", [True, False])
def test_an_inner_model_may_list_its_weights_layer_by_layer(is_named):
    """Most releases put the trainable ones first, and here that would fit by shape too."""
    names = [
        f"n{n}/{role}:0" for n in (1, 2) for role in ("gamma", "moving_mean", "moving_variance")
    ]
    names = names if is_named else [f"old_{name}" for name in names]
    settings = {"center": False, "epsilon": 0}
    layers = [
        {"class_name": "BatchNormalization", "config": {"name": f"n{n}", **settings}}
        for n in (1, 2)
    ]
    inner = {"class_name": "Sequential", "config": {"name": "inner", "layers": layers}}
    with h5py.File("nested.h5", "w") as file:
        file.attrs["keras_version"] = "2.3.1"
        file.attrs["model_config"] = json.dumps({"class_name": "Sequential", "config": [inner]})
        file.create_group("inner").attrs["weight_names"] = names
        for name, value in zip(names, [2, 3, 4, 5, 7, 16], strict=True):
            file["inner"][name] = np.float32([value])
    assert migrate.load_model("nested.h5").predict([[13]]).item() == 5 * (2 * (13 - 3) / 2 - 7) / 4


def test_the_gates_of_tensorflow_1_or_2_are_not_guessed():
    split("one_hot", "old.h5", "other.json", "2.2.4-tf")
    with pytest.raises(ArgumentError, match="gate_activation='hard_sigmoid' or"):
        migrate.load_cell("old.h5")
    Path("other.json").rename("old.json")
    assert migrate.load_cell("old.h5").recurrence.gate_activation == "sigmoid"


def test_a_model_that_reads_ahead_is_no_language_model():
    with unpacked("backwards") as file:
        file.attrs["model_config"] = file.attrs["model_config"].replace("[null, 4]", "[null, null]")
    with pytest.raises(InputError, match=r"runs backwards.*--window"):
        language_model("copy.h5")


@pytest.mark.parametrize("name", ["branches", "stateful"])
def test_convert_exports_a_network_to_onnx(name, command):
    runtime = pytest.importorskip("onnxruntime")
    assert "largest difference" in command("convert", path_of(name), "new.onnx").err
    session = runtime.InferenceSession("new.onnx")
    ids, *names = (given.name for given in session.get_inputs())
    states = [np.zeros((len(WINDOWS), 4), "float32")] * len(names)
    for x, expected in zip([WINDOWS, WINDOWS[::-1]], OUTPUTS[name], strict=False):
        found, *states = session.run(None, {ids: x.copy(), **dict(zip(names, states, strict=True))})
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["Cropping1D", "MaxPooling1D"])
def test_an_example_is_long_enough_for_the_network(kind):
    settings = {"cropping": [20, 20]} if kind == "Cropping1D" else {"pool_size": 41, "strides": 1}
    first = {"name": "first", "batch_input_shape": [None, None, 2], **settings}
    layers = [{"class_name": kind, "config": first}]
    with h5py.File("long.h5", "w") as file:
        file.attrs.update(keras_version="2.12.0", backend="tensorflow", layer_names=["first"])
        file.attrs["model_config"] = json.dumps({"class_name": "Sequential", "config": layers})
        file.create_group("first").attrs["weight_names"] = np.array([], "S")
    model = migrate.load_model("long.h5")
    assert model.predict(*model.example()).shape == (3, 24, 2)


@pytest.mark.slow
def test_convert_exports_a_network_to_pytorch(command):
    torch = pytest.importorskip("torch")
    assert command("convert", path_of("backwards"), "new.py", "--torch").status == 0
    found = runpy.run_path("new.py")["Model"]()(torch.tensor(WINDOWS))
    np.testing.assert_allclose(found[0].detach(), OUTPUTS["backwards"][0], atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("new.py", "--torch"),
        ("new.py --torch", "new.weights.npz exists"),
        ("new.onnx --select dense", "--select does not apply"),
        ("new.npz --backend theano", "--backend applies only"),
        ("new.onnx --dry-run", "Would write new.onnx"),
    ],
)
def test_convert_may_write_no_network(arguments, message, command):
    Path("new.weights.npz").write_text("mine")
    assert message in command("convert", path_of("flattened"), *arguments.split()).err
    assert [path.read_text() for path in Path().glob("new*")] == ["mine"]


def test_a_damaged_config_is_read_or_refused():
    assert 0 < keras_fuzzing.refusals(150) < 150
