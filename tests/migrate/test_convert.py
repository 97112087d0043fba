import bz2
import lzma
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import seqlm
from seqlm.migrate import read_arrays, saving
from tests import models
from tests.migrate.files import DATA, assert_same, random_arrays, saved_npz, scores

ARRAYS = random_arrays(enc_W=(3, 5), enc_b=5, dec_W=(5, 2)) | {"steps": np.array(7)}


@pytest.fixture
def source(tmp_path):
    return saved_npz(tmp_path / "old.npz", ARRAYS)


@pytest.fixture
def converted(tmp_path, command):
    def run(source, *options, name="new.h5"):
        result = command("convert", source, tmp_path / name, "--force", *options)
        assert result.status == 0, result.err
        return read_arrays(tmp_path / name), result.err

    return run


@pytest.fixture
def trained(tmp_path):
    """A model with a training state, as `train` leaves one."""
    network = models.build(models.describe("blstm size=5", "highway"))
    with seqlm.open_state(tmp_path / "model.h5", "w") as state:
        for group in (state, state.create_group("seqlm/latest")):
            network.get_state(group)
            for path, variable in network.params.items():
                group[f"{path}_velocity"] = variable.get_value() / 2
        state["trainer/cost_history"] = [9.0, 8.0]
        state.create_group("optimizer").attrs["learning_rate"] = 0.1
    return tmp_path / "model.h5"


@pytest.mark.parametrize("name", ["a.h5", "a.npz", "a.safetensors"])
def test_every_kind_of_array_passes_through(tmp_path, converted, name):
    pytest.importorskip("safetensors")
    odd = {"file_": np.array([True]), "é/x": np.zeros((0, 2), "f2"), "z": np.array(1j)}
    odd |= {"nan": np.array([np.nan, -0.0]), "bytes": np.array([b"ab"]), "T": ARRAYS["enc_W"].T}
    odd["history"] = np.array([(1, 2.5)], [("update", "i8"), ("loss", "f8")])
    assert_same(converted(saved_npz(tmp_path / "odd.npz", odd), name=name)[0], odd)


def test_list_and_dry_run_write_nothing(tmp_path, command, source):
    lines = command("convert", source, "--list", "--exclude", "^enc").out.splitlines()
    assert lines == ["dec_W  (5, 2)  float32", "steps  ()      int64"]
    assert "would write" in command("convert", source, tmp_path / "new.h5", "--dry-run").err
    assert list(tmp_path.iterdir()) == [source]


def test_select_rename_and_dtype(source, converted):
    options = "--select", "_W$", "--rename", r"(\w+)_", r"layers/\1/", "--dtype", "float64"
    arrays, messages = converted(source, *options)
    assert_same(arrays, {f"layers/{n}/W": ARRAYS[f"{n}_W"].astype("f8") for n in ("enc", "dec")})
    assert "left out (not selected): enc_b, steps" in messages


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--rename", "enc|dec", "x"], "dec_W cannot become 'x_W'"),
        (["--rename", "enc", r"\3"], "no valid replacement"),
        (["--select", "("], "no regular expression"),
        (["--select", "lstm"], "no path matches 'lstm'"),
        (["--exclude", "."], "no arrays to write"),
        (["--split-devices", "a,a"], "distinct names"),
        (["--tags-last"], "applies only with --vocabulary"),
        (["--theanolm"], "needs a whole language model"),
        (["--torch"], "no recurrent layer"),
    ],
)
def test_bad_options_write_nothing(tmp_path, command, source, options, message):
    result = command("convert", source, tmp_path / "new.h5", *options)
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert message in result.err
    assert list(tmp_path.iterdir()) == [source]


def test_a_narrower_float_must_hold_the_values(tmp_path, command):
    source = saved_npz(tmp_path / "a.npz", {"big": np.array([1e6])})
    assert "big has values too large" in command("convert", source, "--list", "--dtype=float16").err


def test_nothing_is_replaced_by_accident(tmp_path, command, source):
    target, before = tmp_path / "new.h5", source.read_bytes()
    target.write_text("precious")
    assert "--force replaces it" in command("convert", source, target).err
    (tmp_path / "link.npz").symlink_to(source)
    assert "is the source" in command("convert", source, tmp_path / "link.npz", "--force").err
    assert "must end in" in command("convert", source, tmp_path / "new.pkl").err
    assert (target.read_text(), source.read_bytes()) == ("precious", before)


def test_a_target_that_reads_back_wrong_does_not_replace_the_old(
    tmp_path, command, source, monkeypatch
):
    encode, target, bias = saving.encode_hdf5, tmp_path / "new.h5", ARRAYS["enc_b"].tobytes()
    target.write_text("precious")
    monkeypatch.setattr(
        saving, "encode_hdf5", lambda *a, **k: encode(*a, **k).replace(bias, bias[::-1])
    )
    assert "enc_b read back differently" in command("convert", source, target, "--force").err
    assert (target.read_text(), len(list(tmp_path.iterdir()))) == ("precious", 2)


def test_stripping_leaves_a_model_that_scores(tmp_path, trained, converted):
    arrays, messages = converted(trained, "--strip-training-state", "--dtype", "float16")
    assert {path.split("/")[0] for path in arrays} == {"layers", "vocabulary"}
    assert not any("velocity" in path for path in arrays)
    assert (arrays["layers/p/W"].dtype, arrays["vocabulary/probs"].dtype) == ("f2", "f8")
    assert "layers/p/W_velocity" in messages
    found, wanted = (scores(path, ["the cat"])[0] for path in (tmp_path / "new.h5", trained))
    np.testing.assert_allclose(found, wanted, atol=0.02)
    assert "no longer a model" in converted(trained, "--exclude", "^layers/p/")[1]


@pytest.mark.filterwarnings("ignore::seqlm.SeqlmWarning")
def test_splitting_and_joining_a_model(tmp_path, trained, converted):
    arrays, _ = converted(trained, "--split-devices", "z,a", name="split.h5")
    assert arrays["layers/h1/input/b/z"].shape == (5,)
    assert arrays["seqlm/latest/layers/p/W/a_velocity"].shape[1] == 3
    assert arrays["layers/h0/forward/step_input/W"].shape == (3, 12)
    np.testing.assert_equal(scores(tmp_path / "split.h5", ["cat"]), scores(trained, ["cat"]))
    assert_same(converted(tmp_path / "split.h5", "--join-devices")[0], read_arrays(trained))
    with h5py.File(tmp_path / "new.h5") as state:
        assert state["trainer/cost_history"].maxshape == (None,)


def test_theanolm_gets_a_learning_rate_as_narrow_as_the_weights(tmp_path, trained, converted):
    assert "layers/p/W_velocity" in converted(trained, "--theanolm")[0]
    with h5py.File(tmp_path / "new.h5") as state:
        assert state["optimizer"].attrs["learning_rate"].dtype == "float32"


def test_splitting_and_joining_plain_arrays(tmp_path, source, converted):
    arrays, _ = converted(source, "--split-devices", "z,a", name="split.h5")
    assert arrays["enc_W/z"].tolist() == ARRAYS["enc_W"][:, :3].tolist()
    assert_same(converted(tmp_path / "split.h5", "--join-devices")[0], ARRAYS)


def test_the_script_needs_only_numpy_and_h5py(tmp_path):
    (libraries := tmp_path / "libraries").mkdir()
    for module in (np, h5py):
        for part in Path(module.__file__).parents[1].glob(f"{module.__name__}*"):
            (libraries / part.name).symlink_to(part)  # with the shared libraries beside it

    def run(*arguments):
        # Without `site`, neither site-packages nor an editable install is found.
        command = [sys.executable, "-S", *arguments]
        environment = os.environ | {"PYTHONPATH": str(libraries)}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    assert "No module named 'xopen'" in run("-c", "import xopen").stderr
    script, files = Path(__file__).parents[2] / "tools" / "convert_state.py", DATA / "models"
    done = run(script, DATA / "theanolm-0.8.0.h5.gz", "new.h5")
    assert done.returncode == 0, done.stderr
    assert read_arrays(tmp_path / "new.h5")["layers/projection/W"].shape == (13, 4)
    (tmp_path / "old.xz").write_bytes(lzma.compress((files / "torch-lstm.pt").read_bytes()))
    (tmp_path / "words.bz2").write_bytes(bz2.compress((files / "words.txt").read_bytes()))
    options = "--language-model", "--vocabulary", "words.bz2", "--check", files / "text.txt"
    done = run(script, "old.xz", "model.h5", *options)
    assert done.returncode == 0, done.stderr
    assert "Perplexity: 2.01" in done.stdout
