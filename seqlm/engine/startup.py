"""Apply the mends to Aesara as it loads, without importing it."""

import logging
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from seqlm.engine.mends import MENDS
from seqlm.engine.numpy2 import NUMPY_2_MENDS, USE_OLD_NAMES, give_old_names, is_numpy_2
from seqlm.engine.postponed import Postponed, replaced

# seqlm's own kernels make the first notice untrue, and seqlm words the second itself.
_NEEDLESS_NOTICES = {
    "aesara.tensor.blas": "Using NumPy C-API based implementation",
    "aesara.configdefaults": "g++ not ",
}
# scipy.stats is a fifth of the start-up, and merely importing mpi4py joins an MPI job.
_STAND_INS: dict[str, tuple[str, ModuleType | None]] = {
    "aesara.scalar.math": ("scipy.stats", Postponed("scipy.stats")),
    "aesara.tensor.random.basic": ("scipy.stats", Postponed("scipy.stats")),
    "aesara.tensor.io": ("mpi4py", None),
}
_WATCHED = {*MENDS, *NUMPY_2_MENDS, *USE_OLD_NAMES, *_STAND_INS}


class _MendingFinder:
    """Runs each mend straight after the module that it concerns."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "aesara.scan.scan_perform_ext" and sys.version_info >= (3, 12):
            raise ImportError("scan's C extension does not compile; it has a Python version")
        spec = PathFinder.find_spec(name, path) if name in _WATCHED else None
        if spec is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_mend(module: ModuleType) -> None:
                if name in USE_OLD_NAMES:
                    give_old_names(module)
                with replaced(*_STAND_INS[name]) if name in _STAND_INS else nullcontext():
                    execute(module)
                if name in MENDS:
                    MENDS[name](module)
                if name in NUMPY_2_MENDS and is_numpy_2():
                    NUMPY_2_MENDS[name](module)

            loader.exec_module = execute_and_mend
        return spec


def _silence(logger: str, notice: str) -> None:
    logging.getLogger(logger).addFilter(lambda record: not record.getMessage().startswith(notice))


def mend_aesara_on_import() -> None:
    """Mend the parts of Aesara that are loaded now, and the others when they load."""
    for logger, notice in _NEEDLESS_NOTICES.items():
        _silence(logger, notice)
    for name, mend in MENDS.items():
        if name in sys.modules:
            mend(sys.modules[name])
    sys.meta_path.insert(0, _MendingFinder())
