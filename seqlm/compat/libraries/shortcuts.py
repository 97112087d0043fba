"""Spare the calls of helpers where Python's own types are at hand.

A call costs several times what `i + 1` does. So `add(i, 1)` becomes `i + 1 if type(i) in NUMBERS
else add(i, 1)`, in the code that may run often: that of functions and of loops.
"""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

from seqlm.compat.helpers import HELPERS, name_of

NUMBERS: set[type] = {bool, float, int}
PLAIN: set[type] = {*NUMBERS, bytes, dict, list, range, set, str, tuple, type(None)}
"""The types that no helper of a library is concerned with."""


class _Shortcut(NamedTuple):
    code: str
    kinds: dict[str, set[type]]
    condition: str


_SHORTCUTS: dict[str, _Shortcut] = {}
_OPERANDS = "abcd"
# The other names that the code of a shortcut may use. `n` is a variable of its own.
_NAMES = {name: f"__seqlm_{name}__" for name in ("int", "n", "type")}
HELPERS.update({name_of(int): int, name_of(type): type})


def shortcut(helper: Callable[..., Any], code: str, condition: str = "", **kinds: Any) -> None:
    """`code` does the helper's work if its arguments `a`, `b` and `c` have exactly these types."""
    _SHORTCUTS[name_of(helper)] = _Shortcut(code, kinds, condition)
    HELPERS.update({_name_of_kinds(name_of(helper), name): kinds[name] for name in kinds})


def _name_of_kinds(helper: str, operand: str) -> str:
    return f"{helper}{operand}__"


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _bind(name: str, value: ast.expr) -> ast.NamedExpr:
    return ast.NamedExpr(ast.Name(name, ast.Store()), value)


def _has_kind(value: ast.expr, kinds: str) -> ast.expr:
    return ast.Compare(ast.Call(_load(_NAMES["type"]), [value], []), [ast.In()], [_load(kinds)])


def _evident_type(node: ast.expr) -> type | None:
    match node:
        case ast.Constant(value) | ast.UnaryOp(ast.USub(), ast.Constant(value)):
            return type(value)
        case ast.Call(ast.Name("len")):
            return int
    return None


def _filled(code: str, operands: dict[str, ast.expr]) -> Any:
    class Filling(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return operands.get(node.id) or ast.Name(_NAMES.get(node.id, node.id), node.ctx)

    [statement] = ast.parse(code).body
    for node in ast.walk(statement):  # so that it gets the place of the call
        for field in node._attributes:
            vars(node).pop(field, None)
    filled = Filling().visit(statement)
    return filled.value if isinstance(filled, ast.Expr) else filled


class Shortcuts(ast.NodeTransformer):
    """An operand that is more than a name needs a variable, which only a loop is worth."""

    def __init__(self) -> None:
        self._numbers = count()
        self._in_function = self._in_loop = False
        self._may_bind = True

    @contextmanager
    def _within(self, **state: bool) -> Iterator[None]:
        before = {name: getattr(self, name) for name in state}
        vars(self).update(state)
        yield
        vars(self).update(before)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        names = {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}
        is_watched = bool(names & {"locals", "vars"})
        with self._within(_in_function=True, _in_loop=False, _may_bind=not is_watched):
            node.body = [*map(self.visit, node.body)]
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        with self._within(_may_bind=False):
            return self.generic_visit(node)

    def visit_For(self, node: ast.AST) -> ast.AST:
        with self._within(_in_loop=True):
            return self.generic_visit(node)

    visit_DictComp = visit_GeneratorExp = visit_ListComp = visit_SetComp = visit_While = visit_For

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        with self._within(_may_bind=False):  # Python allows no assignment here
            node.iter = self.visit(node.iter)
        node.ifs = [*map(self.visit, node.ifs)]
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        choice = self._choice(node)
        if choice is None:
            return node
        test, quick, slow = choice
        kind: Any = ast.If if isinstance(quick, ast.stmt) else ast.IfExp
        branches = ([quick], [ast.Expr(slow)]) if kind is ast.If else (quick, slow)
        return ast.copy_location(kind(test, *branches), node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        node.value = self.visit(node.value)
        return node.value if isinstance(node.value, ast.stmt) else node

    def _choice(self, node: ast.Call) -> tuple[ast.expr, Any, ast.expr] | None:
        """A test, and what to run if it holds and if it does not."""
        helper = getattr(node.func, "id", "")
        if helper not in _SHORTCUTS or not (self._in_function or self._in_loop):
            return None
        code, kinds, condition = _SHORTCUTS[helper]
        given = dict(zip(_OPERANDS, node.args, strict=False))
        evident = {name: _evident_type(given[name]) for name in kinds}
        variables = {
            name: f"__seqlm_{next(self._numbers)}__"
            for position, name in enumerate(given, 1)
            if not self._can_repeat(given[name], node.args[position:])
        }
        if any(kind and kind not in kinds[name] for name, kind in evident.items()):
            return None
        if (variables and not self._in_loop) or (
            (variables or ":=" in code) and not self._may_bind
        ):
            return None

        operands = given | {name: _load(variable) for name, variable in variables.items()}
        unknown = {name: operands[name] for name, kind in evident.items() if not kind}
        bindings = {name: _bind(variable, given[name]) for name, variable in variables.items()}
        # All operands must be evaluated before a test can fail, so only the last binds in one.
        if bindings and (last := max(bindings)) in unknown:
            del unknown[last]
            unknown = {last: bindings.pop(last), **unknown}
        tests: list[ast.expr] = [
            *(ast.Compare(value, [ast.Is()], [operands[name]]) for name, value in bindings.items()),
            *(_has_kind(value, _name_of_kinds(helper, name)) for name, value in unknown.items()),
            _filled(condition or "True", operands),
        ]
        slow: ast.expr = ast.Call(node.func, [*operands.values()], [])
        if variables:  # they must not keep large arrays alive
            steps = [slow, *(_bind(name, ast.Constant(None)) for name in variables.values())]
            slow = ast.Subscript(ast.Tuple(steps, ast.Load()), ast.Constant(0), ast.Load())
        test = ast.BoolOp(ast.And(), tests) if len(tests) > 1 else tests[0]
        return test, _filled(code, operands), slow

    @staticmethod
    def _can_repeat(value: ast.expr, later: list[ast.expr]) -> bool:
        """A name may be read again, unless a call between could have changed it."""
        if isinstance(value, ast.Name):
            return not any(isinstance(n, ast.Call) for node in later for n in ast.walk(node))
        return isinstance(value, ast.Constant | ast.UnaryOp) and _evident_type(value) is not None
