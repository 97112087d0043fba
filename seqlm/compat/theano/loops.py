"""`scan` and its relatives, with Theano's rule for random draws.

Every draw that the step reaches, but is not given as an argument, is made again at each step.
Aesara does that only for draws that the step creates, and then takes their default update away.
The counter of seqlm's layers is left alone, since they go by the number of the step.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import aesara
from aesara.graph.basic import graph_inputs
from aesara.scan.basic import get_updates_and_outputs
from aesara.scan.utils import until

__all__ = ["foldl", "foldr", "map", "reduce", "scan"]


def _as_in_theano(loop: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(loop)
    def adapted(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        defaults: dict[Any, Any] = {}

        def step(*arguments: Any) -> Any:
            result = fn(*arguments)
            condition, outputs, updates = get_updates_and_outputs(result)
            updates, conditions = dict(updates), [] if condition is None else [condition]
            results = [*outputs, *conditions, *updates.values()]
            roots = [variable for variable in results if isinstance(variable, aesara.Variable)]
            for variable in graph_inputs(roots, blockers=arguments):
                is_seqlms = getattr(variable.tag, "advances_once_a_call", False)
                if getattr(variable, "default_update", None) is not None and not is_seqlms:
                    defaults[variable] = variable.default_update
            if not defaults:
                return result
            return (
                outputs,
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
