"""Each library's equations are written out here, in its own gate order."""

import json
import warnings

import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm import ArgumentError, InputError, SeqlmWarning
from seqlm.migrate import build_cell, load_cell
from tests import models, reference
from tests.migrate.files import random_arrays, saved_hdf5, saved_npz, saved_pickle
from tests.reference import sigmoid

IN, UNITS = 3, 4
X = random_arrays(seed=9, x=(5, 2, IN))["x"]
pytestmark = pytest.mark.filterwarnings("ignore::seqlm.SeqlmWarning")


def hard(a):
    return np.clip(0.2 * a + 0.5, 0, 1)


def weights(gates, seed=0):
    width = gates * UNITS
    return random_arrays(seed, w=(IN, width), u=(UNITS, width), b=width, d=width).values()


def by_gate(order, array):
    return dict(zip(order, np.split(array, len(order), -1), strict=True))


def per_gate(count, w, u, b):
    return [
        part
        for gate in zip(*(np.split(a, count, -1) for a in (w, u, b)), strict=True)
        for part in gate
    ]


def lstm(order, w, u, b, gate=sigmoid, peep=(0, 0, 0), outside=False):
    def step(x, state):
        h, c = state
        a = by_gate(order, x @ w + h @ u + b)
        c = gate(a["f"] + peep[1] * c) * c + gate(a["i"] + peep[0] * c) * np.tanh(a["g"])
        o = gate(a["o"]) + peep[2] * c if outside else gate(a["o"] + peep[2] * c)
        return o * np.tanh(c), c

    return step


def gru(order, w, u, b, d=0, gate=sigmoid, after=True, keeps=True):
    def step(x, state):
        h = state[0]
        p, q = by_gate(order, x @ w + b), by_gate(order, h @ u + d)
        r, z = gate(p["r"] + q["r"]), gate(p["z"] + q["z"])
        n = np.tanh(p["n"] + (r * q["n"] if after else (r * h) @ by_gate(order, u)["n"]))
        return (z * h + (1 - z) * n if keeps else (1 - z) * h + z * n,)

    return step


def assert_computes(cell, step, start=(0, 0), x=X):
    state = tuple(np.zeros((2, UNITS)) + s for s in start[: len(cell.state_sizes)])
    inputs = at.ftensor3()
    found = seqlm.function([inputs], seqlm.nn.unroll(cell, inputs)[0])(x)
    np.testing.assert_allclose(found, reference.run(step, x, state)[0], atol=1e-5)


def keras_file(path, arrays, config=None, **root):
    stored = {f"rnn/{name}": array for name, array in arrays.items()}
    if config:
        root["model_config"] = json.dumps({"config": {"layers": [config]}})
    return saved_hdf5(path, stored, {"/": root, "rnn": {"weight_names": np.bytes_(list(arrays))}})


@pytest.mark.parametrize("version", ["0.1", "0.2"])
def test_lasagne_lstm_with_peepholes_and_a_learned_state(tmp_path, version):
    w, u, b, _ = weights(4)
    *peep, c, h = random_arrays(1, i=UNITS, f=UNITS, o=UNITS, c=(1, UNITS), h=(1, UNITS)).values()
    values = [np.ones((9, IN), "float32"), *per_gate(4, w, u, b), *peep, c, h, u, b]
    source = saved_pickle(tmp_path / "a.pkl", {"param values": values})
    cell = load_cell(source, lasagne_version=version)
    assert_computes(cell, lstm("ifgo", w, u, b, peep=peep, outside=version == "0.1"), (h, c))
    with pytest.raises(ArgumentError, match="lasagne_version='0.2' or lasagne_version='0.1'"):
        load_cell(source)


def test_lasagne_layers_without_initial_states_are_told_apart(tmp_path):
    layers = [list(weights(3, seed))[:3] for seed in (0, 1)]
    np.savez(tmp_path / "a.npz", *per_gate(3, *layers[0]), *per_gate(3, *layers[1]))
    with pytest.raises(
        ArgumentError, match=r"2 recurrent layers.*'arr_0' \(gru, 3 to 4\), 'arr_9'"
    ):
        load_cell(tmp_path / "a.npz")
    with pytest.raises(ArgumentError, match="no layer 'encoder'"):
        load_cell(tmp_path / "a.npz", "encoder")
    assert_computes(load_cell(tmp_path / "a.npz", "arr_9"), gru("zrn", *layers[1], keeps=False))


def test_lasagne_named_weights_and_plain_layer(tmp_path):
    w, u, b, _ = weights(3)
    gates = ("updategate", "resetgate", "hidden_update")
    names = [f"g.{part}{gate}" for gate in gates for part in ("W_in_to_", "W_hid_to_", "b_")]
    source = saved_npz(tmp_path / "a.npz", dict(zip(names, per_gate(3, w, u, b), strict=True)))
    assert_computes(load_cell(source, "g"), gru("zrn", w, u, b, keeps=False))
    w, u, b, h = weights(1)
    cell = load_cell(saved_pickle(tmp_path / "b.pkl", [h[None], w, b, u]), activation="relu")
    assert_computes(cell, lambda x, s: (np.maximum(x @ w + s[0] @ u + b, 0),), (h,))


@pytest.mark.parametrize(("kind", "gates"), [("lstm", "icfo"), ("gru", "zrh")])
def test_keras_1(tmp_path, kind, gates):
    w, u, b, _ = weights(len(gates))
    names = [f"{kind}_1_{part}_{gate}" for gate in gates for part in "WUb"]
    arrays = dict(zip(names, per_gate(len(gates), w, u, b), strict=True))
    with pytest.warns(SeqlmWarning, match="gate_activation='hard_sigmoid'"):
        cell = load_cell(keras_file(tmp_path / "a.h5", arrays))
    steps = {"lstm": lstm("igfo", w, u, b, hard), "gru": gru("zrn", w, u, b, 0, hard, after=False)}
    assert_computes(cell, steps[kind])


@pytest.mark.parametrize(("gates", "activation"), [(4, "tanh"), (3, "tanh"), (1, "sigmoid")])
def test_keras_0_3_only_numbers_its_weights(tmp_path, recwarn, gates, activation):
    w, u, b, _ = weights(gates)
    arrays = {f"layer_1/param_{n}": array for n, array in enumerate(per_gate(gates, w, u, b))}
    source = saved_hdf5(tmp_path / "a.h5", arrays, {"layer_1": {"nb_params": len(arrays)}})
    steps = {
        4: lstm("igfo", w, u, b, hard),
        3: gru("zrn", w, u, b, 0, hard, after=False),
        1: lambda x, state: (sigmoid(x @ w + state[0] @ u + b),),
    }
    assert_computes(load_cell(source, activation=activation), steps[gates])
    assert any("before Keras 0.3.3" in str(warning.message) for warning in recwarn) == (gates < 4)


def test_keras_1_fused_weights_are_not_taken_for_the_tutorials(tmp_path):
    w, u, b, _ = weights(4)
    source = keras_file(tmp_path / "a.h5", {"rnn_W": w, "rnn_U": u, "rnn_b": b})
    assert_computes(load_cell(source, gate_activation="sigmoid"), lstm("ifgo", w, u, b))


def test_keras_2_settings_are_read_inside_a_wrapper(tmp_path):
    arrays = {}
    for seed, side in enumerate(["forward", "backward"]):
        w, u, b, d = weights(3, seed)
        parts = {"kernel": w, "recurrent_kernel": u, "bias": np.stack([b, d])}
        arrays |= {f"rnn/{side}_gru_1/{name}:0": array for name, array in parts.items()}
    inner = {"name": "gru_1", "activation": "tanh", "recurrent_activation": "sigmoid"}
    inner = {"class_name": "GRU", "config": inner | {"reset_after": True}}
    config = {"class_name": "Bidirectional", "config": {"name": "rnn", "layer": inner}}
    source = keras_file(tmp_path / "a.h5", arrays, config, keras_version="2.2.4")
    with warnings.catch_warnings():
        warnings.simplefilter("error", SeqlmWarning)
        load_cell(source, "rnn/forward_gru_1")
    with pytest.warns(SeqlmWarning, match="ran backwards"):
        assert_computes(load_cell(source, "rnn/backward_gru_1"), gru("zrn", w, u, b, d))


@pytest.mark.parametrize("gates", [3, 4])
def test_dl4mt_and_nematus(tmp_path, gates):
    w, u, b, _ = weights(gates)
    arrays = {}
    for name, array in {"encoder_W": w, "encoder_U": u, "encoder_b": b}.items():
        arrays[name], arrays[f"{name}x"] = array[..., :-UNITS], array[..., -UNITS:]
    cell = load_cell(saved_npz(tmp_path / "a.npz", arrays | {"zipped_params": np.array(arrays)}))
    assert_computes(cell, gru("rzn", w, u, b) if gates == 3 else lstm("ifog", w, u, b))
    with pytest.raises(InputError, match="encoder_U_lns belongs to normalization"):
        load_cell(saved_npz(tmp_path / "b.npz", arrays | {"encoder_U_lns": b}))


def test_lstm_tutorial_keeps_its_precision(tmp_path):
    w, u, b, _ = (array.astype("float64") for array in weights(4))
    source = saved_npz(tmp_path / "a.npz", {"lstm_W": w, "lstm_U": u, "lstm_b": b, "U": u, "b": b})
    assert load_cell(source).params["lstm/step_input/W"].get_value().tobytes() == u.tobytes()
    assert_computes(load_cell(source, dtype="float32"), lstm("ifog", w, u, b))
    with pytest.raises(ArgumentError, match="reset_after does not apply"):
        load_cell(source, reset_after=True)


@pytest.mark.parametrize(
    "names", ["i2h_weight h2h_weight i2h_bias h2h_bias", "weight_ih weight_hh bias_ih bias_hh"]
)
@pytest.mark.parametrize("gates", [3, 4])
def test_mxnet_and_pytorch(tmp_path, names, gates):
    w, u, b, d = weights(gates)
    arrays = dict(zip(names.split(), [w.T, u.T, b, d], strict=True))
    cell = load_cell(saved_npz(tmp_path / "a.npz", arrays))
    assert_computes(cell, gru("rzn", w, u, b, d) if gates == 3 else lstm("ifgo", w, u, b + d))


def test_blocks_takes_an_input_for_each_gate(tmp_path):
    _, u, _, _ = weights(4)
    peep = random_arrays(1, **{f"lstm.W_cell_to_{g}": UNITS for g in ("in", "forget", "out")})
    cell = load_cell(saved_npz(tmp_path / "a.npz", {"lstm.W_state": u, **peep}))
    step = lstm("ifgo", np.eye(4 * UNITS), u, 0, peep=list(peep.values()))
    assert_computes(cell, step, x=random_arrays(x=(5, 2, 4 * UNITS))["x"])


def test_blocks_gru_resets_before_the_product(tmp_path):
    _, u, h, _ = weights(3)
    gates, candidate = np.split(u, [2 * UNITS], axis=1)
    arrays = {"state_to_gates": gates, "state_to_state": candidate, "initial_state": h[:UNITS]}
    cell = load_cell(saved_npz(tmp_path / "a.npz", {f"gru.{k}": v for k, v in arrays.items()}))
    step = gru("zrn", np.eye(3 * UNITS), u, 0, after=False, keeps=False)
    assert_computes(cell, step, (h[:UNITS],), random_arrays(x=(5, 2, 3 * UNITS))["x"])


def test_a_language_models_layer_even_if_it_is_split(tmp_path, command):
    network = models.build(models.describe("fc size=3", "gru size=4"))
    source = models.save(network, tmp_path / "a.h5")
    assert command("convert", source, tmp_path / "b.h5", "--split-devices", "x,y").status == 0
    cell = load_cell(tmp_path / "b.h5")
    w, b, u = (network.params[path].get_value() for path in cell.params)
    assert_computes(cell, gru("rzn", w, u, b, keeps=False))


def test_a_file_without_a_cell(tmp_path):
    with pytest.raises(InputError, match="no recurrent layer"):
        load_cell(saved_npz(tmp_path / "a.npz", random_arrays(W=(3, 3), b=3)))


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_a_language_models_layer_keeps_its_candidate_activation(tmp_path, command, kind):
    network = models.build(models.describe("fc size=3", f"{kind} size=4 candidate_activation=relu"))
    source = models.save(network, tmp_path / "a.h5")
    (layer,) = (layer for layer in network.layers.values() if hasattr(layer, "cell"))
    outputs = [seqlm.nn.unroll(cell, X)[0] for cell in (load_cell(source), layer.cell)]
    np.testing.assert_allclose(*seqlm.function([], outputs)(), atol=1e-6)
    result = command("convert", source, tmp_path / "b.npz", "--torch")
    assert result.status == 1 and "activation='relu'" in result.err


def test_a_language_models_reversed_layer_is_remarked_on(tmp_path):
    network = models.build(models.describe("lstm size=4 reverse_time=true"))
    with pytest.warns(SeqlmWarning, match="ran backwards"):
        load_cell(models.save(network, tmp_path / "a.h5"))


def test_a_home_made_lstm_is_built_from_a_description():
    w, u, b, _ = weights(4)
    named = {"gates": "fiog", "input_weights": "Wx", "step_weights": "Wh", "bias": "b"}
    cell = build_cell({"Wx": w.T, "Wh": u.T, "b": b}, transposed=True, **named)
    assert_computes(cell, lstm("fiog", w, u, b))


def test_a_home_made_gru_may_have_an_array_for_each_gate():
    w, u, b, _ = weights(3)
    stored = {"U": w, "W": u, "b": b}
    arrays = {
        f"{n}_{g}": a for n, array in stored.items() for g, a in by_gate("zrn", array).items()
    }
    input_weights, step_weights, bias = ([f"{n}_{gate}" for gate in "zrn"] for n in stored)
    named = {"input_weights": input_weights, "step_weights": step_weights, "bias": bias}
    cell = build_cell(arrays, "zrn", update_keeps_state=True, reset_after=False, **named)
    assert_computes(cell, gru("zrn", w, u, b, after=False))


def test_several_cells_can_share_one_set_of_parameters():
    params, (w, u, b, _) = seqlm.Parameters(), weights(4)
    for name in ("first", "second"):
        arrays = {"kernel": np.vstack([w, u]), "b": b}
        named = {"input_weights": "kernel", "step_weights": None, "bias": "b"}
        cell = build_cell(arrays, "ifog", params=params, name=name, **named)
        assert cell.params is params
        assert_computes(cell, lstm("ifog", w, u, b))
    assert len(params) == 6
