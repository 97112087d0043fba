"""Write a long list of arguments once, and have `help`, editors and mypy still see each of them."""

import inspect
from collections.abc import Callable
from typing import TypeVar

Function = TypeVar("Function", bound=Callable[..., object])


def passes_on(target: Callable[..., object]) -> Callable[[Function], Function]:
    """Add to a function's signature the arguments that its `*args` and `**options` give `target`.

    Those that `target` takes only by position are the function's to fill.
    """

    def decorate(function: Function) -> Function:
        own = inspect.signature(function).parameters
        theirs = inspect.signature(target).parameters.values()
        more = [p for p in theirs if p.name not in own and p.kind != p.POSITIONAL_ONLY]
        parameters = sorted([*own.values(), *more], key=lambda p: p.kind)
        signature = inspect.signature(function).replace(parameters=parameters)
        vars(function)["__signature__"] = signature
        types = {p.name: p.annotation for p in parameters if p.annotation is not p.empty}
        function.__annotations__ = types | {"return": signature.return_annotation}
        return function

    return decorate
