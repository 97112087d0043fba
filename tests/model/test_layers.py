"""The contract of the layer table: every entry works in the graph, the file and each export."""

import json
import warnings
from functools import cache

import aesara
import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm.core.store import Store
from seqlm.migrate import load_cell
from seqlm.model.cells import cell_arguments, cell_fields
from seqlm.model.fields import FIELDS
from seqlm.model.file import Model, parameter_shapes
from seqlm.model.layers import LAYER_TYPES, format_version
from tests import models
from tests.migrate.files import session_of
from tests.network import reference
from tests.reference import assert_gradients

IDS = np.random.default_rng(0).integers(0, 9, (7, 3))
LENGTHS = np.array([6, 1, 4])
MASK = (np.arange(6)[:, None] < LENGTHS).astype("int8")
SENTENCES = [IDS[: length + 1, column] for column, length in enumerate(LENGTHS)]

every_layer = pytest.mark.parametrize("name", models.EVERY_LAYER)


@cache
def network_of(name):
    vocabulary = models.make_vocabulary(**{"num_classes": 4} if name == "gru" else {"shortlist": 6})
    return models.build(models.EVERY_LAYER[name], vocabulary, dtype="float64")


@cache
def graph_results(name):
    """The log-probabilities of the classes in a padded batch, and the gradients of their sum."""
    network, words = network_of(name), at.lmatrix()
    features, _ = network.forward(words[:-1], mask=MASK)
    targets = network.vocabulary.to_classes(IDS[1:])
    cost = network.output_layer.loss(features, targets, weights=MASK) * -MASK.sum()
    outputs = [network.output_layer.logprobs(features, targets, mask=MASK)]
    return seqlm.function([words], outputs + aesara.grad(cost, list(network.params.values())))(IDS)


def expected_logprobs(name, weights=None):
    """By NumPy. The older glus have only TheanoLM's own scores, which test_files.py compares."""
    if name.startswith("glu of"):
        return graph_results(name)[0]
    network, logprobs = network_of(name), np.zeros(MASK.shape)
    for column, ids in enumerate(SENTENCES):
        every_class = reference.class_logprobs(network, ids[:-1], weights)
        times = np.arange(len(ids) - 1)
        logprobs[times, column] = every_class[times, network.vocabulary.to_classes(ids[1:])]
    return logprobs


@pytest.fixture
def path(name, tmp_path):
    return models.save(network_of(name), tmp_path / "model.h5")


def test_the_examples_cover_the_table():
    lines = [line for name in models.EVERY_LAYER for line in network_of(name).architecture.layers]
    assert {line["type"] for line in lines} == set(LAYER_TYPES) - models.ONLY_IN_WINDOWS
    assert {name for name in FIELDS if FIELDS[name].version > 1} <= models.ONLY_IN_WINDOWS.union(
        *lines
    )


@pytest.mark.parametrize("name", [name for name in models.EVERY_LAYER if "glu of" not in name])
def test_the_graph_has_numpys_results_and_gradients(name):
    params, (logprobs, *gradients) = network_of(name).params, graph_results(name)
    assert logprobs == pytest.approx(expected_logprobs(name))

    def total(*arrays):
        return expected_logprobs(name, dict(zip(params, arrays, strict=True))).sum()

    assert_gradients(total, [variable.get_value() for variable in params.values()], gradients)


@every_layer
def test_the_graph_and_the_file_have_the_tables_parameters(name, path):
    network, memory = network_of(name), Store()
    with seqlm.open_state(path) as state:
        Model.read(state).write(memory)
        version = state.attrs["seqlm_format_version"]
    model = Model.read(memory)
    assert parameter_shapes(model.layers) == {
        path: variable.get_value().shape for path, variable in network.params.items()
    }
    for parameter, variable in network.params.items():
        np.testing.assert_array_equal(model.weights[parameter], variable.get_value())
    assert model.architecture.layers == network.architecture.layers
    assert len(network.forward([[0]])[1]) == len(network.recurrent_state_size)
    as_released = name in models.ARCHITECTURES or name.startswith(("glu", "reversed"))
    assert version == (1 if as_released else 3 if name in ("normalized", "split") else 2)


@every_layer
def test_onnxruntime_has_the_same_results(name, path, command):
    pytest.importorskip("onnx")
    target = path.with_suffix(".onnx")
    assert command("convert", path, target).status == 0
    session, inputs = session_of(target)
    state = {key: np.zeros((3, shape[1]), "float32") for key, shape in inputs.items() if "/" in key}
    if "lengths" in inputs:
        (logprobs,) = session.run(None, {"word_ids": IDS[:-1], "lengths": LENGTHS})
    else:
        wanted, parts = ["logprobs", *(f"next/{key}" for key in state)], []
        for word_ids in (IDS[:2], IDS[2:-1]):
            part, *values = session.run(wanted, {"word_ids": word_ids, **state})
            parts, state = [*parts, part], dict(zip(state, values, strict=True))
        logprobs = np.concatenate(parts)
    table = json.loads(path.with_suffix(".vocabulary.json").read_text("utf-8"))
    found = np.take_along_axis(logprobs, np.take(table["class_ids"], IDS[1:, :, None]), 2)[..., 0]
    np.testing.assert_allclose(found * MASK, expected_logprobs(name), atol=1e-4)


@every_layer
def test_theanolm_gets_only_the_layers_that_it_computes_alike(name, path, command):
    result = command("convert", path, path.with_name("old.h5"), "--theanolm")
    assert (result.status == 0) == (name in [*models.ARCHITECTURES, "reversed"])
    assert result.status == 0 or "TheanoLM 1.3 cannot compute layer" in result.err


@every_layer
def test_pytorch_gets_only_the_cells_that_it_computes_alike(name, path, command):
    result = command("convert", path, path.with_suffix(".npz"), "--torch")
    exact = ["lstm", "gru", "hsoftmax", "tied", "blstm", "bgru", "onehot", "rnn", "reversed"]
    exact += ["normalized", "split"]
    assert (result.status == 0) == (name in exact)
    assert result.status == 0 or "PyTorch cannot compute" in result.err or "glu" in name


@every_layer
def test_a_recurrent_layer_is_imported_as_the_same_cell(name, path):
    with seqlm.open_state(path) as state:
        model = Model.read(state)
    parts = [part for layer in model.layers.values() for part in layer.halves or [layer]]
    for layer in (part for part in parts if part.kind in ("lstm", "gru", "rnn")):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*ran backwards")
            cell = load_cell(path, layer.name)
        built = network_of(name).layers[layer.name.partition("/")[0]]
        (original,) = (
            h.cell.layers()[0] for h in getattr(built, "halves", [built]) if h.name == layer.name
        )
        assert {p: v.get_value().shape for p, v in cell.params.items()} == layer.parameters
        assert cell.recurrence == original.recurrence
        line = {"type": layer.kind, **cell_fields(layer.kind, cell_arguments(layer))}
        (own,) = (e for e in model.architecture.layers if layer.name.startswith(e["name"]))
        assert line.items() - {("type", layer.kind)} <= own.items()
        assert format_version(line) == format_version(own)
