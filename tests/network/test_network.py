import logging

import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm import ArgumentError, InputError, Network, RecurrentState
from seqlm.network import Stepper
from tests.models import ARCHITECTURES, CAUSAL, EVERY_LAYER, LSTM, build, describe, make_vocabulary
from tests.network.reference import class_logprobs, word_logprobs

IDS = np.random.default_rng(0).integers(0, 12, (7, 3))
LENGTHS = np.array([6, 1, 4])
MASK = (np.arange(6)[:, None] < LENGTHS).astype("int8")


def fresh(description, vocabulary=None, **options):
    architecture = seqlm.Architecture.from_description(description.splitlines())
    return Network(architecture, vocabulary or make_vocabulary(), seed=1, **options)


def value(network, path):
    return network.params[f"layers/{path}"].get_value()


@pytest.mark.parametrize("name", [*CAUSAL, "lasagne"])
def test_stepping_gives_the_distribution_of_each_prefix(name):
    network = build(EVERY_LAYER[name], make_vocabulary(num_classes=None if name == "tied" else 4))
    stepper, expected = Stepper(network), np.stack([class_logprobs(network, ids) for ids in IDS.T])
    histories, (rows, words) = stepper.start(3), np.indices((3, 15)).reshape(2, -1)
    classes, memberships = network.vocabulary.get_class_memberships(words)
    for time, word_ids in enumerate(IDS):
        histories = stepper.advance(histories, word_ids)
        assert stepper.class_logprobs(histories) == pytest.approx(expected[:, time], abs=1e-4)
        pairs = expected[rows, time, classes] + np.log(memberships)
        assert stepper.logprobs(histories, rows, words) == pytest.approx(pairs, abs=1e-4)
    none = stepper.advance(histories[:0], [])
    assert none.shape == (0, stepper.width) and len(stepper.logprobs(none, [], [])) == 0
    with pytest.raises(InputError, match="expected word ids"):
        stepper.advance(histories, [0, 1, 99])


@pytest.mark.parametrize("name", ["lstm", "glu"])
def test_the_final_state_is_that_of_each_sentences_last_word(name):
    stepper = Stepper(build(ARCHITECTURES[name]))
    _, states = stepper.run(np.zeros((3, stepper.state_size), "float32"), IDS[:-1], MASK == 1)
    history = stepper.start()
    for word_id in IDS[: LENGTHS[2], 2]:
        history = stepper.advance(history, [word_id])
    assert states[2] == pytest.approx(history[0, : stepper.state_size], abs=1e-5)


@pytest.mark.parametrize("name", ["lstm", "hsoftmax"])
def test_the_unknown_word_is_shared_out(name):
    network = build(ARCHITECTURES[name], exclude_unk=True)
    stepper = Stepper(network)
    probs = np.exp(stepper.class_logprobs(stepper.advance(stepper.start(), [0])))[0]
    plain = np.exp(class_logprobs(network, [0]))[0]
    expected = np.append(plain[:-1] / (1 - plain[-1]), 0)
    assert probs == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("layer", ["blstm", "gru reverse_time=true"])
def test_a_network_that_looks_ahead_cannot_step(layer):
    with pytest.raises(ArgumentError, match="bidirectional"):
        Stepper(build(describe(layer)))


@pytest.mark.parametrize(
    "description",
    [
        describe("dropout"),
        describe("dropout variational=true"),
        describe("gru drop_inputs=0.5"),
        describe("lstm drop_states=0.5"),
        describe("bgru drop_outputs=0.5"),
        LSTM.replace("size=6", "size=6 drop_words=0.5"),
    ],
)
def test_dropout_acts_only_in_training(description):
    network, words = build(description), at.lmatrix()
    features = seqlm.function(
        [words], [network.forward(words, training=t)[0] for t in (False, True)]
    )
    (plain, dropped), (plain_again, dropped_again) = features(IDS), features(IDS)
    assert network.has_dropout and np.array_equal(plain, plain_again)
    assert not np.allclose(plain, dropped) and not np.allclose(dropped, dropped_again)
    same_at_every_step = ((dropped == 0) == (dropped[0] == 0)).all()
    if "type=dropout" in description:
        assert same_at_every_step == ("variational" in description)


def test_the_initial_values_are_theanolms():
    priors = np.linspace(1, 2, 15) / 22.5
    network = fresh(describe("lstm size=40", "highway"), class_prior_probs=priors)
    assert value(network, "h0/layer_input/W").std() == pytest.approx(0.01, rel=0.1)
    assert value(network, "h0/layer_input/b")[::40].tolist() == [-1, 1, -1, 0]
    for block in np.hsplit(value(network, "h0/step_input/W"), 4):
        assert block @ block.T == pytest.approx(np.eye(40), abs=1e-5)
    assert value(network, "h1/input/b")[::40].tolist() == [0, -2]
    assert np.exp(value(network, "out/input/b")) == pytest.approx(priors, rel=1e-5)


def test_uniform_initial_values_cover_the_biases_unless_told_otherwise():
    description = describe("lstm size=40", output="softmax bias_init=zero")
    network = fresh(f"defaults init=uniform:0.1\n{description}")
    assert not value(network, "out/input/b").any()
    for path in ("p/W", "h0/layer_input/b", "h0/step_input/W", "out/input/W"):
        assert 0.09 < np.abs(value(network, path)).max() <= 0.1


def test_frozen_layers_list_their_paths():
    network = fresh(describe("fc frozen=true", "fc"))
    assert network.frozen == {"layers/h0/input/W", "layers/h0/input/b"}


def test_pretrained_vectors_fill_the_rows_of_their_words(tmp_path, caplog):
    (tmp_path / "glove").write_text("cat 1 1 1 1 1 1\nemu 2 2 2 2 2 2\ndog 3 3 3 3 3 3\n")
    path = tmp_path / "model.arch"
    path.write_text(LSTM.replace("size=6", "size=6 vectors=glove"))
    with caplog.at_level(logging.INFO, "seqlm"):
        words = Network(
            seqlm.Architecture.load(path), seqlm.Vocabulary(["dog", "yak", "cat"]), seed=1
        )
    assert value(words, "p/W")[[0, 2]].tolist() == [[3] * 6, [1] * 6]
    assert np.array_equal(value(words, "p/W")[1], value(fresh(LSTM, words.vocabulary), "p/W")[1])
    assert "4 of 6 words not found (such as yak" in caplog.text
    path.write_text(path.read_text().replace("type=word", "type=class"))
    pets = seqlm.Vocabulary.from_file(["dog 1", "yak 1", "cat 1"], "classes")
    assert value(Network(seqlm.Architecture.load(path), pets), "p/W")[0, 0] == 2
    path.write_text(path.read_text().replace("size=6", "size=5"))
    with pytest.raises(InputError, match="layer p: .* size 6, not 5"):
        Network(seqlm.Architecture.load(path), pets)


def test_theanolms_graph_scores_targets_and_draws_noise():
    network = build(describe("dropout", "lstm"))
    network.set_sampling("uniform", 1, "seq")
    inputs = [network.input_word_ids, network.target_class_ids, network.mask, network.is_training]
    outputs = [network.target_probs(), network.output_probs(), network.unnormalized_logprobs()]
    function = seqlm.function(
        [*inputs, network.num_noise_samples], [*outputs, *network.noise_sample()]
    )
    probs, everything, logits, noise, noise_logits = function(IDS[:-1], IDS[1:], MASK, 0, 2)
    assert np.log(probs[:, 0]) == pytest.approx(word_logprobs(network, IDS[:, 0]), abs=1e-4)
    noise_probs = np.take_along_axis(everything, noise.repeat(3, 1), 2)
    ratios = np.log(noise_probs / probs[:, :, None])
    assert noise_logits - logits[:, :, None] == pytest.approx(ratios, abs=1e-4)
    assert not np.allclose(function(IDS[:-1], IDS[1:], MASK, 1, 2)[0], probs)


def test_theanolms_single_step_graph_carries_a_recurrent_state():
    network = build(mode=Network.Mode(minibatch=False))
    inputs = [network.input_word_ids, *network.recurrent_state_input]
    step = seqlm.function(inputs, [network.output_probs(), *network.recurrent_state_output])
    sizes = network.recurrent_state_size
    state = RecurrentState.combine_sequences([RecurrentState(sizes), RecurrentState(sizes, 2)])
    for word_ids in IDS:
        probs, *arrays = step(word_ids[None], *state.get())
        state.set(arrays)
    assert np.log(probs[0, 1]) == pytest.approx(class_logprobs(network, IDS[:, 1])[-1], abs=1e-4)
    with pytest.raises(ArgumentError, match="expected a state of shapes"):
        state.set(arrays[:1])
    state.reset()
    assert not state.get(1).any()
