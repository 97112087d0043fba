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
