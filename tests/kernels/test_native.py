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
