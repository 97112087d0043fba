from pathlib import Path

ROOT = Path(__file__).parent.parent.parent

# A shared variable on the GPU, as Theano 0.8 pickled it under Python 2: the floats 1 and 2.
CUDA_PICKLE = rb"""ccopy_reg
_reconstructor
(ctheano.sandbox.cuda.var
CudaNdarraySharedVariable
c__builtin__
object
NtR(dS'name'
S'W'
sS'owner'
NsS'index'
NsS'auto_name'
S'auto_1'
sS'tag'
(itheano.gof.utils
scratchpad
sS'type'
ccopy_reg
_reconstructor
(ctheano.sandbox.cuda.type
CudaNdarrayType
c__builtin__
object
NtR(dS'broadcastable'
(I00
tsbp1
sS'container'
ccopy_reg
_reconstructor
(ctheano.gof.link
Container
c__builtin__
object
NtR(dS'type'
g1
sS'name'
S'W'
sS'readonly'
I00
sS'strict'
I00
sS'allow_downcast'
NsS'storage'
(lctheano.sandbox.cuda.type
CudaNdarray_unpickler
(cnumpy.core.multiarray
_reconstruct
(cnumpy
ndarray
(I0
tS'b'
tR(I1
(I2
tcnumpy
dtype
(S'f4'
I0
I1
tR(I3
S'<'
NNNI-1
I-1
I0
tbI00
S'\x00\x00\x80?\x00\x00\x00@'
tbtRasbsb."""


def test_the_table_in_the_docs_is_current(python):
    run = python(ROOT / "tools/compat_table.py")
    assert run.stdout == (ROOT / "docs/compat-names.md").read_text(), run.stderr


def test_every_listed_name_is_found_and_every_other_gets_advice(script):
    run = script("""
        from importlib import import_module
        from seqlm.compat import theano, theanolm

        for path, contents in (theano.MODULES | theanolm.MODULES).items():
            for name in import_module(path).__all__:
                getattr(import_module(path), name)
        for line in [
            "from theano.tensor.nnet import Conv3D",
            "import theano.sandbox.scan",
            "import theano.tensor as T; T.Tile",
            "from theanolm.network.lstmlayer import LSTMLayer",
        ]:
            try:
                exec(line)
            except (AttributeError, ImportError) as error:
                print(type(error).__name__, str(error).partition(": ")[2])

        import random, theano.tensor.sort
        from theano.tensor import *
        print(abs(-1), random.__name__, callable(theano.tensor.sort), sqr(2).eval())
    """)
    assert run.stdout.splitlines() == [
        "ImportError use theano.tensor.nnet.conv2d or conv3d",
        "ImportError use theano.scan",
        "AttributeError use theano.tensor.tile",
        "ImportError describe layers in an architecture file, or build a model from seqlm.nn",
        "1 random True 4",
    ], run.stderr


def test_a_variable_from_the_gpu_trains_in_one_graph_with_a_cell(script, tmp_path):
    (tmp_path / "gpu.pkl").write_bytes(CUDA_PICKLE)
    run = script("""
        import pickle, seqlm
        W = pickle.load(open("gpu.pkl", "rb"))
        import aesara, theano, theano.tensor as T
        print(W.name, W.get_value(), W.type == aesara.tensor.fvector, T.matrix().dtype)

        cell = seqlm.nn.LSTMCell(seqlm.Parameters(seed=1), "lstm", 2, 3)
        cost = T.sqr(seqlm.nn.unroll(cell, T.tile(W, (4, 1, 1)))[0] - 1).sum()
        train = theano.function([], cost, updates={W: W - T.grad(cost, W) / 10})
        print(train() > train(), type(W.get_value()).__name__)
    """)
    assert run.stdout == "W [1. 2.] True float64\nTrue ndarray\n", run.stderr


def test_install_changes_only_theanos_pickles(python, tmp_path):
    (tmp_path / "gpu.pkl").write_bytes(CUDA_PICKLE)
    (tmp_path / "new.py").write_text(r"""
import io, pickle, pytest, seqlm.compat
seqlm.compat.install(replace=True)
print(pickle.load(open("gpu.pkl", "rb")).get_value())
word = b"S'caf\\xe9'\n"
assert pickle.loads(b"(" + word + b"ctheano.tensor\nexp\nt.")[0] == "caf\xe9"
assert pickle.loads(word + b".", encoding="bytes") == b"caf\xe9"
assert pickle.loads(pickle.dumps(pickle.loads)) is pickle.loads
with pytest.raises(UnicodeDecodeError):
    pickle.loads(word + b".")
with pytest.raises(UnicodeDecodeError):
    pickle.load(io.BytesIO(word + b"."))
""")
    run = python("new.py")
    assert (run.returncode, run.stdout) == (0, "[1. 2.]\n"), run.stderr


def test_the_runner_leaves_pickle_as_it_is_for_current_libraries(script):
    run = script("""
        import sys, pickle
        print(sys.modules["pickle"].load.__module__, pickle.loads(b"S'caf\\\\xe9'\\n."))
    """)
    assert run.stdout == "_pickle caf\xe9\n", run.stderr
