"""Write a long list of arguments once, and have `help`, editors and mypy still see each of them."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Bundle = TypeVar("Bundle")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., object])


def arguments_of(
    bundle: Callable[Arguments, Bundle], described: str
) -> Callable[[Callable[[Bundle], Result]], Callable[Arguments, Result]]:
    """Turn a function of one dataclass into a function of its fields, which are `described`."""

    def decorate(function: Callable[[Bundle], Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def spread(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            return function(bundle(*args, **keywords))

        _, *fields = inspect.signature(vars(bundle)["__init__"]).parameters.values()
        spread.__doc__ = f"{inspect.getdoc(function)}\n\n{described}"
        return _declared(spread, fields)

    return decorate


def passes_on(target: Callable[..., object]) -> Callable[[Function], Function]:
    """Add to a function's signature the arguments that its `*args` and `**options` give `target`.

    Those that `target` takes only by position are the function's to fill.
    """

    def decorate(function: Function) -> Function:
        own = inspect.signature(function).parameters
        theirs = inspect.signature(target).parameters.values()
        more = [p for p in theirs if p.name not in own and p.kind != p.POSITIONAL_ONLY]
        return _declared(function, sorted([*own.values(), *more], key=lambda p: p.kind))

    return decorate


def _declared(function: Function, parameters: list[inspect.Parameter]) -> Function:
    plain = [p.replace(annotation=_without_notes(p.annotation)) for p in parameters]
    signature = inspect.signature(function).replace(parameters=plain)
    vars(function)["__signature__"] = signature
    types = {p.name: p.annotation for p in plain if p.annotation is not p.empty}
    function.__annotations__ = types | {"return": signature.return_annotation}
    return function


def _without_notes(annotation: object) -> object:
    return vars(annotation)["__origin__"] if hasattr(annotation, "__metadata__") else annotation
