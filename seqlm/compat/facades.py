"""Modules that hold no code, and only say where each of their names lives today."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_ABSENT = object()


@dataclass(frozen=True)
class Contents:
    """What an old module holds.

    `picks` gives single names as "module:name". Any other name is sought in `sources`, in order,
    and then as an attribute of the module `last_resort`.
    """

    sources: Sequence[str] = ()
    picks: Mapping[str, str] = field(default_factory=dict)
    last_resort: str = ""


def picked(module: str, names: str = "", **renamed: str) -> dict[str, str]:
    """Picks from one module: the `names` as they are, and the others as old="new"."""
    pairs = {**{name: name for name in names.split()}, **renamed}
    return {old: f"{module}:{new}" for old, new in pairs.items()}


class FacadeFinder(MetaPathFinder, Loader):
    """Serves an old package and its modules."""

    def __init__(
        self,
        package: str,
        modules: Mapping[str, Contents],
        advice: Callable[[str], str],
        prepare: Callable[[], None],
    ) -> None:
        self.package = package
        self.modules = modules
        self.advice = advice
        self.prepare = prepare

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Every facade is a package, so that `from a import b` comes here when `b` is missing.
        # Python would otherwise put its own message in the place of the advice.
        if name.partition(".")[0] != self.package:
            return None
        return ModuleSpec(name, self, origin="seqlm.compat", is_package=True)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        if spec.name not in self.modules:
            raise ImportError(self.refusal(spec.name), name=spec.name)
        return _Facade(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == self.package:
            self.prepare()

    def published(self, module: str, name: str, value: object) -> object:
        """What old code gets for the value that was found."""
        return value

    def refusal(self, name: str) -> str:
        return f"seqlm.compat does not provide {name}: {self.advice(name)}"


class _Facade(ModuleType):
    """Finds each name when it is first used."""

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return sorted(set(_public_names(self)))
        value = _find(self, name)
        if value is _ABSENT:
            raise AttributeError(_finder(self).refusal(f"{self.__name__}.{name}"))
        value = vars(self)[name] = _finder(self).published(self.__name__, name, value)
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the module theano.tensor.sort must not hide the function of that name.
        if not isinstance(value, _Facade):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *_public_names(self)})


def _finder(facade: Any) -> FacadeFinder:
    return facade.__loader__


def _find(facade: _Facade, name: str) -> Any:
    modules = _finder(facade).modules
    contents = modules[facade.__name__]
    if name in contents.picks:
        source, _, attribute = contents.picks[name].partition(":")
        return _attribute(source, attribute) if attribute else import_quietly(source)
    if f"{facade.__name__}.{name}" in modules:
        return import_module(f"{facade.__name__}.{name}")
    if name.startswith("__"):
        return _ABSENT
    found = (_attribute(source, name) for source in contents.sources if _provides(source, name))
    value = next(found, _ABSENT)
    if value is _ABSENT and contents.last_resort:
        return _attribute(contents.last_resort, name)
    return value


def _public_names(facade: _Facade) -> Iterator[str]:
    modules = _finder(facade).modules
    contents = modules[facade.__name__]
    yield from (name for name in contents.picks if not name.startswith("_"))
    for module in modules:
        parent, _, name = module.rpartition(".")
        if parent == facade.__name__:
            yield name
    for source in contents.sources:
        names = dict(vars(import_quietly(source)))
        if isinstance(deprecated := names.get("DEPRECATED_NAMES"), list):
            names.update((name, value) for name, _, value in deprecated)
        for name, value in names.items():
            home = str(getattr(value, "__module__", ""))
            # Aesara's `abs` is new, and a star import of it would hide the built-in one.
            public = not name.startswith("_") and name != "abs" and _provides(source, name)
            if public and home.startswith(("aesara", "seqlm")):
                yield name


def _provides(source: str, name: str) -> bool:
    if source.startswith("seqlm."):
        return name in import_quietly(source).__all__
    return _attribute(source, name) is not _ABSENT


def _attribute(source: str, name: str) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # the old names are the point
        return getattr(import_module(source), name, _ABSENT)


def import_quietly(source: str) -> ModuleType:
    """Import a module that Aesara has deprecated."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return import_module(source)
