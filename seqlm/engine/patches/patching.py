"""The two ways in which a patch takes hold."""

import sys
from collections import defaultdict
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any, TypeAlias

Original: TypeAlias = Callable[..., Any]
ModulePatch: TypeAlias = Callable[[Any], None]

MODULE_PATCHES: dict[str, list[ModulePatch]] = defaultdict(list)


def on_load(name: str) -> Callable[[ModulePatch], ModulePatch]:
    """Have the function called with the module `name`, as soon as that has run."""

    def register(patch: ModulePatch) -> ModulePatch:
        MODULE_PATCHES[name].append(patch)
        return patch

    return register


def around(owner: Any, name: str) -> Callable[[Original], Original]:
    """Put the function in the place of `owner.name`. It gets the original as its first argument."""

    def replace(patch: Original) -> Original:
        original = getattr(owner, name)

        @wraps(original)
        def patched(*arguments: Any, **options: Any) -> Any:
            return patch(original, *arguments, **options)

        for holder in _importers(name, original) if isinstance(owner, ModuleType) else [owner]:
            setattr(holder, name, patched)
        return patch

    return replace


def _importers(name: str, function: Original) -> list[ModuleType]:
    modules = (module for key, module in sys.modules.copy().items() if key.startswith("aesara"))
    return [module for module in modules if module and vars(module).get(name) is function]
