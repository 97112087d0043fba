"""Give Python 2's meaning to the statements that both Pythons write alike."""

import ast

from seqlm.compat.helpers import call, name_of
from seqlm.compat.libraries.promotion import Operator
from seqlm.compat.libraries.rewriting import OldLibraries, Tree, is_text
from seqlm.compat.python2 import methods, operators, printing, scopes
from seqlm.compat.python2.dialect import futures

_ORDERINGS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}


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

    def rewrite(self, tree: Tree, true_division: bool = False) -> Tree:
        if isinstance(tree, ast.Module):
            scopes.patch(tree)
        tree = super().rewrite(tree, true_division)
        for node in ast.walk(tree):  # lines have grown, so a traceback must not point into them
            if hasattr(node, "col_offset"):
                vars(node).update(col_offset=-1, end_col_offset=-1)
        return tree

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        scopes.patch(node)
        return super().visit_FunctionDef(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.stmt:
        scopes.patch_class(node)
        self.generic_visit(node)
        for statement in node.body:
            match statement:
                case ast.Assign([ast.Name("__metaclass__")], metaclass):
                    node.keywords.append(ast.keyword("metaclass", metaclass))
        node.decorator_list.append(ast.Name(name_of(operators.old_class), ast.Load()))
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.ExceptHandler:
        """The exception's name outlived the block."""
        self.generic_visit(node)
        if node.name:
            name, node.name = ast.Name(node.name, ast.Store()), "__seqlm_error__"
            node.body.insert(0, ast.Assign([name], ast.Name(node.name, ast.Load())))
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        if len(node.ops) > 1 or type(node.ops[0]) not in _ORDERINGS:
            return super().visit_Compare(node)
        self.generic_visit(node)
        ordering = ast.Constant(_ORDERINGS[type(node.ops[0])])
        return ast.copy_location(
            call(operators.compare, node.left, *node.comparators, ordering), node
        )

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        if isinstance(node.op, ast.Mod) and is_text(node.left):
            node.right = call(printing.formatted, node.right)
        return super().visit_BinOp(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        super().visit_Call(node)
        if isinstance(node.func, ast.Name) and node.func.id in ("str", "unicode"):
            node.func = call(printing.as_called, node.func)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if node.attr not in methods.NAMES or not isinstance(node.ctx, ast.Load):
            return super().visit_Attribute(node)
        found = call(methods.old_attribute, self.visit(node.value), ast.Constant(node.attr))
        return ast.copy_location(found, node)
