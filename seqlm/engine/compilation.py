"""`seqlm.function`."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import aesara
from aesara.compile import In, Out
from aesara.compile import mode as modes
from aesara.compile.function.types import Function
from aesara.compile.profiling import ProfileStats
from aesara.graph.basic import Variable, graph_inputs

from seqlm.engine.runtime.linker import fast_mode
from seqlm.engine.variables import devices_of

Graph: TypeAlias = "Variable | Out | Sequence[Variable | Out] | Mapping[str, Variable | Out] | None"
Pairs: TypeAlias = "Mapping[Variable, Variable] | Iterable[tuple[Variable, Variable]] | None"


def _variables(graph: object) -> Iterator[Variable]:
    """The variables in a nest of outputs, updates and replacements."""
    graph = getattr(graph, "variable", graph)  # of an `Out`
    if isinstance(graph, Variable):
        yield graph
    elif isinstance(graph, Mapping | list | tuple):
        for part in graph.items() if isinstance(graph, Mapping) else graph:
            yield from _variables(part)


def mode_for(*graph: object) -> modes.Mode:
    """XLA if the graph holds a variable that lives on a device, and otherwise `fast_mode`."""
    if "jax" in sys.modules and any(map(devices_of, graph_inputs(list(_variables(graph))))):
        from seqlm.engine.xla.linker import xla_mode

        return xla_mode()
    return fast_mode()


def callers_line() -> str:
    """The name that errors and profiles give a function: the line that called this one's caller."""
    frame = sys._getframe(2)
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def function(
    inputs: Sequence[Variable | In],
    outputs: Graph = None,
    mode: modes.Mode | str | None = None,
    updates: Pairs = None,
    givens: Pairs = None,
    no_default_updates: bool | Sequence[Variable] = False,
    accept_inplace: bool = False,
    name: str | None = None,
    rebuild_strict: bool = True,
    allow_input_downcast: bool | None = None,
    profile: ProfileStats | bool | str | None = None,
    on_unused_input: str | None = None,
) -> Function:
    """Compile a graph as `aesara.function` does, to run in one call and without the C compiler.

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
        callers_line() if name is None else name,
        rebuild_strict,
        allow_input_downcast,
        profile,
        on_unused_input,
    )
