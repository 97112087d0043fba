"""The whole way through, in fresh processes and unfriendly surroundings."""

import shutil

import numpy as np
import pytest

from tests.processes import finish, run_python, start_python

TRAINING = """
    import hashlib, os, sys
    import seqlm, aesara, aesara.tensor as at, numpy as np
    from seqlm import nn, optim

    params = seqlm.Parameters(seed=1)
    embed = nn.Embedding(params, "embedding", 50, 67, drop_words=0.1)
    cell = nn.VariationalDropoutCell(
        nn.LSTMCell(params, "lstm", 67, 67), drop_inputs=0.3, drop_states=0.2, drop_outputs=0.3
    )
    head = nn.Softmax(params, "output", 67, 50, tied_to=embed)
    words = at.lmatrix()
    cost = head.loss(nn.unroll(cell, embed(words[:-1], training=True), training=True)[0], words[1:])
    optimizer = optim.Adam(optim.schedules.CosineDecay(0.01, 1000), global_clipnorm=0.25)
    compile = aesara.function if "PLAIN" in os.environ else seqlm.function
    train = compile([words], cost, updates=optimizer.updates(cost, params))

    path = sys.argv[2:]
    if path and os.path.exists(*path):
        with seqlm.open_state(*path) as h5:
            params.set_state(h5)
            optimizer.set_state(h5)
    for step in range(optimizer.iterations.get_value(), int(sys.argv[1])):
        loss = train((np.arange(4)[:, None] + np.arange(9) * step) % 50)
    if path:
        with seqlm.open_state(*path, "w") as h5:
            params.get_state(h5)
            optimizer.get_state(h5)
    print(loss, hashlib.sha256(b"".join(v.get_value().data for v in params.values())).hexdigest())
"""

# For the tests that compile the kernels afresh, and are not about their speed. With flags of
# one's own, the ready kernels of a wheel are passed over too.
QUICK_BUILD = {"SEQLM_CXXFLAGS": "-O0"}


def loss(done):
    return float(done.stdout.split()[0])


@pytest.fixture(scope="module")
def usual():
    done = run_python(TRAINING, 5)
    assert done.stderr == ""
    return pytest.approx(loss(done), rel=1e-4)


def test_a_resumed_run_equals_an_unbroken_one_bit_for_bit(tmp_path):
    unbroken = run_python(TRAINING, 1000)
    run_python(TRAINING, 500, tmp_path / "state.h5")
    assert run_python(TRAINING, 1000, tmp_path / "state.h5").stdout == unbroken.stdout
    assert loss(unbroken) < np.log(50) / 2


@pytest.mark.slow
def test_plain_aesara_function_gives_the_same_numbers(usual):
    assert loss(run_python(TRAINING, 5, PLAIN=1)) == usual


def test_without_a_compiler_it_runs_and_says_so_once(usual, tmp_path):
    done = run_python(TRAINING, 5, PATH=tmp_path, CXX="", SEQLM_CACHE=tmp_path, **QUICK_BUILD)
    assert loss(done) == usual
    assert done.stderr.count("no C++ compiler was found") == done.stderr.count("Warning") == 1


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_without_openmp_and_without_writable_caches(usual, tmp_path):
    compiler = tmp_path / "compiler"
    compiler.write_text('#!/bin/sh\ncase "$*" in *-fopenmp*) exit 1;; esac\nexec g++ "$@"\n')
    compiler.chmod(0o755)
    nowhere = compiler / "cache"
    caches = {"SEQLM_CACHE": nowhere, "AESARA_FLAGS": f"base_compiledir={nowhere}"}
    done = run_python(TRAINING, 5, CXX=compiler, **caches, **QUICK_BUILD)
    assert loss(done) == usual
    assert (
        done.stderr.count("Warning: the C++ compiler has no OpenMP")
        == done.stderr.count("Warning")
        == 1
    )


def test_jobs_share_an_empty_cache_and_rebuild_a_damaged_one(usual, tmp_path):
    caches = {"SEQLM_CACHE": tmp_path, "AESARA_FLAGS": f"base_compiledir={tmp_path / 'aesara'}"}
    jobs = [start_python(TRAINING, 5, **caches, **QUICK_BUILD) for _ in range(2)]
    assert [loss(finish(job)) for job in jobs] == [usual, usual]
    kernels, interpreter = tmp_path.glob("*.so")
    for library in (kernels, interpreter):
        library.write_bytes(library.read_bytes()[:5000])
    assert loss(run_python(TRAINING, 5, **caches, **QUICK_BUILD)) == usual


def test_recomputing_10000_steps_takes_under_a_quarter_of_the_memory():
    script = """
        import sys, tracemalloc
        import seqlm, aesara, aesara.tensor as at, numpy as np

        cell, x = seqlm.nn.LSTMCell(seqlm.Parameters(seed=1), "lstm", 16, 64), at.ftensor3()
        outputs, _ = seqlm.nn.unroll(cell, x, recompute=sys.argv[1] == "True")
        gradient = seqlm.function([x], aesara.grad(outputs.mean(), cell.step_weights))
        inputs = np.random.default_rng(0).standard_normal((10_000, 8, 16), "float32")
        tracemalloc.start()
        found = gradient(inputs)
        print(tracemalloc.get_traced_memory()[1], *found[0])
    """
    kept, recomputed = (
        np.array(run_python(script, f).stdout.split(), float) for f in (False, True)
    )
    assert recomputed[0] < kept[0] / 4
    np.testing.assert_allclose(recomputed[1:], kept[1:], atol=1e-4 * abs(kept[1:]).max())
