"""`%load_ext seqlm.compat`: run the cells of an old notebook."""

import ast
import re
import sys
from pathlib import Path
from typing import Any

from seqlm.compat.importing import GuestFinder
from seqlm.compat.libraries.standard import fork_workers
from seqlm.compat.loading import builtins_of
from seqlm.compat.origins import Origins
from seqlm.compat.python2.dialect import futures
from seqlm.compat.translation import rewritten
from seqlm.core.errors import ArgumentError


class OldCells:
    """Takes the place of an IPython shell's parser, which `%time` and its like use too."""

    def __init__(self, shell: Any) -> None:
        self._shell, self._version = shell, 2
        self._futures: set[str] = set()
        self._finder = GuestFinder(Origins([Path.cwd()]), None, self._version)
        self._finder.restore_names()
        self._finder.install()
        fork_workers()
        shell.compile.ast_parse = self.parse
        shell.register_magic_function(self.choose, "line", "old_python")
        print("Cells now run as Python 2. For Python 3, use: %old_python 3", file=sys.stderr)

    def choose(self, line: str) -> None:
        """`%old_python 2` or `%old_python 3`: the meaning of the cells that parse as both."""
        if not re.fullmatch("[23]", line.strip()):
            raise ArgumentError(f"%old_python takes 2 or 3, not {line.strip()!r}")
        self._version = int(line)
        self._finder.assume(self._version)

    def parse(self, source: str, filename: str = "<unknown>", symbol: str = "exec") -> ast.Module:
        """What a cell imports from `__future__` holds for the later ones."""
        first = f"from __future__ import {', '.join(sorted(self._futures))}" * bool(self._futures)
        try:
            tree, version, _ = rewritten(f"{first}\n{source}".encode(), filename, self._version, 2)
        except SyntaxError as error:
            error.lineno = error.lineno and error.lineno - 1
            raise
        self._futures |= futures(tree)
        del tree.body[: bool(first)]
        for node in ast.walk(tree):
            for place in {"lineno", "end_lineno"} & vars(node).keys():
                setattr(node, place, max(1, (getattr(node, place) or 1) - 1))
        self._shell.user_global_ns["__builtins__"] = builtins_of(version or 3, False)
        return tree
