"""Gradients that Aesara gets wrong, or cannot build."""

from typing import Any

import aesara.scalar as aes

from seqlm.engine.mends.patching import Original, around


@around(aes.Switch, "L_op")
def _switch_between_integers(gradient: Original, *arguments: Any) -> list[Any]:
    """Aesara gives Python's zeros where variables are due."""
    terms = gradient(*arguments)
    return [terms[0] if isinstance(term, float) else term for term in terms]
