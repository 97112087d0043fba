"""The functions for colour maps and styles that Matplotlib has removed."""

from importlib import import_module
from types import ModuleType
from typing import Any


def register_cmap(name: str | None = None, cmap: Any = None) -> None:
    import_module("matplotlib").colormaps.register(cmap, name=name, force=True)


def get_cmap(name: Any = None, lut: int | None = None) -> Any:
    colours = import_module("matplotlib").colormaps.get_cmap(name)
    return colours if lut is None else colours.resampled(lut)


def changes(module: ModuleType) -> dict[str, object]:
    return {"get_cmap": get_cmap, "register_cmap": register_cmap}


def changes_of_style(style: ModuleType) -> dict[str, object]:
    return {"core": getattr(style, "core", style)}
