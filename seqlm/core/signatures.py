"""Write a long list of arguments once, and have `help`, editors and mypy still see each of them."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Bundle = TypeVar("Bundle")
Result = TypeVar("Result")


def arguments_of(
    bundle: Callable[Arguments, Bundle], described: str = ""
) -> Callable[[Callable[[Bundle], Result]], Callable[Arguments, Result]]:
    """Turn a function of one dataclass into a function of its fields, which are `described`."""

    def decorate(function: Callable[[Bundle], Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def spread(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            return function(bundle(*args, **keywords))

        _, *fields = inspect.signature(vars(bundle)["__init__"]).parameters.values()
        declare(spread, fields)
        spread.__doc__ = f"{inspect.getdoc(function)}\n\n{inspect.cleandoc(described)}".rstrip()
        return spread

    return decorate


def declare(function: Callable[..., object], parameters: list[inspect.Parameter]) -> None:
    """Show `parameters` as those of a function that takes them through `*` and `**`."""
    plain = [p.replace(annotation=_without_notes(p.annotation)) for p in parameters]
    signature = inspect.signature(function).replace(parameters=plain)
    vars(function)["__signature__"] = signature
    types = {p.name: p.annotation for p in plain if p.annotation is not p.empty}
    function.__annotations__ = types | {"return": signature.return_annotation}


def _without_notes(annotation: object) -> object:
    return vars(annotation)["__origin__"] if hasattr(annotation, "__metadata__") else annotation
