from types import SimpleNamespace

import numpy as np
import pytest


@pytest.mark.parametrize("mode", ["valid", "full"])
@pytest.mark.parametrize(("dilation", "groups"), [((1, 1), 1), ((2, 1), 2), ((1, 2, 1), 2)])
def test_the_product_equals_aesaras_loops(monkeypatch, mode, dilation, groups):
    from seqlm.compat.theano import convolution

    monkeypatch.setattr(convolution, "_ELEMENTS_AT_ONCE", 1000)
    rng, dimensions = np.random.default_rng(0), len(dilation)
    images = rng.normal(size=(3, 2 * groups, *(5, 6, 4)[:dimensions]))
    filters = rng.normal(size=(4, 2, *(2, 3, 2)[:dimensions]))
    op = SimpleNamespace(convdim=dimensions, num_groups=groups)
    arguments = op, images, filters, mode, dilation, groups
    expected = convolution._convolve_in_loops(*arguments)
    np.testing.assert_allclose(convolution._convolve(*arguments), expected, atol=1e-12)


def test_the_older_and_the_gpus_functions_equal_scipys(script):
    run = script("""
        import numpy as np, scipy.signal
        from theano.tensor.nnet import conv
        image, taps = np.random.rand(5, 6), np.random.rand(2, 3)
        for options in {}, {"unroll_patch": True}:
            found = conv.conv2d(image[None, None], taps[None, None], None, None, "full", **options)
            assert np.allclose(found.eval()[0, 0], scipy.signal.convolve2d(image, taps))

        from theano.sandbox.cuda.basic_ops import gpu_contiguous
        from theano.sandbox.cuda.dnn import GpuDnnConv, dnn_conv, dnn_pool
        images = gpu_contiguous(image[None, None])
        found = dnn_conv(images, taps[None, None], conv_mode="cross").eval()[0, 0]
        assert np.allclose(found, scipy.signal.correlate2d(image, taps, "valid"))
        assert dnn_pool(images, (5, 6)).eval() == image.max()
        GpuDnnConv()(images)
    """)
    assert run.stderr.endswith("needs a GPU back end: use theano.tensor.nnet.conv2d or conv3d\n")
