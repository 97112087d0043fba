"""What Theano's default mode and its devices did. The numbers are those of Theano 1.0.5."""

import pytest

REWRITTEN = """
    import aesara, aesara.tensor as at, numpy as np, seqlm, theano, theano.tensor as T
    from numpy import inf, nan

    def check(T, function, choose):
        a, g, x, i, m = T.dvector(), T.dvector(), T.dvector(), T.ivector(), T.dmatrix()
        put = T.set_subtensor
        sigmoid = T.nnet.sigmoid if T is not at else at.sigmoid
        loop = theano.scan if T is not at else aesara.scan
        cases = [  # the graph, Theano's result, and plain Aesara's
            (put(a[i], a[i] + g), [13, 20, 33], [12, 20, 33]),
            (put(a[i], g**2 + a[i]), [15, 20, 39], [14, 20, 39]),
            (put(a[i], a[i] + 1), [12, 20, 31], [11, 20, 31]),
            (put(a[i], a[i] - g), [8, 20, 27], [8, 20, 27]),
            (put(a[i], a[i] + g + g * a), [52, 20, 123], [52, 20, 123]),
            (put(a[i], a[i] * 0.5 + g), [7, 20, 18], [7, 20, 18]),
            (put(m[:, i], m[:, i] + g), [[3, 1000, -997]], [[2, 1000, -997]]),
            (put(m[i * 0, i], m[i * 0, i] + g), [[2, 1000, -997]], [[2, 1000, -997]]),
            (put(a[i], g)[i], [1, 2, 3], [2, 2, 3]),
            (loop(lambda s: put(s[i], s[i] + g), None, a, n_steps=2)[0][1, 0], 16, 14),
            (T.argmax(sigmoid(a * 9)), 2, 0),
            (T.max_and_argmax(T.tanh(a * 9))[0], 1, 1),
            (T.log(sigmoid(m).flatten())[2], -1000, -inf),
            (T.log(1 - sigmoid(m)[:, 1]), [-1000], [-inf]),
            (T.argsort(T.tile(g, 8))[:4], [0, 18, 21, 3], [0, 3, 6, 9]),
            (T.eq(x, x), [1, 1, 1], [1, 1, 0]),
            (T.dot(T.zeros((2, 3)), x), [0, 0], [nan, nan]),
        ]
        values = [10, 20, 30], [1, 2, 3], [0, 1, nan], [0, 0, 2], [[0, 1000, -1000]]
        for number, (graph, *expected) in enumerate(cases):
            found = function([a, g, x, i, m], graph, on_unused_input="ignore")(*values)
            np.testing.assert_allclose(found, expected[choose], err_msg=str(number))

    check(T, theano.function, 0)
    check(at, seqlm.function, 1)
"""


def test_theanos_rewrites(script):
    run = script(REWRITTEN)
    assert run.returncode == 0, run.stderr


def test_a_gpu_op_fails_only_when_it_is_applied(script):
    run = script("""
        from theano import theano
        from theano.gof import ParamsType, local_optimizer
        from theano.gpuarray.basic_ops import GpuKernelBase, Kernel, gpu_alloc_empty
        from theano.gpuarray.type import gpu_context_type
        from theano.sandbox.cuda import GpuOp
        from theano.sandbox.cuda.blas import GpuCorrMM
        from theano.sandbox.cuda.opt import gpu_optimizer, register_opt

        class New(GpuKernelBase, theano.Op):
            params_type = ParamsType(context=gpu_context_type, flag=theano.scalar.bool)
            kernel = Kernel(code="", name="k", params=[], flags={})

        class Old(GpuOp):
            pass

        ops = New(), Old(), GpuCorrMM(border_mode="full"), gpu_alloc_empty
        move = register_opt()(local_optimizer([GpuCorrMM, gpu_alloc_empty])(lambda node: None))
        gpu_optimizer.register("move", move, "fast_run")
        for op in ops:
            try:
                op(theano.tensor.fmatrix())
            except RuntimeError as error:
                print("needs a GPU" in str(error))
    """)
    assert run.stdout == "True\n" * 4, run.stderr


def test_what_pymc3_needs(script):
    run = script("""
        import collections, pickle, theano, theano.tensor as T
        from theano.gof import MissingInputError, graph

        settings = {setting.fullname: setting for setting in theano.configparser._config_var_list}
        x = T.dscalar()
        x.tag.test_value = 1.0
        settings["compute_test_value"].__set__(None, "raise")
        print(settings["compute_test_value"].__get__(True, None), x.shape.tag.test_value)

        class Free(T.TensorVariable):
            pass

        free, made = Free(x.type), T.TensorVariable(x.type)
        things = x, x + 1, made, pickle.loads(pickle.dumps(free)), T.constant(1), theano.shared(1.0)
        print([int(isinstance(thing, T.TensorVariable)) for thing in things])
        print(type(made) is type(x), type(x) == T.TensorVariable, isinstance(x, Free))
        below = {1: [2, 3], 2: [4], 3: [4]}.get
        print(graph.stack_search(collections.deque([1]), below, "bfs", True))
    """)
    assert run.stdout.splitlines() == [
        "raise []",
        "[1, 1, 1, 1, 0, 0]",
        "True True False",
        "([1, 2, 3, 4], {2: [1], 3: [1], 4: [2, 3]})",
    ], run.stderr


@pytest.mark.slow
def test_shared_variables_live_on_the_configured_device(script):
    pytest.importorskip("jax")
    source = """
        import pickle, jax, numpy as np
        from seqlm.engine.xla import variables
        variables._devices = lambda platform=None: jax.devices()  # host devices, for GPUs
        import theano, theano.tensor as T
        from theano.sandbox.rng_mrg import MRG_RandomStreams

        table = theano.shared(np.ones((3, 2), "float32"), "table")
        other = theano.shared(np.ones(2, "float32"), target="first", broadcastable=[False])
        rate = theano.shared(np.float32(2))
        rows = T.ivector()
        kept = MRG_RandomStreams(1).binomial((2,), p=1, dtype="float32")
        update = T.set_subtensor(table[rows], table[rows] + rate * kept)
        step = theano.function([rows], table.sum(), updates={table: update})
        print(step([0, 0, 2]), step([1]), type(step.maker.linker).__name__)
        table.get_value(borrow=True)[:] = 0  # a copy, as from a GPU
        print(table.get_value()[:, 0], (table * 2).eval()[0, 0])
        print([x.get_value(return_internal_type=True).device.id for x in (table, other)])
        print(pickle.loads(pickle.dumps(table)).get_value().sum())
    """
    flags, two = "cxx=,device=cuda1,contexts=first->xla:0", "force_host_platform_device_count=2"
    run = script(source, flags=flags, XLA_FLAGS=f"--xla_{two}", JAX_PLATFORMS="cpu")
    assert run.stdout == "6.0 18.0 XlaLinker\n[5. 3. 3.] 10.0\n[1, 0]\n22.0\n", run.stderr
    assert "Warning" not in run.stderr


@pytest.mark.parametrize(
    ("needs", "source", "is_old"),
    [
        (">=3.5", "def f():\n    import theano", True),
        (">=3.9", "import os, theano", True),
        (">=3.9\nRequires-Dist: Theano (>=1.0)", "", True),
        (">=3.9\nRequires-Dist: theano; extra == 'old'", "def f():\n    import theano", False),
    ],
)
def test_an_installed_theano_library_is_old_code(tmp_path, needs, source, is_old):
    from seqlm.compat.origins import Origins

    site = tmp_path / "site-packages"
    (site / "lib-1.dist-info").mkdir(parents=True)
    (site / "lib-1.dist-info/METADATA").write_text(f"Name: lib\nRequires-Python: {needs}\n")
    (site / "lib.py").write_text(source)
    assert Origins([]).owner("lib", site / "lib.py") == ("lib" if is_old else None)
