"""Tables with an entry for each kind of Op."""

from collections.abc import Mapping
from typing import TypeVar

from aesara.graph import Op

Entry = TypeVar("Entry")


def entry_for(op: Op, table: Mapping[type | str, Entry]) -> Entry | None:
    """A key is a class, or its whole name if importing its module would register rewrites.

    A subclass that a user wrote may compute something else, and has no entry.
    """
    for kind in type(op).__mro__:
        entry = table.get(kind) or table.get(f"{kind.__module__}.{kind.__name__}")
        if entry or not kind.__module__.startswith(("aesara.", "seqlm.")):
            return entry
    return None
