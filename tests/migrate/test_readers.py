import bz2
import gzip
import io
import lzma
import pickle
import struct
import sys
import tarfile
import zipfile
from collections import OrderedDict
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import seqlm
from seqlm.migrate import read_arrays
from seqlm.migrate.readers import read_checkpoint
from tests.migrate.files import DATA, assert_same, random_arrays, read_bytes, saved_hdf5, saved_npz

NUMBERS = arrays.arrays(
    arrays.boolean_dtypes()
    | arrays.integer_dtypes()
    | arrays.floating_dtypes()
    | arrays.complex_number_dtypes(),
    arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
)
WEIGHTS = random_arrays(W=(3, 2), b=2)


def ramp(start, *shape):
    return (np.arange(np.prod(shape), dtype="float32").reshape(shape) + start) / 4


@given(NUMBERS, st.integers(0, 5), st.booleans())
def test_a_pickled_array_arrives_bit_for_bit(array, protocol, transposed):
    array = array.T if transposed else array
    found = read_bytes(pickle.dumps({"a": array}, protocol)).arrays
    assert_same(found, {"a": array})
    assert found["a"].flags.writeable


def test_a_theano_object_from_python_2():
    checkpoint = read_checkpoint(DATA / "python2-instance.pkl")
    wanted = {"hidden/W": ramp(1, 2, 2), "hidden/b": ramp(1, 2), "graph/gain": ramp(3, 2)}
    wanted |= {"top/W": ramp(2, 2, 2), "top/b": ramp(2, 2), "words/café": np.arange(3)}
    assert_same(checkpoint.arrays, wanted)
    assert checkpoint.left_out["not arrays"] == ["title"]
    assert sorted(checkpoint.left_out["Theano graphs and functions"]) == ["x", "y"]


def test_a_pickle_written_in_text_mode_on_windows():
    data = (DATA / "python2-instance.pkl").read_bytes()
    assert_same(read_bytes(data.replace(b"\n", b"\r\n")).arrays, read_bytes(data).arrays)


def test_a_pkl_utils_zip_with_a_dot_in_a_name():
    assert_same(read_arrays(DATA / "pkl-utils.zip"), {"rnn.W": ramp(1, 2, 2), "b": ramp(2, 2)})


def test_mxnet_dense_sparse_and_unnamed_arrays():
    dense = np.array([[0, 1.5, 0], [0, 0, 0], [2, 0, 3]], "float32")
    wanted = {"arg/dense": dense, "csr": dense, "rows": dense, "zeros": 0 * dense}
    assert_same(read_arrays(DATA / "mxnet.params"), wanted | {"aux/counts": np.array([1, 2])})
    # MXNet saves zero for the number of values if it is still computing the array.
    data, sparse = (DATA / "mxnet.params").read_bytes(), struct.pack("<Iii", 0xF993FAC9, 2, 1)
    hasty = data.replace(sparse + b"\3", sparse + b"\0")
    assert hasty != data
    assert read_bytes(hasty).arrays["csr"].tolist() == dense.tolist()
    wanted = {"arr_0": np.float32(2.5), "arr_1": np.zeros((0, 2), "float32")}
    assert_same(read_arrays(DATA / "mxnet-numpy.params"), wanted)


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("protocol", [0, 2, 4])
def test_several_dumps_in_a_row(compress, protocol):
    data = b"".join(pickle.dumps(array, protocol) for array in WEIGHTS.values())
    assert_same(read_bytes(compress(data)).arrays, {"arr_0": WEIGHTS["W"], "arr_1": WEIGHTS["b"]})


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pickler_that_is_used_again_refers_to_earlier_dumps(protocol):
    file = io.BytesIO()
    pickler = pickle.Pickler(file, protocol)
    values = [{"first": ramp(n, 2), f"own{n}": ramp(n, 3)} for n in range(3)]
    values[2]["own1"] = ramp(9, 1)
    for value in values:
        pickler.dump(value)
    wanted = {f"arr_{n}/{k}": v for n, value in enumerate(values) for k, v in value.items()}
    assert_same(read_bytes(file.getvalue()).arrays, wanted)


def test_paths_are_valid_and_distinct():
    tied, loop = ramp(0, 2), []
    loop.append(loop)
    value = OrderedDict(a=ramp(1, 1), embedding=tied, output=tied, loop=loop, costs=[1.5, 2])
    value |= {"a/b": ramp(2, 1), "/./x\0": ramp(3, 1), 7: SimpleNamespace(W=ramp(4, 1))}
    wanted = {"a": ramp(1, 1), "embedding": tied, "output": tied, "costs": np.array([1.5, 2])}
    wanted |= {"a_2/b": ramp(2, 1), "x_": ramp(3, 1), "7/W": ramp(4, 1)}
    assert_same(read_bytes(pickle.dumps(value)).arrays, wanted)


class Trap:
    def __init__(self, path):
        self.path, self.weights = path, WEIGHTS["W"]

    def __reduce__(self):
        return exec, (f"open({str(self.path)!r}, 'w').close()",), {"W": self.weights}


@pytest.mark.parametrize("protocol", range(6))
def test_reading_runs_nothing(tmp_path, protocol):
    marker = tmp_path / "marker"
    found = read_bytes(pickle.dumps({"trap": Trap(marker)}, protocol)).arrays
    assert_same(found, {"trap/W": WEIGHTS["W"]})
    source = saved_npz(tmp_path / "a.npz", {"trap": np.array(Trap(marker), object)})
    assert_same(read_arrays(source), found)
    assert not marker.exists()


def test_reading_imports_nothing():
    read_bytes(b"\x80\x02cthis\ns\n)R.")
    assert "this" not in sys.modules


def test_pickled_entries_of_an_npz(tmp_path):
    ragged = np.array([[1.0, 2.0], [3.0]], object)
    entries = {"zipped": np.array(WEIGHTS), "errors": ragged, "nothing": np.array(None)}
    wanted = {"zipped/W": WEIGHTS["W"], "zipped/b": WEIGHTS["b"]}
    wanted |= {"errors/0": np.array([1.0, 2.0]), "errors/1": np.array([3.0])}
    assert_same(read_arrays(saved_npz(tmp_path / "a.npz", entries)), wanted)


def test_a_blocks_tar(tmp_path):
    parameters = saved_npz(tmp_path / "p.npz", {"|mlp|linear.W": WEIGHTS["W"]})
    with tarfile.open(tmp_path / "main.tar", "w") as archive:
        archive.add(parameters, "_parameters")
        archive.addfile(tarfile.TarInfo("_pkl"))
    checkpoint = read_checkpoint(tmp_path / "main.tar")
    assert_same(checkpoint.arrays, {"mlp/linear.W": WEIGHTS["W"]})
    assert checkpoint.left_out == {"not parameters": ["_pkl"]}


def test_hdf5_links_and_outside_data_are_not_followed(tmp_path):
    other, source = saved_hdf5(tmp_path / "other.h5", WEIGHTS), tmp_path / "a.h5"
    with h5py.File(source, "w") as h5:
        h5["group/b"] = WEIGHTS["b"]
        h5["group/loop"] = h5["group"]
        h5["linked"] = h5py.ExternalLink(other, "W")
        h5.create_dataset("outside", (4,), "u1", external=[(other, 0, 4)])
    checkpoint = read_checkpoint(source)
    assert list(checkpoint.arrays) == ["group/b"]
    assert checkpoint.left_out == {
        "links": ["linked", "group/loop"],
        "stored in another file": ["outside"],
    }


def test_bfloat16_is_widened_exactly():
    pytest.importorskip("safetensors")
    header = b'{"w":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}}'
    data = len(header).to_bytes(8, "little") + header + b"\xc0\x3f\x20\xc1"
    assert_same(read_bytes(data).arrays, {"w": np.array([1.5, -10], "float32")})


def test_parameters_load_the_arrays(tmp_path):
    params = seqlm.Parameters()
    weights = params.add("hidden/W", np.zeros((2, 2), "float32"))
    params.set_state(read_arrays(DATA / "python2-instance.pkl"))
    assert weights.get_value().tolist() == ramp(1, 2, 2).tolist()


def torch_archive():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model/data.pkl", b"")
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html>\n", "web page"),
        (b"cats (and dogs)\nare pets\n", "unknown format"),
        (torch_archive(), "PyTorch archive"),
        (pickle.dumps(WEIGHTS)[:-20], "pickle is cut off or damaged"),
        (gzip.compress(pickle.dumps(WEIGHTS), mtime=0)[:-9], "compressed file is cut off"),
        ((DATA / "mxnet.params").read_bytes()[:-3], "MXNet parameter file is cut off"),
        ((DATA / "pkl-utils.zip").read_bytes()[:-30], "zip archive is cut off"),
        (gzip.decompress((DATA / "theanolm-0.8.0.h5.gz").read_bytes())[:9000], "HDF5 file is cut"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line_that_names_the_cause(tmp_path, command, data, cause):
    (tmp_path / "bad").write_bytes(data)
    result = command("convert", tmp_path / "bad", tmp_path / "out.h5")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert f"{tmp_path / 'bad'}: " in result.err
    assert cause in result.err
    assert not (tmp_path / "out.h5").exists()
