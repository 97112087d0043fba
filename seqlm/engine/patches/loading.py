"""Let Aesara load anywhere, quickly and quietly."""

from importlib import import_module
from pathlib import Path
from platform import python_version
from types import ModuleType
from typing import Any

from seqlm.core.cache import is_noexec, is_writable, temporary_folder
from seqlm.engine.patches.patching import Original, around, on_load
from seqlm.engine.patches.postponed import Postponed

# seqlm's own kernels make the first notice untrue, and seqlm words the second itself.
NEEDLESS_NOTICES = {
    "aesara.tensor.blas": "Using NumPy C-API based implementation",
    "aesara.configdefaults": "g++ not ",
}
# scipy.stats is a fifth of the start-up, and merely importing mpi4py joins an MPI job.
STAND_INS: dict[str, tuple[str, ModuleType | None]] = {
    "aesara.scalar.math": ("scipy.stats", Postponed("scipy.stats")),
    "aesara.tensor.random.basic": ("scipy.stats", Postponed("scipy.stats")),
    "aesara.tensor.io": ("mpi4py", None),
}
_FOLDER_NAME = "compiledir_%(short_platform)s-%(processor)s-%(python_version)s-%(numpy_version)s"


def _users_setting(config: Any, key: str) -> str | None:
    try:
        return config.fetch_val_for_key(key)
    except KeyError:
        return None


@on_load("aesara.configparser")
def _choose_compile_folder(configparser: ModuleType) -> None:
    """Aesara's own choice is the same for every NumPy, and it fails to load if it cannot write."""
    config = configparser._config
    if not _users_setting(config, "compiledir_format"):
        config._flags_dict["compiledir_format"] = _FOLDER_NAME
    folder = _users_setting(config, "compiledir") or _users_setting(config, "base_compiledir")
    path = Path(folder or "~/.aesara").expanduser()
    if not is_writable(path) or is_noexec(path):
        name = f"aesara-{python_version()}-{import_module('numpy').__version__}"
        config._flags_dict["compiledir"] = str(temporary_folder() / name)


@on_load("aesara.link.c.cmodule")
def _skip_blas_detection(cmodule: ModuleType) -> None:
    """Detection needs numpy.distutils, which is noisy on Python 3.11 and gone in 3.12."""
    cmodule.config._config_var_dict["blas__ldflags"]._default = ""


@on_load("aesara.tensor.io")
def _start_mpi_on_first_use(io: Any) -> None:
    io.comm = Postponed("mpi4py.MPI:COMM_WORLD")


@on_load("aesara.tensor.signal.pool")
def _pool_again_for_the_gradient(pool: Any) -> None:
    """A loop's stored maxima may differ in the last bit from the images that it computes again."""

    @around(pool.Pool, "L_op")
    def gradient(original: Original, op: Any, inputs: Any, _: Any, incoming: Any) -> Any:
        images = import_module("aesara.gradient").disconnected_grad(inputs[0])
        return original(op, inputs, [op(images, *inputs[1:])], incoming)
