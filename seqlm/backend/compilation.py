"""`seqlm.function`."""

from typing import Any

import aesara
from aesara.compile.function.types import Function
from aesara.compile.mode import Mode, get_default_mode

from seqlm.backend.linker import NumpyLinker

# These rewrites make Ops that are fast only as C code.
_C_ONLY_REWRITES = ("BlasOpt", "c_blas", "inplace_elemwise_optimizer", "local_careduce_fusion")


def fast_mode() -> Mode:
    """Aesara's usual rewrites with `NumpyLinker`, unless the user has configured a mode."""
    mode = get_default_mode()
    if aesara.config.mode not in ("Mode", "FAST_RUN"):
        return mode
    return Mode(NumpyLinker(), mode.excluding(*_C_ONLY_REWRITES).provided_optimizer)


def function(
    inputs: Any,
    outputs: Any = None,
    mode: Any = None,
    updates: Any = None,
    givens: Any = None,
    no_default_updates: Any = False,
    accept_inplace: bool = False,
    name: str | None = None,
    rebuild_strict: bool = True,
    allow_input_downcast: bool | None = None,
    profile: Any = None,
    on_unused_input: str | None = None,
) -> Function:
    """Compile a graph as `aesara.function` does, in a mode that seldom waits for the compiler."""
    return aesara.function(
        inputs,
        outputs,
        fast_mode() if mode is None else mode,
        updates,
        givens,
        no_default_updates,
        accept_inplace,
        name,
        rebuild_strict,
        allow_input_downcast,
        profile,
        on_unused_input,
    )
