"""Give Python 2's meaning to the statements that both Pythons write alike."""

import ast
from typing import Any

from seqlm.compat.helpers import call, helper, name_of
from seqlm.compat.libraries.promotion import Operator
from seqlm.compat.libraries.rewriting import OldLibraries, Tree, within_scope
from seqlm.compat.python2 import (
    classes,
    dicts,
    formatting,
    methods,
    operators,
    scopes,
    sets,
    streams,
    strings,
)
from seqlm.compat.python2.dialect import futures
from seqlm.core.python2.hashing import hash_in_method

_CLASSES_THAT_CONVERT = "bytearray", "bytes", "str", "type", "unicode"
helper(hash_in_method)


def _named(function: Any) -> ast.Name:
    return ast.Name(name_of(function), ast.Load())


def _has_star(arguments: list[ast.expr]) -> bool:
    return any(isinstance(argument, ast.Starred) for argument in arguments)


def _is_str(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and not node.kind


def _is_constant_set(node: ast.expr) -> bool:
    return isinstance(node, ast.Set) and all(isinstance(item, ast.Constant) for item in node.elts)


def _bound_in(definition: ast.ClassDef) -> set[str]:
    nodes = list(within_scope(definition))
    names = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return names | {n.name for n in nodes if isinstance(n, ast.ClassDef | ast.FunctionDef)}


def _as_kinds(node: ast.expr) -> ast.expr:
    """The second argument of `isinstance`."""
    if isinstance(node, ast.Tuple):
        node.elts = [*map(_as_kinds, node.elts)]
    is_str = isinstance(node, ast.Name) and node.id in ("bytes", "str")
    return call(classes.as_kind, node) if is_str else node


class InDoubt(OldLibraries):
    """Python 3, with a warning at the first division whose result Python 2 would round down."""

    division: tuple[Operator, Operator] = operators.divide_in_doubt, operators.idivide_in_doubt

    def rewrite(self, tree: Tree, true_division: bool = False) -> Tree:
        self._true_division = true_division or "division" in futures(tree)
        return super().rewrite(tree)

    def operators(self, operator: ast.operator) -> tuple[Operator, Operator] | None:
        if isinstance(operator, ast.Div) and not self._true_division:
            return self.division
        return super().operators(operator)


class Python2(InDoubt):
    bytes_are_text = True
    division = operators.divide, operators.idivide
    interpolate = staticmethod(formatting.percent)

    def rewrite(self, tree: Tree, true_division: bool = False) -> Tree:
        if isinstance(tree, ast.Module):
            scopes.patch(tree)
        tree = super().rewrite(tree, true_division)
        for node in ast.walk(tree):  # lines have grown, so a traceback must not point into them
            if hasattr(node, "col_offset"):
                vars(node).update(col_offset=-1, end_col_offset=-1)
        return tree

    def operators(self, operator: ast.operator) -> tuple[Operator, Operator] | None:
        if isinstance(operator, ast.Mod):
            return operators.modulo, operators.imodulo
        return super().operators(operator)

    def comparison(self, operator: ast.cmpop, *operands: ast.expr) -> Operator | None:
        ordering = operators.ORDERINGS.get(type(operator).__name__)
        return ordering or super().comparison(operator, *operands)

    def visit_Module(self, node: ast.Module) -> ast.AST:
        self.generic_visit(node)
        # Only a docstring may stand before an import from `__future__`.
        start = int(ast.get_docstring(node) is not None)
        start += sum(getattr(statement, "module", "") == "__future__" for statement in node.body)
        node.body.insert(start, ast.Expr(call(streams.start)))
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        """A docstring must stay a constant, and be UTF-8."""
        if isinstance(node.value, ast.Constant) and isinstance(text := node.value.value, str):
            data = text.encode("utf-8", "replace" if node.value.kind else "surrogateescape")
            node.value.value = data.decode(errors="replace")
            return node
        return self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if node.kind != "u":
            return node
        return ast.copy_location(call(strings.Unicode, ast.Constant(node.value)), node)

    def visit_Delete(self, node: ast.Delete) -> list[ast.stmt]:
        self.generic_visit(node)
        steps = [
            ast.Expr(call(dicts.delete, target.value, target.slice))
            if isinstance(target, ast.Subscript)
            else ast.Delete([target])
            for target in node.targets
        ]
        return [ast.copy_location(step, node) for step in steps]

    def visit_Dict(self, node: ast.Dict) -> ast.expr:
        self.generic_visit(node)
        if (count := len(node.keys)) > 5:  # fewer fit in the smallest table
            return ast.copy_location(call(dicts.displayed, node, ast.Constant(count)), node)
        return ast.copy_location(call(dicts.inserted, node), node)

    def visit_DictComp(self, node: ast.DictComp) -> ast.expr:
        self.generic_visit(node)
        return ast.copy_location(call(dicts.inserted, node), node)

    def visit_Set(self, node: ast.Set) -> ast.expr:
        self.generic_visit(node)
        return ast.copy_location(call(sets.Set, ast.Tuple(node.elts, ast.Load())), node)

    def visit_SetComp(self, node: ast.SetComp) -> ast.expr:
        self.generic_visit(node)
        items = ast.copy_location(ast.ListComp(node.elt, node.generators), node)
        return ast.copy_location(call(sets.Set, items), node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        scopes.patch(node)
        if node.name == "__hash__":
            for name in ast.walk(node):
                if isinstance(name, ast.Name) and name.id == "hash":
                    name.id = name_of(hash_in_method)
        super().visit_FunctionDef(node)
        if node.args.kwarg:
            named = node.args.kwarg.arg
            ordered = call(dicts.inserted, ast.Name(named, ast.Load()))
            assignment = ast.Assign([ast.Name(named, ast.Store())], ordered)
            node.body.insert(ast.get_docstring(node) is not None, assignment)
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        self.generic_visit(node)
        if node.args.kwarg:
            named = node.args.kwarg.arg
            parameters = ast.arguments([], [ast.arg(named)], None, [], [], None, [])
            inner = ast.Lambda(parameters, node.body)
            node.body = ast.Call(inner, [call(dicts.inserted, ast.Name(named, ast.Load()))], [])
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.stmt:
        scopes.patch_class(node)
        self.generic_visit(node)
        if _bound_in(node) & {"__metaclass__", "__slots__"}:
            node.keywords.append(ast.keyword("metaclass", _named(classes.make_class)))
        node.decorator_list.append(_named(classes.old_class))
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.ExceptHandler:
        """The exception's name outlived the block."""
        self.generic_visit(node)
        if node.name:
            name, node.name = ast.Name(node.name, ast.Store()), "__seqlm_error__"
            node.body.insert(0, ast.Assign([name], ast.Name(node.name, ast.Load())))
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        """`x in {"a", "b"}` needs no order, and Python 3 makes such a set only once."""
        [operator, *others], [right, *_] = node.ops, node.comparators
        if not others and isinstance(operator, ast.In | ast.NotIn) and _is_constant_set(right):
            node.left = self.visit(node.left)
            return node
        return super().visit_Compare(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(ast.Attribute(owner, name) as method, given, []) if not _has_star(given):
                if whole := methods.CALLS.get((name, len(given))):
                    return ast.copy_location(call(whole, *map(self.visit, (owner, *given))), node)
                if name in strings.OF_SPACES and len(given) == 1 and _is_str(given[0]):
                    method.value = self.visit(owner)  # with an argument, it looks for no spaces
                    return node
            case ast.Call(ast.Name("isinstance"), [value, kinds]):
                node.args = [value, _as_kinds(kinds)]
        super().visit_Call(node)
        if isinstance(node.func, ast.Name) and node.func.id in _CLASSES_THAT_CONVERT:
            node.func = call(classes.as_called, node.func)
        self._order_keywords(node)
        return node

    @staticmethod
    def _order_keywords(node: ast.Call) -> None:
        named = [keyword for keyword in node.keywords if keyword.arg]
        unpacked = [keyword.value for keyword in node.keywords if not keyword.arg]
        callee = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        is_ordered = callee == "OrderedDict" and bool(node.keywords)
        if is_ordered:
            node.func = call(classes.passing_on, node.func)
        if named and (unpacked or is_ordered or _has_star(node.args)):
            names: list[Any] = [ast.Constant(keyword.arg) for keyword in named]
            pairs = ast.Dict(names, [keyword.value for keyword in named])
            node.keywords = [ast.keyword(None, call(dicts.keywords, pairs, *unpacked))]
        elif len(named) > 1:
            node.func = call(classes.by_keywords, node.func)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if node.attr not in methods.NAMES or not isinstance(node.ctx, ast.Load):
            return super().visit_Attribute(node)
        found = call(methods.old_attribute, self.visit(node.value), ast.Constant(node.attr))
        return ast.copy_location(found, node)
