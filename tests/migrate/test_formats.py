"""The formats of PyTorch, joblib, TensorFlow, MATLAB, Keras 3 and NumPy 2."""

import io
import pickle
import shutil

import h5py
import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings, strategies
from hypothesis.extra.numpy import array_shapes, arrays

from seqlm import InputError
from seqlm.migrate import read_arrays
from seqlm.migrate.readers import read_checkpoint
from tests.migrate.files import DATA, MODELS, assert_same, read_bytes, saved_npz, saved_pickle

needs_numpy_2 = pytest.mark.skipif(np.__version__ < "2", reason="needs NumPy 2")


@pytest.mark.parametrize("name", ["torch-views.pt", "torch-views-cuda.pt"])
def test_pytorch_tensors_are_views_of_their_storage(name):
    grid = np.arange(12, dtype="float32").reshape(3, 4)
    wanted = {"grid": grid, "turned": grid.T, "part": grid[1:, ::2], "half": grid, "none": grid[:0]}
    checkpoint = read_checkpoint(DATA / name)
    assert_same(checkpoint.arrays, wanted | {"wide": np.zeros((2, 2), "f4"), "count": np.array(7)})
    assert list(checkpoint.left_out.values()) == [["sparse"]]


def test_a_pytorch_view_must_lie_within_its_storage():
    data = (DATA / "torch-views-cuda.pt").read_bytes()
    with pytest.raises(InputError, match="past the end of its storage"):
        read_bytes(data.replace(b"K\x03K\x04\x86", b"K\x09K\x04\x86", 1))


def test_a_whole_module_has_the_names_of_its_state_dict():
    module, both = (read_checkpoint(MODELS / n) for n in ("torch-tied.pt", "torch-both.pth"))
    for prefix in "model/", "state_dict/":
        own = {p.removeprefix(prefix): a for p, a in both.arrays.items() if p.startswith(prefix)}
        assert_same(own, module.arrays)
    assert {"encoder.weight", "decoder.weight", "rnn.bias_hh_l1"} < set(module.arrays)
    assert (
        both.modules["model/rnn"].kind == module.modules["rnn"].kind == "torch.nn.modules.rnn.LSTM"
    )


def test_pytorch_itself_agrees_also_through_plain_pickle(tmp_path):
    torch = pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.GRU(2, 3).double(), torch.nn.BatchNorm1d(3).half())
    wanted = {name: tensor.numpy() for name, tensor in module.state_dict().items()}
    assert_same(read_arrays(saved_pickle(tmp_path / "a.pkl", module)), wanted)
    for zipped in True, False:
        for value in module, module.state_dict():
            torch.save(value, tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
            assert_same(read_arrays(tmp_path / "a.pt"), wanted)


@pytest.mark.parametrize(
    "name",
    [
        *(f"old{layout}.pkl" for layout in ("", "-whole", "-parts")),
        *(f"new.{method}" for method in ("pkl", "zlib", "gzip", "bz2", "lzma", "xz", "lz4")),
    ],
)
def test_joblib(name):
    if name.endswith("lz4"):
        pytest.importorskip("lz4")
    grid = np.arange(6, dtype="float32").reshape(2, 3)
    wanted = {"W": grid, "turned": grid.T, "more/0": np.array([1, 2], ">i2"), "more/1/0": -grid}
    assert_same(read_arrays(DATA / "joblib" / name), wanted)


@pytest.mark.parametrize("source", [DATA / "joblib" / "old.pkl", MODELS / "tf-lstm.index"])
def test_a_missing_part_is_named(tmp_path, source):
    with pytest.raises(InputError, match=rf"'{source.stem}.*', which is not beside it"):
        read_arrays(shutil.copy(source, tmp_path))


def test_a_part_in_another_folder_is_not_read(tmp_path):
    (tmp_path / "inner").mkdir()
    np.save(tmp_path / "secret_.npy", np.ones(1))
    data = (DATA / "joblib" / "old.pkl").read_bytes().replace(b"old.pkl_01.npy", b"../secret_.npy")
    (tmp_path / "inner" / "old.pkl").write_bytes(data)
    with pytest.raises(InputError, match="'secret_.npy', which is not beside it"):
        read_arrays(tmp_path / "inner" / "old.pkl")


@pytest.mark.parametrize("suffix", ["", ".index", ".data-00001-of-00002"])
def test_any_name_of_a_tensorflow_checkpoint_will_do(suffix):
    found = read_arrays(MODELS / f"tf-lstm{suffix}")
    assert found["rnn/multi_rnn_cell/cell_1/basic_lstm_cell/kernel"].shape == (8, 16)
    assert (found["global_step"].dtype, found["beta1_power"]) == ("int64", np.float32(0.9))


def test_a_cut_off_shard(tmp_path):
    for part in MODELS.glob("tf-lstm.*"):
        (tmp_path / part.name).write_bytes(part.read_bytes()[: -4 if "data" in part.name else None])
    with pytest.raises(InputError, match="TensorFlow checkpoint is cut off"):
        read_arrays(tmp_path / "tf-lstm")


def saved_matlab(variables, **options):
    file = io.BytesIO()
    scipy.io.savemat(file, variables, **options)
    return file.getvalue()


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "u2", "i8", "c8", "?"])
@settings(max_examples=10)
@given(data=strategies.data())
def test_matlab_arrays(dtype, data):
    array = data.draw(arrays(dtype, array_shapes(min_dims=2, max_side=3)))
    saved = saved_matlab({"lstm__w_xi": array, "b": array}, do_compression=array.size % 2 == 0)
    found = read_bytes(saved).arrays
    assert [(name, a.dtype) for name, a in found.items()] == [("lstm__w_xi", dtype), ("b", dtype)]
    np.testing.assert_array_equal(found["b"], array)


def test_matlab_structures_and_cells():
    one = np.ones((1, 2))
    variables = {"net": {"W": one, "in": {"b": one}}, "list": np.array([one, "x"], object)}
    checkpoint = read_bytes(saved_matlab(variables))
    assert_same(checkpoint.arrays, {"net/W": one, "net/in/b": one, "list/0": one})
    assert checkpoint.left_out == {"not dense numbers": ["list/1"]}


def test_a_keras_archive_keeps_its_config():
    checkpoint = read_checkpoint(MODELS / "keras3.keras.gz")
    assert checkpoint.arrays["layers/gru/cell/vars/2"].shape == (2, 15)
    assert checkpoint.attributes[""]["keras_version"].startswith("3.")
    assert '"class_name": "GRU"' in checkpoint.attributes[""]["model_config"]


@pytest.mark.parametrize("axes", [(1, 0, 2), (2, 0, 1), (2, 1, 0)])
def test_protocol_5_keeps_the_order_of_axes(axes):
    array = np.arange(24.0).reshape(2, 3, 4).transpose(axes)
    assert_same(read_bytes(pickle.dumps({"W": array}, 5)).arrays, {"W": array})


@needs_numpy_2
@pytest.mark.filterwarnings("ignore:Custom dtypes")
def test_strings_of_any_length(tmp_path):
    value = {"words": np.array([["a", "café"], ["", "d e"]], np.dtypes.StringDType()).T}
    for path in saved_pickle(tmp_path / "a.pkl", value), saved_npz(tmp_path / "a.npz", value):
        assert read_arrays(path)["words"].tolist() == [["a", ""], ["café", "d e"]]


def test_matlab_7_3_stores_its_axes_in_reverse(tmp_path):
    matrix = np.arange(6.0).reshape(2, 3)
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file.create_dataset("W", data=matrix.T).attrs["MATLAB_class"] = np.bytes_("double")
    assert read_arrays(tmp_path / "a.mat")["W"].tolist() == matrix.tolist()


def test_partitioned_tensorflow_variables_are_joined():
    for name in "tf-parts.index", "tf-parts.ckpt":
        arrays = read_arrays(DATA / name)
        assert arrays["rows"].tolist() == np.arange(280).reshape(140, 2).tolist()
        assert arrays["columns"].tolist() == np.arange(10).reshape(2, 5).tolist()


@pytest.mark.parametrize(("name", "place"), [("data-00000-of-00001", 9), ("index", 30)])
def test_tensorflow_s_checksums_are_verified(tmp_path, name, place):
    for path in DATA.glob("tf-parts.*"):
        data = bytearray(path.read_bytes())
        data[place] ^= path.name.endswith(name)
        (tmp_path / path.name).write_bytes(data)
    with pytest.raises(InputError, match="does not match its checksum"):
        read_arrays(tmp_path / "tf-parts.index")
