import gc
from types import SimpleNamespace

import pytest
from hypothesis import settings

from seqlm.commands import main  # seqlm must be imported before Aesara on Python 3.12

# As the commands do: Aesara makes many lasting objects, and collecting took a tenth of the time.
gc.set_threshold(100_000)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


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
