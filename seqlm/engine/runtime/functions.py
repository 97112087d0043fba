"""What each element-wise function means, for NumPy or for a module `xp` with its interface."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from seqlm.engine.patches.values import power

COMPARISONS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
PREDICATES = {*COMPARISONS, "isnan", "isinf"}


def _round_away(x: Any, xp: Any) -> Any:
    whole = xp.trunc(x)
    return xp.where(xp.abs(x - whole) >= 0.5, whole + xp.sign(x), whole)


def _special(name: str, x: Any, xp: Any) -> Any:
    if xp is np:
        from scipy import special
    else:
        from jax.scipy import special
    return getattr(special, name)(x)


# The others have NumPy's names.
_OWN: dict[str, Callable[..., Any]] = {
    "power": power,
    "round_away": _round_away,
    "sigmoid": lambda x, xp: 1 / (1 + xp.exp(-x)),
    "softplus": lambda x, xp: xp.maximum(x, 0) + xp.log1p(xp.exp(-xp.abs(x))),
    "flush": lambda x, xp: xp.where(xp.abs(x) < xp.finfo(x.dtype).tiny, 0, x),
    **{name: partial(_special, name) for name in ("erf", "erfc", "gammaln")},
}


def array_function(name: str, xp: ModuleType = np) -> Callable[..., Any]:
    """Its operands have one dtype, but for the condition of `where`."""
    return partial(_OWN[name], xp=xp) if name in _OWN else getattr(xp, name)
