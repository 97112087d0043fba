"""Apply the patches to Aesara as it loads, without importing it."""

import logging
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from seqlm.engine import patches
from seqlm.engine.patches.loading import NEEDLESS_NOTICES, STAND_INS
from seqlm.engine.patches.numpy2 import USE_OLD_NAMES, give_old_names
from seqlm.engine.patches.patching import MODULE_PATCHES, on_load
from seqlm.engine.patches.postponed import replaced


def _scan_compiles() -> bool:
    return sys.version_info < (3, 12) and import_module("numpy").__version__.startswith("1.")


class _PatchingFinder:
    """Runs each patch straight after the module that it concerns."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "aesara.scan.scan_perform_ext" and not _scan_compiles():
            raise ImportError("scan's C extension does not compile; it has a Python version")
        watched = name in MODULE_PATCHES or name in STAND_INS or USE_OLD_NAMES.fullmatch(name)
        spec = PathFinder.find_spec(name, path) if watched else None
        if spec is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                if USE_OLD_NAMES.fullmatch(name):
                    give_old_names(module)
                with replaced(*STAND_INS[name]) if name in STAND_INS else nullcontext():
                    execute(module)
                _patch(name)

            loader.exec_module = execute_and_patch
        return spec


def _patch(name: str) -> None:
    for patch in MODULE_PATCHES.get(name, ()):
        patch(sys.modules[name])


@on_load("aesara")
def _patch_the_whole(_: ModuleType) -> None:
    for name in patches.AFTER_LOADING:
        import_module(f"{patches.__name__}.{name}")


def _silence(logger: str, notice: str) -> None:
    logging.getLogger(logger).addFilter(lambda record: not record.getMessage().startswith(notice))


def patch_aesara_on_import() -> None:
    """Mend the parts of Aesara that are loaded now, and the others when they load."""
    for logger, notice in NEEDLESS_NOTICES.items():
        _silence(logger, notice)
    for name in [name for name in MODULE_PATCHES if name in sys.modules]:
        _patch(name)
    sys.meta_path.insert(0, _PatchingFinder())
