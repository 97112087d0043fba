"""Keep Aesara from loading, as it starts, modules that it seldom uses."""

import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any


class Postponed(ModuleType):
    """Stands for the module, or the object within one, that it is named after."""

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(pkgutil.resolve_name(self.__name__), attribute)


@contextmanager
def replaced(name: str, stand_in: ModuleType | None) -> Iterator[None]:
    """Unless a module is loaded, importing it in the block gives `stand_in`, or fails for None."""
    sys.modules.setdefault(name, stand_in)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if sys.modules.get(name, False) is stand_in:
            del sys.modules[name]
