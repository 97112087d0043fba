"""Which variables Python 2 code could see and set."""

import ast
import builtins
import sys
from collections.abc import Callable
from typing import Any

from seqlm.compat.helpers import call, helper
from seqlm.compat.libraries.rewriting import within_scope

_OWN_SCOPES = ast.ClassDef, ast.DictComp, ast.GeneratorExp, ast.Lambda, ast.ListComp, ast.SetComp


def patch(scope: ast.Module | ast.FunctionDef) -> None:
    read = _read_outside_their_loops(scope)
    for statement in scope.body:
        _leak_loop_variables(statement, read)
    if isinstance(scope, ast.FunctionDef):
        _patch_declarations(scope)
        _see_what_exec_sets(scope)


def patch_class(definition: ast.ClassDef) -> None:
    """A list comprehension saw the variables of the class around it."""
    defined: set[str] = set()
    for statement in definition.body:
        if isinstance(statement, ast.Assign):
            for node in [n for n in within_scope(statement) if isinstance(n, ast.ListComp)]:
                names = ", ".join(sorted(defined & _names(node, ast.Load)))
                wrapped = ast.parse(f"(lambda {names}: {ast.unparse(node)})({names})", mode="eval")
                _turn_into(node, ast.increment_lineno(wrapped.body, node.lineno - 1))
            defined |= {name for target in statement.targets for name in _names(target, ast.Store)}


def _names(tree: ast.AST, use: type[ast.expr_context]) -> set[str]:
    return {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, use)}


def _see_what_exec_sets(function: ast.FunctionDef) -> None:
    """`exec` could give a function new variables."""
    nodes = [node for statement in function.body for node in within_scope(statement)]
    calls = (node.func for node in nodes if isinstance(node, ast.Call) and len(node.args) == 1)
    if not any(isinstance(called, ast.Name) and called.id == "exec" for called in calls):
        return
    own = _names(function, ast.Store) | {
        a.arg for a in ast.walk(function) if isinstance(a, ast.arg)
    }
    own |= {*dir(builtins)}
    for node in nodes:
        if isinstance(node, ast.Name) and node.id not in own and not node.id.startswith("__"):
            otherwise = ast.parse(f"lambda: {node.id}", mode="eval").body
            ast.increment_lineno(otherwise, node.lineno - 1)
            _turn_into(node, call(variable, ast.Constant(node.id), otherwise))


@helper
def variable(name: str, otherwise: Callable[[], Any]) -> Any:
    own = sys._getframe(1).f_locals
    return own[name] if name in own else otherwise()


def _patch_declarations(function: ast.FunctionDef) -> None:
    """A function could say `global` after it had used the name, and could `import *`."""
    declared = []
    for node in list(within_scope(function)):
        if isinstance(node, ast.Global):
            declared += node.names
            _turn_into(node, ast.Pass())
        elif isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            run = ast.parse(f"exec({ast.unparse(node)!r}, globals())").body[0]
            _turn_into(node, ast.increment_lineno(run, node.lineno - 1))
    if declared:
        function.body.insert(ast.get_docstring(function) is not None, ast.Global(declared))


def _turn_into(node: Any, other: ast.AST) -> None:
    node.__class__ = type(other)
    vars(node).update(vars(other))


def _read_outside_their_loops(node: ast.AST) -> set[str]:
    """The names that are used anywhere but in a comprehension over them."""
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Store) else {node.id}
    if isinstance(node, ast.AugAssign):
        return _names(node, ast.expr_context)
    read = set().union(*map(_read_outside_their_loops, ast.iter_child_nodes(node)))
    if isinstance(node, ast.DictComp | ast.GeneratorExp | ast.ListComp | ast.SetComp):
        read -= _names(node.generators[0].target, ast.Store)
        read |= _read_outside_their_loops(node.generators[0].iter)
    return read


def _leak_loop_variables(node: ast.AST, read: set[str]) -> None:
    """The variables of a list comprehension belonged to the function around it."""
    if isinstance(node, ast.ListComp):
        targets = {name for loop in node.generators for name in _names(loop.target, ast.Store)}
        if not read & (targets | {"eval", "exec", "globals", "locals", "vars"}):
            return
        for number, loop in enumerate(node.generators):
            leaks: list[ast.expr] = []
            for name in ast.walk(loop.target):
                if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store):
                    leaked, name.id = name.id, f"__seqlm_{name.id}{number}__"
                    value = ast.Name(name.id, ast.Load())
                    leaks.append(ast.NamedExpr(ast.Name(leaked, ast.Store()), value))
            loop.ifs.insert(0, ast.Tuple([*leaks, ast.Constant(None)], ast.Load()))
    elif not isinstance(node, (*_OWN_SCOPES, ast.FunctionDef)):
        for child in ast.iter_child_nodes(node):
            _leak_loop_variables(child, read)
