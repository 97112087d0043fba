"""`seqlm.function`."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import aesara
from aesara.compile.function.types import Function
from aesara.compile.mode import Mode, get_default_mode
from aesara.graph.basic import Variable, graph_inputs

from seqlm.engine.devices import devices_of
from seqlm.engine.linker import NumpyLinker

# These rewrites make Ops that are fast only as C code.
_C_ONLY_REWRITES = ("BlasOpt", "c_blas", "inplace_elemwise_optimizer", "local_careduce_fusion")


def fast_mode() -> Mode:
    """Aesara's usual rewrites with `NumpyLinker`, unless the user has configured a mode."""
    mode = get_default_mode()
    return with_fast_linker(mode) if aesara.config.mode in ("Mode", "FAST_RUN") else mode


def with_fast_linker(mode: Mode) -> Mode:
    return Mode(NumpyLinker(), mode.excluding(*_C_ONLY_REWRITES).provided_optimizer)


def _variables(graph: Any) -> Iterator[Variable]:
    """The variables in a nest of outputs, updates and replacements."""
    graph = getattr(graph, "variable", graph)  # of an `Out`
    if isinstance(graph, Variable):
        yield graph
    elif isinstance(graph, Mapping | list | tuple):
        for part in graph.items() if isinstance(graph, Mapping) else graph:
            yield from _variables(part)


def mode_for(*graph: Any) -> Mode:
    """XLA if the graph holds a variable that lives on a device, and otherwise `fast_mode`."""
    if "jax" in sys.modules and any(map(devices_of, graph_inputs(list(_variables(graph))))):
        from seqlm.engine.xla.linker import xla_mode

        return xla_mode()
    return fast_mode()


def _callers_line() -> str:
    """The name that errors and profiles give a function. Aesara would take a line of this file."""
    frame = sys._getframe(2)
    if frame.f_globals.get("__name__") == "seqlm.compat.theano.compiling" and frame.f_back:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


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
    """Compile a graph as `aesara.function` does, in a mode that seldom waits for the compiler.

    A graph that holds a variable on a device is compiled for XLA, unless a `mode` is given.
    """
    return aesara.function(
        inputs,
        outputs,
        mode_for(outputs, updates, givens) if mode is None else mode,
        updates,
        givens,
        no_default_updates,
        accept_inplace,
        _callers_line() if name is None else name,
        rebuild_strict,
        allow_input_downcast,
        profile,
        on_unused_input,
    )
