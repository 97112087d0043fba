import gc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import settings

from seqlm.commands import main  # seqlm must be imported before Aesara on Python 3.12
from seqlm.kernels import compiled_library
from seqlm.kernels.targets import LIBRARIES

# As the commands do: Aesara makes many lasting objects, and collecting took a tenth of the time.
gc.set_threshold(100_000)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


def pytest_sessionstart():
    """Or whichever test came first would compile, and find the notice of that in its output."""
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(compiled_library, *zip(*LIBRARIES, strict=True)))


@pytest.fixture
def command(capsys):
    """Run a command in this process. It gives the result, with `status`, `out` and `err`."""

    def run(*arguments):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run
