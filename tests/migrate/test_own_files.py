"""A script's state file says how its cells were set up, so nothing is assumed."""

import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm import nn
from seqlm.migrate import load_cell, read_arrays
from tests import reference
from tests.fixtures import scripts
from tests.nn.cells import evaluate, stepped

X = 2 * np.random.default_rng(0).normal(size=(5, 2, 3))
pytestmark = pytest.mark.filterwarnings("error::seqlm.SeqlmWarning")


@pytest.fixture
def params():
    return seqlm.Parameters(seed=1, dtype="float64")


@pytest.fixture
def save(params, tmp_path):
    def run():
        reference.randomize(params)
        with seqlm.open_state(tmp_path / "own.h5", "w") as h5:
            params.get_state(h5)
        return tmp_path / "own.h5"

    return run


def assert_alike(cell, again, training=False):
    again.params.random.restart(1)
    outputs = (nn.unroll(c, X, training=training)[0] for c in (cell, again))
    np.testing.assert_array_equal(*evaluate(*outputs))


@pytest.mark.parametrize(
    ("kind", "options", "version"),
    [
        (nn.LSTMCell, {"peepholes": True, "recurrent_bias": True, "learn_initial_state": True}, 1),
        (nn.LSTMCell, {"peepholes": "outside"}, 3),
        (nn.LSTMCell, {"activation": "relu", "gate_activation": "hard_sigmoid_sixth"}, 3),
        (nn.LSTMCell, {"output_activation": "linear"}, 3),
        (nn.GRUCell, {"activation": at.tanh}, 1),
        (nn.GRUCell, {"reset_after": False, "device": ["cpu"]}, 3),
        (nn.RNNCell, {"activation": "leakyrelu"}, 3),
    ],
)
def test_every_option_comes_back(kind, options, version, params, save):
    cell = kind(params, "model/cell", 3, 4, **options)
    assert_alike(cell, load_cell(path := save()))
    with seqlm.open_state(path) as h5:
        assert h5.attrs["seqlm_format_version"] == version


def test_the_record_survives_the_converter(params, save, command, tmp_path):
    cell = nn.GRUCell(params, "gru", 3, 4, reset_after=False)
    nn.GRUCell(params, "other", 3, 4)
    edits = "--strip-training-state", "--select", "^gru", "--rename", "^gru/", "new/"
    assert command("convert", save(), tmp_path / "new.npz", *edits).status == 0
    assert_alike(cell, load_cell(tmp_path / "new.npz", "new"))


def test_a_composite_comes_back_by_its_path(params, save):
    pair = nn.GRUCell(params, "f", 3, 2, reset_after=False), nn.RNNCell(params, "b", 3, 2)
    top = nn.ResidualCell(nn.LSTMCell(params, "top", 4, 4, gate_activation="hard_sigmoid"))
    top = nn.ZoneoutCell(top, zoneout_states=0.3, zoneout_outputs=0.2)
    top = nn.VariationalDropoutCell(top, vardrop_inputs=0.2, drop_states=(0.1, 0.3), per_gate=True)
    cell, path = nn.StackedCell([nn.BidirectionalCell(*pair), top]), save()
    assert_alike(cell, load_cell(path, cell.path), training=True)
    assert_alike(pair[1], load_cell(path, "b"))
    with pytest.raises(seqlm.ArgumentError, match=r"'f/bidirectional/stack' \(StackedCell\)"):
        load_cell(path)


def test_code_that_a_file_cannot_hold_is_asked_for(params, save, command, tmp_path):
    cell = nn.RNNCell(params, "soft", 3, 4, activation=at.softplus)
    stepped(nn.GRUCell)(params, "own", 3, 4)
    path = save()
    with pytest.raises(seqlm.InputError, match="give it to load_cell as activation="):
        load_cell(path, "soft")
    assert_alike(cell, load_cell(path, "soft", activation=at.softplus))
    with pytest.raises(seqlm.InputError, match="Stepped, which has a step of its own"):
        load_cell(path, "own")
    done = command("convert", path, tmp_path / "new.npz", "--torch", "--select", "^soft")
    assert done.status == 1 and "Python function" in done.err


def test_torch_gets_only_what_it_computes(params, save, command, tmp_path):
    nn.GRUCell(params, "plain", 3, 4)
    nn.GRUCell(params, "before", 3, 4, reset_after=False)
    nn.LSTMCell(params, "hard", 3, 4, gate_activation="hard_sigmoid")
    arguments = "convert", save(), tmp_path / "new.npz", "--torch", "--select"
    assert "reset_after=False" in command(*arguments, "^before").err
    assert "records gate_act" in command(*arguments, "^hard", "--gate-activation", "sigmoid").err
    assert "assumed" not in command(*arguments, "^plain").err
    assert read_arrays(tmp_path / "new.npz")["plain.weight_hh_l0"].shape == (12, 4)


def test_stored_files_keep_their_meaning():
    assert not load_cell(scripts.FOLDER / "script-v3.h5", "first").reset_after
    with pytest.warns(seqlm.SeqlmWarning, match="reset_after=True"):
        assert load_cell(scripts.FOLDER / "script-v1.h5").reset_after


@pytest.mark.parametrize("text", ["", "[]", '{"path": "c", "kind": "gru", "options": 1}'])
def test_a_damaged_record_is_named(text, params, save):
    nn.GRUCell(params, "c", 3, 4)
    with seqlm.open_state(path := save(), "a") as h5:
        h5["c"].attrs["seqlm_cell"] = text
    for read in (load_cell, params.set_state):
        with pytest.raises(seqlm.IncompatibleStateError, match="seqlm_cell of c is damaged"):
            read(path)
