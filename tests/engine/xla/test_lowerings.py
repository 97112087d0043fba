"""Padding must be invisible: every graph gives the CPU's numbers on ragged inputs."""

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.compile.builders import OpFromGraph
from aesara.ifelse import ifelse
from aesara.scan.utils import until
from seqlm.engine.ops.penalty import squared_norm

import seqlm
from seqlm.engine import ops
from seqlm.engine.compilation import fast_mode
from seqlm.engine.ops.base import FusedOp
from seqlm.engine.ops.grouped import GroupedProduct, StackedProduct
from seqlm.engine.ops.lookup import AddRows
from seqlm.engine.ops.sampled import SampledLosses
from seqlm.engine.ops.skipping import KeptColumns
from seqlm.engine.streams import RandomStreams
from tests.engine.xla.support import compilations, strict

pytestmark = [strict, pytest.mark.usefixtures("no_fallback")]
SHAPES = [(4, 3), (6, 2), (3, 5), (8, 1), (5, 4)]


def arithmetic(x, ids):
    yield from (at.sigmoid(x) / x, at.softplus(x), at.clip(x, -0.5, 0.2), at.erf(x), x**2)
    yield from (at.switch(x > 0, x, 0), ids // 2, ids % 2, at.eq(ids, 1) & (ids < 2), abs(x) ** 0.3)
    yield from (x + ids[:, :, None], at.zeros_like(x), at.log1mexp(-abs(x)), x.astype("int32"))


def reductions(x, ids):
    yield from (x.sum(), x.mean((0, 2)), x.var(1), (x + 1).prod(0), (x - 9).max(0), (x + 9).min())
    yield from ((x - 9).argmax(0), x.argmax((0, 1)), x.argmin(1), (ids >= 0).all(), (x > 1).any(0))
    yield from (at.special.softmax(x, axis=0), at.special.log_softmax(x, axis=1), x.cumsum(0))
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


def loops(x, ids):
    def scan(*arguments, **options):
        return aesara.scan(*arguments, **options, mode=fast_mode())[0]

    two_back = {"initial": x[:2], "taps": [-2, -1]}
    yield scan(lambda row, a, b: at.tanh(row + a - b), x, two_back)
    yield scan(lambda row, whole: row * whole.mean(), x, non_sequences=x, go_backwards=True)
    yield scan(lambda a, b: a * b.sum(), {"input": x, "taps": [-1, 0]})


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
    random = RandomStreams(1).held()
    yield random.mask("mask", ids.shape[1], at.arange(5), "float32", 0.3)
    yield random.uniform("noise", ids.shape[1], ids[:, :, None] + at.arange(2))
    yield AddRows(inplace=False)(x[:, 0], ids, x)
    yield random.uniform("common", None, ids.flatten())


def fused(x, ids):
    yield squared_norm(x)
    yield StackedProduct()(x.swapaxes(1, 2), x)
    yield GroupedProduct()(x[:, 0], x[:, 0, :, None] * x[:, -1, None], ids[:, 0])
    yield ops.log_normalizer(x, x[:3, 0], x[0, 0])


def test_every_fused_op_has_a_lowering():
    from seqlm.engine.xla import linker, tracing

    linker.xla_mode()
    kinds = FusedOp.__subclasses__()
    for kind in kinds:
        kinds += kind.__subclasses__()
    concrete = [k for k in kinds if not k.__subclasses__() and not hasattr(k, "runs_on_host")]
    assert len(concrete) > 10
    # On a device, a graph is built with the plain forms of these.
    assert {k for k in concrete if k not in tracing._lowerings} == {KeptColumns, SampledLosses}


SLOW = [pytest.param(g, marks=pytest.mark.slow) for g in (reductions, indexing, loops, fused)]


@pytest.mark.parametrize("graphs", [arithmetic, shapes, choices, *SLOW])
def test_ragged_inputs_give_the_numbers_of_the_cpu_without_compiling_again(graphs):
    x = at.TensorType("float64", (None, None, 3))("x")
    ids = at.lmatrix("ids")
    functions = []
    for device, mode in (("cpu", "FAST_COMPILE"), ("xla:1", None)):
        scale = seqlm.Parameters().add("scale", np.float64(1.0), device)
        # The padding becomes NaN, which must not reach any result.
        outputs = list(graphs(x * scale * at.switch(at.eq(x, 0), np.nan, 1), ids))
        if graphs is not choices:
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
