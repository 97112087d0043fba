"""Route old code's arithmetic, indexing and a few attributes through the helpers."""

import ast
import copy
from collections.abc import Iterator
from typing import TypeVar

from seqlm.compat.helpers import call
from seqlm.compat.libraries import access, scalars
from seqlm.compat.libraries.promotion import (
    ARITHMETIC,
    COMPARISONS,
    PROMOTION_HAS_CHANGED,
    Operator,
)
from seqlm.compat.libraries.shortcuts import Shortcuts

Tree = TypeVar("Tree", ast.Module, ast.Expression)

_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef


def within_scope(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes below `node`, without those in the functions and classes that it defines."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from within_scope(child)


def is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)


def _as_condition(node: ast.expr) -> ast.expr:
    match node:
        case ast.BoolOp():
            node.values = [*map(_as_condition, node.values)]
        case ast.UnaryOp(ast.Not()):
            node.operand = _as_condition(node.operand)
        case ast.Compare(value, [ast.Eq() | ast.NotEq()], [ast.Constant(None | str())]):
            node.left = call(scalars.beside_none_or_text, value)
        case ast.Attribute() | ast.Name() | ast.Subscript():
            return ast.copy_location(call(scalars.as_condition, node), node)
    return node


class OldLibraries(ast.NodeTransformer):
    """What old code needs in either Python."""

    bytes_are_text = False
    interpolate = staticmethod(scalars.interpolate)

    def __init__(self, with_shortcuts: bool = True) -> None:
        """Shortcuts make variables, which must not land among those of a caller of `exec`."""
        self._with_shortcuts = with_shortcuts

    def rewrite(self, tree: Tree) -> Tree:
        tree = self.visit(tree)
        return ast.fix_missing_locations(Shortcuts().visit(tree) if self._with_shortcuts else tree)

    def operators(self, operator: ast.operator) -> tuple[Operator, Operator] | None:
        """The helpers that stand for an operator, plain and in place."""
        has_changed = PROMOTION_HAS_CHANGED or isinstance(operator, ast.FloorDiv)
        return ARITHMETIC.get(type(operator).__name__) if has_changed else None

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Mod) and is_text(node.left):
            return ast.copy_location(call(self.interpolate, node.left, node.right), node)
        operators = self.operators(node.op)
        with_text = is_text(node.left) or is_text(node.right)
        if operators is None or (with_text and not isinstance(node.op, ast.Mod)):
            return node
        return ast.copy_location(call(operators[0], node.left, node.right), node)

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        match node.targets:
            case [ast.Subscript(container, index)]:
                parts = map(self.visit, (node.value, container, index))
                setter = access.set_element if isinstance(index, ast.Tuple) else access.set_item
                setting = call(setter, *parts, ast.Constant(self.bytes_are_text))
                return ast.copy_location(ast.Expr(ast.copy_location(setting, node)), node)
        self.generic_visit(node)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST | list[ast.stmt]:
        operators = self.operators(node.op)
        if operators is None or (is_text(node.value) and not isinstance(node.op, ast.Mod)):
            return self.generic_visit(node)
        match node:
            case ast.AugAssign(ast.Subscript(container, index), ast.Add(), ast.Constant(int())):
                parts = map(self.visit, (container, index, node.value))
                counting = ast.copy_location(call(access.increment, *parts), node)
                return ast.copy_location(ast.Expr(counting), node)
        # The target is both read and written, but its parts must be evaluated only once.
        target, steps, names = node.target, [], []
        is_quiet = not any(isinstance(inner, ast.Call) for inner in ast.walk(node))
        for field in ("value", "slice"):
            part = getattr(target, field, None)
            if part and not (is_quiet and isinstance(part, ast.Name | ast.Constant)):
                names.append(f"__seqlm_{field}__")
                steps.append(ast.Assign([ast.Name(names[-1], ast.Store())], part))
                setattr(target, field, ast.Name(names[-1], ast.Load()))
        present = copy.deepcopy(target)
        present.ctx = ast.Load()
        result = ast.copy_location(call(operators[1], present, node.value), node)
        assignments = [*steps, ast.Assign([target], result)]
        done = [self.visit(ast.copy_location(step, node)) for step in assignments]
        if names:
            done.append(ast.Delete([ast.Name(name, ast.Del()) for name in names]))
        return [ast.copy_location(step, node) for step in done]

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Name("float" | "int"), [value]) if not isinstance(value, ast.Starred):
                node.args = [call(scalars.single, value)]
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        operands = [node.left, *node.comparators]
        if len(operands) > 2 and all(isinstance(inner, ast.Name) for inner in operands[1:-1]):
            links = zip(operands, node.ops, copy.deepcopy(operands[1:]), strict=False)
            chain: list[ast.expr] = [ast.Compare(a, [operator], [b]) for a, operator, b in links]
            return ast.copy_location(ast.BoolOp(ast.And(), [*map(self.visit, chain)]), node)
        self.generic_visit(node)
        match node:
            case ast.Compare(value, [ast.Eq() | ast.NotEq()], [ast.List([])]):
                node.left = call(scalars.beside_empty_list, value)
            case ast.Compare(left, [operator], [right]):
                if compare := self.comparison(operator, left, right):
                    return ast.copy_location(call(compare, left, right), node)
        return node

    def comparison(self, operator: ast.cmpop, *operands: ast.expr) -> Operator | None:
        """The helper that stands for a comparison. Only one with a float needs promotion."""
        constants = [operand.value for operand in operands if isinstance(operand, ast.Constant)]
        if PROMOTION_HAS_CHANGED and all(isinstance(value, float) for value in constants):
            return COMPARISONS.get(type(operator).__name__)
        return None

    def visit_If(self, node: ast.Assert | ast.If | ast.IfExp | ast.While) -> ast.AST:
        node.test = _as_condition(node.test)
        return self.generic_visit(node)

    visit_Assert = visit_IfExp = visit_While = visit_If

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if is_text(node.slice) or isinstance(node.ctx, ast.Del):
            return node
        bytes_are_text = ast.Constant(self.bytes_are_text)
        if isinstance(node.ctx, ast.Load):
            item = call(access.get_item, node.value, node.slice, bytes_are_text)
            return ast.copy_location(item, node)
        node.value = ast.copy_location(call(access.indexed, node.value, bytes_are_text), node.value)
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        match node.elt, node.generators:
            case ast.Subscript(ast.Name(name) as container, ast.Name(index)), [loop]:
                is_plain = not loop.ifs and not loop.is_async and name != index
                if is_plain and getattr(loop.target, "id", None) == index:
                    arguments = self.visit(loop.iter), container, ast.Constant(self.bytes_are_text)
                    return ast.copy_location(call(access.get_items, *arguments), node)
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        if node.attr not in access.ATTRIBUTES or not isinstance(node.ctx, ast.Load):
            return node
        arguments = ast.Constant(node.attr), ast.Constant(self.bytes_are_text)
        return ast.copy_location(call(access.attribute, node.value, *arguments), node)

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.pattern:
        return node  # a pattern cannot hold a call

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        """Before Python 3.7, a `StopIteration` ended a generator quietly."""
        self.generic_visit(node)
        if any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in within_scope(node)):
            first = ast.get_docstring(node) is not None
            quietly = ast.ExceptHandler(ast.Name("StopIteration", ast.Load()), None, [ast.Return()])
            node.body[first:] = [ast.Try(node.body[first:], [quietly], [], [])]
        return node
