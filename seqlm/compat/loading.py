"""Load old code translated, with the built-ins and the libraries that it was written for."""

import builtins
import sys
from collections.abc import Sequence
from functools import cache
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from seqlm.compat import libraries, python2
from seqlm.compat.crossing import VERSION
from seqlm.compat.helpers import HELPERS
from seqlm.compat.origins import PROJECT, Origins
from seqlm.compat.python2.dialect import version_of_module
from seqlm.compat.translation import translate
from seqlm.compat.views import Views

_VIEWS = {2: Views(libraries.CHANGES | python2.CHANGES), 3: Views(libraries.CHANGES)}

SUPPLIED: dict[str, Any] = {}
"""The removed built-ins, where only old code may have them."""


def private_view(module: ModuleType, version: int) -> ModuleType:
    """What old code of a Python sees as the module. Only that code sees a change to its `vars`."""
    return _VIEWS[version].view(module)


class OldCodeFinder(MetaPathFinder):
    """`chosen` is the Python that the user names for the project, and `guessed` its likely one."""

    def __init__(self, origins: Origins, chosen: int | None, guessed: int | None) -> None:
        self._origins, self._chosen = origins, chosen
        self._versions = {PROJECT: guessed}

    def install(self) -> None:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is None or spec.origin is None or type(spec.loader) is not SourceFileLoader:
            return spec
        if owner := self._origins.owner(name, Path(spec.origin)):
            spec.loader = OldCodeLoader(name, spec.origin, self, owner)
        return spec

    def assume(self, version: int) -> None:
        """For the project's files that are in doubt."""
        self._versions[PROJECT] = version

    def load(self, path: str, module: ModuleType, owner: str) -> None:
        self.run(path, vars(module), owner)

    def run(self, path: str, namespace: dict[str, Any], owner: str = PROJECT) -> None:
        """Execute a file. Once one of its owner's files is Python 2, so are those in doubt."""
        if owner == PROJECT and self._versions[owner] is None and namespace.get("__package__"):
            self._versions[owner] = 2 if version_of_module(Path(path)) == 2 else None
        chosen, default = self._chosen if owner == PROJECT else None, self._versions.get(owner, 3)
        code, version, implicit = translate(Path(path).read_bytes(), path, chosen, default)
        if version == 2 and self._versions.get(owner) is None:
            self._versions[owner] = 2
        namespace["__builtins__"] = builtins_of(version or 3, implicit)
        exec(code, namespace)


class OldCodeLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, finder: OldCodeFinder, owner: str) -> None:
        super().__init__(name, path)
        self._finder, self._owner = finder, owner

    def exec_module(self, module: ModuleType) -> None:
        self._finder.load(self.path, module, self._owner)


@cache
def builtins_of(version: int, implicitly_relative: bool) -> dict[str, Any]:
    def import_(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        from_c = fromlist == []  # an extension imports through the built-ins of its caller
        if implicitly_relative and level <= 0 and not from_c and _is_sibling(name, globals or {}):
            level = 1
        module = builtins.__import__(name, globals, locals, fromlist, max(level, 0))
        return _VIEWS[version].of(module)

    older = python2.BUILTINS if version == 2 else {}
    own = {"__import__": import_, VERSION: version}
    return {**vars(builtins), **SUPPLIED, **HELPERS, **libraries.BUILTINS, **older, **own}


def _is_sibling(name: str, importer: dict[str, Any]) -> bool:
    """Python 2 looked in the importer's own package first."""
    package = sys.modules.get(importer.get("__package__") or "")
    if package is None:
        return False
    spec = PathFinder.find_spec(name.partition(".")[0], getattr(package, "__path__", []))
    return bool(spec and spec.origin)
