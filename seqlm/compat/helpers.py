"""The functions that rewritten code calls. It finds them among its built-ins."""

import ast
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

HELPERS: dict[str, Callable[..., Any]] = {}


def name_of(function: Callable[..., Any]) -> str:
    return f"__seqlm_{function.__name__}__"


def helper(function: Function) -> Function:
    HELPERS[name_of(function)] = function
    return function


def call(function: Callable[..., Any], *arguments: ast.expr) -> ast.Call:
    """The syntax tree of a call of a helper."""
    return ast.Call(ast.Name(name_of(function), ast.Load()), list(arguments), [])
