"""Many small expressions: their values, dtypes and broadcast patterns."""

import sys
import traceback

import numpy as np
import theano
import theano.sparse
import theano.tensor as T
from theano import gof, gradient
from theano.ifelse import ifelse
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor import extra_ops, fft, nlinalg, nnet, slinalg
from theano.tensor.nnet import abstract_conv, bn, neighbours
from theano.tensor.shared_randomstreams import RandomStreams
from theano.tensor.signal import conv, pool

from report import report

rng = np.random.RandomState(0)
floatX = theano.config.floatX


def random(*shape):
    return theano.shared(rng.uniform(-1, 1, shape).astype(floatX))


s, v, m, row, t3, q = random(), random(3), random(2, 3), random(1, 3), random(2, 3, 2), random(3, 3)
image, kernel = random(1, 2, 4, 4), random(2, 2, 2, 2)
ids = theano.shared(np.array([2, 0], "int32"))
p = nnet.softmax(m)
wide = v.dimshuffle("x", 0)
blank = T.vector()
spd = T.dot(q, q.T) + T.eye(3)
w1, b1, w2, b2 = random(3, 2), random(2), random(2, 3, 2), random(2, 2)


def grad(output, wrt):
    return T.grad(T.sum(T.sqr(output)), wrt)


def scan(*args, **kwargs):
    return theano.scan(*args, **kwargs)[0]


class Double(theano.Op):
    __props__ = ()

    def make_node(self, x):
        return theano.Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = inputs[0] * 2

    def infer_shape(self, node, shapes):
        return shapes

    def grad(self, inputs, gradients):
        return [gradients[0] * 2]


@theano.as_op([T.vector().type], [T.vector().type], lambda node, shapes: shapes)
def reverse(x):
    return x[::-1].copy()


EXPRESSIONS = """
    T.sqr(m); T.inv(m); T.abs_(m); T.sgn(m); T.true_div(ids, 3); T.int_div(ids, 2); ids / 3
    m * 0.1; ids * 0.5; ids * m[:, 0]; T.constant(3); T.constant(0.1); T.constant([[1, 2]])
    T.mean(ids); T.sum(m > 0); T.mean(m > 0); T.eq(ids, 2); 1 - (m > 0); T.arange(3); T.arange(1)
    T.round(m * 5); T.iround(m); T.var(m, axis=1); T.std(m); m.norm(2, axis=0); m.ptp(); m ** 2
    T.zeros((1, 3)); T.ones((2, 1), "int8"); T.alloc(0.0, 1, ids[0]); T.eye(2); T.eye(1); T.tri(2)
    T.zeros_like(ids); T.fill(m, 2); T.identity_like(q); T.cast(m, "int32"); m.astype("floatX")
    m.max(axis=1, keepdims=True); T.max_and_argmax(m, 1)[1]; m.argmin(); m.prod(0); m.cumsum(1)
    T.addbroadcast(row, 0) + m; T.unbroadcast(v.dimshuffle("x", 0), 0); T.addbroadcast(row, 0).T
    T.patternbroadcast(row, (True, False)); T.patternbroadcast(wide, [False, False]); row.squeeze()
    T.Rebroadcast((0, True))(row); grad(T.addbroadcast(row, 0) * m, row); wide.squeeze()
    grad(T.unbroadcast(wide, 0), v); grad(T.patternbroadcast(row, (True, False)) + m, row)
    T.flatten(t3, outdim=2); t3.flatten(2); t3.flatten(ndim=1); m.reshape((1, -1)); m.ravel()
    T.stack(v, v); T.stack([v, v], axis=1); T.stack([s]); T.stack([v]); T.stacklists([[s, s]])
    T.concatenate([wide, m]); T.concatenate([wide]); T.concatenate([wide, wide], 1)
    T.tile(v, (2, 1)); T.tile(v, (1, 2)); T.repeat(m, 2, axis=0); T.repeat(wide, 2, axis=0)
    T.shape_padleft(v); T.shape_padaxis(m, 1); m.swapaxes(0, 1); T.roll(v, 1); T.outer(v, v)
    m[0:1]; m[:, None, :]; wide[0:1]; m[:, ids]; m[[0, 1], ids]; m[m > 0]; m[(m > 0).nonzero()]
    m[..., -1]; q[ids.reshape((1, 2))]; q[[1]]; m.take(ids, axis=1); m.shape; v.shape; m.size; m.diagonal()
    T.set_subtensor(m[0], 1); T.inc_subtensor(q[ids], v); T.set_subtensor(m[m > 0], 0)
    grad(T.set_subtensor(m[:, 1:], s), s); grad(T.set_subtensor(q[1:], v), v); grad(q[ids], q)
    grad(T.set_subtensor(q[ids], wide), v); grad(T.inc_subtensor(m[[0, 1], ids], s), s)
    grad(T.switch(m > 0, m, 0), m); grad(T.switch(m > 0, 1, 0) * m, m); grad(m.clip(-0.5, 0.5), m)
    grad(T.switch(m[:, 0], ids, 1) * s, s); grad(T.maximum(m, 0), m); grad(m.max(1), m)
    T.dot(t3, m); T.tensordot(t3, m, [[0, 1], [0, 1]]); T.batched_dot(m, t3); theano.dot(m, v)
    T.batched_tensordot(t3, t3, [[1], [1]]); T.dot(wide, q); T.dot(v, v); grad(T.dot(t3, m), m)
    T.sort(m); T.argsort(v); T.choose(ids // 2, [m[:, 0], m[:, 1]]); T.diag(v); T.tril(q)
    T.erf(m); T.gammaln(p); T.log1p(p); T.isnan(m); T.isclose(m, m); T.mgrid[0:2, 0:2][0]
    T.split(v, [1, 2], 2)[1]; T.largest(v, -v); T.bincount(ids); T.specify_shape(m, (2, 3))
    extra_ops.to_one_hot(ids, 3); extra_ops.diff(m); extra_ops.Unique()(ids); T.fill_diagonal(q, 0)
    extra_ops.searchsorted(T.sort(v), s); T.unravel_index(ids, (2, 2))[0]; T.cumprod(v)
    nnet.softmax(v); nnet.softmax(m); nnet.logsoftmax(v); nnet.softmax_graph(m); grad(p, m)
    grad(nnet.softmax(v), v); T.log(nnet.softmax(m * 500)); T.log(nnet.sigmoid(m * 500))
    nnet.sigmoid(m); nnet.hard_sigmoid(m * 4); nnet.ultra_fast_sigmoid(m); nnet.softplus(m)
    nnet.relu(m, 0.1); nnet.elu(m); nnet.selu(m); nnet.softsign(m); grad(nnet.hard_sigmoid(m), m)
    nnet.categorical_crossentropy(p, ids); nnet.categorical_crossentropy(p, p[::-1])
    nnet.binary_crossentropy(p, m > 0); nnet.sigmoid_binary_crossentropy(m, p)
    grad(nnet.categorical_crossentropy(nnet.softmax(m * 500 + v), ids), v)
    nnet.crossentropy_softmax_1hot(m, ids)[0]; nnet.confusion_matrix(ids, ids[::-1])[0]
    nnet.h_softmax(m, 2, 4, 2, 2, w1, b1, w2, b2)
    grad(nnet.h_softmax(m, 2, 4, 2, 2, w1, b1, w2, b2, ids), w2)
    bn.batch_normalization(m, v, v, m.mean(0, keepdims=True), m.std(0, keepdims=True))
    bn.batch_normalization_train(m, v, v)[0]; grad(bn.batch_normalization_train(m, v, v)[0], v)
    nnet.conv2d(image, kernel); nnet.conv2d(image, kernel, border_mode="full", filter_flip=False)
    grad(nnet.conv2d(image, kernel, filter_dilation=(2, 2)), kernel)
    nnet.conv2d_transpose(image, kernel, (1, 2, 5, 5)); nnet.conv.conv2d(image, kernel)
    conv.conv2d(q, m); abstract_conv.bilinear_upsampling(image[:, :1, :2, :2], 2)
    pool.pool_2d(image, (3, 3)); pool.pool_2d(image, (2, 2), True, (1, 1), (1, 1), "average_exc_pad")
    grad(pool.pool_2d(image, (2, 2), True), image); neighbours.images2neibs(image, (2, 2))
    nlinalg.matrix_inverse(spd); nlinalg.det(spd); nlinalg.trace(q); nlinalg.diag(q)
    nlinalg.alloc_diag(v); nlinalg.extract_diag(q); nlinalg.eigh(spd)[0]; nlinalg.svd(q)[1]
    slinalg.cholesky(spd); slinalg.solve(spd, v); slinalg.Solve("lower_triangular")(spd, v)
    slinalg.solve_upper_triangular(spd, v); slinalg.kron(m, m); fft.rfft(m)
    theano.sparse.structured_dot(theano.sparse.csr_from_dense(m), q)
    theano.sparse.dense_from_sparse(theano.sparse.sqr(theano.sparse.csc_from_dense(m)))
    gradient.jacobian(v ** 2, v); gradient.hessian((v ** 3).sum(), v); T.Rop(T.tanh(v), v, v)
    T.Lop(T.dot(m, v), m, m[:, 0]); grad(gradient.grad_clip(v, -0.1, 0.1), v)
    grad(gradient.disconnected_grad(v) * v, v); grad(gradient.zero_grad(v) + v, v)
    grad(gradient.grad_scale(v, 3), v); T.grad(None, v, known_grads={v: v * 2})
    T.grad(s * 2, v, disconnected_inputs="ignore"); grad(T.consider_constant(v) * v, v)
    theano.clone(v * s, replace={v: v + 1}); theano.clone(v * s, {v: m}, strict=False)
    ifelse(s > 0, v, -v); ifelse(s < 0, [v, m], [-v, -m])[1]; ifelse(s > 0, T.zeros((3,)), v)
    grad(ifelse(s < 2, v * T.ones((3,)), v), v); Double()(v); Double()(v).shape; reverse(v).shape
    grad(Double()(v), v); reverse(v); theano.OpFromGraph([blank], [blank * 2])(v)
    T.opt.Assert("positive")(v, s < 2); theano.compile.ops.shape_i(m, 1); T.as_tensor_variable([s, 1])
    scan(lambda x, h: T.tanh(x + T.dot(h, q)), m, T.zeros((3,)))
    scan(lambda x, h: x + h, m, np.zeros(3, floatX), go_backwards=True)
    grad(scan(lambda x, h: T.tanh(x + T.dot(h, q)), m, T.zeros((3,))), q)
    grad(scan(lambda x, h: T.tanh(x + T.dot(h, q)), m, T.zeros((2, 3)))[-1], q)
    grad(scan(lambda x, h: T.tanh(x * T.ones((3,)) + h), m, v), v)
    grad(scan(lambda x, h: T.tanh(T.dot(h, q)) * x, m, T.unbroadcast(T.zeros((1, 3)) + 1, 0)), q)
    grad(scan(lambda x, h: T.tanh(h + x), m, T.alloc(s, 1, 3)), s)
    grad(scan(lambda x, h: T.tanh(h + x).reshape((2, 3)), t3.reshape((2, 2, 3)), m), t3)
    grad(scan(lambda x, h, w: T.tanh(T.dot(h, w) + x), q, v, [q], strict=True), q)
    grad(scan(lambda x, h: T.tanh(T.dot(h, q) + x), q, v, truncate_gradient=2), q)
    grad(scan(lambda a, b: a * s + b, outputs_info=dict(initial=m, taps=[-2, -1]), n_steps=4), m)
    scan(lambda a, b: a - b, dict(input=v, taps=[-1, 0])); scan(lambda h: h * 2, None, v, n_steps=1)
    scan(lambda n: (n * 2, theano.scan_module.until(n > 5)), None, T.constant(1.0), n_steps=9)
    grad(scan(lambda x, h: T.unbroadcast(T.addbroadcast(h, 0) * x, 0), m, row), row)
    grad(scan(lambda k, h: T.tanh(T.addbroadcast(k, 1) * h), t3[:, :2, :1], m), t3)
    grad(scan(lambda x, h, b: T.tanh(h + T.addbroadcast(b, 0) * x), m, m, [row]), row)
    grad(grad(scan(lambda x, h: T.tanh(x + T.dot(h, q)), m, v), q), v)
    scan(lambda x, h: T.concatenate([h[1:], T.stack([x])]), v, v)
    scan(lambda x, h: h + x, v, T.zeros((1,)))
    scan(lambda x, h: h + x, m, T.zeros_like(m[0])); scan(lambda i, n: n + i, ids, T.constant(np.int32(0)))
    grad(scan(lambda x, h: nnet.softmax(T.dot(h, q) + x)[0], m, v), q)
    grad(scan(lambda i, t: T.set_subtensor(t[i], t[i] * s), ids, q)[-1], s)
    theano.map(T.sum, m)[0]; theano.reduce(lambda x, a: a + x, m, v)[0]
    theano.foldr(lambda x, a: a * 2 + x, m, v)[0]; grad(scan(lambda r: scan(T.exp, r), m), m)
"""

DRAWS = """
    old.uniform((2, 2)); old.uniform(); old.uniform(low=m, high=2); old.normal((1, 3), avg=v)
    old.normal(m.shape, std=0.1, dtype="float64"); old.binomial((1, 4), n=5, p=0.3)
    old.binomial(p=p); old.random_integers((2, 3), 1, 6); old.random_integers(high=ids + 4)
    old.choice((3,), 5, replace=False); old.choice((4,), v, p=p[0], dtype=floatX)
    old.poisson((3,), 2.5); old.permutation(n=5); old.permutation((2,), 3); old.multinomial(pvals=p)
    old.multinomial((2,), 7, p[0]); old.multinomial(pvals=p[0]); old.shuffle_row_elements(m)
    old.uniform((2, -1), low=v); old.normal(ids + 1, ndim=2); old.shuffle_row_elements(v)
    mrg.uniform((2, 7)); mrg.uniform(m.shape, -1, 1); mrg.uniform((1, 3), dtype="float64")
    mrg.normal((3, 3), avg=1, std=2); mrg.normal(m.shape); mrg.normal((1, 2)); mrg.uniform((9,), nstreams=2)
    mrg.binomial(m.shape, p=p); mrg.multinomial(pvals=p); mrg.truncated_normal((40,))
    mrg.choice(2, replace=False, p=p); grad(m * mrg.binomial(m.shape, dtype=floatX), m)
    grad(mrg.normal(v.shape) * v, v); grad(old.binomial(v.shape, dtype=floatX) * v, v)
"""


def check(name, build):
    try:
        build()
    except Exception:
        print(name, traceback.format_exc(), file=sys.stderr)


def show(text, calls=1):
    variable = eval(text)
    function = theano.function([], variable)
    report(
        text, [function() for _ in range(calls)], pattern=[bool(b) for b in variable.broadcastable]
    )


def listed(text):
    return [item.strip() for line in text.strip().splitlines() for item in line.split(";")]


def draws_in_scan(name, streams):
    inside, updates = theano.scan(lambda x: x + streams.uniform((3,)), m)
    mask = streams.uniform((3,))
    passed, _ = theano.scan(lambda x, mask: x * mask, m, non_sequences=mask)
    captured, more = theano.scan(lambda x: x * mask, m)
    for case, output, changes in [
        ("inside", inside, updates),
        ("inside, without its updates", inside, None),
        ("passed", passed, None),
        ("gradient of passed", grad(passed, m), None),
        ("captured", captured, more),
    ]:
        function = theano.function([], output, updates=changes)
        streams.seed(7)
        check(case, lambda: report(name + " in scan: " + case, [function(), function()]))


def functions():
    x, y = T.scalar("x"), T.TensorType(floatX, (0, 1))("y")
    f = theano.function([x, theano.In(y, value=np.ones((2, 1), floatX))], {"sum": x + y})
    report("In", f(2)["sum"], pattern=y.broadcastable, is_type=isinstance(x.type, T.TensorType))
    f = theano.function([theano.Param(x, default=3, name="n")], theano.Out(x * 2, borrow=True))
    report("Param", [float(f()), float(f(n=4))])
    count = theano.shared(0)
    f = theano.function([], count, updates={count: count + 1}, mode="FAST_RUN")
    g = f.copy(swap={count: theano.shared(10)})
    report(
        "copy",
        [f(), f(), np.squeeze(g()), np.squeeze(g())],
        is_op=isinstance((x + 1).owner.op, theano.Op),
    )
    names = [variable.name for variable in gof.graph.inputs([y * x + x])]
    report("inputs", len(gof.graph.ancestors([y * x])), names=names, printed=theano.pp(x * x))
    with theano.change_flags(compute_test_value="raise"):
        z = T.tensor(floatX, [False], name="z")
        z.tag.test_value = np.arange(3, dtype=floatX)
        report("test value", T.dot(z, z).tag.test_value)
    gradient.verify_grad(Double(), [rng.rand(3)], rng=rng)


for text in listed(EXPRESSIONS):
    check(text, lambda: show(text))
for text in listed(DRAWS):
    old, mrg = RandomStreams(42), MRG_RandomStreams(42)
    check(text, lambda: show(text, calls=2))
check("old", lambda: draws_in_scan("old", RandomStreams(1)))
check("mrg", lambda: draws_in_scan("mrg", MRG_RandomStreams(1)))
check("functions", functions)
