"""`exec` and `eval` before Python 3.13, when they shared the variables of their caller."""

import builtins
import sys
from collections.abc import Callable
from functools import partial
from typing import Any


def _in_callers_scope(run: Callable[..., Any], source: Any, *scopes: Any, **named: Any) -> Any:
    caller = sys._getframe(1)
    if not scopes and not named:
        scopes = caller.f_globals, caller.f_locals
    return run(source, *scopes, **named)


BUILTINS = {run.__name__: partial(_in_callers_scope, run) for run in (builtins.eval, builtins.exec)}
