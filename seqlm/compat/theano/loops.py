"""`scan` and its relatives, with Theano's rules for random draws and for the states' types.

Every draw that the step reaches, but is not given as an argument, is made again at each step.
Aesara does that only for draws that the step creates, and then takes their default update away.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import aesara
import aesara.tensor as at
from aesara.graph.basic import graph_inputs
from aesara.scan.basic import get_updates_and_outputs
from aesara.scan.utils import until

from seqlm.compat.theano.tensor import patternbroadcast

__all__ = ["foldl", "foldr", "map", "reduce", "scan"]


def _typed_as_states(outputs: list[Any], outputs_info: Any) -> list[Any]:
    """Aesara knows of more axes of length 1 than Theano did, and a state must keep its type."""
    infos = outputs_info if isinstance(outputs_info, list | tuple) else [outputs_info]
    typed = list(outputs)
    for index, (output, info) in enumerate(zip(outputs, infos, strict=False)):
        initial = info.get("initial") if isinstance(info, dict) else info
        if initial is None or not isinstance(output, at.TensorVariable) or not output.ndim:
            continue
        pattern = at.as_tensor_variable(initial).broadcastable[-output.ndim :]
        if len(pattern) == output.ndim and pattern != output.broadcastable:
            typed[index] = patternbroadcast(output, pattern)
    return typed


def _as_in_theano(loop: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(loop)
    def adapted(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        defaults: dict[Any, Any] = {}
        states = inspect.signature(loop).bind(fn, *args, **kwargs).arguments.get("outputs_info")

        def step(*arguments: Any) -> Any:
            result = fn(*arguments)
            condition, outputs, updates = get_updates_and_outputs(result)
            updates, conditions = dict(updates), [] if condition is None else [condition]
            results = [*outputs, *conditions, *updates.values()]
            roots = [variable for variable in results if isinstance(variable, aesara.Variable)]
            for variable in graph_inputs(roots, blockers=arguments):
                if getattr(variable, "default_update", None) is not None:
                    defaults[variable] = variable.default_update
            typed = _typed_as_states(outputs, states)
            if not defaults and all(new is old for new, old in zip(typed, outputs, strict=True)):
                return result
            return (
                typed,
                aesara.OrderedUpdates([*(defaults | updates).items()]),
                *[until(c) for c in conditions],
            )

        try:
            return loop(step, *args, **kwargs)
        finally:
            for variable, update in defaults.items():
                variable.default_update = update

    return adapted


scan = _as_in_theano(aesara.scan)
map = _as_in_theano(aesara.map)
reduce = _as_in_theano(aesara.reduce)
foldl = _as_in_theano(aesara.foldl)
foldr = _as_in_theano(aesara.foldr)
