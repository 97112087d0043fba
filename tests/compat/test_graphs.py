import shutil

import pytest


def test_a_state_of_length_one_keeps_its_type(script):
    run = script("""
        import theano, theano.tensor as T
        v = T.vector()
        sums, _ = theano.scan(lambda x, s: T.stack([s[0] + x]), v, outputs_info=v[:1])
        total, _ = theano.reduce(lambda x, s: s + x * v[:1], v, [T.stack([v[0]])])
        print(*theano.function([v], [sums[:, 0], total])([1, 2, 3]))
    """)
    assert run.stdout == "[2. 4. 7.] [7.]\n", run.stderr


def test_a_draw_without_its_update_leaves_the_state_alone(script):
    run = script("""
        import theano
        from theano.tensor.shared_randomstreams import RandomStreams
        draw = theano.function([], RandomStreams(1).uniform((3,)), no_default_updates=True)
        print(list(draw()) == list(draw()))
    """)
    assert run.stdout == "True\n", run.stderr


def test_a_layer_draws_alike_in_theanos_loop_and_in_aesaras(script):
    run = script("""
        import aesara, numpy as np, seqlm, theano, theano.tensor as T
        from seqlm import nn

        found = []
        for scan in theano.scan, aesara.scan:
            params, x = seqlm.Parameters(seed=1, dtype="float64"), T.dtensor3()
            dropout = nn.Dropout(params, "dropout", 0.5)
            masks, updates = scan(lambda row: dropout(row, training=True), x)
            assert not updates
            draw = theano.function([x], [masks, T.grad(masks.sum(), x)])
            found.append([draw(np.ones((3, 2, 32))) for _ in range(2)])
        old, plain = np.array(found)
        assert (old == plain).all() and (old[:, 0] == old[:, 1]).all()
        print(len({mask.tobytes() for call in old for mask in call[0]}))
    """)
    assert run.stdout == "6\n", run.stderr


def test_types_say_only_what_broadcasts(script):
    run = script("""
        import numpy as np, theano, theano.tensor as T
        from theano.ifelse import ifelse

        three = T.zeros((3,)) + 1
        assert three.type == T.vector().type
        assert theano.clone(2 * three, {three: T.ones((5,))}).eval().tolist() == [2] * 5
        fixed = T.constant(np.ones(3))
        assert theano.clone(fixed.sum(), {fixed: T.constant(np.ones(4))}).eval() == 4
        like = fixed.type()
        assert theano.function([like], like.shape[0])([1, 2]) == 2
        assert len(ifelse(T.constant(0), three, T.zeros((4,))).eval()) == 4

        mean = theano.shared(np.zeros(3))
        running = theano.clone(mean, share_inputs=False)
        running.default_update = running + T.ones((2, 3)).mean(0)
        theano.function([], 0 * running)()
        theano.function([], updates=[(mean, fixed + mean)])()
        assert mean.get_value().tolist() == [2] * 3

        x = T.matrix()
        assert x.reshape(x.shape[::-1] * 1).ndim == 2
        assert T.specify_shape(x, (2, 3)).type.shape == (2, 3)

        column = T.col()
        assert column[:, None].broadcastable == (False, True)
        assert column[:, None, :].ndim == column[..., None].ndim == x[:, None].ndim == 3
    """)
    assert (run.returncode, run.stderr) == (0, "")


def test_what_libraries_read_from_graphs(script):
    run = script("""
        import theano, theano.tensor as T
        from theano import gpuarray
        from theano.sandbox import cuda, rng_mrg
        assert not gpuarray.dnn.dnn_present() and not cuda.dnn.dnn_available()
        assert theano.Variable("a type").owner is None

        x = T.vector()
        x.tag.test_value = [[1]]
        assert theano.function([x], -x, name="minus").name == "minus"
        assert theano.function([x], x).name.endswith("old.py:11")
        assert isinstance(T.nnet.softmax(x).owner.op, T.nnet.Softmax)

        draws = rng_mrg.MRG_RandomStreams(1).choice(2, replace=False, p=T.ones((200, 2)) / 2)
        assert (draws.eval().sum(1) == 1).all()
    """)
    assert (run.returncode, run.stderr) == (0, "")


def test_what_is_imported_before_the_cpu_is_chosen(script):
    run = script("""
        import theano
        from theano import ProfileMode
        from theano.gof import compilelock
        from theano.gpuarray.opt import op_lifter
        from theano.gpuarray.subtensor import GpuAdvancedSubtensor1
        from theano.misc.pycuda_init import pycuda_available

        class Faster(GpuAdvancedSubtensor1):
            pass

        assert op_lifter([Faster])(len) is len and not pycuda_available
        assert not hasattr(theano.sandbox.cuda, "cuda_ndarray")
        weights = theano.shared(theano._asarray([1], "float32"))
        assert not isinstance(weights, theano.sandbox.cuda.CudaNdarraySharedVariable)
        assert not isinstance(weights.type, theano.sandbox.cuda.CudaNdarrayType)
        assert theano.sandbox.cuda.CudaNdarrayType([False]) == weights.type
        compilelock.get_lock("cache.lock"), compilelock.release_lock()
        for absent in Faster(), ProfileMode:
            try:
                absent()
            except Exception as error:
                print(str(error)[:20])
    """)
    assert run.stdout == "Faster needs a GPU b\nProfileMode is gone;\n", run.stderr


def test_a_gradient_has_a_product_with_the_hessian(script):
    run = script("""
        import theano.tensor as T
        x, y, direction = T.dvectors(3)
        product = T.Rop(T.grad((x**3 * y).sum(), x), x, direction)
        print(product.eval({x: [1, 2], y: [3, 4], direction: [1, -1]}))
    """)
    assert run.stdout == "[ 18. -48.]\n", run.stderr


def test_only_old_code_gets_theanos_meanings(script):
    run = script("""
        import aesara, aesara.tensor as at, numpy as np, pickle, seqlm

        def facts(library, tensor):
            x, column, found = tensor.dvector(), tensor.col(), []
            def step(row):
                found.append(row[None].ndim)
                return row.max(axis=0)
            library.scan(step, column)
            rows = tensor.dmatrix()
            looped = library.grad(library.map(lambda row: row.max(), rows)[0].sum(), rows)
            made = tensor.zeros((3,)) + 1, tensor.alloc(0, 3), tensor.constant(np.ones(3)) * 2
            made += x.reshape((3,)), library.shared(np.ones(6)).reshape((3,))
            return (
                {variable.type.shape for variable in made},
                seqlm.function([x], library.grad(x.max(), x))([1, 0, 1]).tolist(),
                seqlm.function([rows], looped)([[2, 2]]).tolist(),
                type(library.function([x], x, "FAST_COMPILE").copy().copy()([1])).__name__,
                [column[:, None].ndim, *found],
            )

        before = facts(aesara, at)
        import theano, theano.tensor as T
        print(*facts(theano, T))
        assert facts(aesara, at) == before
        print(*before)

        old, plain = T.dvector(), at.dvector()
        assert old.type == plain.type == T.dvector and (old + plain).reshape((2,)).type == old.type
        assert T.grad(plain.max(), plain).eval({plain: [1, 1]}).tolist() == [1, 1]
        assert pickle.loads(pickle.dumps(T.nnet.relu)) is T.nnet.relu
    """)
    assert run.stdout.splitlines() == [
        "{(None,)} [1.0, 0.0, 1.0] [[1.0, 1.0]] list [2, 1]",
        "{(3,)} [0.5, 0.0, 0.5] [[0.5, 0.5]] ndarray [3, 2]",
    ], run.stderr
    assert run.returncode == 0, run.stderr


def test_old_attributes(script):
    run = script("""
        import theano, theano.tensor as T
        x, count = T.TensorVariable(T.dvector), theano.shared(0)
        count.default_update = count + 1
        del count.default_update
        assert x.owner is count.default_update is None
        assert T.verify_grad.E_grad is theano.gradient.GradientError
        assert x.type.value_zeros((2,)).tolist() == [0, 0] and x.type.Variable is type(x)
        assert x.type.Constant is type(T.constant(1))
        negate = theano.function([x], -x)
        assert negate.fn is negate.vm
        loop = theano.scan(lambda item: -item, x)[0].owner.op
        assert loop.outputs[0].owner.inputs == loop.inputs
        assert (loop.n_seqs, loop.n_nit_sot, loop.n_sit_sot) == (1, 1, 0)
    """)
    assert (run.returncode, run.stderr) == (0, "")


def test_what_the_tutorial_does_with_functions(script):
    run = script("""
        import theano, theano.tensor as T
        x, count = T.dscalar(), theano.shared(0)
        count.default_update = count + 1
        del count.default_update
        watched = theano.compile.MonitorMode(post_func=lambda i, node, fn: print(fn.outputs))
        assert theano.function([x], -x, watched)(2) == -2
        print(theano.function([x], x + count).copy()(1), count.get_value())
        row = T.dvector()
        print(T.grad(row.max(), row).eval({row: [1, 0, 1]}))
        try:
            theano.function([row], row[1:] + row, theano.Mode("py"))([1, 2, 3])
        except ValueError as error:
            print(str(error).partition(":")[0])
        (row[1:] + row).eval({row: [1, 2, 3]})
    """)
    wanted = "[[array(-2.)]]\n[array(1.)] 0\n[1. 0. 1.]\nInput dimension mis-match\n"
    assert run.stdout == wanted, run.stderr
    assert "ValueError: Input dimension mis-match" in run.stderr


def test_a_draw_has_the_gradients_that_it_had_before_theano_1(script):
    run = script("""
        import theano.tensor as T
        from theano.sandbox.rng_mrg import MRG_RandomStreams
        x, draws = T.dscalar(), MRG_RandomStreams(1)
        cost = draws.normal((3,), avg=x).sum() + draws.binomial((3,), p=x, dtype="float64").sum()
        print(T.grad(cost, x).eval({x: 0.5}))

        import aesara, aesara.sandbox.rng_mrg as plain
        x = aesara.tensor.dscalar()
        aesara.grad(plain.MRG_RandomStream(1).normal((3,), avg=x).sum(), x)
    """)
    assert run.stdout == "3.0\n" and "NullTypeGradError" in run.stderr, run.stderr


def test_theanos_default_linker_by_name_is_the_fast_one(script):
    run = script("""
        import theano, theano.tensor as T
        x = T.dscalar()
        for linker in "cvm", "py":
            twice = theano.function([x], 2 * x, theano.Mode(linker))
            print(twice(3), type(twice.maker.linker).__name__)
    """)
    assert run.stdout == "6.0 ProgramLinker\n6.0 PerformLinker\n", run.stderr


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="there is no compiler")
def test_an_op_with_c_code_alone(script):
    source = """
        import theano, theano.tensor as T

        class Twice(theano.Op):
            __props__ = ()
            def make_node(self, x): return theano.Apply(self, [x], [x.type()])
            def grad(self, inputs, gradients): return [self(gradients[0])]
            def c_headers(self): return ["<math.h>"]
            def c_support_code(self): return "double twice(double x) { return ldexp(x, 1); }"
            def c_code_cache_version(self): return (1,)
            def c_code(self, node, name, inputs, outputs, sub):
                return '''
                    Py_XDECREF({1});
                    {1} = (PyArrayObject*) PyArray_NewCopy({0}, NPY_CORDER);
                    *(double*) PyArray_DATA({1}) = twice(*(double*) PyArray_DATA({0}));
                '''.format(*inputs, *outputs)

        x = T.dscalar()
        print(*theano.function([x], [Twice()(x), T.grad(Twice()(x), x)])(3))
    """
    run = script(source, flags="")
    assert run.stdout == "6.0 2.0\n", run.stderr
