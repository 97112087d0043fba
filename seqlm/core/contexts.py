"""Device names, and TheanoLM's contexts: names of one's own for devices."""

import os
import re
import shlex
from typing import NamedTuple

from seqlm.core.errors import ArgumentError

CPU = "cpu"
_DEVICE = re.compile(r"cpu|(cuda|gpu)[0-9]*|xla:[0-9]+")

_given: dict[str, str] | None = None


class Preferred(NamedTuple):
    """Devices that a file names. If they are absent, the CPU is used, with a warning."""

    names: tuple[str, ...]


def is_device_name(name: str) -> bool:
    return _DEVICE.fullmatch(name) is not None


def parse_contexts(text: str, source: str) -> dict[str, str]:
    """Read a map such as `dev0->cuda0;dev1->cuda1`."""
    contexts: dict[str, str] = {}
    for entry in filter(str.strip, text.split(";")):
        name, _, device = (part.strip() for part in entry.partition("->"))
        if not name or not device or "->" in device:
            raise ArgumentError(
                f"{source}: expected NAME->DEVICE, as in dev0->cuda0, not {entry!r}"
            )
        if is_device_name(name) or name in contexts:
            raise ArgumentError(f"{source}: {name!r} already names a device")
        contexts[name] = device
    return contexts


def set_contexts(text: str | None) -> None:
    """Use this map in place of the one in `THEANO_FLAGS` or, given None, use that one again."""
    global _given
    _given = None if text is None else parse_contexts(text, "--contexts")


def contexts() -> dict[str, str]:
    """The map in force."""
    if _given is not None:
        return _given
    return parse_contexts(_theano_flags().get("contexts", ""), "THEANO_FLAGS")


def configured_default() -> str | None:
    """The device for layers that name none: that of `THEANO_FLAGS`, or else the first context."""
    return _theano_flags().get("device") or next(iter(contexts()), None)


def split_flags(text: str) -> list[tuple[str, str, str]]:
    """The key, the "=" and the value of each item of `a=1,b="2"`. Raises ValueError."""
    items = shlex.shlex(text, posix=True)
    items.whitespace, items.whitespace_split, items.commenters = ",", True, ""
    parts = (item.partition("=") for item in items if item.strip())
    return [(key.strip(), equals, value.strip()) for key, equals, value in parts]


def _theano_flags() -> dict[str, str]:
    try:
        return {key: value for key, _, value in split_flags(os.environ.get("THEANO_FLAGS", ""))}
    except ValueError as error:
        raise ArgumentError(f"THEANO_FLAGS: {str(error).lower()}") from None
