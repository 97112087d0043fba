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
