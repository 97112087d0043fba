import subprocess

import seqlm


def test_a_script_gets_its_arguments_its_folder_and_its_status(python, tmp_path):
    (tmp_path / "my code").mkdir()
    (tmp_path / "my code/sibling.py").write_text("STATUS = 3")
    (tmp_path / "my code/main.py").write_text(
        "import sys, sibling; print(__name__, sys.argv[1:]); sys.exit(sibling.STATUS)"
    )
    run = python("-m", "seqlm.compat", "my code/main.py", "--help", "--", "--replace")
    assert (run.returncode, run.stdout) == (3, "__main__ ['--help', '--', '--replace']\n")


def test_removed_names_are_supplied(script):
    run = script("""
        import cPickle, collections, inspect, itertools, numpy, pkg_resources
        with open("model.pkl", "w") as file:
            cPickle.dump(list(itertools.izip(xrange(2), unicode("ab"))), file, -1)
        print(cPickle.load(open("model.pkl")), reduce(max, [1, long(2)]), numpy.float(1))
        print(isinstance([], collections.Iterable), inspect.getargspec(lambda a, **k: 0).keywords)
        print(pkg_resources.get_distribution("numpy").version == numpy.__version__)

        from pkg_resources import DistributionNotFound, parse_version
        assert parse_version("0.9.0rc1") < parse_version("0.12") == parse_version("0.12.0")
        assert issubclass(DistributionNotFound, ImportError)
    """)
    assert run.stdout == "[(0, 'a'), (1, 'b')] 2 1.0\nTrue k\nTrue\n", run.stderr


def test_a_traceback_shows_only_the_script(script):
    run = script("1 / 0")
    assert run.returncode == 1 and "ZeroDivisionError" in run.stderr
    assert run.stderr.count('File "') == 1


def test_a_missing_script_is_one_line(python):
    run = python("-m", "seqlm.compat", "gone.py")
    assert (run.returncode, run.stderr.count("\n")) == (1, 1) and "gone.py" in run.stderr


def test_numpy_loads_with_a_blas_that_does_not_spin(python):
    source = """import os, sys
def tell(event, arguments):
    if event == "import" and arguments[0].endswith("core._multiarray_umath"):
        print(os.getenv("OPENBLAS_THREAD_TIMEOUT"))
sys.addaudithook(tell)
import seqlm.compat
print(os.getenv("OPENBLAS_THREAD_TIMEOUT"))"""
    printed = python("-c", source).stdout.split()
    assert (printed[0], printed[-1]) == ("16", "None")


def test_nothing_is_provided_before_install(python):
    run = python(
        "-c",
        "import sys, seqlm.compat; from importlib.util import find_spec as find\n"
        "print(find('theano')); seqlm.compat.install(); seqlm.compat.install()\n"
        "print(find('theano').origin, 'aesara' in sys.modules)",
    )
    assert (run.stdout, run.stderr) == ("None\nseqlm.compat False\n", "")


def test_a_real_package_is_replaced_only_on_request(python, script, tmp_path):
    (tmp_path / "theano.py").write_text("")
    (tmp_path / "theanolm").mkdir()  # a mere folder
    run = script("""
        from importlib.util import find_spec
        print(*(find_spec(name).origin == "seqlm.compat" for name in ("theano", "theanolm")))
    """)
    assert run.stdout == "False True\n" and "--replace" in run.stderr
    run = python("-m", "seqlm.compat", "--replace", "old.py")
    assert (run.stdout, run.stderr) == ("True True\n", "")
    run = python("-c", "import theano, seqlm.compat; seqlm.compat.install(replace=True)")
    assert "theano is already imported" in run.stderr


def test_the_executable_runs_seqlm_and_overwrites_nothing_else(python, tmp_path):
    for _ in range(2):
        assert python("-m", "seqlm.compat", "--executable", "my bin").returncode == 0
    path = tmp_path / "my bin/theanolm"
    assert seqlm.__version__ in subprocess.check_output([path, "version"], text=True)
    path.write_text("the real one")
    run = python("-m", "seqlm.compat", "--executable", "my bin")
    assert run.returncode == 1 and "exists" in run.stderr
    assert path.read_text() == "the real one"
