"""Patch Aesara as it loads, without importing it."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from seqlm.engine import patches
from seqlm.engine.patches.loading import STAND_INS, scan_compiles, silence_notices, substituted
from seqlm.engine.patches.numpy2 import USE_OLD_NAMES, give_old_names
from seqlm.engine.patches.patching import AWAITING_MODULE, when_loaded


class _PatchingFinder:
    """Runs each patch straight after the module that it concerns."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "aesara.scan.scan_perform_ext" and not scan_compiles():
            raise ImportError("scan's C extension does not compile; it has a Python version")
        watched = name in AWAITING_MODULE or name in STAND_INS or USE_OLD_NAMES.fullmatch(name)
        spec = PathFinder.find_spec(name, path) if watched else None
        if spec is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                if USE_OLD_NAMES.fullmatch(name):
                    give_old_names(module)
                with substituted(STAND_INS.get(name, {})):
                    execute(module)
                for patch in AWAITING_MODULE.get(name, ()):
                    patch(module)

            loader.exec_module = execute_and_patch
        return spec


def _patch_the_whole(_: ModuleType) -> None:
    for name in patches.AFTER_LOADING:
        import_module(f"{patches.__name__}.{name}")


def patch_aesara_on_import() -> None:
    """Patch the parts of Aesara that are loaded now, and the others when they load."""
    silence_notices()
    sys.meta_path.insert(0, _PatchingFinder())
    when_loaded("aesara", _patch_the_whole)
