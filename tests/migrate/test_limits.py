import gzip
import io
import pickle
import struct
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from seqlm import InputError
from seqlm.migrate import limits, read_arrays
from seqlm.migrate.readers import unpickling
from tests.migrate.files import read_bytes

MXNET = struct.pack("<QQ", 0x112, 0)
DENSE = struct.pack("<QIi", 1, 0xF993FAC9, 0)


def npy_claiming(shape):
    file = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


ABSURD = {
    "nested lists": (b"\x80\x02" + b"]" * 50_000 + b"a" * 49_999 + b".", "1,000 levels"),
    "a nested key": (b"\x80\x02})" + b"\x85" * 300_000 + b"Ns.", "1,000 levels"),
    "long bytes": (b"\x80\x04\x8e" + struct.pack("<Q", 2**60) + b"x.", "cut off"),
    "a pickled shape": (
        pickle.dumps(np.zeros(7), 2).replace(b"K\x07\x85", b"\x8a\x06\0\0\0\0\0\x01\x85"),
        "over the limit",
    ),
    "an npy shape": (npy_claiming((2**40, 2**40)), "over the limit"),
    "MXNet's count": (MXNET + struct.pack("<Q", 2**60), "limit is 100,000"),
    "MXNet's axes": (MXNET + DENSE + struct.pack("<i", 2**30), "limit is 32"),
    "MXNet's shape": (MXNET + DENSE + struct.pack("<iqiii", 1, 2**50, 1, 0, 0), "over the limit"),
}


@pytest.mark.parametrize("name", ABSURD)
def test_absurd_claims_are_refused(name):
    data, message = ABSURD[name]
    with pytest.raises(InputError, match=message):
        read_bytes(data)


def test_a_huge_memo_index_and_a_doubling_structure_cost_nothing():
    assert read_bytes(b"\x80\x02Nr\xff\xff\xff\x7f.").arrays == {}
    assert read_bytes(b"\x80\x02})" + b"2\x86" * 200 + b"Ns.").arrays == {}


def test_an_object_that_is_its_own_state():
    assert read_bytes(b"\x80\x02ca\nb\n)R2b.").arrays == {}


def test_compression_bombs_and_long_pickles(monkeypatch):
    monkeypatch.setattr(limits, "MIN_ALLOWANCE", 2**20)
    with pytest.raises(InputError, match="decompressing would take"):
        read_bytes(gzip.compress(bytes(2**22)))
    archive = io.BytesIO()
    np.savez_compressed(archive, np.zeros(2**19))
    with pytest.raises(InputError, match="unpacking would take"):
        read_bytes(archive.getvalue())
    monkeypatch.setattr(unpickling, "MAX_PICKLE_STEPS", 100)
    with pytest.raises(InputError, match="more steps than the limit"):
        read_bytes(pickle.dumps(list(range(200))))


def test_an_hdf5_dataset_without_data(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as h5:
        h5.create_dataset("W", (10**6, 10**6), "f4", chunks=(10, 10))
    with pytest.raises(InputError, match=r"W, of shape .* over the limit of 268,435,456 bytes"):
        read_arrays(tmp_path / "a.h5")


@pytest.mark.parametrize("count", [2_000, pytest.param(200_000, marks=pytest.mark.slow)])
def test_a_damaged_file_gives_arrays_or_an_input_error(count):
    command = [sys.executable, "-m", "tests.migrate.fuzzing", str(count)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert count / 2 < int(done.stdout) < count
