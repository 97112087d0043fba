"""Padding must be invisible: every graph gives the CPU's numbers on ragged inputs."""

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.compile.builders import OpFromGraph
from aesara.ifelse import ifelse
from aesara.scan.utils import until

import seqlm
from seqlm.compat.facades import import_quietly
from seqlm.engine import ops
from seqlm.engine.ops.base import FusedOp
from seqlm.engine.ops.grouped import GroupedProduct
from seqlm.engine.ops.sampled import SampledLosses
from seqlm.engine.ops.skipping import KeptColumns
from seqlm.engine.runtime import REFERENCE
from seqlm.engine.runtime.linker import fast_mode
from seqlm.engine.runtime.lowering import graph
from seqlm.engine.streams import RandomStreams
from tests.engine.xla.support import compilations, strict

pytestmark = [strict, pytest.mark.usefixtures("no_fallback")]
SHAPES = [(4, 3), (6, 2), (3, 5), (8, 1), (5, 4)]


def arithmetic(x, ids):
    yield from (at.sigmoid(x) / x, at.softplus(x), at.clip(x, -0.5, 0.2), at.erf(x), x**2)
    yield from (at.switch(x > 0, x, 0), ids // 2, ids % 2, at.eq(ids, 1) & (ids < 2), abs(x) ** 0.3)
    yield from (x + ids[:, :, None], at.zeros_like(x), at.log1mexp(-abs(x)), x.astype("int32"))
    yield at.erfinv(at.tanh(x) / 2)


def reductions(x, ids):
    yield from (x.sum(), x.mean((0, 2)), x.var(1), (x + 1).prod(0), (x - 9).max(0), (x + 9).min())
    yield from ((x - 9).argmax(0), x.argmax((0, 1)), x.argmin(1), (ids >= 0).all(), (x > 1).any(0))
    yield from (at.special.softmax(x, axis=0), at.special.log_softmax(x, axis=1), x.cumsum(0))
    yield from (at.sort(x, 0), at.argsort(ids, 0, kind="stable"), x.cumsum())
    yield at.extra_ops.searchsorted(at.exp(x[:, 0, 0]).cumsum(), x[0] + 2)
    yield from (at.dot(x[:, :, 0].T, x[:, 0]), at.batched_dot(x.swapaxes(1, 2), x))
    yield from (at.tensordot(x, x, [[0, 1], [0, 1]]), at.dot(x, x[0, 0]))


def shapes(x, ids):
    time, batch = ids.shape
    yield from (x.shape, x.flatten(), x.reshape((-1, 3)), x.reshape((batch, time * 3)), x.T)
    yield from (at.concatenate([x, x[:2], -x]), at.concatenate([x, x], 2), at.stack([x, -x], 1))
    yield from (at.arange(1, time * 2, 3), at.ones((time, 2)), at.tile(x[0], (2, 1)))
    yield from at.split(x, [time - 2, 2], 2, axis=0)
    yield at.specify_shape(x, (None, batch, 3))


def indexing(x, ids):
    yield from (x[-1], x[::-1], x[1:, :, 1], x[:-1], x[-2:], x[::2], x[-2::-2], x[ids[0, 0]])
    yield from (x[: ids.shape[0] - 1], x[ids[0, 0] :], x[ids[:, 0]], x[ids - 3], x[:, :, ids[0]])
    yield from (x[at.arange(x.shape[0]), 0, ids[:, 0]], x[ids.nonzero()], x[ids > 0])
    yield from (at.set_subtensor(x[-1], 7), at.inc_subtensor(x[1:, :, 0], x[:-1, :, 2]))
    yield from (at.set_subtensor(x[::-2], 2 * x[::2]), at.inc_subtensor(x[ids[:, 0]], x))
    yield from (at.set_subtensor(x[ids[:, 0]], x), x[ids.shape[0] - 2 :])


def loops(x, ids):
    def scan(*arguments, **options):
        return aesara.scan(*arguments, **options, mode=fast_mode())[0]

    two_back = {"initial": x[:2], "taps": [-2, -1]}
    yield scan(lambda row, a, b: at.tanh(row + a - b), x, two_back)
    yield scan(lambda row, whole: row * whole.mean(), x, non_sequences=x, go_backwards=True)
    yield scan(lambda a, b: a * b.sum(), {"input": x, "taps": [-1, 0]})
    yield scan(lambda row, total: at.tanh(total + row), x, x[0])[-1]
    yield scan(lambda row: scan(lambda a, b: at.tanh(a * b), row, row[0]), x)


def last_rows(x, ids):
    """Without a gradient, a loop keeps only the rows that are read."""
    for count in (2, 5):
        yield aesara.scan(lambda row, total, n: total * n + row, x, x[0], count)[0][-count:]
    yield aesara.scan(lambda row: (row * 2, until(row[0, 0] > 0)), x)[0][-2:]


def images(x, ids):
    conv2d = import_quietly("aesara.tensor.nnet.abstract_conv").conv2d
    pool_2d = import_quietly("aesara.tensor.signal.pool").pool_2d
    batch = x.dimshuffle(1, "x", 0, 2)
    filters = at.stack([x[:2, 0], -x[-2:, 0]]).reshape((2, 1, 2, 3))
    maps = conv2d(batch, filters, border_mode="full", subsample=(2, 1))
    yield from (maps, conv2d(maps, filters, None, None, "half", num_groups=2))
    yield pool_2d(maps, (2, 2), ignore_border=False)
    yield pool_2d(batch, (3, 2), True, (1, 1), (1, 0), "average_exc_pad")


def choices(x, ids):
    inner = x.type()
    yield OpFromGraph([inner], [inner.mean(0)])(x)
    yield ifelse(ids.sum() > 9, x, -x)
    yield aesara.scan(
        lambda a: (a * 2, until(a > 3)),
        None,
        at.ones((), x.dtype),
        n_steps=x.shape[0],
        mode=fast_mode(),
    )[0]
    random = RandomStreams(1).held("step")
    yield random.mask("mask", ids.shape[1], at.arange(5), "float32", 0.3)
    yield random.uniform_at("noise", ids.shape[1], ids[:, :, None] + at.arange(2))
    yield at.inc_subtensor(x[:, 0][ids], x)
    yield ifelse(ids.sum() > 9, x[1:], x[:, :1])
    yield ifelse(ids.max() > 2, x[ids + 99].sum(), x.sum())
    streams = import_quietly("aesara.sandbox.rng_mrg").MRG_RandomStream(1)
    yield from (streams.uniform(size=ids.shape, nstreams=5), streams.uniform(size=(7,), nstreams=3))
    yield random.uniform_at("common", None, ids.flatten())


def fused(x, ids):
    yield ops.sum_of_squares(x)
    yield at.batched_dot(x.swapaxes(1, 2), x)
    yield GroupedProduct()(x[:, 0], x[:, 0, :, None] * x[:, -1, None], ids[:, 0])
    yield ops.log_normalizer(x, x[:3, 0], x[0, 0])


def test_every_fused_op_has_a_lowering():
    from seqlm.engine.xla import kernels, tracing  # noqa: F401

    kinds = FusedOp.__subclasses__()
    for kind in kinds:
        kinds += kind.__subclasses__()
    concrete = [k for k in kinds if not k.__subclasses__() and not hasattr(k, "runs_on_host")]
    assert len(concrete) > 10
    # On a device, a graph is built with the plain forms of these.
    assert {*concrete} - {*graph._rules, *tracing._op_rules} == {KeptColumns, SampledLosses}


SLOW = [
    pytest.param(g, marks=pytest.mark.slow) for g in (reductions, indexing, loops, images, fused)
]


@pytest.mark.parametrize("graphs", [arithmetic, shapes, choices, last_rows, *SLOW])
def test_ragged_inputs_give_the_numbers_of_the_cpu_without_compiling_again(graphs):
    x = at.TensorType("float64", (None, None, 3))("x")
    ids = at.lmatrix("ids")
    functions = []
    on_cpu = REFERENCE if graphs is images else "FAST_COMPILE"  # Aesara convolves only in C
    for device, mode in (("cpu", on_cpu), ("xla:1", None)):
        scale = seqlm.Parameters().add("scale", np.float64(1.0), device)
        # The padding becomes NaN, which must not reach any result.
        outputs = list(graphs(x * scale * at.switch(at.eq(x, 0), np.nan, 1), ids))
        if graphs not in (choices, last_rows):
            cost = sum(at.sin(y).sum() for y in outputs if y.dtype == "float64")
            outputs.append(aesara.grad(cost, x))
        functions.append(seqlm.function([x, ids], outputs, mode, on_unused_input="ignore"))
    random = np.random.default_rng(0)
    for call, shape in enumerate(SHAPES):
        inputs = random.normal(size=(*shape, 3)), random.integers(3, size=shape)
        with compilations() as compiled:
            expected, found = (function(*inputs) for function in functions)
        assert len(compiled) == (call < 2)
        for index, (a, b) in enumerate(zip(expected, found, strict=True)):
            assert (a.shape, a.dtype, type(b)) == (b.shape, b.dtype, np.ndarray), (shape, index)
            np.testing.assert_allclose(b, a, 1e-9, 1e-9, err_msg=f"{shape}: output {index}")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_largest_element_is_found_again_however_xla_rounds(dtype):
    """XLA would compute the sum once for the maximum and again for each comparison with it."""
    params, random = seqlm.Parameters(dtype=dtype), np.random.default_rng(0)
    x, scale, rate = (
        params.add(name, random.normal(size=shape), "xla:1")
        for name, shape in (("x", (2, 64, 3)), ("scale", (3,)), ("rate", ()))
    )

    def step(older, old):
        total = x[0] + older * scale + old * rate
        return total / 4, total.min(-1)

    (_, least), _ = aesara.scan(step, None, [{"initial": x, "taps": [-2, -1]}, None], n_steps=2)
    gradients = aesara.grad(least.sum(), [x, scale, rate])
    found, expected = (seqlm.function([], gradients, mode)() for mode in (None, REFERENCE))
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, 1e-4, 1e-5)
