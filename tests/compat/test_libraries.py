"""Old code sees the NumPy and the h5py of its time, and nothing else does."""

import pytest


def test_numpy(script):
    run = script("""
        import numpy as np
        from numpy import *
        rows = np.array([[1, 2], [3]])
        np.save("rows.npy", [[1, 2], [3]])
        assert rows.dtype == object and np.load("rows.npy").tolist() == [[1, 2], [3]]
        square = np.arange(9).reshape(3, 3)
        assert square[[slice(1), slice(2)]].tolist() == [[0, 1]] and square[1.0, 2] == 5
        assert square.reshape(9.0, order=(1, 0))[1] == square.flatten(1)[1] == 3
        assert np.product([2, 3]) == 6 and np.Inf > 0 and np.cast["int32"](2.5) == 2
        assert (np.ones(2, "float32") * np.sqrt(2)).dtype == "float32"
        assert (np.float32(1) + 0.0).dtype == "float64" and max(1, 2) == 2
        assert np.array([1], copy=False) == 1 and np.zeros(2.0).tostring() == bytes(16)

        import math
        cost = np.array([4.0])
        square[0, 0] = cost
        assert float(cost) == int(cost) == square[0, 0] == 2 * math.sqrt(cost)
        assert "%.1f %d" % (cost, 1) == "4.0 1" and "%s" % cost == "[4.]"
        assert square != [] and not square == []
        assert [1 if cost and not cost[:0] else 0] == [1]
        assert square != None and not square == "auto" and (square != None).shape == (3, 3)
        assert np.asarray({1: 2}.values()) == [2] and np.issubdtype("float32", float)
        assert len(np.concatenate([rows, [[1], [2, 3]]])) == 4 and np.argsort([[1, 2], [0]])[0] == 1
        assert np.histogram([1, 2], 1, normed=True)[0] == 1
        state = np.random.RandomState(1)
        assert state.normal(size=(2.0,)).shape == np.random.rand(2.0).shape == (2,)
        assert state.uniform(0, 1, 2.0).shape == state.permutation([[1], [2, 3]]).shape == (2,)

        import scipy.sparse, scipy.stats
        assert scipy.sparse.eye(2).A.sum() == 2 and scipy.stats.mode([1, 3, 3])[0][0] == 3
    """)
    assert (run.returncode, run.stderr) == (0, "")


@pytest.mark.parametrize("python2", [False, True])
def test_h5py(script, python2):
    run = script(f"""
        import h5py
        with h5py.File("new.h5") as file:
            file.attrs["config"] = u"café".encode("utf-8")
            file.attrs["names"] = [name.encode("utf-8") for name in "ab"]
            file["weights"] = [1, 2]
        with h5py.File("new.h5") as file:
            assert file.attrs.get("config").decode("utf-8") == u"café"
            assert [name.decode("utf-8") for name in file.attrs["names"]] == ["a", "b"]
            assert list(file["weights"].value) == [1, 2] and file.mode == "r+"
            assert file.fid == file.id
        {"print 1" * python2}
    """)
    assert (run.returncode, run.stderr) == (0, "")


def test_current_libraries_see_no_change(script):
    run = script("""
        import h5py, numpy, scipy.linalg, sys, unittest
        numpy.float(1), h5py.File("new.h5").close()
        assert "float" not in vars(sys.modules["numpy"])
        with unittest.TestCase().assertRaisesRegex(ValueError, "inhomogeneous"):
            scipy.linalg.norm([[1, 2], [3]])
        with sys.modules["h5py"].File("new.h5") as file:
            assert file.mode == "r"
    """)
    assert (run.returncode, run.stderr) == (0, "")


def test_scipys_images(script):
    """The expected values are SciPy 1.2's."""
    run = script("""
        import numpy as np, scipy
        from scipy.misc import imread, imresize, imsave
        imsave("grey.png", np.array([[-1.0, 0.0], [0.5, 3.0]]))
        assert imread("grey.png").tolist() == [[0, 64], [96, 255]]
        assert imresize(imread("grey.png"), (1, 4)).tolist() == [[48, 76, 132, 160]]
        assert imresize(np.ones((4, 6, 3)), 50).shape == (2, 3, 3)
        assert scipy.misc.logsumexp(scipy.ones(1)) == 1
    """)
    assert run.returncode == 0, run.stderr


def test_the_standard_library_of_python_36(script):
    """The expected values are Python 3.6's."""
    run = script(r"""
        import argparse, codecs, random, re, numpy
        assert re.split(r"(\W+)?", "ab cd. e") == ["ab", " ", "cd", ". ", "e"]
        assert re.compile(r"\s*").split("a b c", 1) == ["a", "b c"]
        assert re.sub("x*", "-", "axb") == "-a-b-" and re.sub("a", r"\s\n", "a") == "\\s\n"
        assert re.match("a(?i)", "A") and re.findall("a", "aA", re.I) == ["a", "A"]
        assert isinstance(re.compile("a"), type(re.compile("")))

        random.seed(numpy.int64(3))
        order = list(range(5))
        random.shuffle(order)
        assert (order, random.randint(0, 1e3), random.sample({7}, 1)) == ([0, 2, 3, 4, 1], 640, [7])
        random.shuffle(order, lambda: 0.1)
        assert order == [2, 3, 4, 1, 0]

        argparse.ArgumentParser().add_argument("--rate", help="10% or so")
        assert open(__file__, "rU").read() == codecs.open(__file__, "rU", "utf-8").read()

        def imported():
            exec("import math")
            return eval("math.pi")
        assert imported() > 3
    """)
    assert (run.returncode, run.stderr) == (0, "")


def test_scikit_learns_splits(script):
    """The expected values are scikit-learn 0.19's."""
    pytest.importorskip("sklearn")
    run = script("""
        from sklearn.cross_validation import KFold, StratifiedKFold
        assert [list(test) for _, test in KFold(4, 2, True, 1)] == [[2, 3], [0, 1]]
        assert [list(test) for _, test in StratifiedKFold([0, 0, 1, 1], 2)] == [[0, 2], [1, 3]]
    """)
    assert (run.returncode, run.stderr) == (0, "")


def test_networkx_takes_and_gives_matrices(script):
    pytest.importorskip("networkx")
    run = script("""
        import networkx as nx, numpy as np
        chain = nx.from_numpy_matrix(np.matrix(np.eye(3, k=1)), create_using=nx.DiGraph())
        two_steps = np.eye(3, k=2).tolist()
        assert (nx.to_numpy_matrix(chain) ** 2).tolist() == two_steps
        for links in nx.adjacency_matrix(chain), nx.to_scipy_sparse_matrix(chain, format="lil"):
            assert (links * links).toarray().tolist() == two_steps and links.sum(1).shape == (3, 1)
            assert list(nx.from_scipy_sparse_matrix(links).edges()) == [(0, 1), (1, 2)]
    """)
    assert (run.returncode, run.stderr) == (0, "")


def test_nltk_ranks_equal_counts_as_in_python_2(script):
    pytest.importorskip("nltk")
    run = script("""
        import nltk, pickle
        counts = nltk.FreqDist("the cat sees the small green door".split())
        print [word for word, _ in counts.most_common(4)], list(counts)[:2], counts.N()
        print pickle.loads(pickle.dumps(counts))["the"]
    """)
    assert run.stdout == "['the', 'sees', 'cat', 'green'] ['sees', 'cat'] 7\n2\n", run.stderr
