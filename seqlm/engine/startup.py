"""Apply the mends to Aesara as it loads, without importing it."""

import logging
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from seqlm.engine import mends
from seqlm.engine.mends.loading import NEEDLESS_NOTICES, STAND_INS
from seqlm.engine.mends.numpy2 import USE_OLD_NAMES, give_old_names
from seqlm.engine.mends.patching import MODULE_MENDS, on_load
from seqlm.engine.mends.postponed import replaced


def _scan_compiles() -> bool:
    return sys.version_info < (3, 12) and import_module("numpy").__version__.startswith("1.")


class _MendingFinder:
    """Runs each mend straight after the module that it concerns."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "aesara.scan.scan_perform_ext" and not _scan_compiles():
            raise ImportError("scan's C extension does not compile; it has a Python version")
        watched = name in MODULE_MENDS or name in STAND_INS or USE_OLD_NAMES.fullmatch(name)
        spec = PathFinder.find_spec(name, path) if watched else None
        if spec is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_mend(module: ModuleType) -> None:
                if USE_OLD_NAMES.fullmatch(name):
                    give_old_names(module)
                with replaced(*STAND_INS[name]) if name in STAND_INS else nullcontext():
                    execute(module)
                _mend(name)

            loader.exec_module = execute_and_mend
        return spec


def _mend(name: str) -> None:
    for mend in MODULE_MENDS.get(name, ()):
        mend(sys.modules[name])


@on_load("aesara")
def _patch_the_whole(_: ModuleType) -> None:
    for name in mends.AFTER_LOADING:
        import_module(f"{mends.__name__}.{name}")


def _silence(logger: str, notice: str) -> None:
    logging.getLogger(logger).addFilter(lambda record: not record.getMessage().startswith(notice))


def mend_aesara_on_import() -> None:
    """Mend the parts of Aesara that are loaded now, and the others when they load."""
    for logger, notice in NEEDLESS_NOTICES.items():
        _silence(logger, notice)
    for name in [name for name in MODULE_MENDS if name in sys.modules]:
        _mend(name)
    sys.meta_path.insert(0, _MendingFinder())
