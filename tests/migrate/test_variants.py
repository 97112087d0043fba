"""Normalized, coupled and conditional cells, against the equations of their originals."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, softmax

import seqlm
from seqlm import migrate, nn

RANDOM = np.random.default_rng(2)
X, SOURCE = RANDOM.normal(size=(3, 2, 3)), RANDOM.normal(size=(4, 2, 6))
MATRICES = {"W": (3, 8), "Wx": (3, 4), "U": (4, 8), "Ux": (4, 4), "U_nl": (4, 8), "Ux_nl": (4, 4)}
MATRICES |= {"Wc": (6, 8), "Wcx": (6, 4), "W_comb_att": (4, 6), "Wc_att": (6, 6), "U_att": (6, 1)}
BIASES = {"b": 8, "bx": 4, "b_nl": 8, "bx_nl": 4, "b_att": 6, "c_tt": 1}


def outputs_of(cell):
    source = SOURCE if cell.attends else None
    return seqlm.function([], nn.unroll(cell, X, source=source)[0])()


def nematus_weights(*endings):
    shapes = {f"{m}_{end}": shape[1] for m, shape in MATRICES.items() for end in endings}
    shapes = {name: shape for name, shape in shapes.items() if not name.startswith("U_att_l")}
    return {name: RANDOM.normal(size=shape) for name, shape in (MATRICES | BIASES | shapes).items()}


def nematus_outputs(w, attends):
    def through(x, name, bias=None):
        matrix = w[name]
        if f"{name}_wns" in w:
            matrix = matrix / np.sqrt((matrix**2).sum(0) + 1e-5) / w[f"{name}_wns"]
        y = x @ matrix + w.get(bias, 0)
        if f"{name}_lns" not in w:
            return y
        y = (y - y.mean(-1, keepdims=True)) / np.sqrt(y.var(-1, keepdims=True) + 1e-5)
        return y * w[f"{name}_lns"] + w[f"{name}_lnb"]

    def gru(h, gates, direct, recurrent):
        reset, keep = np.split(expit(gates), 2, axis=1)
        return keep * h + (1 - keep) * np.tanh(direct + reset * recurrent)

    h = np.zeros((2, 4))
    for x in X:
        h = gru(h, through(x, "W", "b") + through(h, "U"), through(x, "Wx", "bx"), through(h, "Ux"))
        if not attends:
            yield h
            continue
        hidden = np.tanh(through(SOURCE, "Wc_att", "b_att") + through(h, "W_comb_att"))
        context = (softmax(through(hidden, "U_att", "c_tt"), axis=0) * SOURCE).sum(0)
        gates = through(context, "Wc") + through(h, "U_nl", "b_nl")
        h = gru(h, gates, through(context, "Wcx"), through(h, "Ux_nl", "bx_nl"))
        yield np.hstack([h, context])


@pytest.mark.parametrize("endings", [(), ("lns", "lnb", "wns")])
def test_the_cells_of_dl4mt_and_nematus_load_and_save(endings, tmp_path):
    w, params = nematus_weights(*endings), seqlm.Parameters(dtype="float64")
    arrays = {f"decoder_{name}": array for name, array in w.items()}
    plain = [name for name in w if "c" not in name and "_nl" not in name and "att" not in name]
    np.savez(tmp_path / "old.npz", **arrays, **{f"encoder_{name}": w[name] for name in plain})
    for name in ("encoder", "decoder"):
        cell = migrate.load_cell(tmp_path / "old.npz", name, params=params)
        with seqlm.open_state(tmp_path / "new.h5", "w") as h5:
            params.get_state(h5)
        again = migrate.load_cell(tmp_path / "new.h5", name)
        assert {p: v.get_value().tolist() for p, v in again.params.items()}.items() <= {
            p: v.get_value().tolist() for p, v in params.items()
        }.items()
        assert again.setup() == cell.setup()
        expected = [*nematus_outputs(w, cell.attends)]
        np.testing.assert_allclose(outputs_of(again), expected, atol=1e-10)


@pytest.mark.parametrize("name", ["encoder", "decoder"])
def test_deep_normalized_cells_give_what_nematus_gave(name, tmp_path):
    """Nematus's own layers made the file under Theano, from random weights, `X` and `SOURCE`."""
    path = Path(__file__).with_name("data") / "nematus-deep.npz"
    cell = migrate.load_cell(path, name)
    with seqlm.open_state(tmp_path / "new.h5", "w") as h5:
        cell.params.get_state(h5)
    found = outputs_of(migrate.load_cell(tmp_path / "new.h5", name))
    np.testing.assert_allclose(found, np.load(path)[f"outputs_of_{name}"], atol=1e-9)


def test_an_incomplete_transition_is_refused(tmp_path):
    w = nematus_weights() | {"U_nl_drt_1": np.ones((4, 8))}
    np.savez(tmp_path / "old.npz", **{f"decoder_{name}": array for name, array in w.items()})
    with pytest.raises(seqlm.InputError, match="no cell for layer"):
        migrate.load_cell(tmp_path / "old.npz")


def test_a_conditional_gru_is_built_from_names():
    w = nematus_weights()
    names = {"input_weights": ["W", "Wx"], "step_weights": ["U", "Ux"], "bias": ["b", "bx"]}
    names["second"] = {"input_weights": ["Wc", "Wcx"], "step_weights": ["U_nl", "Ux_nl"]}
    names["second"]["step_bias"] = ["b_nl", "bx_nl"]
    names["attention"] = {"key_weights": "Wc_att", "query_weights": "W_comb_att", "bias": "b_att"}
    with pytest.raises(seqlm.ArgumentError, match="score_weights"):
        migrate.build_cell(w, "rzn", **names, update_keeps_state=True, reset_after=True)
    names["attention"]["score_weights"] = "U_att"
    cell = migrate.build_cell(w, "rzn", **names, update_keeps_state=True, reset_after=True)
    np.testing.assert_allclose(outputs_of(cell), [*nematus_outputs(w, True)], atol=1e-10)


@pytest.mark.parametrize("gates", ["igo", "fgo"])
def test_coupled_gates_with_full_peepholes_and_normalization(gates):
    shapes = {"W": (3, 12), "U": (4, 12), "P": (4, 4), "Q": (4, 4), "s": 12, "t": 12, "m": 4}
    w = {name: RANDOM.normal(size=shape) for name, shape in shapes.items()}
    norms = {"input": ("s", "t"), "step": ("t", None), "memory": ("m", "m")}
    cell = migrate.build_cell(
        w, gates, input_weights="W", step_weights="U", peepholes=["P", "Q"], layer_norm=norms
    )

    def normal(y):
        return (y - y.mean(1, keepdims=True)) / np.sqrt(y.var(1, keepdims=True) + 1e-5)

    h = c = np.zeros((2, 4))
    for x, found in zip(X, outputs_of(cell), strict=True):
        total = normal(x @ w["W"]) * w["s"] + w["t"] + normal(h @ w["U"]) * w["t"]
        first, g, o = np.split(total, 3, axis=1)
        write = expit(first + c @ w["P"]) if "i" in gates else 1 - expit(first + c @ w["P"])
        c = (1 - write) * c + write * np.tanh(g)
        h = expit(o + c @ w["Q"]) * np.tanh((normal(c) + 1) * w["m"])
        np.testing.assert_allclose(found, h, atol=1e-10)


def test_a_dictionary_is_read_from_a_pickle_or_json(tmp_path):
    words = {"eos": 0, "UNK": 1, "déjà": 2}
    (tmp_path / "words.pkl").write_bytes(pickle.dumps(words, 0))
    (tmp_path / "words.json").write_text(json.dumps(words))
    assert [migrate.read_vocabulary(path) for path in tmp_path.iterdir()] == [words] * 2
    (tmp_path / "two.json").write_text(json.dumps({"a": ["x", "y"], "b": ["y", "x"]}))
    with pytest.raises(seqlm.InputError, match="one vocabulary, found a and b"):
        migrate.read_vocabulary(tmp_path / "two.json")
