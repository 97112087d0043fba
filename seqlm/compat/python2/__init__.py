"""Python 2 on Python 3: `syntax` parses it, `rewriting` and the other modules give its meaning."""

from seqlm.compat.python2.functions import BUILTINS
from seqlm.compat.python2.modules import CHANGES

__all__ = ["BUILTINS", "CHANGES"]
