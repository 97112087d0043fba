"""`theano.function`, `shared`, `clone` and their like, with the old arguments."""

from typing import Any

import aesara
import aesara.compile.mode as modes
import numpy as np
from aesara.compile import ops
from aesara.graph.basic import clone_replace
from aesara.printing import debugprint as print_graph

from seqlm.compat.theano.convolution import REWRITES_TO_C
from seqlm.compat.theano.placing import on_its_device
from seqlm.core.errors import SeqlmError
from seqlm.engine import compilation
from seqlm.engine.runtime.linker import fast_mode, on_the_runtime

__all__ = ["Param", "ProfileMode", "as_op", "clone", "debugprint", "function", "shared"]


def choose_default_mode() -> None:
    """Make seqlm's mode the default, for `eval` and `scan` too, unless a linker is configured."""
    modes.instantiated_default_mode = None
    mode = modes.get_default_mode()
    if not _linker_is_configured():
        mode = fast_mode()
    modes.instantiated_default_mode = mode.excluding(*REWRITES_TO_C)


def _linker_is_configured() -> bool:
    return aesara.config.linker != aesara.config._config_var_dict["linker"].default


def function(inputs: Any, outputs: Any = None, mode: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Compile a graph."""
    if mode is None or (mode == "FAST_RUN" and aesara.config.mode in ("Mode", "FAST_RUN")):
        mode = modes.get_default_mode() if _linker_is_configured() else None
    elif mode == "FAST_COMPILE":
        mode = modes.get_mode(mode).excluding(*REWRITES_TO_C)
    elif type(mode) is modes.Mode and mode.provided_linker == "cvm":  # it was Theano's default
        mode = on_the_runtime(mode)
    if len(args) < 5 and kwargs.get("name") is None:
        kwargs["name"] = compilation.callers_line()
    compiled = compilation.function(inputs, outputs, mode, *args, **kwargs)
    compiled.from_theano = True
    return compiled


def shared(
    value: Any,
    name: str | None = None,
    strict: bool = False,
    allow_downcast: bool | None = None,
    **kwargs: Any,
) -> Any:
    """Make a shared variable on the device that `target` or the settings name, if it is there."""
    target = kwargs.pop("target", None)
    if (pattern := kwargs.pop("broadcastable", None)) is not None and np.ndim(value):
        kwargs["shape"] = [1 if broadcasts else None for broadcasts in pattern]
    if isinstance(value, np.bool_):
        value = bool(value)
    return on_its_device(aesara.shared(value, name, strict, allow_downcast, **kwargs), target)


class Param(aesara.In):
    """The older name of `In`, whose `value` was called `default`."""

    def __init__(
        self,
        variable: Any,
        default: Any = None,
        name: str | None = None,
        mutable: bool = False,
        strict: bool = False,
        allow_downcast: bool | None = None,
        implicit: bool | None = None,
        borrow: bool | None = None,
    ) -> None:
        options = {"allow_downcast": allow_downcast, "implicit": implicit, "borrow": borrow}
        super().__init__(variable, name, default, mutable=mutable, strict=strict, **options)
        self.default = default


class ProfileMode:
    """Scripts import this whether or not they go on to use it."""

    def __init__(self, *arguments: object, **options: object) -> None:
        raise SeqlmError("ProfileMode is gone; use theano.function(..., profile=True)")


def clone(
    output: Any,
    replace: Any = None,
    strict: bool = True,
    share_inputs: bool = True,
    copy_inputs: bool | None = None,
) -> Any:
    """Copy a graph, with some variables replaced. `copy_inputs` is `share_inputs`'s older name."""
    shares = share_inputs if copy_inputs is None else copy_inputs
    return clone_replace(output, replace, rebuild_strict=strict, copy_inputs_over=shares)


def as_op(itypes: Any, otypes: Any, infer_shape: Any = None) -> Any:
    """Turn a Python function into an Op."""
    return ops.as_op(itypes, otypes, infer_shape and (lambda _, *rest: infer_shape(*rest)))


def debugprint(
    obj: Any,
    depth: int = -1,
    print_type: bool = False,
    file: Any = None,
    ids: str = "CHAR",
    stop_on_name: bool = False,
    done: Any = None,
    print_storage: bool = False,
    used_ids: Any = None,
) -> Any:
    """Print a graph as text."""
    return print_graph(
        obj, depth, print_type, file, ids, stop_on_name, done, print_storage, used_ids
    )
