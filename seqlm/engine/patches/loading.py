"""Let Aesara load anywhere, quickly and quietly."""

import logging
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from platform import python_version
from types import ModuleType
from typing import Any

from seqlm.core.cache import is_noexec, is_writable, temporary_folder
from seqlm.engine.patches.patching import FAULTS

_FOLDER_NAME = "compiledir_%(short_platform)s-%(processor)s-%(python_version)s-%(numpy_version)s"
_NEEDLESS_NOTICES = {
    "aesara.tensor.blas": "Using NumPy C-API based implementation",
    "aesara.configdefaults": "g++ not ",
}


class Postponed(ModuleType):
    """Stands for the module, or the object within one, that it is named after."""

    def __getattr__(self, attribute: str) -> object:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(pkgutil.resolve_name(self.__name__), attribute)


class PostponedFunctions(ModuleType):
    """For `from module import function`: the module loads at the first call."""

    def __getattr__(self, attribute: str) -> object:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        name = f"{self.__name__}:{attribute}"
        return lambda *arguments, **options: pkgutil.resolve_name(name)(*arguments, **options)


StandIns = dict[str, ModuleType | None]

_STATS: StandIns = {"scipy.stats": Postponed("scipy.stats")}
_SIGNAL: StandIns = {
    f"scipy.signal.{name}": PostponedFunctions(f"scipy.signal._{name}")
    for name in ("signaltools", "sigtools")
}
# What such a module of Aesara's gets for its imports while it loads. For None, the import fails.
STAND_INS: dict[str, StandIns] = {
    "aesara.scalar.math": _STATS,
    "aesara.tensor.random.basic": _STATS,
    "aesara.tensor.nnet.abstract_conv": _SIGNAL,
    "aesara.tensor.nnet.conv": _SIGNAL,
    "aesara.tensor.io": {"mpi4py": None},
}


@FAULTS.declare(*STAND_INS, test="test_importing_is_silent_and_light")
@contextmanager
def substituted(stand_ins: StandIns) -> Iterator[None]:
    """`scipy.stats` and `scipy.signal` double the start-up, and importing `mpi4py` joins a job."""
    for name, stand_in in stand_ins.items():
        sys.modules.setdefault(name, stand_in)  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name, stand_in in stand_ins.items():
            if sys.modules.get(name, False) is stand_in:
                del sys.modules[name]


@FAULTS.on_load("aesara.tensor.io", test="test_importing_is_silent_and_light")
def _start_mpi_on_first_use(io: Any) -> None:
    """Its communicator is made at its first use, since MPI no longer starts with the import."""
    io.comm = Postponed("mpi4py.MPI:COMM_WORLD")


@FAULTS.declare(*_NEEDLESS_NOTICES, test="test_importing_is_silent_and_light")
def silence_notices() -> None:
    """seqlm's kernels make the notice about BLAS untrue, and seqlm words that about g++ itself."""

    def is_needed(record: logging.LogRecord) -> bool:
        return not record.getMessage().startswith(_NEEDLESS_NOTICES[record.name])

    for logger in _NEEDLESS_NOTICES:
        logging.getLogger(logger).addFilter(is_needed)


@FAULTS.declare("aesara.scan.scan_perform_ext", test="test_a_loop_in_aesaras_own_mode")
def scan_compiles() -> bool:
    """The C version of `scan` does not compile from Python 3.12 or NumPy 2 on."""
    return sys.version_info < (3, 12) and import_module("numpy").__version__.startswith("1.")


def _users_setting(config: Any, key: str) -> str | None:
    try:
        return config.fetch_val_for_key(key)
    except KeyError:
        return None


@FAULTS.on_load(
    "aesara.configparser",
    "config.compiledir",
    test="test_the_compile_folder_is_named_after_python_and_numpy",
)
def _choose_compile_folder(configparser: ModuleType) -> None:
    """The folder is the same for every NumPy, and Aesara fails to load if it cannot write there."""
    config = configparser._config
    if not _users_setting(config, "compiledir_format"):
        config._flags_dict["compiledir_format"] = _FOLDER_NAME
    folder = _users_setting(config, "compiledir") or _users_setting(config, "base_compiledir")
    path = Path(folder or "~/.aesara").expanduser()
    if not is_writable(path) or is_noexec(path):
        name = f"aesara-{python_version()}-{import_module('numpy').__version__}"
        config._flags_dict["compiledir"] = str(temporary_folder() / name)


@FAULTS.on_load(
    "aesara.link.c.cmodule", "config.blas__ldflags", test="test_importing_is_silent_and_light"
)
def _skip_blas_detection(cmodule: ModuleType) -> None:
    """Finding a BLAS needs `numpy.distutils`, which is noisy on Python 3.11 and gone in 3.12."""
    cmodule.config._config_var_dict["blas__ldflags"]._default = ""
