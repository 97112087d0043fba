import numpy as np
import pytest

from tests.engine.mpi import mpiexec
from tests.optim import parallel_script


@pytest.mark.parametrize(
    ("count", "device", "updates"),
    [
        (2, "cpu", 50),
        pytest.param(3, "cpu", 10, marks=pytest.mark.slow),
        pytest.param(2, "xla:0", 6, marks=pytest.mark.slow),
    ],
)
def test_ranks_match_one_process(tmp_path, count, device, updates):
    if device != "cpu":
        pytest.importorskip("jax")
    job = mpiexec(count, parallel_script.__file__, tmp_path, device, updates)
    assert (job.returncode, job.stderr) == (0, "")
    parallel_script.main(tmp_path, "cpu", updates)
    alone = np.load(tmp_path / "0-of-1.npz")
    first, *others = (np.load(tmp_path / f"{rank}-of-{count}.npz") for rank in range(count))
    assert np.isfinite(first["sgd True costs"]).all()
    for name, found in first.items():
        np.testing.assert_allclose(found, alone[name], atol=1e-5, err_msg=name)
        for other in others:
            np.testing.assert_array_equal(other[name], found, err_msg=name)


def test_ranks_with_different_models_are_refused():
    script = """if True:
        import seqlm
        from seqlm.engine import ranks
        params = seqlm.Parameters()
        weights = params.add("W", [0.0] * (2 + ranks.rank()))
        seqlm.optim.SGD(data_parallel=True).updates(weights.sum(), params)
    """
    job = mpiexec(2, "-c", script)
    assert job.returncode and "the models differ: rank 0 has ('W', (2,)" in job.stderr


def test_every_rank_learns_of_the_skipped_updates_that_one_causes():
    script = """if True:
        import seqlm
        from seqlm.engine import ranks
        params = seqlm.Parameters()
        cost = params.add("W", 0.0) * (float("nan") if ranks.rank() else 1.0)
        optimizer = seqlm.optim.SGD(data_parallel=True)
        step = seqlm.function([], updates=optimizer.updates(cost, params))
        try:
            for count in range(1, 30):
                step()
        except seqlm.NumberError:
            print(f"stopped at {count}")
    """
    job = mpiexec(2, "-c", script)
    assert (job.stdout.count("stopped at 20"), job.stderr.count("gradient of W")) == (2, 2)
