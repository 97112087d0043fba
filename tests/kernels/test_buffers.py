import pickle

import numpy as np
import pytest

from seqlm.kernels import buffers

SHAPE = 300, 200


@pytest.fixture(autouse=True)
def empty_pool(monkeypatch):
    monkeypatch.setattr(buffers, "_blocks", [])


@pytest.mark.parametrize(
    "hold", [lambda a: a, lambda a: a[5:].T[::2], memoryview, lambda a: np.frombuffer(a.ravel())]
)
def test_memory_is_reused_only_once_nothing_leads_to_it(hold):
    array = buffers.zeros(SHAPE, "float32")
    address, held = array.ctypes.data, hold(array)
    del array
    buffers.empty(SHAPE, "float32").fill(1)
    assert not np.asarray(held).any()
    other = buffers.empty(SHAPE, "float32")
    del held
    assert address in (other.ctypes.data, buffers.empty(SHAPE, "float32").ctypes.data)


@pytest.mark.parametrize("name", ["float32", "float64", "int64", "bool"])
def test_a_large_array_is_an_ordinary_aligned_one(name):
    array = buffers.zeros((np.int64(400), 400), name)
    assert array.ctypes.data % 64 == 0 and array.flags.writeable and array.flags.c_contiguous
    copied = pickle.loads(pickle.dumps(array))
    np.testing.assert_array_equal(copied, np.zeros((400, 400), name), strict=True)


def test_growing_sizes_do_not_pile_up_and_held_arrays_outlive_the_pool():
    for rows in range(100, 300):
        buffers.empty((rows, 200), "float32")
    assert len(buffers._blocks) == 1
    held = [buffers.empty(SHAPE, "float32") for _ in range(120)]
    for number, array in enumerate(held):
        array.fill(number)
    assert len(buffers._blocks) < 100
    assert all((array == number).all() for number, array in enumerate(held))
