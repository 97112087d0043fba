"""The public interface as lines. `python -m tests.interface` adds new ones to the record."""

import inspect
import re
from importlib import import_module
from pathlib import Path

from seqlm import commands

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RECORD = Path(__file__).with_name("interface.txt")
PACKAGES = ["compat", "estimator", "lattice", "migrate", "network", "nn", "nn.initializers"]
PACKAGES += ["optim", "optim.schedules", "ranks", "scoring", "text", "training"]


def public_objects():
    modules = [import_module(name) for name in ["seqlm", *(f"seqlm.{p}" for p in PACKAGES)]]
    return {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}


def manual_names():
    text = " ".join(page.read_text("utf-8") for page in PAGES)
    return set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))))


def describe(name, item):
    """One line for each argument, so that adding an optional one leaves the others' lines alone."""
    yield name
    try:
        parameters = inspect.signature(item).parameters.values()
    except (TypeError, ValueError):
        return
    for position, parameter in enumerate(p for p in parameters if p.name != "self"):
        place = position if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD else "*"
        default = parameter.default
        plain = default is None or isinstance(default, bool | int | float | str | tuple)
        shown = "" if default is parameter.empty else f"={default!r}" if plain else "=..."
        yield f"{name}({place}: {parameter.name}{shown})"


def interface():
    """A class's members count if the manual names them, or the record has them."""
    seen, documented, recorded = set(), manual_names(), set(RECORD.read_text("utf-8").splitlines())
    for name, item in public_objects().items():
        if id(item) in seen or inspect.ismodule(item):
            yield name
            continue
        seen.add(id(item))
        yield from describe(name, item)
        for member in dir(item) if inspect.isclass(item) else ():
            owner = next((cls for cls in item.__mro__ if member in vars(cls)), object)
            exported_base = owner is not item and id(owner) in map(id, public_objects().values())
            is_own = owner.__module__.startswith("seqlm") and not exported_base
            if f"{name}.{member}" in recorded or (
                is_own and member in documented and member[0] != "_"
            ):
                yield from describe(f"{name}.{member}", getattr(item, member))
    for command in commands._COMMANDS:
        parser = commands._parser(command)._subparsers._group_actions[0].choices[command]
        yield from (f"seqlm {command} {flag}" for flag in parser._option_string_actions)


if __name__ == "__main__":
    recorded = RECORD.read_text("utf-8").splitlines() if RECORD.exists() else []
    RECORD.write_text("".join(f"{line}\n" for line in sorted({*recorded, *interface()})), "utf-8")
