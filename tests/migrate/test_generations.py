"""Models of TheanoLM's early releases. Those before 0.8 are laid out as its source has them."""

import h5py
import numpy as np
import pytest

from seqlm.migrate import read_arrays
from tests import reference
from tests.migrate.files import DATA, assert_same, random_arrays, saved_hdf5, saved_npz, scores

SCORED_BY_0_8 = {
    "the cat sat on the mat": -16.528713,
    "a dog sat on a log": -14.679469,
    "the dog saw the cat": -15.188515,
    "a cat saw a bird on the log": -22.044327,
    "the bird sat": -9.135092,
    "a dog saw the mat": -15.211012,
}
WORDS, SENTENCE = ["cat", "sat", "the"], "the cat sat the"


def weights(classes, gates):
    shapes = {"E": (classes, 3), "W": (3, 4 * gates), "U": (4, 4 * gates), "b": 4 * gates}
    shapes |= {"W1": (4, 5), "b1": 5, "W2": (3, 5), "b2": 5, "Wo": (5, classes), "bo": classes}
    return random_arrays(**shapes)


def expected(a, inputs, targets):
    """A recurrent layer, a skip layer over it and the embeddings, and a softmax."""
    step = reference.STEPS[len(a["b"]) // 4]
    start = (np.zeros((1, 4)),) * (2 if step is reference.lstm_step else 1)
    hidden = reference.run(lambda x, s: step(x, s, a["W"], a["b"], a["U"]), inputs[:, None], start)
    skip = np.tanh(hidden[0][:, 0] @ a["W1"] + a["b1"] + inputs @ a["W2"] + a["b2"])
    return reference.log_softmax(skip @ a["Wo"] + a["bo"])[np.arange(len(targets)), targets]


def first_layout(a, kind):
    arrays = {"proj.W": a["E"], "output.W": a["Wo"], "output.b": a["bo"]}
    arrays |= {f"skip.{part}_in{n}": a[f"{part}{n}"] for part in "Wb" for n in (1, 2)}
    for part in "WUb":
        arrays[f"{kind}.{part}_gates"] = a[part][..., :-4]
        arrays[f"{kind}.{part}_candidate"] = a[part][..., -4:]
    arrays |= {f"{name}.mean_sqr_gradient": array**2 for name, array in arrays.items()}
    arrays |= {"arch.word_projection_dim": 3, "arch.hidden_layer_type": kind}
    arrays |= {"arch.hidden_layer_size": 4, "arch.skip_layer_size": 5, "trainer.epoch_number": 3}
    return arrays | {"trainer.cost_history": [9.0, 8.0], "optimizer.learning_rate": 0.25}


def named_layers(a):
    layers = [("projection", "p", ["X"], 3), ("lstm", "h", ["p"], 4), ("tanh", "s", ["h", "p"], 5)]
    arrays = {"p/W": a["E"], "o/input0/W": a["Wo"], "o/input0/b": a["bo"]}
    arrays |= {f"s/input{n}/{part}": a[f"{part}{n + 1}"] for part in "Wb" for n in (0, 1)}
    return [*layers, ("softmax", "o", ["s"], "Y")], arrays


def hdf5_layout(path, a):
    layers, arrays = named_layers(a)
    arrays |= {"h/layer_input/W": a["W"], "h/layer_input/b": a["b"], "h/step_input/W": a["U"]}
    attributes = {}
    for index, (kind, name, inputs, size) in enumerate(layers):
        attributes[f"arch/layers/{index}"] = {"type": kind, "name": name}
        attributes[f"arch/layers/{index}"] |= {} if size == "Y" else {"size": size}
        attributes[f"arch/layers/{index}/inputs"] = {str(i): v for i, v in enumerate(inputs)}
    return saved_hdf5(path, arrays | {"iterator/line_starts": [40, 0, 17]}, attributes)


@pytest.fixture
def convert(tmp_path, command):
    def run(source, *options, lines=WORDS):
        (tmp_path / "words").write_text("\n".join(lines))
        return command(
            "convert", source, tmp_path / "new.h5", "--vocabulary", tmp_path / "words", *options
        )

    return run


def test_a_real_model_of_0_8_scores_as_that_release_did(tmp_path, command):
    result = command("convert", DATA / "theanolm-0.8.0.h5.gz", tmp_path / "new.h5")
    assert "layers/skip/input/b is the sum" in result.err
    found = [score.sum() for score in scores(tmp_path / "new.h5", SCORED_BY_0_8)]
    assert found == pytest.approx(list(SCORED_BY_0_8.values()), abs=1e-4)
    with h5py.File(tmp_path / "new.h5") as state:
        assert state["layers/skip/input/W_sum_sqr_gradient"].shape == (7, 4)
        assert state["optimizer"].attrs["learning_rate"] > 0


@pytest.mark.parametrize(("kind", "gates"), [("lstm", 4), ("gru", 3)])
def test_the_first_releases_began_a_sentence_with_a_zero_vector(tmp_path, convert, kind, gates):
    a, ids = weights(5, gates), [4, 2, 3, 4]  # <sb> and <UNK> come first
    result = convert(saved_npz(tmp_path / "old.npz", first_layout(a, kind)))
    assert "source alone" in result.err
    wanted = expected(a, np.vstack([np.zeros(3), a["E"][ids]]), [*ids, 0])
    np.testing.assert_allclose(scores(tmp_path / "new.h5", [SENTENCE])[0], wanted, atol=1e-5)
    with h5py.File(tmp_path / "new.h5") as state:
        assert state["trainer"].attrs["epoch_number"] == 3
        assert state["trainer/cost_history"][()].tolist() == [9, 8]
        assert state["optimizer"].attrs["learning_rate"] == 0.25
        squares = state[f"layers/{kind}/step_input/W_mean_sqr_gradient"][()]
        assert squares.tobytes() == (a["U"] ** 2).tobytes()


def test_0_5_has_a_pickled_architecture_and_classes(tmp_path, convert):
    a = weights(5, 4)
    layers, arrays = named_layers(a)
    arrays = {path.replace("/", "."): array for path, array in arrays.items()}
    for part in "WUb":
        arrays[f"h.gates.{part}"], arrays[f"h.candidate.{part}"] = np.split(a[part], [12], -1)
    layers = [{"type": k, "name": n, "inputs": i, "output": str(size)} for k, n, i, size in layers]
    source = saved_npz(tmp_path / "old.npz", arrays | {"arch.layers": {"data": layers}})
    result = convert(source, "--vocabulary-format", "classes", lines=["cat 7", "sat 7", "the 2"])
    assert "left out" not in result.err
    ids = [4, 3, 3, 4]
    wanted = expected(a, a["E"][[0, *ids]], [*ids, 1]) + np.log([1, 0.5, 0.5, 1, 1])
    np.testing.assert_allclose(scores(tmp_path / "new.h5", [SENTENCE])[0], wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "lines", "ids"),
    [
        ([], WORDS, [0, 5, 3, 4, 5, 1]),
        (["--tags-last"], WORDS, [3, 2, 0, 1, 2, 4]),
        ([], ["<unk>", *WORDS], [0, 5, 3, 4, 5, 1]),
    ],
)
def test_0_6_and_0_7(tmp_path, convert, options, lines, ids):
    a = weights(6, 4)
    assert convert(hdf5_layout(tmp_path / "old.h5", a), *options, lines=lines).status == 0
    wanted = expected(a, a["E"][ids[:-1]], ids[1:])
    np.testing.assert_allclose(scores(tmp_path / "new.h5", [SENTENCE])[0], wanted, atol=1e-5)
    assert read_arrays(tmp_path / "new.h5")["iterator/order"].tolist() == [2, 0, 1]


def test_a_wrong_vocabulary_is_refused(tmp_path, convert):
    source = hdf5_layout(tmp_path / "old.h5", weights(6, 4))
    assert "gives 5 classes" in convert(source, lines=WORDS[:2]).err
    assert "words, line 2" in convert(source, lines=["a", "b c"]).err
    assert "only for models of TheanoLM 0.1 to 0.7" in convert(DATA / "mxnet.params").err
    assert not (tmp_path / "new.h5").exists()


def test_without_a_vocabulary_the_arrays_are_converted(tmp_path, command):
    source = hdf5_layout(tmp_path / "old.h5", weights(6, 4))
    assert "give it with --vocabulary" in command("convert", source, tmp_path / "new.h5").err
    assert_same(read_arrays(tmp_path / "new.h5"), read_arrays(source))


def test_a_dropped_layer_keeps_its_arrays(tmp_path, convert):
    a = weights(5, 4)
    result = convert(saved_npz(tmp_path / "old.npz", first_layout(a, "ss-lstm")))
    assert (result.status, "later dropped its layer type ss-lstm" in result.err) == (0, True)
    assert read_arrays(tmp_path / "new.h5")["proj.W"].tobytes() == a["E"].tobytes()
