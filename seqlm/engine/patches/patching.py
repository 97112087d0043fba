"""The two tables of patches, and the ways in which an entry takes hold.

A function that patches gives its reason in the first paragraph of its docstring.
`tools/patch_table.py` writes the manual's list from the tables.
"""

import sys
from collections import defaultdict
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias, TypeVar

Original: TypeAlias = Callable[..., Any]
ModulePatch: TypeAlias = Callable[[Any], None]
Declared = TypeVar("Declared", bound=Callable[..., object])

AWAITING_MODULE: dict[str, list[ModulePatch]] = defaultdict(list)


class Patch(NamedTuple):
    targets: tuple[str, ...]
    reason: str
    test: str
    """The name of a test that fails without it."""


class Table(list[Patch]):
    """Each method declares an entry. `owners` is one object or a tuple; `names` may be several."""

    def declare(self, *targets: str, test: str) -> Callable[[Declared], Declared]:
        """For a function that is put in place by other means."""

        def add(patch: Declared) -> Declared:
            self.append(Patch(targets, (patch.__doc__ or "").partition("\n\n")[0], test))
            return patch

        return add

    def around(self, owners: object, names: str, *, test: str) -> Callable[[Original], Original]:
        """Put the function in their place. It gets the original as its first argument."""

        def replace(patch: Original) -> Original:
            places = [(owner, name) for owner in _several(owners) for name in names.split()]
            for owner, name in places:
                around(owner, name)(patch)
            return self.declare(*(_target(*place) for place in places), test=test)(patch)

        return replace

    def assign(self, owner: object, reason: str, /, *, test: str, **values: object) -> None:
        """Give the owner these attributes."""
        for name, value in values.items():
            setattr(owner, name, value)
        self.append(Patch(tuple(_target(owner, name) for name in values), reason, test))

    def on_load(
        self, module: str, *names: str, test: str, only_if: Callable[[], bool] = lambda: True
    ) -> Callable[[ModulePatch], ModulePatch]:
        """Call the function with the module once that has run, so as not to import it."""

        def register(patch: ModulePatch) -> ModulePatch:
            when_loaded(module, lambda loaded: patch(loaded) if only_if() else None)
            return self.declare(*(names or [module]), test=test)(patch)

        return register


FAULTS = Table()
"""Aesara's faults, which `import seqlm` patches for everyone."""
MEANINGS = Table()
"""Theano's meanings, which `import theano` adds. None changes what plain Aesara code computes."""


def when_loaded(module: str, patch: ModulePatch) -> None:
    AWAITING_MODULE[module].append(patch)
    if module in sys.modules:
        patch(sys.modules[module])


def around(owner: object, name: str) -> Callable[[Original], Original]:
    """`Table.around`, for use within a declared patch."""

    def replace(patch: Original) -> Original:
        original = getattr(owner, name)

        @wraps(original)
        def patched(*arguments: object, **options: object) -> object:
            return patch(original, *arguments, **options)

        for holder in _importers(name, original) if isinstance(owner, ModuleType) else [owner]:
            setattr(holder, name, patched)
        return patch

    return replace


def _importers(name: str, function: Original) -> list[ModuleType]:
    packages = "aesara", "seqlm"
    modules = (module for key, module in sys.modules.copy().items() if key.startswith(packages))
    return [module for module in modules if module and vars(module).get(name) is function]


def _several(owners: object) -> tuple[object, ...]:
    return owners if isinstance(owners, tuple) else (owners,)


def _target(owner: object, name: str) -> str:
    """A rewrite goes by its own name, and not by that of the attribute that holds its function."""
    label = getattr(owner, "__name__", None) or str(owner)
    return label if name == "fn" and not isinstance(owner, type) else f"{label}.{name}"
