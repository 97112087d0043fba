import weakref
from contextlib import suppress

import numpy as np
import pytest

from seqlm.kernels import kernels_for


def test_views_reach_a_kernel_with_their_offsets_and_strides(dtype):
    whole = np.arange(120, dtype=dtype).reshape(10, 12)
    a, b, out = whole[1:8:2, 2:7], whole[3:6, 4:9].T, np.zeros((4, 9), dtype)
    kernels_for(whole.dtype).matmul(a, b, whole[9, 5:8], out[:, 2:5])
    np.testing.assert_array_equal(out, np.pad(a @ b + whole[9, 5:8], [(0, 0), (2, 4)]))


@pytest.mark.parametrize("wrong", [np.float32(1), np.ones(()), np.ones((1, 1, 1)), "text"])
def test_only_vectors_and_matrices_reach_a_kernel(wrong):
    matrix = np.ones((1, 1), "float32")
    with pytest.raises(TypeError, match="one or two axes"):
        kernels_for(matrix.dtype).matmul(matrix, wrong, None, matrix)


def test_an_array_that_a_kernel_would_misread_is_refused():
    matrix = np.ones((2, 2), "float32")
    matmul = kernels_for(matrix.dtype).matmul
    with pytest.raises(TypeError, match="another dtype"):
        matmul(matrix, matrix.astype("float64"), None, matrix.copy())
    with pytest.raises(ValueError, match="contiguous"):
        matmul(matrix, matrix, matrix[:, 0], matrix.copy())
    with pytest.raises(TypeError, match="number of arguments"):
        matmul(matrix, matrix, matrix.copy())
    with pytest.raises(TypeError, match="number of arrays"):
        kernels_for(matrix.dtype).softmax((matrix, matrix), 1)


@pytest.mark.parametrize("last", [np.zeros((2, 2), "float32"), "text"])
def test_a_call_lets_go_of_its_arrays(last):
    matrix = np.ones((2, 2), "float32")
    watched = weakref.ref(matrix)
    with suppress(TypeError):
        kernels_for(matrix.dtype).matmul(matrix, matrix, None, last)
    del matrix
    assert watched() is None
