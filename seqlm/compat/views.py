"""Show old code its own version of a module, and leave the module itself as it is."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

Changes = Callable[[Any], Mapping[str, object]]
"""Given a real module, the names that old code finds in it instead of today's."""


class Views:
    """The views of the modules that `changes` names."""

    def __init__(self, changes: Mapping[str, Changes]) -> None:
        self._changes = changes
        self._made: dict[ModuleType, ModuleType] = {}

    def of(self, value: Any) -> Any:
        """The view of a module that has one. Anything else comes back as it is."""
        if not isinstance(value, ModuleType):
            return value
        return self.view(value) if value.__name__ in self._changes else self._made.get(value, value)

    def view(self, module: ModuleType) -> ModuleType:
        """The view of any module, which has one from now on."""
        if module not in self._made:
            changes = self._changes.get(module.__name__)
            self._made[module] = _View(module, changes(module) if changes else {}, self)
        return self._made[module]


class _View(ModuleType):
    __slots__ = ("_module", "_views")

    def __init__(self, module: ModuleType, names: Mapping[str, object], views: Views) -> None:
        super().__init__(module.__name__)  # before Python 3.11, only this makes the dict
        vars(self).clear()
        super().__setattr__("_module", module)
        super().__setattr__("_views", views)
        exported = getattr(module, "__all__", None) or dir(module)
        public = [name for name in (*exported, *names) if not name.startswith("_")]
        vars(self).update({"__doc__": module.__doc__, "__all__": public, **names})

    def __getattr__(self, name: str) -> Any:
        value = vars(self)[name] = self._views.of(getattr(self._module, name))
        return value

    def __setattr__(self, name: str, value: object) -> None:
        if not isinstance(value, _View):
            setattr(self._module, name, value)
        vars(self)[name] = value

    def __dir__(self) -> list[str]:
        return sorted({*dir(self._module), *vars(self)})
